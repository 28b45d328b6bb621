// Draws the sheets that land.py wrote: water, rivers and the names of places. Land is the ground.

const LAND_CREDIT = "GSHHG (LGPL). Names: GeoNames (CC BY)";
const LAND_MARGIN = 0.25;
const MIN_SHEET_PX = 100;
const MAX_CELL_PX = 10;
const MIN_BAND_PX = 10;
const MAX_DOUBT_PX = 45;
const MAX_PLACE_NAMES = 40;

class LandLayer {
  #canvas = el("canvas");
  /** By their packed text. */
  #sheets = new Map();
  #wanted = [];

  constructor(map) {
    this.map = map;
    map.createPane("land").append(this.#canvas);
    map.on("moveend resize", () => this.#draw());
  }

  async load(packed) {
    if (packed.length === this.#wanted.length && packed.every((each, index) => each === this.#wanted[index])) return;
    this.#wanted = packed;
    const read = async (each) => [each, this.#sheets.get(each) ?? readSheet(await unpack(each))];
    const sheets = new Map(await Promise.all(packed.map(read)));
    if (packed !== this.#wanted) return;
    this.#sheets = sheets;
    const errorM = Math.min(...Array.from(sheets.values(), (each) => each.errorM));
    this.map.attributionControl.setPrefix(sheets.size ? `Leaflet | Coasts, to ${distance(errorM)}: ${LAND_CREDIT}` : "Leaflet");
    this.#draw();
  }

  /** It reaches past the map's edges, so that a drag needs no redrawing. */
  #draw() {
    const { map } = this, canvas = this.#canvas, pen = canvas.getContext("2d");
    const margin = map.getSize().multiplyBy(LAND_MARGIN).round(), size = map.getSize().add(margin).add(margin);
    const corner = map.containerPointToLayerPoint(margin.multiplyBy(-1)), origin = corner.add(map.getPixelOrigin());
    const ratio = Math.min(devicePixelRatio, 2), worldPx = map.options.crs.scale(map.getZoom());
    Object.assign(canvas, { width: size.x * ratio, height: size.y * ratio });
    Object.assign(canvas.style, { width: `${size.x}px`, height: `${size.y}px` });
    L.DomUtil.setPosition(canvas, corner);
    const names = [];
    for (const sheet of this.#sheets.values()) {
      const top = sheet.top * worldPx - origin.y, width = sheet.width * worldPx, height = sheet.height * worldPx;
      if (top > size.y || top + height < 0 || width < MIN_SHEET_PX) continue;
      // Up close, a coarse coast would put ships on land.
      const isFine = sheet.degrees === 1 ? sheet.doubt * worldPx <= MAX_DOUBT_PX : (sheet.cell / 360) * worldPx <= MAX_CELL_PX;
      const first = sheet.left * worldPx - origin.x;
      for (let left = first - worldPx * Math.floor((first + width) / worldPx); left < size.x; left += worldPx) {
        if (isFine) paintSheet(pen, sheet, [left, top, width, height].map((each) => each * ratio), worldPx * ratio, ratio);
        names.push(...sheet.places.map((place) => ({ ...place, x: left + place.x * worldPx, y: top + place.y * worldPx })));
      }
    }
    pen.scale(ratio, ratio);
    const view = L.bounds(margin, size.subtract(margin));
    paintNames(pen, names.filter(({ x, y }) => view.contains([x, y])));
  }
}

/** In Web Mercator, from the sheet's top left corner. */
function readSheet({ west, south, degrees, cell, error_m, shores, rivers, places }) {
  const left = mercatorX(west), top = mercatorY(south + degrees);
  const pathOf = (lines) => {
    const path = new Path2D();
    for (const moves of lines) {
      for (let at = 0, lon = west, lat = south; at < moves.length; at += 2) {
        lon += moves[at] * cell;
        lat += moves[at + 1] * cell;
        path[at ? "lineTo" : "moveTo"](mercatorX(lon) - left, mercatorY(lat) - top);
      }
    }
    return path;
  };
  return {
    left, top, degrees, cell, width: degrees / 360, height: mercatorY(south) - top, shores: pathOf(shores), rivers: pathOf(rivers),
    errorM: error_m, doubt: error_m / (EQUATOR_M * Math.cos((Math.min(Math.abs(south + degrees / 2), 85) * Math.PI) / 180)),
    places: places.map(([name, lon, lat, people]) => ({ name, people, x: mercatorX(lon) - left, y: mercatorY(lat) - top })),
  };
}

function paintSheet(pen, sheet, [left, top, width, height], worldPx, ratio) {
  const [x, y] = [Math.round(left), Math.round(top)]; // On whole pixels, sheets meet with no seam.
  pen.save();
  pen.beginPath();
  pen.rect(x, y, Math.round(left + width) - x, Math.round(top + height) - y);
  pen.clip();
  pen.fillStyle = colour("water");
  pen.fill();
  pen.setTransform(worldPx, 0, 0, worldPx, left, top);
  Object.assign(pen, { fillStyle: colour("ground"), strokeStyle: colour("shore"), lineWidth: (2 * ratio) / worldPx, lineJoin: "bevel" });
  pen.stroke(sheet.shores); // First, so that the land covers the line where the antimeridian cuts it.
  pen.fill(sheet.shores, "evenodd");
  pen.stroke(sheet.rivers);
  if (sheet.degrees === 1 && sheet.doubt * worldPx > MIN_BAND_PX * ratio) { // A rough coast is a band, and no line.
    Object.assign(pen, { strokeStyle: colour("doubt"), lineWidth: sheet.doubt, lineJoin: "round" });
    pen.stroke(sheet.shores);
  }
  pen.restore();
}

/** The largest places first, as far as there is room. */
function paintNames(pen, places) {
  const taken = [];
  Object.assign(pen, { textAlign: "center", textBaseline: "middle", fillStyle: colour("dim") });
  for (const { name, people, x, y } of places.sort((first, second) => second.people - first.people)) {
    if (taken.length === MAX_PLACE_NAMES) return;
    const reach = 4 * name.length + 18, box = L.bounds([x - reach, y - 22], [x + reach, y + 22]);
    if (taken.some((each) => each.intersects(box))) continue;
    taken.push(box);
    pen.font = `${people >= 500000 ? "600 14px" : "11px"} system-ui, sans-serif`;
    pen.fillText(name, x, y);
  }
}
