// Roads, objects and paths, on one canvas: there are too many for an element each.

const SAMPLE_PATHS = 5;
const MAX_DRAWN_PATHS = 2000;
const PICK_PX = 12;
const ROAD_ALPHA = [34, 44, 56, 70, 86, 104, 122, 140];

class TrafficLayer {
  traffic = null;
  roads = null;
  /** The row of the object whose path stands out, or -1. */
  focus = -1;
  shows = { roads: true, objects: true, paths: true, allPaths: false };
  #canvas = el("canvas");
  #roadCanvas = el("canvas");
  #roadsDrawn = [];
  #isQueued = false;

  constructor(map) {
    this.map = map;
    const pane = map.createPane("traffic");
    Object.assign(pane.style, { zIndex: 350, pointerEvents: "none" });
    pane.append(this.#canvas);
    map.on("moveend resize", () => this.redraw()); // During a drag, the pane carries the canvas.
  }

  redraw() {
    if (this.#isQueued) return;
    this.#isQueued = true;
    requestAnimationFrame(() => { this.#isQueued = false; this.#draw(); });
  }

  /** The row of the object at a point of the map's container, or -1. */
  pick(point) {
    const view = this.#view();
    let best = -1, least = PICK_PX ** 2;
    for (const row of this.shows.objects ? this.#visibleRows(view) : []) {
      const squared = (view.x(this.traffic.x[row]) - point.x) ** 2 + (view.y(this.traffic.y[row]) - point.y) ** 2;
      if (squared < least) [best, least] = [row, squared];
    }
    return best;
  }

  #view() {
    const { x: width, y: height } = this.map.getSize(), scale = 256 * 2 ** this.map.getZoom();
    const corner = this.map.getPixelBounds().min, middle = (corner.x + width / 2) / scale;
    return {
      width, height, scale, key: [width, height, scale, corner].join(),
      x: (x) => (x - Math.round(x - middle)) * scale - corner.x,
      y: (y) => y * scale - corner.y,
    };
  }

  #visibleRows(view) {
    const rows = [];
    for (let row = 0; row < (this.traffic?.length ?? 0); row++) {
      const x = view.x(this.traffic.x[row]), y = view.y(this.traffic.y[row]);
      if (x >= 0 && x < view.width && y >= 0 && y < view.height) rows.push(row);
    }
    return rows;
  }

  #draw() {
    const view = this.#view(), canvas = this.#canvas, pen = canvas.getContext("2d");
    if (!this.traffic) canvas.width = 0;
    if (!this.traffic || !view.width || !view.height) return;
    Object.assign(canvas, { width: view.width * devicePixelRatio, height: view.height * devicePixelRatio });
    Object.assign(canvas.style, { width: `${view.width}px`, height: `${view.height}px` });
    L.DomUtil.setPosition(canvas, this.map.containerPointToLayerPoint([0, 0]));
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.lineJoin = pen.lineCap = "round";
    if (this.shows.roads) this.#drawRoads(pen, view);
    const rows = this.#visibleRows(view);
    if (this.shows.allPaths) this.#drawAllPaths(pen, view, rows);
    if (this.shows.objects) this.#drawObjects(pen, view, rows);
    if (this.focus >= 0) this.#drawPath(pen, view, this.focus, true);
    else if (this.shows.paths) this.#sample(view, rows).forEach(({ row }) => this.#drawPath(pen, view, row, false));
  }

  /** Close up, the cells fade and blur, or they would outshine the objects. */
  #drawRoads(pen, view) {
    const cellPx = this.roads.cell * view.scale;
    pen.save();
    if (cellPx > 2.5) Object.assign(pen, { globalAlpha: 0.5, filter: `blur(${cellPx / 2}px)` });
    pen.drawImage(this.#roadPicture(view), 0, 0);
    pen.restore();
  }

  #roadPicture(view) {
    const { width, height } = view, { x, y, levels, cell } = this.roads;
    if (this.#roadsDrawn[0] === view.key && this.#roadsDrawn[1] === this.roads) return this.#roadCanvas;
    const image = new ImageData(width, height), pixels = new Uint32Array(image.data.buffer);
    const stretch = 1 / Math.max(Math.cos((this.map.getCenter().lat * Math.PI) / 180), 0.08);
    const halfWidth = (cell * view.scale) / 2, halfHeight = halfWidth * stretch;
    const shades = ROAD_ALPHA.map((alpha) => (alpha << 24) | 0xb89c84);
    for (let row = 0; row < x.length; row++) {
      const atX = view.x(x[row]), atY = view.y(y[row]), shade = shades[levels[row]];
      const left = Math.round(atX - halfWidth), top = Math.round(atY - halfHeight);
      const right = Math.min(Math.max(Math.round(atX + halfWidth), left + 1), width);
      const bottom = Math.min(Math.max(Math.round(atY + halfHeight), top + 1), height);
      for (let line = Math.max(top, 0); line < bottom && right > 0; line++) {
        for (let at = line * width + Math.max(left, 0); at < line * width + right; at++) {
          if (pixels[at] < shade) pixels[at] = shade;
        }
      }
    }
    Object.assign(this.#roadCanvas, { width, height }).getContext("2d").putImageData(image, 0, 0);
    this.#roadsDrawn = [view.key, this.roads];
    return this.#roadCanvas;
  }

  #drawObjects(pen, view, rows) {
    const { x, y } = this.traffic, isDense = rows.length > 3000;
    const radius = isDense ? (rows.length > 12000 ? 0.7 : 1.1) : rows.length > 250 ? 1.9 : 2.8;
    Object.assign(pen, { fillStyle: colour("object"), globalAlpha: 0.85 });
    for (const row of rows) {
      if (isDense) {
        pen.fillRect(view.x(x[row]) - radius, view.y(y[row]) - radius, 2 * radius, 2 * radius);
      } else {
        pen.beginPath();
        circle(pen, view.x(x[row]), view.y(y[row]), radius);
        pen.fill();
      }
    }
  }

  /** A few paths that are long enough to see and fit in the view, those with a band first. */
  #sample(view, rows) {
    return rows.slice(0, 80 * SAMPLE_PATHS)
      .map((row) => ({ row, path: this.traffic.path(row) }))
      .filter(({ path }) => reachOf(path) > 30 / view.scale && reachOf(path) < spanOf(view))
      .sort((one, other) => hasBand(other.path, view) - hasBand(one.path, view))
      .slice(0, SAMPLE_PATHS);
  }

