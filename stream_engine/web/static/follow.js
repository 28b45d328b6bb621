// The object that is followed or pointed at: its box, and keeping it in view.

const NO_MARKS = { fix: null, trail: [], earlier: null };
const FOLLOW_ZOOM = 15;
/** A less likely route does not widen the view. */
const ZOOM_PERCENT = 10;
/** Of the map, on each side. An object that moves into it is put back in the middle. */
const EDGE_SHARE = 0.3;

class Follower {
  /** Of the followed object, or null. */
  id = null;
  /** What `MarkLayer` draws. */
  marks = NO_MARKS;
  #trail = null;
  #record = null;
  #keepsInView = true;
  #zooms = false;
  /** The row that is pointed at, in which traffic, and whether a click pinned it. */
  #pointed = {};

  constructor(view) {
    this.view = view;
    view.basemap.map.on("dragstart", () => this.letGo());
    view.addEventListener("show", () => this.#update(EDGE_SHARE));
    view.addEventListener("clear", () => { this.id = this.#trail = this.#record = null; });
  }

  /** Null follows none. */
  follow(id, { zooms = false } = {}) {
    this.view.links.step({ object: id });
    this.restore(id, { zooms });
    if (id !== null) revealMap();
  }

  /** Follows without a step in the browser's history. */
  restore(id, { zooms }) {
    if (id !== this.id) [this.id, this.#trail, this.#record] = [id, id === null ? null : new Trail(id), null];
    [this.#keepsInView, this.#zooms, this.#pointed] = [true, zooms, {}];
    this.#update(0);
    this.view.refresh();
  }

  /** The user has gone elsewhere on the map, so it is not pulled back. */
  letGo() {
    this.#keepsInView = false;
    this.render();
  }

  /** Shows the object of a row, or none for -1. A click pins one that has no id, for this frame. */
  point(row, isPinned = false) {
    const { traffic } = this.view, old = this.#pointed;
    if (old.traffic === traffic && !isPinned && (old.isPinned || old.row === row)) return;
    this.#pointed = { row, traffic, isPinned: isPinned && row >= 0 };
    if (this.id === null) this.#repaint();
  }

  button(id) {
    const onclick = () => this.follow(id === this.id ? null : id);
    return el("button.chip", { "data-id": id, title: "Follow it", ariaPressed: String(id === this.id), onclick }, id);
  }

  render() {
    const { traffic } = this.view, row = this.#row();
    this.marks = this.id === null ? this.#marksOfRow(row) : this.#marksOfTrail();
    byId("object").hidden = !traffic || (this.id === null && row < 0);
    byId("object").classList.toggle("pointed", this.id === null && !this.#pointed.isPinned);
    patch(byId("object"), !byId("object").hidden && [
      el("div.heading", {}, el("b", {}, this.id ?? traffic.ids?.[row] ?? "Object"),
        this.id !== null && el("button.close", { ariaLabel: "Stop following", onclick: () => this.follow(null) }, "✕")),
      row >= 0 && el("div.values", {}, valuesText(traffic.valuesOf(row))),
      present([this.#seenText(), this.#predictionTexts(row)]).map((text) => el("div.dim", {}, text)),
      this.id !== null && this.#buttons(),
    ]);
  }

  #row() {
    const { traffic } = this.view;
    if (this.id !== null) return traffic?.ids?.indexOf(this.id) ?? -1;
    return traffic && this.#pointed.traffic === traffic ? this.#pointed.row : -1;
  }

  #marksOfRow(row) {
    return row < 0 ? NO_MARKS : { ...NO_MARKS, fix: { ...fixOf(this.view.traffic, row, this.view.frame.time_s), isPresent: true } };
  }

  #marksOfTrail() {
    const { frame, doc, framesSoFar } = this.view, trail = this.#trail.fixes(framesSoFar);
    const record = this.#record?.seenS <= frame.time_s ? this.#record : null;
    const last = trail.at(-1), isPresent = last?.timeS === frame.time_s, fix = isPresent ? last : record ?? last;
    return { fix: fix && { ...fix, isPresent }, trail, earlier: isPresent ? predictionOf(trail, doc.interval_s) : null };
  }

  async #update(edgeShare) {
    const { view } = this, trail = this.#trail, { frame, traffic, doc } = view;
    if (!trail) return;
    const isCurrent = () => trail === this.#trail && frame === view.frame;
    let isPlaced = false;
    const show = () => {
      this.#repaint();
      if (!isPlaced) this.#bringIntoView(edgeShare);
      isPlaced = Boolean(this.marks.fix);
    };
    trail.note(traffic, frame.time_s);
    show();
    const record = this.marks.fix?.isPresent ? null : (await view.lastSeen()).get(trail.id);
    if (!isCurrent()) return;
    this.#record = record;
    show();
    for await (const _ of trail.read(view.framesSoFar, doc.units_per_degree)) {
      if (!isCurrent()) return;
      show();
    }
  }

  #repaint() {
    this.render();
    this.view.marks.render();
  }

  #bringIntoView(edgeShare) {
    const { basemap } = this.view, { map } = basemap, { fix } = this.marks;
    if (!fix || !this.#keepsInView) return;
    const at = basemap.latLng([fix.lon, fix.lat]);
    if (this.#zooms) {
      const likely = (fix.routes ?? []).filter(({ percent }) => percent >= ZOOM_PERCENT);
      const points = fix.isPresent ? [...fix.path, ...likely.flatMap((route) => route.points)] : [];
      const ahead = points.map(({ lon, lat }) => at.distanceTo(basemap.latLng([lon, lat])));
      const zoom = map.getBoundsZoom(at.toBounds(2.5 * Math.max(1, ...ahead)));
      basemap.goTo(at, Math.min(zoom, Math.max(FOLLOW_ZOOM, map.getZoom())));
    } else if (!map.getBounds().pad(-edgeShare).contains(at)) {
      basemap.goTo(at, map.getZoom());
    }
    this.#zooms = false;
  }

  #seenText() {
    const { fix } = this.marks, { clock, frame } = this.view, nowS = frame.time_s;
    if (!fix) return "Not on the map at this time.";
    const seen = `Last seen ${clock.near(fix.seenS, nowS)} (${duration(nowS - fix.seenS)} earlier).`;
    return fix.isPresent ? seen : [[el("b.absent", {}, "Not reporting.")], seen];
  }

  #predictionTexts(row) {
    if (row < 0) return [];
    const { traffic, doc, frame } = this.view, { fix, earlier } = this.marks, end = fix?.path?.at(-1);
    const missM = earlier && L.latLng(fix).distanceTo(L.latLng(earlier.path.at(-1)));
    const key = (tone, text) => el(`span.key.${tone}`, {}, text);
    const percents = fix?.routes?.map(({ percent }) => `${percent}%`);
    return [
      percents && (percents.length ? key("route", `Routes taken from here before: ${percents.join(", ")} likely.`) : "No route is known from here."),
      end ? key("path", (percents ? "Best single guess. " : `Predicted route, ${traffic.paths.percent[traffic.pathOf[row]]}% likely. `) +
        `In ${duration(end.ticks * doc.interval_s)} it is within ${distance(end.radiusM)} of the end, 4 times in 5.`) : "No predicted route is shown.",
      earlier && key("earlier", `Predicted ${duration(frame.time_s - earlier.madeS)} earlier: off by ${distance(missM)}.`),
      this.marks.trail.length > 1 && key("trail", `Where it went in the last ${duration(frame.time_s - this.marks.trail[0].timeS)}.`),
    ];
  }

  #buttons() {
    const { view } = this, later = !view.isLive && this.#record?.seenS > view.frame.time_s && this.#record;
    const toggle = () => { this.#keepsInView = !this.#keepsInView; this.render(); this.#bringIntoView(EDGE_SHARE); };
    return el("div.chips", {},
      this.marks.fix && el("button.keep", { ariaPressed: String(this.#keepsInView), onclick: toggle }, "Keep in view"),
      later && el("button.later", { onclick: () => view.onTime(later.seenS) }, `Go to ${view.clock.near(later.seenS, view.frame.time_s)}`));
  }
}
