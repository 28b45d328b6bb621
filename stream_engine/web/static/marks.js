// What stands out among the objects: the selected incident's members, and the object that is
// followed or pointed at. It has its own canvas, so that pointing does not redraw all objects.

const LABEL_PX = { width: 40, height: 20 };

class MarkLayer {
  constructor(view) {
    this.view = view;
    this.canvas = new MapCanvas(view.basemap.map, "marks", 450, (pen, sight) => this.#draw(pen, sight));
  }

  render() {
    this.canvas.redraw();
  }

  #draw(pen, sight) {
    const { traffic, selected, follower } = this.view;
    if (!traffic) return;
    if (selected?.isOpen) {
      const members = traffic.rowsOf(this.view.membersOf(selected).ids).map((row) => traffic.point(row));
      Object.assign(pen, { fillStyle: colour("text"), strokeStyle: colour(selected.tone), lineWidth: 3 });
      traceDiscs(pen, sight, members, () => 2.8);
      pen.stroke();
      pen.fill();
    }
    const { fix, trail, earlier } = follower.marks;
    if (earlier) this.#drawEarlier(pen, sight, earlier.path);
    if (trail.length) this.#drawTrail(pen, sight, trail);
    if (fix) this.#drawObject(pen, sight, fix);
  }

  #drawTrail(pen, sight, trail) {
    Object.assign(pen, { fillStyle: colour("text"), strokeStyle: colour("text"), globalAlpha: 0.9, lineWidth: 2 });
    strokeLine(pen, sight, trail);
    traceDiscs(pen, sight, trail, () => 2.5);
    pen.fill();
  }

  /** An earlier prediction, up to where it put the object at this time. */
  #drawEarlier(pen, sight, path) {
    Object.assign(pen, { strokeStyle: colour("earlier"), globalAlpha: 1, lineWidth: 5 });
    pen.setLineDash([4, 10]);
    strokeLine(pen, sight, path);
    pen.setLineDash([]);
    pen.lineWidth = 2;
    traceDiscs(pen, sight, path.slice(-1), () => 8);
    pen.stroke();
  }

  /** An object that is absent is a hollow ring, where it was last seen. */
  #drawObject(pen, sight, fix) {
    const path = fix.isPresent ? fix.path : [], routes = (fix.isPresent && fix.routes) || [];
    Object.assign(pen, { fillStyle: colour("path"), strokeStyle: colour("path"), globalAlpha: 0.08, lineWidth: 2 });
    traceDiscs(pen, sight, swept(path), (point) => point.radius * sight.scale);
    pen.fill();
    pen.globalAlpha = 1;
    this.#drawRoutes(pen, sight, routes);
    strokeLine(pen, sight, path);
    traceDiscs(pen, sight, path, () => 2.5);
    pen.fill();
    Object.assign(pen, { fillStyle: colour(fix.isPresent ? "text" : "ground"), strokeStyle: colour(fix.isPresent ? "ground" : "text") });
    traceDiscs(pen, sight, [fix], () => 7);
    pen.fill();
    pen.stroke();
    this.#labelRoutes(pen, sight, routes, fix);
  }

  /** A likelier route is wider. Each has a dark edge, so that it shows where it lies on another. */
  #drawRoutes(pen, sight, routes) {
    pen.save();
    pen.fillStyle = colour("route");
    for (const { percent, points } of routes) {
      const width = 2 + percent / 16;
      for (const [tone, lineWidth] of [["ground", width + 2], ["route", width]]) {
        Object.assign(pen, { strokeStyle: colour(tone), lineWidth });
        strokeLine(pen, sight, points);
      }
      traceDiscs(pen, sight, points.slice(-1), () => 2 + width / 2);
      pen.fill();
    }
    pen.restore();
  }

  /** Just past a route's last point that is clear of the edge and the box, or beside it if that place is taken. */
  #labelRoutes(pen, sight, routes, fix) {
    const { width, height } = LABEL_PX, inPixels = ({ x, y }) => ({ x: sight.x(x), y: sight.y(y) });
    const map = byId("map").getBoundingClientRect(), box = byId("object").getBoundingClientRect(), margin = 50;
    const isIn = ({ left, right, top, bottom }, x, y, by) => x > left - by && x < right + by && y > top - by && y < bottom + by;
    const fits = ({ x, y }) => isIn(map, map.left + x, map.top + y, -margin) && !isIn(box, map.left + x, map.top + y, margin);
    const taken = [inPixels(fix)], isFree = ({ x, y }) => taken.every((at) => Math.abs(at.x - x) >= width || Math.abs(at.y - y) > height);
    Object.assign(pen, { font: `bold 13px ${getComputedStyle(document.body).fontFamily}`, textAlign: "center", textBaseline: "middle" });
    for (const { percent, points } of routes) {
      const line = points.map(inPixels), last = line.findLastIndex(fits), end = line[last];
      if (!end) continue;
      const before = line.slice(0, last).findLast(({ x, y }) => Math.hypot(x - end.x, y - end.y) > 5) ?? line[0];
      const course = Math.atan2(end.y - before.y, end.x - before.x);
      const places = [1, 1.6].flatMap((reach) => [0, 1, -1, 2, -2].map((turn) => ({
        x: end.x + 30 * reach * Math.cos(course + turn),
        y: end.y + 20 * reach * Math.sin(course + turn),
      })));
      const at = places.find(isFree) ?? places[0];
      taken.push(at);
      pen.fillStyle = colour("route");
      pen.beginPath();
      pen.roundRect(at.x - width / 2, at.y - height / 2, width, height, 5);
      pen.fill();
      pen.stroke();
      pen.fillStyle = colour("ground");
      pen.fillText(`${percent}%`, at.x, at.y + 1);
    }
  }
}
