// The Leaflet map. Longitudes are drawn near `homeLon`, so a fleet on the antimeridian is whole.

class Basemap {
  homeLon = 0;
  #home = [];
  #land;
  #streets;
  #coordinates;
  #isTouched = false;

  constructor() {
    this.map = L.map("map", {
      center: [20, 0], zoom: 2, minZoom: 1, maxZoom: 19, zoomSnap: 0.25,
      zoomAnimation: false, fadeAnimation: false,
    });
    this.map.attributionControl.setPrefix("Leaflet");
    this.#land = new LandLayer(this.map);
    this.#streets = new Streets(this.map);
    this.addControl("bottomright", this.#streets.element);
    this.#coordinates = new Coordinates(this.map);
    this.addControl("bottomleft", this.#coordinates.element);
    L.control.scale({ imperial: false, maxWidth: 140 }).addTo(this.map);
    const fit = el("a", { href: "#", title: "Show everything", ariaLabel: "Show everything", role: "button" }, "⌂");
    fit.onclick = (event) => { event.preventDefault(); this.fit(this.#home); };
    this.addControl("topleft", el("div.leaflet-bar", {}, fit));
    for (const type of ["wheel", "pointerdown", "click", "keydown"]) addEventListener(type, () => { this.#isTouched ||= this.#home.length > 0; }, true);
    // The map gets its size late: the slider is filled after it, and a notebook's cell may be hidden.
    new ResizeObserver(() => {
      this.map.invalidateSize();
      if (!this.#isTouched) this.fit(this.#home);
    }).observe(byId("map"));
  }

  addControl(position, element) {
    L.DomEvent.disableClickPropagation(element);
    Object.assign(L.control({ position }), { onAdd: () => element }).addTo(this.map);
    return element;
  }

  /** Those of `http.tile_url`, or null. */
  setTiles(tiles) {
    this.#streets.offer(tiles);
  }

  /** Takes packed sheets. With none, the map is blank. */
  setLand(sheets = []) {
    return this.#land.load(sheets);
  }

  /** Forgets where the traffic is, as when the page is locked. */
  reset() {
    this.setLand();
    this.#streets.withdraw();
    this.#coordinates.forget();
    [this.#home, this.#isTouched, this.homeLon] = [[], false, 0];
    this.map.setView([20, 0], 2, { animate: false });
  }

  /** The map then stays there, as if the user had moved it. */
  goTo(latLng, zoom) {
    this.#isTouched = true;
    this.map.invalidateSize().setView(latLng, zoom, { animate: false });
  }

  nearLon(lon) {
    return lon - 360 * Math.round((lon - this.homeLon) / 360);
  }

  latLng([lon, lat]) {
    return L.latLng(lat, this.nearLon(lon));
  }

  geometry(geoJson, options) {
    return L.geoJSON(geoJson, { coordsToLatLng: (point) => this.latLng(point), ...options });
  }

  /** Takes `[lon, lat]` points, and leaves out the strays. The map goes there unless it is in use. */
  setHome(points, strayShare = 0) {
    if (!points.length) return;
    const sum = (part) => points.reduce((total, [lon]) => total + part(lon * Math.PI / 180), 0);
    this.homeLon = Math.atan2(sum(Math.sin), sum(Math.cos)) * 180 / Math.PI;
    const lons = Float64Array.from(points, ([lon]) => this.nearLon(lon)).sort();
    const lats = Float64Array.from(points, ([, lat]) => lat).sort();
    const strays = Math.floor(points.length * strayShare);
    this.#home = [strays, points.length - 1 - strays].map((row) => [lats[row], lons[row]]);
    if (!this.#isTouched) this.fit(this.#home);
  }

  /** Moves home only once it has lost the traffic, as when a feed starts with a few objects. */
  keepHome(points, strayShare) {
    const bounds = this.#home.length ? L.latLngBounds(this.#home) : null;
    const inside = points.filter((point) => bounds?.contains(this.latLng(point))).length;
    const hasLost = inside < 0.75 * points.length;
    if (hasLost) this.setHome(points, strayShare);
    return hasLost;
  }

  fit(bounds, maxZoom = 16) {
    if (bounds.length === 0) return;
    this.map.invalidateSize().fitBounds(bounds, { padding: [36, 36], maxZoom, animate: false });
  }
}
