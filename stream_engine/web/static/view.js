// The view that the live map and the report share: one frame of a document at a time. It holds the
// data and the selection. Each of its parts renders its share of the page from those.
//
// Other scripts call its public methods, set its hooks, and listen for its events: "show" after
// each frame, "select" when `selected` is another incident, and "clear". They fill these elements,
// which the view never empties: #status, #fleets, #history, #actions (shown with the selected
// incident) and #timeline. `notify` puts a message over the map.

const MAX_KEPT_BYTES = 20_000_000;

class View extends EventTarget {
  basemap = new Basemap();
  /** Called with an incident's history when the user wants to see it at its worst. */
  onPeak = async () => {};
  /** Called with a time to go to, in seconds. */
  onTime = async () => {};
  /** Called with the id and time (or null) of a linked incident that is not held. See `addPast`. */
  onMissing = async () => {};
  /** Short words to show on an incident's card. Call `refresh` when they change. */
  badgesOf = () => [];
  /** While it is set, a click on the map goes to it, as a Leaflet event, and selects nothing. */
  onMapClick = null;
  #parts;
  #list;
  #outlines;
  #selectedId;
  #previewedId;
  #frames;
  #unpacked;
  #peakMembers;

  constructor({ isLive }) {
    super();
    this.isLive = isLive;
    this.#forget();
    Object.assign(this, {
      layers: new LayerMenu(this), filter: new Filter(this), tabs: new Tabs(this), zones: new ZoneList(this),
      follower: new Follower(this), marks: new MarkLayer(this), links: new Links(this), camera: new Camera(this),
    });
    const objects = new TrafficLayer(this);
    [this.#list, this.#outlines] = [new IncidentList(this), new OutlineLayer(this)];
    this.#parts = [
      this.filter, this.tabs, this.#list, this.zones, this.follower, this.marks, objects, this.#outlines,
      ...[RoadLayer, IncidentDetail, Finder, FeedPanel, Attention].map((Part) => new Part(this)),
    ];
    listenToPointer(this, objects, this.#outlines);
    listenToKeys(this, this.#list);
  }

  /** Takes a document, of which `show` is then given a frame. */
  async load(doc) {
    const unpacked = this.#unpacked, part = (name, read) => this.#part(doc, name, read);
    const [histories, peakMembers, roads, borders] = await Promise.all([part("histories"), part("members"), part("roads", readRoads), part("zones")]);
    const whereabouts = this.isLive ? null : await whereaboutsOf(doc);
    if (unpacked !== this.#unpacked) return; // It was cleared meanwhile.
    const kept = present([this.selected?.history]); // The selected one outlasts the document's memory.
    this.histories = byIncidentId([...kept, ...this.found.values(), ...histories]);
    Object.assign(this, { doc, roads, borders, clock: clockOf(doc.timezone, doc.interval_s) });
    this.#peakMembers = peakMembers;
    this.#frames = this.isLive ? withRecent(this.#frames, doc.frames[0]) : doc.frames;
    if (whereabouts) this.camera.keepHome(whereabouts);
    this.basemap.setLand(doc.land);
    if (byId("title").textContent !== doc.name) setTitle(doc.name);
  }

  show(frame) {
    if (!this.doc) return;
    const isFirst = !this.frame;
    Object.assign(this, { frame, traffic: new Traffic(frame.traffic, this.doc.units_per_degree) });
    if (this.isLive) this.camera.keepHome(this.traffic.points());
    patch(byId("clock"), this.clock.full(frame.time_s));
    if (frame.objects) notify();
    else notify("No object has a recent position at this time.");
    this.camera.keepSelectedThrough(() => this.#gather());
    this.dispatchEvent(new Event("show"));
    this.refresh();
    if (isFirst) this.links.open();
  }

  /** Forgets all data, as when the page is locked. The address stays. */
  clear() {
    this.#forget();
    patch(byId("clock"));
    setTitle("stream-engine");
    this.dispatchEvent(new Event("clear"));
    this.basemap.reset();
    this.refresh();
  }

  refresh() {
    for (const part of this.#parts) part.render();
  }

  /** Refreshes, with the list from its top. */
  relist() {
    this.#list.reset();
    this.refresh();
  }

  /** The selected `Incident`, or null. */
  get selected() {
    return this.incidents.get(this.#selectedId) ?? null;
  }

  /** The id in a link that led to no incident. */
  get unknownId() {
    return this.frame && !this.selected ? this.#selectedId : null;
  }

  /** The incidents that are over, and all that a search of the history found. */
  get past() {
    return [...this.incidents.values()].filter((each) => !each.isForecast && (each.isOver || this.found.has(each.id)));
  }

  /** The incident whose card is pointed at. */
  get previewed() {
    return this.incidents.get(this.#previewedId);
  }

  /** Selects an incident and goes to it, as a step that Back undoes. Null selects none. */
  async select(id, { zooms = true } = {}) {
    const incident = this.incidents.get(id), left = this.#selectedId;
    const timeS = this.isLive ? incident && (incident.isOpen ? incident.nowS : incident.history.highlight_s) : this.frame.time_s;
    if (id !== left) this.links.step({ incident: id, time: timeS && isoTimeOf(timeS) });
    await this.restoreSelection(id, { zooms, seeksPeak: zooms });
    moveFocusAfterSelecting(id, left);
  }

  /** Selects without a step in the browser's history. */
  async restoreSelection(id, { zooms, seeksPeak }) {
    const isOther = id !== this.#selectedId;
    this.#selectedId = id;
    const { history, isOpen, isFading } = this.selected ?? {};
    if (seeksPeak && history && (!isOpen || isFading || this.tabs.current === "others")) await this.onPeak(history);
    this.refresh();
    if (zooms && this.selected) this.camera.showIncident(this.selected);
    if (isOther) this.dispatchEvent(new Event("select"));
  }

  preview(id) {
    if (id === this.#previewedId) return;
    this.#previewedId = id;
    this.#outlines.render();
  }

  /** Lists histories that the document does not hold, in place of those that were added before. With
      `listed`, the past list holds only those. */
  addPast(histories, { listed = null } = {}) {
    this.searched = listed && new Set(listed.map((each) => each.told.id));
    const own = [...this.histories].filter(([id]) => !this.found.has(id) || id === this.#selectedId);
    this.found = byIncidentId(histories);
    this.histories = new Map([...this.found, ...own]);
    if (!this.frame) return;
    this.#gather();
    this.relist();
  }

  /** Puts a button, or any element, on the map. */
  addTool(element) {
    return this.basemap.addControl("topleft", element);
  }

  /** `{ ids, total }`: its members at this time, or else at its peak. None in a report without ids. */
  membersOf({ id, isOpen }) {
    return (isOpen ? this.frame.members : this.#peakMembers)?.[id] ?? { ids: [], total: 0 };
  }

  /** By id, when and where objects were last seen: live, those that are absent, and in a report all. */
  lastSeen() {
    return this.#part(this.doc, "last_seen", readLastSeen);
  }

  /** The `[time, packed]` frames up to the one that is shown. */
  get framesSoFar() {
    return this.#frames.filter(([timeS]) => timeS <= this.frame.time_s);
  }

  #forget() {
    Object.assign(this, { doc: null, frame: null, traffic: null, roads: null, borders: [], open: [] });
    Object.assign(this, { histories: new Map(), found: new Map(), searched: null, incidents: new Map() });
    this.#selectedId = this.#previewedId = this.#peakMembers = null;
    [this.#frames, this.#unpacked] = [[], new Map()];
  }

  /** A packed part of a document, which is unpacked again only when it has changed. It may be absent. */
  #part(doc, name, read = (content) => content) {
    if (!doc[name]) return Promise.resolve(read({}));
    if (this.#unpacked.get(name)?.packed !== doc[name]) this.#unpacked.set(name, { packed: doc[name], content: unpack(doc[name]).then(read) });
    return this.#unpacked.get(name).content;
  }

  #gather() {
    const { frame: { incidents, time_s }, histories } = this;
    this.open = incidents.map((sighting) => new Incident(sighting, histories.get(sighting.id), time_s));
    this.open.sort((first, second) => urgencyOf(second.tone) - urgencyOf(first.tone) || first.isFading - second.isFading);
    const whole = [...histories.values()].map((history) => new Incident(null, history, time_s));
    this.incidents = new Map([...whole, ...this.open].map((each) => [each.id, each]));
  }
}

const byIncidentId = (histories) => new Map(histories.map((each) => [each.told.id, each]));

/** The live map keeps its last frames, for the trail of an object that is followed later. */
function withRecent(frames, frame) {
  const recent = [...frames.filter(([timeS]) => timeS < frame[0]), frame];
  return recent.slice(-Math.min(TRAIL_FRAMES, Math.ceil(MAX_KEPT_BYTES / frame[1].length)));
}

/** The focus must not be left on something that is hidden, as the list is on a phone. */
function moveFocusAfterSelecting(id, leftId) {
  const card = [...byId("incidents").children].find((each) => each.dataset.id === (id ?? leftId));
  const isLost = document.activeElement === document.body || !document.activeElement.checkVisibility();
  if (card?.checkVisibility()) card.scrollIntoView({ block: "nearest" });
  if (isLost) (card?.checkVisibility() ? card : byId("about").querySelector("h2"))?.focus({ preventScroll: true });
}
