// Reads what packing.py, traffic.py and roads.py wrote. Places become Web Mercator, from 0 to 1.

function unpack(packed) {
  const text = atob(packed), bytes = new Uint8Array(text.length);
  for (let index = 0; index < text.length; index++) bytes[index] = text.charCodeAt(index);
  return new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("gzip"))).json();
}

const MAX_ROUTES = 3;
const EQUATOR_M = 40030229;
const mercatorX = (lon) => lon / 360 + 0.5;

function mercatorY(lat) {
  const radians = (Math.max(-85.0511, Math.min(85.0511, lat)) * Math.PI) / 180;
  return 0.5 - Math.asinh(Math.tan(radians)) / (2 * Math.PI);
}

const pointAt = (lon, lat) => ({ lon, lat, x: mercatorX(lon), y: mercatorY(lat) });

/** The objects of one frame. */
class Traffic {
  #rows = null;

  constructor({ origin, offsets, age_s, ids, attributes = {}, paths }, unitsPerDegree) {
    Object.assign(this, { length: age_s.length, ageS: age_s, ids, attributes, paths, unitsPerDegree });
    const degrees = (axis) => new Float64Array(this.length).map((_, row) => (origin[axis] + offsets[2 * row + axis]) / unitsPerDegree);
    [this.lon, this.lat] = [degrees(0), degrees(1)];
    [this.x, this.y] = [this.lon.map(mercatorX), this.lat.map(mercatorY)];
    this.pathOf = new Int32Array(this.length).fill(-1);
    let row = 0;
    paths?.object_gaps.forEach((gap, path) => { this.pathOf[(row += gap)] = path; });
  }

  /** `[lon, lat]` of at most so many objects. The rows are in no order, so they are a fair sample. */
  points(limit = 2000) {
    return Array.from(this.lon.subarray(0, limit), (lon, row) => [lon, this.lat[row]]);
  }

  point(row) {
    return pointAt(this.lon[row], this.lat[row]);
  }

  /** The rows of those of the ids that are here. */
  rowsOf(ids) {
    if (!ids.length || !this.ids) return [];
    this.#rows ??= this.ids.reduce((rows, id, row) => rows.set(id, row), new Map());
    return ids.map((id) => this.#rows.get(id)).filter((row) => row !== undefined);
  }

  /** Such as `{ line: "523" }`. */
  valuesOf(row) {
    const all = Object.entries(this.attributes).map(([name, { values, codes }]) => [name, values[codes[row]]]);
    return Object.fromEntries(all.filter(([, value]) => value));
  }

  /** The object's position and then its predicted ones, or nothing. */
  path(row) {
    if (this.pathOf[row] < 0) return [];
    const { steps, moves, radius_m } = this.paths, first = this.pathOf[row] * steps.length;
    const points = [{ ...this.point(row), ticks: 0, radiusM: 0, radius: 0 }];
    let lon = this.lon[row], lat = this.lat[row];
    steps.forEach((ticks, step) => {
      lon += moves[2 * (first + step)] / this.unitsPerDegree;
      lat += moves[2 * (first + step) + 1] / this.unitsPerDegree;
      const radiusM = radius_m[first + step];
      const radius = radiusM / (EQUATOR_M * Math.max(Math.cos((lat * Math.PI) / 180), 0.08));
      points.push({ ...pointAt(lon, lat), ticks, radiusM, radius });
    });
    return points;
  }

  /** The object's routes as `{ percent, points }`, the likeliest first. Null if the frame has none. */
  routes(row) {
    if (this.pathOf[row] < 0 || !this.paths.routes) return null;
    const { steps, routes: { percent, moves } } = this.paths, first = MAX_ROUTES * this.pathOf[row];
    let move = 2 * steps.length * percent.slice(0, first).filter(Boolean).length;
    return percent.slice(first, first + MAX_ROUTES).filter(Boolean).map((each) => {
      let lon = this.lon[row], lat = this.lat[row];
      const next = () => pointAt((lon += moves[move++] / this.unitsPerDegree), (lat += moves[move++] / this.unitsPerDegree));
      return { percent: each, points: [this.point(row), ...steps.map(next)] };
    });
  }
}

function readRoads({ cells_per_degree, columns, gaps, levels }) {
  let cell = 0;
  const cells = Float64Array.from(gaps, (gap) => (cell += gap));
  const lon = cells.map((each) => (each % columns) / cells_per_degree - 180);
  const lat = cells.map((each) => Math.floor(each / columns) / cells_per_degree - 90);
  return { lon, lat, x: lon.map(mercatorX), y: lat.map(mercatorY), levels, cell: 1 / (360 * cells_per_degree) };
}

function readLastSeen({ ids = [], seen_s, places }) {
  return new Map(ids.map((id, row) => [id, { ...pointAt(...places[row]), seenS: seen_s[row] }]));
}
