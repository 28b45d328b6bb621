// One incident as it is at the time shown, and the words for it.

/** Most urgent first. Each has a colour in the styles. */
const TONES = {
  unusual: { name: "Unusual", meaning: "Not usual for the place and time, or over a zone's capacity" },
  learning: { name: "Still learning", meaning: "Too little history to judge it by" },
  forecast: { name: "Forecast", meaning: "Likely to become a gathering" },
  routine: { name: "Routine", meaning: "Usual for the place and time" },
  muted: { name: "Muted", meaning: "In a muted zone" },
};

/** `counts` says what its size is. A disruption's size is no count of who is there. */
const KINDS = {
  gathering: { name: "Gathering", counts: "Objects there", end: "They dispersed" },
  occupancy: { name: "Over capacity", counts: "Objects in the zone", end: "The zone is back within its capacity" },
  convoy: { name: "Convoy", counts: "Objects together", end: "They parted", travels: true },
  flock: { name: "Bunching or flock", counts: "Objects together", end: "They parted", travels: true },
  closure: { name: "Closure", counts: "Objects that passed", isDisruption: true },
  surge: { name: "Surge", counts: "Objects that came", isDisruption: true },
  slowdown: { name: "Slowdown", counts: "Objects at under half speed", isDisruption: true },
  stall: { name: "Stall", counts: "Objects standing", isDisruption: true },
};

const END_REASONS = {
  dispersed: "There was no more sign of it",
  merged: "It became part of another incident",
  data_lost: "The positions stopped, so it may have gone on",
  withdrawn: "No gathering came of it",
};

const toneOf = (sighting) => (sighting.status === "forecast" ? "forecast" : sighting.assessment);
const urgencyOf = (tone) => -Object.keys(TONES).indexOf(tone);
const excess = (sighting) => sighting.size - (toneOf(sighting) === "unusual" ? sighting.expected_size ?? 0 : 0);
const scoreOf = (sighting) => sighting.score ?? 0; // What release 0.1.0 stored has none.
const byUrgency = (first, second) =>
  urgencyOf(toneOf(second)) - urgencyOf(toneOf(first)) || scoreOf(second) - scoreOf(first) || excess(second) - excess(first);

class Incident {
  /** `open` is its sighting in the frame, if it is in it. Without one, it is told as a whole. */
  constructor(open, history, nowS) {
    const data = open ?? history.told;
    Object.assign(this, { id: data.id, data, history, nowS, isOpen: Boolean(open), kind: KINDS[data.kind] });
    /** Where to look at it. */
    this.sighting = open ?? history.highlight;
    this.isForecast = data.status === "forecast" || data.status === "withdrawn";
    /** It was not seen at this time, and ends unless it is seen again soon. */
    this.isFading = open?.status === "fading";
    this.tone = this.isForecast ? "forecast" : !open && data.was_unusual ? "unusual" : data.assessment;
    this.isOver = !open && (history.ended_s ?? Infinity) <= nowS;
    this.isAhead = !open && history.opened_s > nowS;
  }

  /** As in `Closure near Wola`. From afar, a place is given as `12 km SE of Suez`. */
  get title() {
    const { kind, zone, place } = this.data, near = place && (/^\d+ km /.test(place) ? place : `near ${place}`);
    const name = kind !== "flock" ? this.kind.name : this.shared ? "Bunching" : "Flock";
    if (!zone) return `${name} ${near ?? ""}`.trim();
    return `${name} ${kind === "occupancy" ? "at" : "in"} ${zone}${near && !near.includes(zone) ? `, ${near}` : ""}`;
  }

  /** A disruption's figures are those of its strongest evidence so far, which may be long past. */
  get summary() {
    return `${this.kind.isDisruption ? "At its worst: " : ""}${this.data.summary}`;
  }

  /** As in `line 523`. */
  get shared() {
    return valuesText(this.data.shared ?? {});
  }

  /** The few words beside it on the map. */
  get label() {
    const { size, capacity, probability, kind } = this.sighting;
    if (this.isOver) return "Over";
    if (this.kind.isDisruption) return this.kind.name;
    if (this.sighting.status === "forecast") return percentOf(probability);
    return kind === "occupancy" ? `${count(size)} of ${count(capacity)}` : count(size);
  }

  /** Its size beside what to compare it with. Of one that is not open, only the peak means anything. */
  size() {
    const { size, peak_size, expected_size, capacity } = this.data;
    if (!this.isOpen) return ["Up to ", el("b.peak", {}, count(peak_size)), " objects", capacity !== null && `, capacity ${count(capacity)}`];
    const usual = expected_size !== null && this.tone !== "learning" && `, usually ${count(expected_size)}`;
    return [el("b", {}, plural(size, "object")), capacity === null ? usual : `, capacity ${count(capacity)}`];
  }

  when(clock) {
    const { data, nowS } = this;
    const at = (isoTime, nearS) => el("time", { dateTime: isoTime }, clock.near(secondsOf(isoTime), nearS));
    const start = at(data.start, nowS), startS = secondsOf(data.start);
    if (data.end) return [start, " to ", at(data.end, startS), ` · ${duration(secondsOf(data.end) - startS)}`];
    if (!this.isOpen) return ["From ", start];
    if (this.isForecast) return [`${percentOf(data.probability)} likely, by `, at(data.expected_time, nowS)];
    if (!this.isFading) return ["Since ", start, ` · ${duration(nowS - startS)}`];
    const seenS = this.history?.sizes.last; // In a report, that may be of a later time.
    return ["Since ", start, seenS < nowS ? ` · last seen ${clock.near(seenS, nowS)}` : " · not seen just now"];
  }

  /** Why it ended, or null. */
  get ending() {
    const { reason } = this.data;
    return (reason === "dispersed" && this.kind.end) || (END_REASONS[reason] ?? null);
  }

  /** Its assessment, and other short words about its state. */
  tags(badges) {
    const { name, meaning } = TONES[this.tone];
    const phase = this.isOver ? (this.isForecast ? "Withdrawn" : "Over") : this.isAhead && "Later";
    return el("span.tags", {},
      el("span.tone", { title: meaning }, name),
      present([phase, this.shared, badges]).map((text) => [" ", el("span.tag", {}, text)]));
  }
}

function valuesText(values) {
  return Object.entries(values).map(([name, value]) => `${spaced(name)} ${value}`).join(", ");
}
