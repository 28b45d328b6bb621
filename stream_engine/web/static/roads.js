// The haze of where traffic has been.

const ROAD_ALPHA = [34, 44, 56, 70, 86, 104, 122, 140];

class RoadLayer {
  #roads = null;
  #picture = el("canvas");

  constructor(view) {
    this.view = view;
    this.canvas = new MapCanvas(view.basemap.map, "roads", 340, (pen, sight) => this.#draw(pen, sight));
  }

  render() {
    const roads = this.view.layers.shows.roads ? this.view.roads : null;
    if (roads !== this.#roads) this.canvas.redraw();
    this.#roads = roads;
  }

  /** Close up, the cells fade and blur, or they would outshine the objects. */
  #draw(pen, sight) {
    if (!this.#roads) return;
    const { width, height, scale } = sight, cellPx = this.#roads.cell * scale;
    Object.assign(this.#picture, { width, height }).getContext("2d").putImageData(this.#image(sight), 0, 0);
    if (cellPx > 2.5) Object.assign(pen, { globalAlpha: 0.5, filter: `blur(${cellPx / 2}px)` });
    pen.drawImage(this.#picture, 0, 0);
  }

  #image(sight) {
    const { width, height } = sight, { x, y, levels, cell } = this.#roads;
    const image = new ImageData(width, height), pixels = new Uint32Array(image.data.buffer);
    const stretch = 1 / Math.max(Math.cos((this.canvas.map.getCenter().lat * Math.PI) / 180), 0.08);
    const halfWidth = (cell * sight.scale) / 2, halfHeight = halfWidth * stretch;
    const shades = Uint32Array.from(ROAD_ALPHA, (alpha) => (alpha << 24) | 0xb89c84);
    for (let row = 0; row < x.length; row++) {
      const atX = sight.x(x[row]), atY = sight.y(y[row]), shade = shades[levels[row]];
      const left = Math.round(atX - halfWidth), top = Math.round(atY - halfHeight);
      const right = Math.min(Math.max(Math.round(atX + halfWidth), left + 1), width);
      const bottom = Math.min(Math.max(Math.round(atY + halfHeight), top + 1), height);
      for (let line = Math.max(top, 0); line < bottom && right > 0; line++) {
        for (let at = line * width + Math.max(left, 0); at < line * width + right; at++) {
          if (pixels[at] < shade) pixels[at] = shade;
        }
      }
    }
    return image;
  }
}
