// The selected incident in full. #actions lies between the two parts that are written here.

const FIRST_MEMBERS = 14;

class IncidentDetail {
  #showsAllMembers = false;

  constructor(view) {
    this.view = view;
    view.addEventListener("select", () => {
      this.#showsAllMembers = false;
      byId("detail").scrollTop = 0;
    });
  }

  render() {
    const { selected: incident, unknownId, clock } = this.view;
    byId("detail").hidden = !incident && !unknownId;
    byId("actions").hidden = !incident;
    byId("detail").className = incident?.tone ?? "";
    if (!incident) {
      patch(byId("about"), unknownId && [this.#heading("Incident not found"), el("p", {}, this.#unknownText(unknownId))]);
      return patch(byId("facts"));
    }
    patch(byId("about"),
      this.#heading(incident.title),
      el("div.row", {}, incident.tags(this.view.badgesOf(incident.sighting)), el("small", {}, incident.when(clock))),
      el("p.summary", {}, incident.summary),
      incident.isOver && el("p.ending", {}, el("b", {}, "This is over. "), incident.ending && `${incident.ending}.`));
    patch(byId("facts"), this.#members(incident), this.#chart(incident), this.#facts(incident));
  }

  #heading(title) {
    const close = el("button.close", { ariaLabel: "Close the incident", onclick: () => this.view.select(null) }, "✕");
    return el("div.heading", {}, el("h2", { tabIndex: -1 }, title), close);
  }

  #unknownText(id) {
    return this.view.isLive ? `Neither the map nor its history holds ${id}.` : `This report does not hold ${id}.`;
  }

  #chart({ history, kind, data, nowS }) {
    if (!history?.sizes.rows.length) return null;
    const { rows, step, last } = history.sizes, { clock, doc } = this.view, fromS = rows[0][0];
    if (last <= fromS) return null;
    const series = { rows: [...rows, [last, ...rows.at(-1).slice(1)]], step: history.is_sparse ? Infinity : step };
    const hasUsual = data.capacity === null && rows.some((row) => row[2] >= 0);
    const chart = new Chart(series, fromS, last, roundedUp(Math.max(greatest(series, 1, hasUsual ? 2 : 1), data.capacity ?? 0)));
    chart.shade(doc.outages).area(1);
    if (hasUsual) chart.line(2, "expected");
    if (data.capacity !== null) chart.level(data.capacity);
    if (fromS <= nowS && nowS < last) chart.mark(nowS);
    return chart.scaled(`${kind.counts}${kind.isDisruption ? ", at worst" : ""}`, data.capacity === null ? hasUsual && "usual" : "capacity", clock);
  }

  #members(incident) {
    const { view } = this, { ids, total } = view.membersOf(incident);
    if (!total) return null;
    const shown = ids.toSorted(naturally).slice(0, this.#showsAllMembers ? Infinity : FIRST_MEMBERS);
    const showAll = () => { this.#showsAllMembers = true; this.render(); };
    const heading = !incident.isOpen ? "Members at its peak" : incident.kind.isDisruption ? "Objects there" : "Members";
    return el("div.members", {},
      el("h3", {}, `${heading} `, el("span.dim", {}, ids.length < total ? `${count(ids.length)} of ${count(total)}` : count(total))),
      el("div.chips", {},
        shown.map((id) => view.follower.button(id)),
        shown.length < ids.length && el("button.more", { onclick: showAll }, `${count(ids.length - shown.length)} more`)));
  }

  #facts(incident) {
    const { data, history, isOpen, id, sighting: { center } } = incident, { view } = this;
    const whole = isOpen && history?.told.end && new Incident(null, history, incident.nowS);
    const { split_from, merged_from, merged_into } = history?.told ?? data;
    const link = (other) => el("a", { href: address.with({ incident: other, view: null, object: null }) }, view.incidents.get(other)?.title ?? other);
    const facts = {
      "Staying": isOpen && data.kind === "gathering" && `${count(data.staying)} of ${count(data.size)}`,
      [isOpen ? "Peak so far" : "Peak"]: data.kind !== "closure" && el(isOpen ? "span" : "span.peak", {}, count(data.peak_size)),
      "In all": whole && [whole.when(view.clock), whole.data.kind !== "closure" && [" · up to ", el("span.peak", {}, count(whole.data.peak_size))], `. ${whole.ending}.`],
      "Classes": isOpen && Object.entries(data.classes).map(([name, size]) => `${count(size)} ${name}`).join(", "),
      "Score": data.score !== undefined && `${data.score.toFixed(1)}, where 1 is just unusual`,
      "Split from": split_from && link(split_from),
      "Merged from": merged_from?.length > 0 && merged_from.map((other) => el("div", {}, link(other))),
      "Went on as": merged_into && link(merged_into),
      "Lat, lon": `${center[1].toFixed(5)}, ${center[0].toFixed(5)}`,
      "Id": id,
    };
    return el("dl", {}, Object.entries(facts).map(([name, value]) =>
      value && el("div", { "data-id": name }, el("dt", {}, name), el("dd", {}, value))));
  }
}
