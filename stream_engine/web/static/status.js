// The status line. It says "Live" only while the server has just said so.

const MAX_UNCONFIRMED_MS = 12000;

/** Each status's tone, name and explanation. */
const STATUSES = {
  live: ["routine", "Live", ""],
  delayed: ["learning", "Delayed", "Positions arrive late."],
  replaying: ["learning", "Replaying", "These positions are a recording or a simulation."],
  catching_up: ["learning", "Catching up", "The engine is working through earlier positions."],
  held_up: ["unusual", "Held up", "The engine is waiting for part of the feed, or for a worker."],
  silent: ["unusual", "Silent", "No new positions are arriving."],
  stopped: ["unusual", "Stopped", "The engine is not reading the feed."],
  unreachable: ["unusual", "Unreachable", "The engine does not answer."],
  no_kafka: ["unusual", "Unreachable", "The engine cannot read its data."],
  checking: ["unusual", "Reconnecting", "This may be out of date."],
  waiting: ["learning", "Waiting", "No positions yet. The map begins a few minutes after the first ones arrive."],
  refused: ["unusual", "No access", ""],
  loading: ["learning", "Loading", ""],
  locked: ["learning", "Locked", ""],
};

class StatusLine {
  #name = el("b");
  #why = el("span");
  #age = el("span", { ariaHidden: "true" });
  #state = null;
  /** The server's time when it last answered, and this browser's, which only measures spans. */
  #heard = null;

  constructor(view) {
    this.view = view;
    byId("status").append(this.#name, this.#age, this.#why);
    setInterval(() => this.#update(), 500);
    document.addEventListener("visibilitychange", () => this.#update());
  }

  get explanation() {
    return STATUSES[this.#state][2];
  }

  hear({ feed, now_s, problem }, askedMs) {
    this.#heard = { nowS: now_s, askedMs };
    byId("status").title = problem ?? "";
    this.show(feed === "unreachable" ? "no_kafka" : feed);
  }

  show(state) {
    if (state !== this.#state) {
      const [tone, name, why] = STATUSES[(this.#state = state)];
      byId("status").className = tone;
      byId("status").dataset.state = state;
      this.#name.textContent = name;
      this.#why.textContent = why && ` · ${why}`;
    }
    this.#update();
  }

  #update() {
    const { frame } = this.view, sinceMs = Date.now() - this.#heard?.askedMs;
    if (Math.abs(sinceMs) > MAX_UNCONFIRMED_MS && frame && STATUSES[this.#state][0] !== "unusual") return this.show("checking");
    this.#age.textContent = frame && this.#heard ? ` · as of ${duration(Math.max(this.#heard.nowS + sinceMs / 1000 - frame.time_s, 0))} ago` : "";
  }
}
