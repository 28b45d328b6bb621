// Street tiles: those of `http.tile_url` at once, or else OpenStreetMap's after a click.
//
// OpenStreetMap's tile policy asks for a credit, a Referer, and no tile that nobody looks at. A
// file or a notebook's cell can send no Referer, so there the click opens its own website.

const OSM_SITE = "https://www.openstreetmap.org";
const OSM_TILES = "https://tile.openstreetmap.org/{z}/{x}/{y}.png";
const OSM_WARNING = "OpenStreetMap then learns this area and your IP address.";

const outsideLink = (href, text) => el("a", { href, target: "_blank", rel: "noreferrer" }, text);

class Streets {
  element = el("div.box", { id: "streets", hidden: true });
  #layer = null;
  #url;

  constructor(map) {
    this.map = map;
  }

  offer(tiles) {
    if (!this.element.hidden && tiles?.url === this.#url) return;
    this.withdraw();
    [this.#url, this.element.hidden] = [tiles?.url, false];
    if (tiles) this.#addSwitch(tiles.url, [tiles.credit], "").click();
    else if (!origin.startsWith("http")) this.#addLink();
    else this.#addSwitch(OSM_TILES, ["© ", outsideLink(`${OSM_SITE}/copyright`, "OpenStreetMap"), " contributors"], OSM_WARNING);
  }

  withdraw() {
    this.#layer?.remove();
    this.element.replaceChildren();
    this.element.hidden = true;
  }

  #addSwitch(url, credit, warning) {
    const attribution = el("span", {}, ...credit).innerHTML; // Leaflet takes it as markup.
    const layer = (this.#layer = L.tileLayer(url, { attribution, maxZoom: 19, updateWhenIdle: true, referrerPolicy: "strict-origin" }));
    const note = el("small", {}, warning), button = el("button", { ariaPressed: "false" }, "Streets");
    button.onclick = () => {
      const shows = !this.map.hasLayer(layer);
      this.map[shows ? "addLayer" : "removeLayer"](layer);
      button.ariaPressed = String(shows);
      note.textContent = shows ? "" : warning;
    };
    layer.on("loading", () => { note.textContent = ""; });
    layer.on("tileerror", () => { if (this.map.hasLayer(layer)) note.textContent = "Some streets did not load."; });
    this.element.append(button, note);
    return button;
  }

  #addLink() {
    const { map } = this, link = outsideLink(OSM_SITE, "Streets ↗");
    const aim = () => {
      const { lat, lng } = map.getCenter().wrap();
      link.href = `${OSM_SITE}/#map=${Math.round(map.getZoom())}/${lat.toFixed(5)}/${lng.toFixed(5)}`;
    };
    aim();
    map.on("moveend", aim);
    this.element.append(link, el("small", {}, OSM_WARNING));
  }
}
