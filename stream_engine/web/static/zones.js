// Zones: their borders on the map, and a list of how full each is and what will arrive there.

const PAGE_OF_ZONES = 40;

class ZoneList {
  #drawn = [];
  #limit = PAGE_OF_ZONES;

  constructor(view) {
    this.view = view;
    this.group = L.layerGroup().addTo(view.basemap.map);
  }

  /** The named zones as `{ name, occupancy, capacity, arrivals, expected }`. */
  get listed() {
    return this.view.frame?.zones ?? [];
  }

  render() {
    const { borders, basemap, tabs } = this.view;
    if (borders !== this.#drawn[0] || basemap.homeLon !== this.#drawn[1]) this.#drawBorders(borders);
    this.#drawn = [borders, basemap.homeLon];
    const listed = tabs.current === "zones" ? this.listed : [];
    const more = () => { this.#limit += 4 * PAGE_OF_ZONES; this.render(); };
    patch(byId("zones"),
      listed.slice(0, this.#limit).map((zone) => this.#row(zone)),
      listed.length > this.#limit && el("button.more", { onclick: more }, "Show more"));
  }

  #drawBorders(borders) {
    this.group.clearLayers();
    for (const { name, polygons } of borders) {
      const style = { className: "outline muted", weight: 1, dashArray: "2 4", fillOpacity: 0.06 };
      const shape = this.view.basemap.geometry({ type: "MultiPolygon", coordinates: polygons }, style);
      if (name) shape.bindTooltip(() => el("span", {}, this.#caption(name)), { sticky: true });
      Object.assign(shape, { zoneName: name }).addTo(this.group).bringToBack();
    }
  }

  #caption(name) {
    const zone = this.listed.find((each) => each.name === name);
    return zone ? `${name}: ${fullness(zone)}` : name;
  }

  #goTo(name) {
    const shapes = this.group.getLayers().filter((each) => each.zoneName === name);
    if (shapes.length) this.view.camera.showBounds(L.featureGroup(shapes).getBounds().pad(0.3));
  }

  #row(zone) {
    const { name, occupancy, capacity, arrivals, expected } = zone;
    const tone = capacity === null ? "object" : occupancy > capacity ? "unusual" : occupancy === capacity ? "learning" : "routine";
    return el(`div.zone.${tone}`, { "data-id": name },
      el("button.row", { onclick: () => this.#goTo(name) }, el("b", {}, name), " ", el("span.fullness", {}, fullness(zone))),
      capacity !== null && el("progress", { max: Math.max(capacity, 1), value: occupancy, ariaHidden: "true" }),
      arrivals && el("small", {}, expected ? `${plural(expected, "arrival")} expected` : "No arrival expected"),
      arrivals?.length > 0 && el("ul.arrivals", {}, arrivals.map((arrival) => this.#arrival(arrival))));
  }

  #arrival([row, earliestS, expectedS, latestS, percent]) {
    const { traffic, clock, frame, follower } = this.view, id = traffic.ids?.[row];
    const at = (aheadS) => clock.time(frame.time_s + aheadS);
    return el("li", id ? { "data-id": id } : {},
      el("b", {}, at(expectedS)), " ", id && follower.button(id), " ", el("span", {}, valuesText(traffic.valuesOf(row))), " ",
      el("small", {}, `${at(earliestS)} to ${at(latestS)}, ${percent}% likely`));
  }
}

function fullness({ occupancy, capacity }) {
  if (capacity === null) return `${count(occupancy)} inside`;
  const over = occupancy > capacity ? `, ${count(occupancy - capacity)} over` : occupancy === capacity ? ", full" : "";
  return `${count(occupancy)} of ${count(capacity)}${over}`;
}
