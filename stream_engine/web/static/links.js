// Keeps the address and the view alike, so that a reload, Back and a pasted link show the same.

const WRITE_MS = 350; // Browsers limit how often an address may change.

class Links {
  /** Until the user does something the address stays, so a wall display finds its own view. */
  #isSteered = false;
  #isOpening = false;
  #timer = null;
  #fleet = null;

  constructor(view) {
    this.view = view;
    for (const type of ["pointerdown", "wheel", "keydown", "input"]) {
      addEventListener(type, () => { this.#isSteered ||= Boolean(view.frame); }, { capture: true, passive: true });
    }
    view.basemap.map.on("moveend", () => this.writeSoon());
    view.addEventListener("show", () => this.writeSoon());
    view.addEventListener("clear", () => { this.#isSteered = this.#isOpening = false; });
    addEventListener("hashchange", () => {
      this.#isSteered = false;
      if (view.frame && address.get("fleet") === this.#fleet) this.open(); // Another fleet comes with a first frame.
    });
  }

  /** Shows what the address asks for. */
  async open() {
    const { view } = this, [id, objectId] = ["incident", "object"].map(address.get);
    const timeS = secondsOf(address.get("time")) || null, sight = sightIn(address.get("view"));
    const opening = (this.#isOpening = Symbol()), isCurrent = () => opening === this.#isOpening && view.frame;
    this.#fleet = address.get("fleet");
    this.#cancel();
    try {
      view.filter.readAddress();
      if (timeS !== null) await view.onTime(timeS);
      if (id && !view.incidents.has(id)) await view.onMissing(id, timeS);
      if (!isCurrent()) return;
      await view.restoreSelection(id, { zooms: !sight, seeksPeak: timeS === null });
      if (!isCurrent()) return;
      if (sight) view.basemap.goTo(view.basemap.latLng(sight.center), sight.zoom);
      view.follower.restore(view.traffic.ids ? objectId : null, { zooms: !sight });
    } finally {
      if (opening === this.#isOpening) this.#isOpening = false;
    }
  }

  /** A change that Back undoes. */
  step(changes) {
    this.#isSteered = true;
    this.#write();
    address.set(changes, { isStep: true });
  }

  writeSoon() {
    if (this.#timer !== null || !this.#write()) return;
    this.#timer = setTimeout(() => this.#write(), WRITE_MS);
  }

  #cancel() {
    clearTimeout(this.#timer);
    this.#timer = null;
  }

  /** The live map has no time of its own. There, the time is the incident's, to find it by later. */
  #write() {
    const { frame, isLive, basemap: { map } } = this.view, { lat, lng } = map.getCenter().wrap();
    this.#cancel();
    if (!frame || !this.#isSteered || this.#isOpening) return false;
    address.set({ ...(!isLive && { time: isoTimeOf(frame.time_s) }), view: `${map.getZoom()}/${lat.toFixed(5)}/${lng.toFixed(5)}` });
    return true;
  }
}

/** Reads `ZOOM/LAT/LON`. Null if it is not that. */
function sightIn(text) {
  const [zoom, lat, lon] = (text ?? "").split("/").map(parseFloat);
  return [zoom, lat, lon].every(Number.isFinite) && Math.abs(lat) <= 90 ? { zoom, center: [lon, lat] } : null;
}
