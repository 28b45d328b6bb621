// The time slider, over the frames that are in the file. It gives busy times more room.

const PLAY_MS = 160;

const indexOfLeast = (values) => values.indexOf(Math.min(...values));

class Player {
  #index = 0;
  #timer = null;
  #button = el("button", { onclick: () => this.#toggle() }, "Play");

  constructor(view) {
    const { doc, clock } = view, { timeline } = doc, { stops } = timeline;
    Object.assign(this, { view, stops, times: doc.frames.map(([timeS]) => timeS) });
    const [min, max] = [stops[0], stops.at(-1)];
    this.slider = el("input", { type: "range", min, max, ariaLabel: "Time" });
    this.slider.oninput = () => this.go(this.nearest(+this.slider.value));
    addEventListener("keydown", (event) => this.#press(event));
    byId("side").onpointerdown = () => { if (this.#timer !== null) this.#toggle(); }; // Or the card moves.
    const rows = timeline.rows.filter(([progress]) => min <= progress && progress <= max);
    const chart = new Chart({ rows }, min, max, 1.6 * greatest(timeline, 1)).area(1)
      .band(2, "unusual", 0).band(3, "learning", 16).band(4, "forecast", 32);
    const labels = [0, 0.25, 0.5, 0.75, 1].map((share) => clock.dated(this.times[this.nearest(min + share * (max - min))]));
    const title = "The number of objects, and when incidents were open";
    byId("timeline").append(this.#button, el("div.track.object", { title }, chart.element, this.#outageMarks(), this.slider,
      el("div.axis.dim", {}, ...labels.map((label) => el("span", {}, label))),
      el("small.omitted", {}, omissionsOf(doc).join(" "))));
    byId("timeline").hidden = false;
    view.addEventListener("show", () => {
      const outage = view.frame.objects ? null : doc.outages.find(([fromS, toS]) => fromS <= view.frame.time_s && view.frame.time_s < toS);
      if (outage) notify(this.#tell(outage));
    });
  }

  /** Wherever the key has no use of its own. */
  #press(event) {
    const { target } = event, isOnSlider = target === this.slider;
    if ((!isOnSlider && target.closest("input, select, textarea, #map")) || event.altKey || event.ctrlKey || event.metaKey) return;
    const steps = { ArrowLeft: -1, ArrowRight: 1, Home: -Infinity, End: Infinity, ...(isOnSlider && { ArrowDown: -1, ArrowUp: 1 }) };
    if (event.key in steps) this.go(this.#index + steps[event.key]);
    else if (event.key === " " && (isOnSlider || target === document.body)) this.#toggle();
    else return;
    event.preventDefault();
  }

  #tell([fromS, toS]) {
    const { clock } = this.view;
    return `Few pings or none came for ${duration(toS - fromS)}, from ${clock.dated(fromS)} to ${clock.near(toS, fromS)}.`;
  }

  /** An outage has hardly any objects, and so no width on the slider. A mark stands for it. */
  #outageMarks() {
    const { stops, times } = this;
    return el("div.outages", {}, ...this.view.doc.outages.map((outage) => {
      const index = Math.max(0, times.findLastIndex((timeS) => timeS < outage[1]));
      const told = this.#tell(outage), onclick = () => this.go(index).then(() => notify(told));
      const mark = el("button.outage", { title: told, ariaLabel: told, onclick });
      mark.style.left = `${(100 * (stops[index] - stops[0])) / Math.max(stops.at(-1) - stops[0], 1)}%`;
      return mark;
    }));
  }

  frameNear(timeS) {
    return indexOfLeast(this.times.map((each) => Math.abs(each - timeS)));
  }

  nearest(progress) {
    return indexOfLeast(this.stops.map((each) => Math.abs(each - progress)));
  }

  /** The frame nearest to an incident's peak, of those that it is in, if it is in any. */
  bestFor({ opened_s, ended_s, highlight_s }) {
    const isIn = (timeS) => opened_s <= timeS && timeS < (ended_s ?? Infinity);
    return indexOfLeast(this.times.map((timeS) => Math.abs(timeS - highlight_s) + (isIn(timeS) ? 0 : 1e12)));
  }

  async go(wanted) {
    const index = (this.#index = Math.max(0, Math.min(wanted, this.times.length - 1)));
    this.slider.value = this.stops[index];
    this.slider.ariaValueText = this.view.clock.full(this.times[index]);
    const frame = await unpack(this.view.doc.frames[index][1]);
    if (index === this.#index) this.view.show(frame);
  }

  #toggle() {
    const plays = this.#timer === null, last = this.times.length - 1;
    clearInterval(this.#timer);
    if (plays && this.#index === last) this.go(0);
    const advance = () => {
      if (this.#index === last) this.#toggle();
      else if (this.view.frame.time_s === this.times[this.#index]) this.go(this.#index + 1);
    };
    this.#timer = plays ? setInterval(advance, PLAY_MS) : null;
    this.#button.textContent = plays ? "Pause" : "Play";
  }
}

function headingOf({ timeline: { from_s, to_s, total_outages }, outages }) {
  const longest = duration(Math.max(...outages.map(([fromS, toS]) => toS - fromS)));
  const silence = total_outages > 1 ? `${count(total_outages)} outages of up to ${longest}` : `an outage of ${longest}`;
  return `Replay of ${duration(to_s - from_s)}${total_outages ? `, with ${silence}` : ""}`;
}

function omissionsOf({ timeline: { ticks, stray_pings, total_outages }, frames, outages }) {
  return [
    frames.length < ticks && `The slider has ${count(frames.length)} of ${count(ticks)} moments; incidents use all.`,
    stray_pings > 0 && `Stray pings, far from this period: ${count(stray_pings)}.`,
    outages.length < total_outages && `The ${count(outages.length)} longest outages are marked.`,
  ].filter(Boolean);
}

const doc = embedded(), view = new View({ isLive: false });
view.basemap.setTiles(doc.tiles);
setTitle(doc.name);
if (doc.frames.length) {
  await view.load(doc);
  const player = new Player(view);
  view.onPeak = (history) => player.go(player.bestFor(history));
  view.onTime = (timeS) => player.go(player.frameNear(timeS));
  // It opens on the most urgent incident, or else on the busiest time.
  const [worst] = [...view.histories.values()].filter(({ told }) => told.status !== "withdrawn")
    .sort((first, second) => byUrgency(first.highlight, second.highlight));
  const busiest = doc.timeline.rows.reduce((best, row) => (row[1] > best[1] ? row : best));
  await player.go(worst ? player.bestFor(worst) : player.nearest(busiest[0]));
  byId("status").textContent = headingOf(doc);
} else {
  notify("The pings span too short a time, so there is nothing to show.");
}
