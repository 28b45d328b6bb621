// The objects, and their predicted paths.

const SAMPLE_PATHS = 5;
const MAX_DRAWN_PATHS = 2000;
const MAX_DISCS = 3000;

class TrafficLayer {
  #drawn = [];
  #showsSample = false;
  /** The rows of the objects that are in sight and pass the filter. */
  #rows = [];

  constructor(view) {
    this.view = view;
    this.canvas = new MapCanvas(view.basemap.map, "traffic", 350, (pen, sight) => this.#draw(pen, sight));
  }

  render() {
    const { traffic, filter, layers, follower, selected } = this.view;
    this.#showsSample = layers.shows.paths && follower.id === null && !selected;
    const wanted = [traffic, filter.chosen, layers.shows, this.#showsSample];
    if (wanted.some((each, index) => each !== this.#drawn[index])) this.canvas.redraw();
    if (traffic !== this.#drawn[0]) this.#rows = [];
    this.#drawn = wanted;
  }

  /** The row of the nearest object within so many pixels of a point of the map's container, or -1. */
  pick(point, reachPx) {
    const { traffic, layers } = this.view, sight = sightOf(this.canvas.map);
    let best = -1, least = reachPx ** 2;
    for (const row of layers.shows.objects ? this.#rows : []) {
      const squared = (sight.x(traffic.x[row]) - point.x) ** 2 + (sight.y(traffic.y[row]) - point.y) ** 2;
      if (squared < least) [best, least] = [row, squared];
    }
    return best;
  }

  #draw(pen, sight) {
    const { traffic, filter, layers: { shows } } = this.view, rows = (this.#rows = []);
    if (!traffic) return;
    const keeps = filter.rowTest(traffic);
    for (let row = 0; row < traffic.length; row++) {
      const x = sight.x(traffic.x[row]), y = sight.y(traffic.y[row]);
      if (x >= 0 && x < sight.width && y >= 0 && y < sight.height && keeps(row)) rows.push(row);
    }
    if (shows.objects && rows.length > MAX_DISCS) this.#drawSpecks(pen, sight, rows);
    else if (shows.objects) this.#drawDiscs(pen, sight, rows);
    if (shows.allPaths) {
      Object.assign(pen, { strokeStyle: colour("path"), globalAlpha: 0.2, lineWidth: 1 });
      for (const row of rows.slice(0, MAX_DRAWN_PATHS)) strokeLine(pen, sight, traffic.path(row));
    }
    if (this.#showsSample) this.#sample(sight, rows).forEach((path) => drawFaintPath(pen, sight, path));
  }

  #drawDiscs(pen, sight, rows) {
    const radius = rows.length > 250 ? 1.9 : 2.8;
    Object.assign(pen, { fillStyle: colour("object"), globalAlpha: 0.85 });
    for (const row of rows) {
      traceDiscs(pen, sight, [this.view.traffic.point(row)], () => radius);
      pen.fill();
    }
  }

  /** Writes pixels, which is several times as fast as asking the canvas for each square. */
  #drawSpecks(pen, sight, rows) {
    const { width, height } = pen.canvas, { x, y } = this.view.traffic, image = new ImageData(width, height);
    const pixels = new Uint32Array(image.data.buffer), ratio = devicePixelRatio;
    const side = Math.max(Math.round(ratio * (rows.length > 4 * MAX_DISCS ? 1.4 : 2.2)), 1);
    const [red, green, blue] = colour("object").match(/\w\w/g).map((hex) => parseInt(hex, 16));
    const shade = (215 << 24) | (blue << 16) | (green << 8) | red;
    for (const row of rows) {
      const left = Math.min(Math.floor(ratio * sight.x(x[row])), width - side), top = Math.floor(ratio * sight.y(y[row]));
      for (let line = top; line < top + side; line++) {
        for (let at = line * width + left; at < line * width + left + side; at++) pixels[at] = shade;
      }
    }
    pen.putImageData(image, 0, 0);
  }

  /** A few paths that are long enough to see and fit in the view, those with a band first. */
  #sample(sight, rows) {
    return rows.slice(0, 80 * SAMPLE_PATHS)
      .map((row) => this.view.traffic.path(row))
      .filter((path) => reachOf(path) > 30 / sight.scale && reachOf(path) < spanOf(sight))
      .sort((one, other) => hasBand(other, sight) - hasBand(one, sight))
      .slice(0, SAMPLE_PATHS);
  }
}

function drawFaintPath(pen, sight, path) {
  Object.assign(pen, { fillStyle: colour("path"), strokeStyle: colour("path"), globalAlpha: 0.07, lineWidth: 1.2 });
  traceDiscs(pen, sight, hasBand(path, sight) ? swept(path) : [], (point) => point.radius * sight.scale);
  pen.fill();
  pen.globalAlpha = 0.7;
  strokeLine(pen, sight, path);
  traceDiscs(pen, sight, path, (point) => (point.ticks ? 1.4 : 3.2));
  pen.fill();
}

function spanOf(sight) {
  return Math.min(sight.width, sight.height) / sight.scale;
}

function reachOf(path) {
  const end = path.at(-1);
  return end ? Math.hypot(end.x - path[0].x, end.y - path[0].y) : 0;
}

/** A band as wide as a taxi's would cover the city. */
function hasBand(path, sight) {
  const widest = Math.min(reachOf(path), spanOf(sight) / 10);
  return path.every(({ radius }) => radius < widest);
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
