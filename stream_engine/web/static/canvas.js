// A canvas over the map, for things that are too many to have an element each.

class MapCanvas {
  element = el("canvas");
  #isQueued = false;

  /** `draw(pen, sight)` paints all of it. Canvases of one pane lie in the order of their making. */
  constructor(map, pane, zIndex, draw) {
    Object.assign(this, { map, draw });
    Object.assign((map.getPane(pane) ?? map.createPane(pane)).style, { zIndex, pointerEvents: "none" });
    map.getPane(pane).append(this.element);
    map.on("moveend resize", () => this.redraw()); // During a drag, the pane carries the canvas.
  }

  redraw() {
    if (this.#isQueued) return;
    this.#isQueued = true;
    requestAnimationFrame(() => { this.#isQueued = false; this.#paint(); });
  }

  #paint() {
    const sight = sightOf(this.map), { width, height } = sight, canvas = this.element, pen = canvas.getContext("2d");
    Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
    Object.assign(canvas.style, { width: `${width}px`, height: `${height}px` });
    L.DomUtil.setPosition(canvas, this.map.containerPointToLayerPoint([0, 0]));
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.lineJoin = pen.lineCap = "round";
    if (width && height) this.draw(pen, sight);
  }
}

/** What is in sight. `x` and `y` turn Web Mercator into pixels of the map's container. */
function sightOf(map) {
  const { x: width, y: height } = map.getSize(), scale = 256 * 2 ** map.getZoom();
  const { x: left, y: top } = map.getPixelBounds().min, middle = (left + width / 2) / scale;
  return { width, height, scale, x: (x) => (x - Math.round(x - middle)) * scale - left, y: (y) => y * scale - top };
}

/** Begins a shape of circles, each with a radius in pixels. */
function traceDiscs(pen, sight, points, radiusOf) {
  pen.beginPath();
  for (const point of points) {
    const x = sight.x(point.x), y = sight.y(point.y), radius = radiusOf(point);
    pen.moveTo(x + radius, y);
    pen.arc(x, y, radius, 0, 2 * Math.PI);
  }
}

function strokeLine(pen, sight, points) {
  pen.beginPath();
  for (const point of points) pen.lineTo(sight.x(point.x), sight.y(point.y));
  pen.stroke();
}
