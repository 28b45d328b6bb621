// The view that the live map and the report share: one frame of a document at a time.
//
// Other scripts call its public methods, set its hooks, and listen for its events: "show" after
// each frame, "select" when `selected` is another incident, and "clear". They fill these elements,
// which the view never empties: #status, #fleets, #history, #actions (shown with the selected
// incident) and #timeline. `notify` puts a message over the map.

const STRAY_SHARE = 0.02;

class View extends EventTarget {
  basemap = new Basemap();
  /** Called with an incident's history when the user wants to see it at its worst. */
  onPeak = async () => {};
  /** Called with the time of an address that was opened, in seconds. */
  onTime = async () => {};
  /** Called with the id and time (or null) of a linked incident that is not held. See `addPast`. */
  onMissing = async () => {};
  /** Short words to show on an incident's card. Call `refresh` when they change. */
  badgesOf = () => [];
  /** While it is set, a click on the map goes to it, as a Leaflet event, and selects nothing. */
  onMapClick = null;
  #past = new Map();
  #layer = new TrafficLayer(this.basemap.map);
  #outlines = new OutlineLayer(this.basemap, (id) => this.#select(id));
  #list = new IncidentList((id, wantsPeak) => this.#select(id, true, wantsPeak), (id) => this.#showOutlines(id ?? this.#selected));
  #zones = L.layerGroup().addTo(this.basemap.map);
  #feed = el("section.object", { id: "feed" });
  #objectBox = this.basemap.addControl("topright", el("div.box", { id: "object", hidden: true }));
  #search = el("input", { type: "search", placeholder: "Find an object", ariaLabel: "Object id", hidden: true });
  #packed = {};
  #selected = null;
  #followed = null;

