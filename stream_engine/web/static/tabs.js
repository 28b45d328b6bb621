// The tabs over the side panel's list.

class Tabs {
  /** "open", "others" or "zones". */
  current = "open";

  constructor(view) {
    this.view = view;
  }

  choose(name) {
    this.current = name;
    this.view.relist();
    byId("lists").scrollTop = 0;
  }

  render() {
    const { frame, doc, open, past, isLive, zones } = this.view;
    byId("history").hidden = !frame || this.current !== "others";
    if (!frame) return patch(byId("tabs"));
    const tab = (name, label, number, more) => el("button", { ariaPressed: String(name === this.current), onclick: () => this.choose(name) },
      `${label} `, el("span.dim", {}, count(number)), more);
    const forecasts = open.filter((each) => each.isForecast).length;
    patch(byId("tabs"),
      tab("open", "Open", frame.open - forecasts, forecasts > 0 && el("small.forecast.tone", {}, ` + ${count(forecasts)} forecast`)),
      isLive ? tab("others", "Past", past.length) : tab("others", "All", doc.total_incidents),
      zones.listed.length > 0 && tab("zones", "Zones", zones.listed.length));
  }
}
