// Finds objects by any part of their id, also those that are not on the map at this time.

const MAX_MATCHES = 8;

class Finder {
  #input = byId("search");
  #matches = [];
  #searched = 0;

  constructor(view) {
    this.view = view;
    view.addEventListener("clear", () => { this.#input.value = ""; });
    this.#input.oninput = () => this.render();
    this.#input.onkeydown = async ({ key }) => {
      if (key !== "Enter") return;
      await this.render();
      if (this.#matches.length) this.#choose(this.#matches[0].id);
    };
  }

  async render() {
    const { traffic, frame, clock } = this.view, searched = ++this.#searched;
    this.#input.hidden = !traffic?.ids;
    const typed = this.#input.hidden ? "" : this.#input.value.trim();
    if (!typed) return patch(byId("matches"), (this.#matches = []));
    const lastSeen = await this.view.lastSeen();
    if (searched !== this.#searched) return;
    const matches = (this.#matches = matchesOf(typed, traffic.ids, lastSeen));
    const aside = ({ id, row }) => {
      if (row !== undefined) return valuesText(traffic.valuesOf(row));
      const seenS = lastSeen.get(id).seenS;
      return seenS <= frame.time_s ? `last seen ${clock.near(seenS, frame.time_s)}` : "not on the map at this time";
    };
    patch(byId("matches"),
      matches.slice(0, MAX_MATCHES).map((match) =>
        el("button.row", { "data-id": match.id, onclick: () => this.#choose(match.id) }, el("b", {}, match.id), " ", el("small", {}, aside(match)))),
      el("p.dim", { role: "status" }, this.#note(typed, matches.length)));
  }

  #note(typed, matches) {
    if (matches > MAX_MATCHES) return `${count(matches - MAX_MATCHES)} more. Type more of the id.`;
    const isSample = this.view.traffic.length < this.view.frame.objects;
    return matches ? "" : `No id has “${typed}” in it${isSample ? ", in the sample that the map holds" : ""}.`;
  }

  #choose(id) {
    this.#input.value = "";
    this.view.follower.follow(id, { zooms: true });
    byId("object").focus({ preventScroll: true }); // A screen reader reads it, and a phone's keyboard goes.
  }
}

/** The id itself first, then those that begin with it. Of equals, those that are present. */
function matchesOf(typed, ids, lastSeen) {
  const part = typed.toLowerCase(), matches = new Map();
  const consider = (id, row) => {
    const lower = id.toLowerCase(), at = lower.indexOf(part);
    if (at >= 0 && !matches.has(id)) matches.set(id, { id, row, rank: id === typed ? 0 : lower === part ? 1 : at === 0 ? 2 : 3 });
  };
  ids.forEach(consider);
  for (const id of lastSeen.keys()) consider(id);
  const isAbsent = (match) => match.row === undefined;
  return [...matches.values()].sort((first, second) =>
    first.rank - second.rank || isAbsent(first) - isAbsent(second) || first.id.length - second.id.length || (first.id < second.id ? -1 : 1));
}