  #drawAllPaths(pen, view, rows) {
    Object.assign(pen, { strokeStyle: colour("path"), globalAlpha: 0.2, lineWidth: 1 });
    for (const row of rows.slice(0, MAX_DRAWN_PATHS)) strokePath(pen, view, this.traffic.path(row));
  }

  #drawPath(pen, view, row, isFocus) {
    const path = this.traffic.path(row);
    const discs = (points, radiusOf) => {
      pen.beginPath();
      for (const point of points) circle(pen, view.x(point.x), view.y(point.y), radiusOf(point));
    };
    pen.fillStyle = pen.strokeStyle = colour("path");
    Object.assign(pen, { globalAlpha: isFocus ? 0.12 : 0.07, lineWidth: 1 });
    const band = isFocus ? path : hasBand(path, view) ? swept(path) : [];
    discs(band, (point) => point.radius * view.scale);
    pen.fill();
    pen.globalAlpha = 0.3;
    if (isFocus) pen.stroke();
    Object.assign(pen, { globalAlpha: isFocus ? 1 : 0.7, lineWidth: isFocus ? 2 : 1.2 });
    strokePath(pen, view, path);
    discs(path, () => (isFocus ? 2.5 : 1.4));
    pen.fill();
    Object.assign(pen, { fillStyle: colour("text"), globalAlpha: 1 });
    discs([{ x: this.traffic.x[row], y: this.traffic.y[row] }], () => (isFocus ? 5 : 3.2));
    pen.fill();
  }
}

function spanOf(view) {
  return Math.min(view.width, view.height) / view.scale;
}

function reachOf(path) {
  const end = path.at(-1);
  return end ? Math.hypot(end.x - path[0].x, end.y - path[0].y) : 0;
}

/** A band as wide as a taxi's would cover the city. */
function hasBand(path, view) {
  const widest = Math.min(reachOf(path), spanOf(view) / 10);
  return path.every(({ radius }) => radius < widest);
}

function circle(pen, x, y, radius) {
  pen.moveTo(x + radius, y);
  pen.arc(x, y, radius, 0, 2 * Math.PI);
}

function strokePath(pen, view, path) {
  pen.beginPath();
  for (const point of path) pen.lineTo(view.x(point.x), view.y(point.y));
  pen.stroke();
}

/** With more circles between those of the steps, so that together they make one band. */
function swept(path, parts = 6) {
  return path.slice(1).flatMap((to, step) => Array.from({ length: parts }, (_, part) => {
    const from = path[step], share = (part + 1) / parts, gapX = to.x - from.x;
    return {
      x: from.x + share * (gapX - Math.round(gapX)),
      y: from.y + share * (to.y - from.y),
      radius: from.radius + share * (to.radius - from.radius),
    };
  }));
}
