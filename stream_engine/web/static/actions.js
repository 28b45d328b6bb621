// Acknowledgements and mutes. The page shows only what the server lists, never what it has sent.

const MUTE_MINUTES = { 15: "15 min", 30: "30 min", 60: "1 hour", 240: "4 hours", 720: "12 hours", 1440: "1 day", 10080: "7 days" };

/** The actions in force. It has the event "change" after each poll. */
class Actions extends EventTarget {
  /** Null until the server has listed them, which the demo never does. */
  rows = null;
  digest = "";
  /** Who is at this desk. */
  by = "";
  #asked = 0;
  #isAsking = false;
  #isAbsent = false;

  constructor() {
    super();
    server.addEventListener("status", () => this.#isAsking || this.#isAbsent || this.#refresh());
    view.addEventListener("clear", () => {
      this.#asked++;
      Object.assign(this, { rows: null, digest: "", by: "" });
      this.dispatchEvent(new Event("change"));
    });
  }

  /** Never in a frame, where another site could lay a decoy over the buttons. */
  get mayAct() {
    return Boolean(this.rows && server.status?.may_act) && window.top === window;
  }

  of(kind) {
    const holds = ({ until }) => !until || secondsOf(until) > server.status?.now_s;
    return (this.rows ?? []).filter((row) => row.kind === kind && holds(row));
  }

  /** Whether it was done. If not, the element says why. */
  async send(path, request, message) {
    if (message.ariaBusy) return false;
    Object.assign(message, { className: "outcome", textContent: "Sending…", ariaBusy: "true" });
    let failure = "";
    try {
      await server.ask(path, request);
      await this.#refresh();
    } catch (error) {
      failure = error.status < 500 ? `Not done. ${error.message}` : `Not confirmed. ${error.status ? error.message : "The server does not answer."}`;
    }
    Object.assign(message, { className: "outcome failed", textContent: server.status ? failure : "", ariaBusy: null });
    return !failure;
  }

  time(isoTime) {
    return (view.doc ? view.clock : clockOf("UTC", 60)).near(secondsOf(isoTime), server.status.now_s);
  }

  /** As in "Acknowledged by Desk 2 at 14:05". The user's text cannot reorder the words around it. */
  credit(verb, { by, time, note }, ending = "") {
    const who = by ? [" by ", el("bdi", {}, by)] : [];
    return el("p.credit", {}, el("b", {}, verb), ...who, ` at ${this.time(time)}${ending}`, note && el("q", {}, el("bdi", {}, note)));
  }

  async #refresh() {
    const asked = ++this.#asked;
    this.#isAsking = true;
    try {
      const { digest, actions } = await server.ask("actions.json", { query: { unless: this.digest } });
      if (asked === this.#asked) Object.assign(this, { digest, rows: actions ?? this.rows });
    } catch (error) {
      this.#isAbsent = error.status === 404 && !this.rows; // The status line tells of any other trouble.
    }
    this.#isAsking = false;
    this.dispatchEvent(new Event("change"));
  }
}

const actions = new Actions();

/** For a button whose meaning changes once it is pressed: a double click must not do both. */
const once = (act) => ({ detail }) => detail > 1 || act();
const field = (label, input) => el("label.field", {}, el("small", {}, label), input);

/** The optional name and note of an action. */
class Signature {
  #by = el("input", { type: "text", maxLength: 100, oninput: () => { actions.by = this.#by.value; } });
  #note = el("input", { type: "text", maxLength: 500 });
  element = el("div.fields", {}, field("Your name (optional)", this.#by), field("Note (optional)", this.#note));

  get value() {
    return { by: this.#by.value, note: this.#note.value };
  }

  reset() {
    this.#by.value = actions.by;
    this.#note.value = "";
  }
}

/** Its controls are made once, so that news never takes the focus or what was typed. */
class ActionPanel {
  #done = el("div", { role: "status" });
  #signature = new Signature();
  #acknowledge = el("button", { onclick: once(() => this.#toggle("acknowledgement", {})) });
  #minutes = el("select", { ariaLabel: "How long to mute" }, ...Object.entries(MUTE_MINUTES).map(([value, words]) => el("option", { value, selected: value === "60" }, `for ${words}`)));
  #mute = el("button", { onclick: once(() => this.#toggle("mute", { duration_s: 60 * this.#minutes.value })) });
  #outcome = el("p.outcome", { role: "alert" });
  #controls = el("div", {}, el("div.buttons", {}, this.#acknowledge, el("span.buttons", {}, this.#mute, this.#minutes)), this.#outcome, this.#signature.element);
  #byIncident = { acknowledgement: new Map(), mute: new Map() };
  #listed = "";
  #shown = "";

  constructor() {
    view.badgesOf = ({ id }) => {
      const acknowledgement = this.#byIncident.acknowledgement.get(id), mute = this.#byIncident.mute.get(id);
      const by = acknowledgement?.by ? ` by ${acknowledgement.by}` : "";
      return [acknowledgement && `Acknowledged${by}`, mute && `Muted until ${actions.time(mute.until)}`].filter(Boolean);
    };
    actions.addEventListener("change", () => this.#take());
    view.addEventListener("show", () => this.#show());
    for (const type of ["select", "clear"]) {
      view.addEventListener(type, () => {
        this.#signature.reset();
        this.#outcome.textContent = "";
        this.#show();
      });
    }
  }

  #take() {
    const listed = `${actions.digest} ${actions.of("mute").length}`;
    if (listed !== this.#listed) {
      this.#listed = listed;
      for (const kind in this.#byIncident) this.#byIncident[kind] = new Map(actions.of(kind).map((row) => [row.incident, row]));
      view.refresh();
    }
    this.#show();
  }

  #show() {
    const { id, isOpen } = view.selected ?? {}, { acknowledgement, mute } = this.#byIncident;
    const rows = [acknowledgement.get(id), mute.get(id)], shown = JSON.stringify(rows.map((row) => row && [row, actions.time(row.time)]));
    if (shown !== this.#shown) {
      this.#shown = shown;
      this.#done.replaceChildren(
        rows[0] ? actions.credit("Acknowledged", rows[0]) : "",
        rows[1] ? actions.credit("Muted", rows[1], `, until ${actions.time(rows[1].until)}`) : "");
      this.#acknowledge.textContent = rows[0] ? "Withdraw acknowledgement" : "Acknowledge";
      this.#mute.textContent = rows[1] ? "Unmute" : "Mute";
      this.#minutes.hidden = Boolean(rows[1]);
      this.#signature.element.hidden = rows.every(Boolean);
    }
    const slot = byId("actions");
    for (const [element, isWanted] of [[this.#done, rows.some(Boolean)], [this.#controls, isOpen && actions.mayAct]]) {
      if (!isWanted) element.remove();
      else if (!element.isConnected) slot[element === this.#done ? "prepend" : "append"](element);
    }
  }

  async #toggle(kind, fields) {
    const { id } = view.selected, body = { ...this.#signature.value, ...fields };
    const request = this.#byIncident[kind].has(id) ? { method: "DELETE" } : { method: "PUT", body };
    if (await actions.send(`incidents/${encodeURIComponent(id)}/${kind}`, request, this.#outcome)) this.#signature.reset();
  }
}

new ActionPanel();