  constructor({ isLive }) {
    super();
    this.isLive = isLive;
    byId("side").append(this.#feed, this.#list.element);
    this.#addControls();
    const { map } = this.basemap;
    map.on("mousemove", (event) => this.#followed ?? this.#focus(this.#layer.pick(event.containerPoint)));
    map.on("mouseout", () => this.#followed ?? this.#focus(-1));
    map.on("click", (event) => { if (this.onMapClick) return this.onMapClick(event); this.#follow(this.#layer.pick(event.containerPoint)); this.#select(null); });
    this.#search.onchange = () => this.#find(this.#search.value);
  }

  async load(doc) {
    const histories = await unpack(doc.histories);
    if (doc.roads !== this.#packed.roads) this.#layer.roads = readRoads(await unpack(doc.roads));
    const hasMoved = this.basemap.keepHome(await this.#whereabouts(doc), STRAY_SHARE);
    if (hasMoved || doc.zones !== this.#packed.zones) this.#drawZones(await unpack(doc.zones));
    this.#packed = { roads: doc.roads, zones: doc.zones };
    this.histories = new Map([...this.#past, ...histories.map((each) => [each.highlight.id, each])]);
    Object.assign(this, { doc, clock: clockOf(doc.timezone, doc.interval_s) });
    setTitle(doc.name);
  }

  show(frame) {
    this.frame = frame;
    const traffic = (this.#layer.traffic = new Traffic(frame.traffic, this.doc.units_per_degree));
    byId("clock").textContent = this.clock.full(frame.time_s);
    this.#search.hidden = !traffic.ids;
    if (!traffic.ids) this.#followed = null;
    this.#layer.focus = -1;
    this.#focus(traffic.ids?.indexOf(this.#followed) ?? -1, true);
    this.#showFeed();
    this.#showIncidents();
    if (frame.objects) notify();
    else notify("No object has a recent position at this time.");
    this.dispatchEvent(new Event("show"));
  }

  /** Forgets all data, as when the page is locked. The address stays. */
  clear() {
    this.doc = this.frame = this.#layer.traffic = this.#selected = this.#followed = null;
    this.#packed = {};
    this.#past.clear();
    this.#zones.clearLayers();
    this.#outlines.show([], null);
    this.#layer.redraw();
    for (const each of [this.#feed, this.#list.element, this.#objectBox, byId("clock")]) each.replaceChildren();
    this.#search.hidden = this.#objectBox.hidden = byId("actions").hidden = true;
    setTitle("stream-engine");
    this.dispatchEvent(new Event("clear"));
  }

  /** The selected incident as `{ id, sighting, history, isOpen }`, or null. */
  get selected() {
    const id = this.#selected, history = this.histories?.get(id), open = this.frame?.incidents.find((each) => each.id === id);
    return open || history ? { id, sighting: open ?? history.highlight, history, isOpen: Boolean(open) } : null;
  }

  /** Selects an incident and goes to it. Null selects none. */
  select(id) {
    return this.#select(id, id !== null);
  }

  /** Lists histories that the document does not hold, in place of those that were added before. */
  addPast(histories) {
    this.#past = new Map(histories.map((each) => [each.highlight.id, each]));
    this.histories = new Map([...this.#past, ...this.histories]);
    this.refresh();
  }

  /** Puts a button, or any element, on the map. */
  addTool(element) {
    return this.basemap.addControl("topleft", element);
  }

  refresh() {
    if (this.frame) this.#showIncidents();
  }

  /** Where the objects are at a few times and, if they are few, where they have been. */
  async #whereabouts({ frames, units_per_degree }) {
    const some = frames.filter((_, index) => index % Math.ceil(frames.length / 5) === 0);
    const unpacked = await Promise.all(some.map(([, packed]) => unpack(packed)));
    const points = unpacked.flatMap((frame) => new Traffic(frame.traffic, units_per_degree).points());
    const { lon, lat } = this.#layer.roads;
    return points.length < 50 ? points.concat(Array.from(lon, (each, row) => [each, lat[row]])) : points;
  }

  #drawZones(zones) {
    this.#zones.clearLayers();
    for (const { name, polygons } of zones) {
      const style = { className: "outline muted", weight: 1, dashArray: "2 4", fillOpacity: 0.06 };
      const shape = this.basemap.geometry({ type: "MultiPolygon", coordinates: polygons }, style);
      if (name) shape.bindTooltip(el("span", {}, name), { sticky: true });
      shape.addTo(this.#zones).bringToBack();
    }
  }

  #addControls() {
    const toggle = (name, label, tone) => {
      const onchange = ({ target }) => { this.#layer.shows[name] = target.checked; this.#layer.redraw(); };
      return el(`label.${tone}`, {}, el("input", { type: "checkbox", checked: this.#layer.shows[name], onchange }), label);
    };
    this.#objectBox.before(this.basemap.addControl("topright", el("div.box", {},
      toggle("roads", "Where traffic has been", "muted"),
      toggle("objects", "Objects", "object"),
      toggle("paths", "A few predicted paths", "path"),
      toggle("allPaths", "All predicted paths", "path"),
      this.#search)));
    const keys = Object.entries(TONES).map(([tone, title]) => el(`span.${tone}`, { title }, `${tone === "forecast" ? "◌" : "●"} ${tone}`));
    this.basemap.addControl("bottomright", el("div.box.legend", {}, ...keys));
  }

  #showFeed() {
    const { frame, doc } = this, shown = this.#layer.traffic.length, { rows } = doc.feed;
    const figure = (value, label) => el("span", {}, el("b", {}, value), el("small", {}, label));
    const rejected = Object.entries(doc.rejected).sort((first, second) => second[1] - first[1]);
    const reasons = rejected.map(([reason, size]) => `${count(size)} ${reason.replaceAll("_", " ")}`);
    const pings = () => new Chart(doc.feed, rows[0][0], frame.time_s, greatest(doc.feed, 1)).area(1).element;
    this.#feed.replaceChildren(el("div", {},
      el("div.figures", {},
        figure(count(frame.objects), "objects"),
        figure(count(frame.pings), `pings in ${duration(doc.interval_s)}`),
        figure(frame.median_age_s === null ? "–" : duration(frame.median_age_s), "median ping age")),
      this.isLive && rows.length > 1 && el("div", {}, pings(), el("small", {}, `Pings in the last ${duration(frame.time_s - rows[0][0])}`)),
      shown < frame.objects && el("p.dim", {}, `The map shows a sample of ${count(shown)} objects.`),
      reasons.length > 0 && el("p.dim", {}, `Rejected ${this.isLive ? "so far" : "in all"}: ${reasons.join(", ")}`)));
  }

  #showIncidents() {
    const { frame, histories, clock } = this, selected = this.#selected;
    const span = this.isLive ? { allLabel: "Recent" } : { allLabel: "All", total: this.doc.total_incidents };
    this.#showOutlines(selected);
    this.#list.show({ frame, histories, clock, selected, ...span });
  }

  /** One that is not open at this time is drawn faintly, as it was at its peak. */
  #showOutlines(marked) {
    const { incidents } = this.frame, history = this.histories.get(marked);
    const isAbsent = history && !incidents.some((each) => each.id === marked);
    this.#outlines.show(isAbsent ? [{ ...history.highlight, status: "fading" }, ...incidents] : incidents, marked);
  }

  async #select(id, zooms = false, wantsPeak = false) {
    if (!this.frame || (id === null && this.#selected === null)) return;
    this.#selected = id;
    const find = () => this.frame.incidents.find((each) => each.id === id);
    if (zooms && (wantsPeak || find()?.status === "fading")) await this.onPeak(this.histories.get(id));
    if (zooms) this.basemap.fit(this.basemap.geometry((find() ?? this.histories.get(id).highlight).outline).getBounds().pad(1));
    this.#showIncidents();
    byId("actions").hidden = id === null;
    this.dispatchEvent(new Event("select"));
    const card = this.#list.element.querySelector('.card[aria-pressed="true"]');
    card?.focus({ preventScroll: true });
    card?.scrollIntoView({ block: "nearest" });
  }

  #follow(row) {
    this.#followed = row < 0 ? null : this.#layer.traffic.ids?.[row] ?? "";
    this.#focus(row);
  }

  #find(id) {
    const { traffic } = this.#layer, row = traffic.ids.indexOf(traffic.ids.includes(id) ? id : id.trim());
    this.#follow(row);
    if (row >= 0) {
      const places = [{ lon: traffic.lon[row], lat: traffic.lat[row] }, ...traffic.path(row).slice(1)];
      this.basemap.fit(L.latLngBounds(places.map(({ lon, lat }) => this.basemap.latLng([lon, lat]))).pad(0.3), 15);
    } else if (id) {
      Object.assign(this.#objectBox, { hidden: false, textContent: `No object ${id} is on the map.` });
    }
  }

  #focus(row, isNewFrame = false) {
    if (row === this.#layer.focus && !isNewFrame) return;
    this.#layer.focus = row;
    this.#layer.redraw();
    this.#objectBox.hidden = row < 0;
    if (row < 0) return;
    const { traffic } = this.#layer, end = traffic.path(row).at(-1), line = (text) => el("div.dim", {}, text);
    this.#objectBox.replaceChildren(
      el("b", {}, traffic.ids?.[row] ?? "Object"),
      line(`Last ping ${duration(traffic.ageS[row])} before`),
      ...(end ? [
        line(`In ${duration(end.ticks * this.doc.interval_s)}: within ${distance(end.radiusM)}, 4 times in 5`),
        line(`This route: ${traffic.paths.percent[traffic.pathOf[row]]}% likely`),
      ] : [line("No predicted path is shown")]));
  }
}
