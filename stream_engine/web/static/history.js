// Finds the incidents that the live map has forgotten: by time, or by a link's id.

const ASK_AGAIN_MS = 2000;

class HistorySearch {
  #since = el("input", { type: "datetime-local", required: true });
  #until = el("input", { type: "datetime-local", required: true });
  #reach = el("p.dim");
  #result = el("p", { role: "status" });
  /** The last search. The answers to earlier ones are dropped. */
  #search = null;
  #found = [];

  constructor(view) {
    this.view = view;
    const onsubmit = (event) => {
      event.preventDefault();
      this.#found = [];
      this.#find({ since: view.clock.fromField(this.#since.value), until: view.clock.fromField(this.#until.value) });
    };
    byId("history").append(this.#reach, el("form", { onsubmit },
      el("label", {}, "From", this.#since), el("label", {}, "Until", this.#until), el("button", {}, "Find")), this.#result);
    view.onMissing = (id, timeS) => this.#findLinked(id, timeS);
    view.addEventListener("clear", () => this.#clear());
    // Only a controller who looks at the past makes the engine read it.
    new IntersectionObserver(([{ isIntersecting }]) => isIntersecting && this.#begin()).observe(this.#reach);
  }

  #clear() {
    this.#search = null;
    this.#found = [];
    this.#since.value = this.#until.value = this.#reach.textContent = this.#result.textContent = "";
  }

  async #begin() {
    const { frame, clock } = this.view;
    if (!frame) return;
    this.#since.value ||= clock.toField(frame.time_s - 86400);
    this.#until.value ||= clock.toField(frame.time_s + 60);
    if (!this.#reach.textContent) this.#reach.textContent = this.#memory();
    await this.#ask({ time: isoTimeOf(frame.time_s) }, () => this.view.frame).catch(() => {});
  }

  #memory() {
    const { memory_s } = this.view.doc;
    return memory_s ? `This list keeps the last ${duration(memory_s)}.` : "";
  }

  /** The engine may take some tries to read a long history. Null if it is no longer wanted. */
  async #ask(query, isWanted) {
    for (;;) {
      try {
        const answer = await server.ask("map/history.json", { query });
        if (!isWanted()) return null;
        this.#showReach(answer);
        return answer;
      } catch (error) {
        if (!isWanted()) return null;
        if (error.status < 500) throw error;
        this.#result.textContent = error.status === 503 ? error.message : "The engine does not answer.";
        await new Promise((resolve) => setTimeout(resolve, ASK_AGAIN_MS));
        if (!isWanted()) return null;
        this.#result.textContent = "";
      }
    }
  }

  #showReach({ oldest_s, is_complete }) {
    const oldest = oldest_s === null ? "" : this.view.clock.full(oldest_s);
    const reach = is_complete
      ? (oldest ? `Search finds all since the first, on ${oldest}.` : "There has been no incident yet.")
      : (oldest ? `Search goes back to ${oldest}. Older ones are deleted.` : "Older ones are deleted.");
    this.#reach.textContent = `${this.#memory()} ${reach}`;
  }

  async #find(span) {
    const search = (this.#search = { ...span, skip: this.#found.length });
    this.#result.textContent = "Searching…";
    try {
      const answer = await this.#ask(search, () => search === this.#search);
      if (!answer) return;
      this.#found.push(...answer.histories);
      this.view.addPast(this.#found, { listed: this.#found });
      const hasMore = answer.histories.length > 0 && this.#found.length < answer.total;
      const button = (label, onclick) => el("button", { onclick }, label);
      this.#result.replaceChildren(
        hasMore ? `The first ${count(this.#found.length)} of ${count(answer.total)} ` : `${plural(answer.total, "incident")} in that time `,
        hasMore ? button("More", () => this.#find(span)) : "",
        button("Clear", () => { this.#search = null; this.#result.textContent = ""; this.view.addPast((this.#found = [])); }));
    } catch (error) {
      this.#result.textContent = error.message;
    }
  }

  async #findLinked(id, timeS) {
    const query = { incident: id, ...(timeS !== null && { time: isoTimeOf(timeS) }) };
    const isWanted = () => this.view.frame && address.get("incident") === id;
    notify("Looking for the linked incident…");
    const answer = await this.#ask(query, isWanted).catch(() => null);
    if (this.view.frame) notify();
    if (answer?.histories.length) this.view.addPast([...this.#found, ...answer.histories], { listed: this.#search && this.#found });
  }
}

new HistorySearch(view);
