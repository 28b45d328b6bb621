// Tells what changed while nobody was looking: in the tab's title, and in a line over the map.

class Attention {
  /** The ids of the open incidents that are unusual, or null before the first frame. */
  #unusual = null;
  /** Those of them that nobody has looked at, the newest last, and those that the line tells of. */
  #unseen = new Set();
  #told = new Set();
  /** The selected incident's id while it is open, and once it has ended. */
  #watched = null;
  #ended = null;

  constructor(view) {
    this.view = view;
    view.addEventListener("clear", () => { this.#unusual = this.#watched = this.#ended = null; this.#dismiss(); });
  }

  render() {
    const { view } = this, { selected, doc } = view;
    if (!view.frame) return patch(byId("news"));
    if (view.isLive) this.#notice();
    const newest = (ids) => view.incidents.get([...ids].at(-1)), named = newest(this.#told) ?? selected ?? newest(this.#unseen);
    const unseen = this.#unseen.size ? `(${this.#unseen.size}) ` : "", ended = this.#ended && selected;
    document.title = named ? `${unseen}${named.isOver ? "Over: " : ""}${named.title} · ${doc.name}` : doc.name;
    patch(byId("news"), ended && this.#endLine(ended), this.#told.size > 0 && this.#newLine());
  }

  #notice() {
    const { open, selected, incidents, badgesOf } = this.view;
    const isSeen = (id) => id === selected?.id || badgesOf(incidents.get(id).sighting).length > 0; // Here, or at another desk.
    const unusual = new Set(open.filter((each) => each.tone === "unusual").map((each) => each.id).reverse());
    for (const id of unusual) {
      if (this.#unusual?.has(id)) continue;
      this.#unseen.add(id);
      if (this.#unusual) this.#told.add(id);
    }
    for (const ids of [this.#unseen, this.#told]) {
      for (const id of ids) if (!unusual.has(id) || isSeen(id)) ids.delete(id);
    }
    this.#unusual = unusual;
    if (selected?.id !== this.#ended) this.#ended = null;
    if (selected?.isOver && selected.id === this.#watched) this.#ended = selected.id;
    this.#watched = selected?.isOpen ? selected.id : null;
  }

  #dismiss() {
    this.#unseen.clear();
    this.#told.clear();
  }

  #newLine() {
    const { id, title, shared } = this.view.incidents.get([...this.#told].at(-1)), others = this.#told.size - 1;
    const text = `${present([title, shared]).join(", ")}${others ? `, and ${count(others)} more` : ""}`;
    return el("div.unusual", { "data-id": "new" },
      el("button.link", { onclick: () => this.view.select(id) }, el("b", {}, "New: "), text),
      this.#close(() => this.#dismiss()));
  }

  #endLine({ title, ending }) {
    return el("div.routine", { "data-id": "ended" },
      el("span", {}, el("b", {}, "Over: "), `${title}. `, ending && `${ending}.`),
      this.#close(() => { this.#ended = null; }));
  }

  #close(forget) {
    return el("button.close", { ariaLabel: "Dismiss", onclick: () => { forget(); this.render(); } }, "✕");
  }
}
