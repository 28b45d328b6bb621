// The list of incidents: those that are open, and those of other times.

const PAGE_OF_CARDS = 40;
const HOLD_MS = 2500;

class IncidentList {
  #limit = PAGE_OF_CARDS;
  #isAimedAt = false;
  #release = null;

  constructor(view) {
    this.view = view;
    const list = byId("incidents");
    // While the pointer is on its way to a card, the cards keep their places.
    list.onpointermove = list.onpointerdown = () => {
      this.#isAimedAt = true;
      clearTimeout(this.#release);
      this.#release = setTimeout(() => this.#letGo(), HOLD_MS);
    };
    list.onpointerleave = ({ pointerType }) => {
      view.preview(null);
      if (pointerType === "mouse") this.#letGo();
    };
  }

  /** Starts from the top, in the right order, as for another tab or filter. */
  reset() {
    this.#limit = PAGE_OF_CARDS;
    patch(byId("incidents"));
  }

  render() {
    const { view } = this, tab = view.tabs.current;
    if (!view.frame || tab === "zones") return patch(byId("incidents"));
    const all = tab === "open" ? view.open : this.#others(), listed = all.filter((each) => view.filter.keeps(each));
    const cards = this.#steadied(listed.filter((each, index) => index < this.#limit || each.id === view.selected?.id));
    const more = () => { this.#limit += 4 * PAGE_OF_CARDS; this.render(); };
    patch(byId("incidents"),
      cards.map((each) => this.#card(each)),
      listed.length > cards.length && el("button.more", { onclick: more }, "Show more"),
      this.#notes(tab, all.length, listed.length).map((note) => el("p.dim", {}, note)));
  }

  /** Selects the card that is so many after the focused or selected one. */
  step(steps) {
    const cards = [...byId("incidents").querySelectorAll(".card")];
    const from = document.activeElement.closest(".card")?.dataset.id ?? this.view.selected?.id;
    const index = cards.findIndex((card) => card.dataset.id === from), card = cards[index < 0 ? 0 : index + steps];
    card?.focus();
    card?.click();
  }

  #letGo() {
    if (getSelection().type !== "Range" && byId("incidents").matches(":active")) return;
    this.#isAimedAt = false;
    this.render();
  }

  /** Live, those that are over, or what a search found. In a report all, the open ones first. */
  #others() {
    const { view } = this, isListed = (each) => view.searched?.has(each.id) ?? true;
    const byTone = (first, second) => urgencyOf(second.tone) - urgencyOf(first.tone);
    if (view.isLive) {
      return view.past.filter(isListed).sort((first, second) => second.isOpen - first.isOpen ||
        byTone(first, second) || second.history.ended_s - first.history.ended_s);
    }
    const others = [...view.incidents.values()].filter((each) => !each.isOpen && !each.isForecast);
    others.sort((first, second) => byTone(first, second) || byUrgency(first.sighting, second.sighting));
    return [...view.open.filter((each) => each.history?.told.status !== "withdrawn"), ...others];
  }

  /** The card with the focus stays in the list, and while the list is held all stay in their order. */
  #steadied(incidents) {
    const { view } = this, list = byId("incidents"), cards = [...list.querySelectorAll(".card")];
    const isBrowsed = !view.isLive && view.tabs.current === "others" && list.contains(document.activeElement);
    const held = (some) => present(some.map((card) => view.incidents.get(card.dataset.id)));
    if (this.#isAimedAt || isBrowsed) return [...new Set([...held(cards), ...incidents])];
    return [...new Set([...incidents, ...held(cards.filter((card) => card === document.activeElement))])];
  }

  #notes(tab, total, listed) {
    const { frame, doc, open } = this.view;
    if (!frame.detects) return ["Incident detection is off."];
    return present([
      total === 0 && (tab === "open" ? "No incident is open." : "None."),
      listed < total && `The filter hides ${count(total - listed)} of ${count(total)}.`,
      tab === "open" && frame.open > open.length && `These are the ${count(open.length)} most urgent of ${count(frame.open)}.`,
      tab === "others" && doc.left_out > 0 && `The ${count(doc.left_out)} least urgent are left out.`,
    ]);
  }

  #card(incident) {
    const { view } = this, { id, tone, isOpen, kind } = incident;
    return el(`button.card.${tone}${isOpen ? "" : ".over"}`,
      {
        "data-id": id,
        ariaPressed: String(id === view.selected?.id),
        onclick: () => view.select(id),
        onpointerenter: ({ pointerType }) => pointerType === "mouse" && view.preview(id),
      },
      el("b.title", {}, incident.title),
      el("span.brief", {}, kind.isDisruption ? incident.summary : incident.size()),
      el("span.row", {}, incident.tags(view.badgesOf(incident.sighting)), el("small", {}, incident.when(view.clock))));
  }
}
