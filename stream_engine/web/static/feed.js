// How the feed is doing, at the foot of the side panel.

class FeedPanel {
  constructor(view) {
    this.view = view;
  }

  render() {
    const { frame, doc, traffic, isLive } = this.view;
    byId("feed").hidden = !frame;
    if (!frame) return ["figures", "health"].forEach((id) => patch(byId(id)));
    const figure = (value, label) => el("span", {}, el("b", {}, value), " ", el("small", {}, label));
    const rejected = Object.entries(doc.rejected).sort((first, second) => second[1] - first[1]);
    const reasons = rejected.map(([reason, size]) => `${count(size)} ${spaced(reason)}`);
    patch(byId("figures"),
      figure(count(frame.objects), traffic.length < frame.objects ? `objects (${count(traffic.length)} shown)` : "objects"),
      figure(count(frame.pings), `positions in ${duration(doc.interval_s)}`),
      figure(frame.median_age_s === null ? "–" : duration(frame.median_age_s), "typical age"));
    patch(byId("health"),
      isLive && this.#chart(),
      el("p.dim", {}, reasons.length ? `Rejected ${isLive ? "so far" : "in all"}: ${reasons.join(", ")}` : "No position was rejected."));
  }

  #chart() {
    const { doc: { feed, outages, interval_s }, clock } = this.view;
    if (feed.rows.length < 2) return null;
    const chart = new Chart(feed, feed.rows[0][0], feed.last, roundedUp(greatest(feed, 1)));
    return chart.shade(outages).area(1).scaled(`Positions in ${duration(interval_s)}`, null, clock);
  }
}
