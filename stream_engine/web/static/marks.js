// What stands out among the objects: the selected incident's members, and the object that is
// followed or pointed at. It has its own canvas, so that pointing does not redraw all objects.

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
    const path = fix.isPresent ? fix.path : [];
    Object.assign(pen, { fillStyle: colour("path"), strokeStyle: colour("path"), globalAlpha: 0.08, lineWidth: 2 });
    traceDiscs(pen, sight, swept(path), (point) => point.radius * sight.scale);
    pen.fill();
    pen.globalAlpha = 1;
    strokeLine(pen, sight, path);
    traceDiscs(pen, sight, path, () => 2.5);
    pen.fill();
    Object.assign(pen, { fillStyle: colour(fix.isPresent ? "text" : "ground"), strokeStyle: colour(fix.isPresent ? "ground" : "text") });
    traceDiscs(pen, sight, [fix], () => 7);
    pen.fill();
    pen.stroke();
  }
}
