// Incidents on the map. Their shapes take no clicks, which would hide the objects inside them and
// be lost whenever a shape is replaced. `pick` tells what lies under a point.

const MAX_LABELS = 12;
const LEAST_SHAPE_PX = 18;

class OutlineLayer {
  /** The most urgent first. */
  #drawn = [];

  constructor(view) {
    Object.assign(this, { view, map: view.basemap.map, group: L.layerGroup().addTo(view.basemap.map) });
    this.map.on("moveend", () => this.render());
  }

  /** A marked incident that is not open is drawn faintly, as it was at its peak. */
  render() {
    const { basemap, open, filter, selected, previewed } = this.view, marked = previewed ?? selected;
    const bounds = this.map.getBounds().pad(0.3);
    const near = open.filter((each) => bounds.contains(basemap.latLng(each.sighting.center)) && filter.keeps(each));
    const shown = [...new Set(present([marked, near]))];
    this.group.clearLayers();
    this.#drawn = shown.toReversed().map((each) => this.#draw(each, each === marked, near.length > 60)).reverse();
    const isWorthLabel = ({ incident }) => incident === marked || urgencyOf(incident.tone) > urgencyOf("routine");
    for (const each of this.#drawn.filter(isWorthLabel).slice(0, MAX_LABELS)) this.#label(each);
  }

  /** The incident at a point of the map's container, and whether it is a shape with room inside. */
  pick(point) {
    const { x, y } = this.map.containerPointToLayerPoint(point);
    const small = this.#drawn.find(({ isRing, center, reach, box }) =>
      box?.contains(point) || (isRing && center.distanceTo(point) <= reach + 4));
    const holds = (layer) => layer.getElement().isPointInFill(new DOMPoint(x, y));
    const hit = small ?? this.#drawn.find(({ isRing, shape }) => !isRing && shape.getLayers().some(holds));
    return hit && { id: hit.incident.id, hasRoom: !small };
  }

  #draw(incident, isMarked, isBusy) {
    const { basemap } = this.view, { sighting, tone } = incident, at = basemap.latLng(sighting.center);
    const isFaint = !incident.isOpen || incident.isFading;
    const style = {
      className: `outline ${tone}`, weight: isMarked ? 3 : isBusy ? 1 : 2, interactive: false,
      opacity: isFaint ? 0.5 : 1, fillOpacity: isFaint ? 0.05 : 0.18, dashArray: tone === "forecast" ? "4 5" : null,
    };
    let shape = basemap.geometry(sighting.outline, style);
    const [low, high] = ["getSouthWest", "getNorthEast"].map((corner) => this.map.project(shape.getBounds()[corner]()));
    const isRing = low.distanceTo(high) < LEAST_SHAPE_PX; // Too small to see, so a ring stands in for it.
    let reach = (high.x - low.x) / 2;
    if (isRing) {
      reach = (incident.kind.isDisruption ? 9 : Math.min(4 + Math.sqrt(sighting.size), 12)) * (isBusy && !isMarked ? 0.6 : 1.2);
      shape = L.circleMarker(at, { ...style, radius: reach });
    }
    if (isMarked && reach < 30) { // A halo makes it easy to find.
      L.circleMarker(at, { radius: 38, color: colour("text"), weight: 1.5, fill: false, interactive: false }).addTo(this.group);
    }
    return { incident, isRing, reach, at, center: this.map.latLngToContainerPoint(at), shape: shape.addTo(this.group) };
  }

  /** Unless it would cover a more urgent one's. */
  #label(drawn) {
    const { incident: { label, tone }, center, reach, at } = drawn;
    const box = L.bounds(center.add([reach + 6, -10]), center.add([reach + 20 + 7.5 * label.length, 10]));
    if (this.#drawn.some((other) => other.box?.overlaps(box))) return;
    drawn.box = box;
    // A marker in a tooltip's style, since Leaflet lays the page out anew to place each tooltip.
    const html = el("span", { ariaHidden: "true" }, label);
    const icon = L.divIcon({ html, className: `leaflet-tooltip label ${tone}`, iconSize: null, iconAnchor: [-reach - 6, 10] });
    L.marker(at, { icon, interactive: false, keyboard: false }).addTo(this.group);
  }
}
