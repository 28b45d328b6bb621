// Draws a zone, and shows and deletes the drawn ones. One point makes a circle, and three a polygon.

const MAX_CORNERS = 200;
const DRAWN_STYLE = { className: "drawn", weight: 2, dashArray: "6 5", fillOpacity: 0.05, interactive: false };

const actionButton = (label, onclick) => el("button", { type: "button", onclick }, label);

/** GeoJSON needs a shape cut where it crosses the antimeridian. */
function geometryOf(corners) {
  const turns = Math.floor((Math.min(...corners.map(({ lng }) => lng)) + 180) / 360);
  const position = ({ x, y }) => [+x.toFixed(6), +y.toFixed(6)];
  const shifted = (by) => corners.map(({ lng, lat }) => L.point(lng - 360 * by, lat));
  if (corners.length === 1) return { type: "Point", coordinates: position(shifted(turns)[0]) };
  const area = corners.reduce((sum, { lng, lat }, row) => sum + (corners.at(row - 1).lng - lng) * (corners.at(row - 1).lat + lat), 0);
  const parts = [turns, turns + 1].map((by) => L.PolyUtil.clipPolygon(shifted(by), L.bounds([-180, -90], [180, 90]), false));
  const rings = parts.filter((part) => part.length > 2).map((part) => [...part, part[0]].map(position)).map((ring) => (area < 0 ? ring.reverse() : ring));
  return rings.length > 1 ? { type: "MultiPolygon", coordinates: rings.map((ring) => [ring]) } : { type: "Polygon", coordinates: rings };
}

/** Collects corners: from clicks and taps, or from the middle of the map for the keyboard. */
class Sketch {
  corners = [];
  #map = view.basemap.map;
  #layer = L.layerGroup().addTo(this.#map);
  #hint = el("p", { role: "status" });
  #undo = actionButton("Undo", () => this.#set(this.corners.slice(0, -1)));
  #next;
  #bar;
  #sight = el("div.sight");
  #keys = null;

  constructor(onDone, onCancel) {
    this.#next = actionButton("Next", onDone);
    this.onCancel = onCancel;
    const add = actionButton("Add at +", () => this.#add(this.#map.getCenter()));
    this.#bar = el("div.box.sketch", {}, this.#hint, el("div.buttons", {}, add, this.#undo, this.#next, actionButton("Cancel", onCancel)));
    L.DomEvent.disableClickPropagation(this.#bar);
  }

  start() {
    const element = this.#map.getContainer();
    element.append(this.#sight, this.#bar);
    element.classList.add("sketching");
    view.onMapClick = ({ latlng }) => this.#add(latlng);
    this.#map.doubleClickZoom.disable();
    this.#keys = new AbortController();
    element.addEventListener("keydown", (event) => this.#press(event), { capture: true, signal: this.#keys.signal });
    this.#set([]);
    element.focus();
  }

  stop() {
    this.#keys?.abort();
    this.#map.getContainer().classList.remove("sketching");
    this.#map.doubleClickZoom.enable();
    view.onMapClick = null;
    this.#set([]);
    this.#sight.remove();
    this.#bar.remove();
  }

  #press(event) {
    const onMap = { Enter: () => this.#add(this.#map.getCenter()), Backspace: this.#undo.onclick };
    const act = event.key === "Escape" ? this.onCancel : event.target === this.#map.getContainer() && onMap[event.key];
    if (!act) return;
    event.preventDefault();
    event.stopPropagation();
    act();
  }

  /** A second click on the last corner adds nothing, and one on the first closes the border. */
  #add(corner) {
    const isAt = (other) => other && this.#map.project(other).distanceTo(this.#map.project(corner)) < 8;
    if (this.corners.length > 2 && isAt(this.corners[0])) this.#next.click();
    else if (!isAt(this.corners.at(-1)) && this.corners.length < MAX_CORNERS) this.#set([...this.corners, corner]);
  }

  #set(corners) {
    this.corners = corners;
    this.#layer.clearLayers();
    if (corners.length) this.#layer.addLayer(L.polygon(corners, DRAWN_STYLE));
    for (const each of corners) this.#layer.addLayer(L.circleMarker(each, { ...DRAWN_STYLE, radius: 4, dashArray: null, fillOpacity: 1 }));
    this.#next.disabled = corners.length === 0 || corners.length === 2;
    this.#hint.textContent = [
      "Click or tap each corner. Or move the map with the arrow keys, and press Enter.",
      "Add more corners, or choose Next for a circle around this point.",
      "Add another corner.",
    ][corners.length] ?? `${corners.length} corners. Add more, or choose Next.`;
  }
}

class DrawnZones {
  #layer = L.layerGroup().addTo(view.basemap.map);
  #sketch = new Sketch(() => this.#askForProperties(), () => this.#stop());
  #draw = actionButton("Draw a zone", () => this.#sketch.start());
  #list = actionButton("", () => this.#showList());
  #tools = view.addTool(el("div.zone-tools"));
  #dialog = document.body.appendChild(el("dialog.zones", { ariaLabel: "Drawn zones" }));
  #updateList = null;
  #shown = "";

  constructor() {
    actions.addEventListener("change", () => this.#show());
    view.addEventListener("show", () => this.#show());
    view.addEventListener("clear", () => this.#stop());
    this.#dialog.onclose = () => this.#dialog.open || this.#dialog.replaceChildren();
    this.#dialog.onkeydown = (event) => event.stopPropagation();
  }

  #show() {
    const zones = actions.of("zone"), shown = JSON.stringify([zones, actions.mayAct, view.basemap.homeLon]);
    if (shown === this.#shown) return;
    this.#shown = shown;
    this.#layer.clearLayers();
    for (const zone of zones) this.#layer.addLayer(this.#shape(zone));
    this.#list.textContent = `Drawn zones (${zones.length})`;
    if (!actions.mayAct) this.#draw.remove();
    else if (!this.#draw.isConnected) this.#tools.prepend(this.#draw);
    if (!zones.length) this.#list.remove();
    else if (!this.#list.isConnected) this.#tools.append(this.#list);
    this.#updateList?.();
  }

  #shape({ feature }) {
    const pointToLayer = (_, centre) => L.circle(centre, { ...DRAWN_STYLE, radius: feature.properties.radius_m });
    return view.basemap.geometry(feature.geometry, { ...DRAWN_STYLE, pointToLayer });
  }

  #open(title, ...children) {
    this.#dialog.replaceChildren(el("h2", {}, title), ...children);
    this.#dialog.showModal();
  }

  #stop() {
    const wasBusy = this.#dialog.open || view.onMapClick;
    this.#dialog.close();
    this.#dialog.replaceChildren();
    this.#updateList = null;
    this.#sketch.stop();
    if (wasBusy) this.#draw.focus();
  }

  #askForProperties() {
    const { corners } = this.#sketch, isCircle = corners.length === 1, signature = new Signature();
    const name = el("input", { type: "text", required: true, maxLength: 200 });
    const radius = el("input", { type: "number", required: true, min: 1, max: 100000, value: 300 });
    const capacity = el("input", { type: "number", min: 0, max: 1e9 });
    const mute = el("input", { type: "checkbox" }), outcome = el("p.outcome", { role: "alert" });
    const isTaken = () => actions.of("zone").some(({ zone }) => zone === name.value.trim());
    const save = el("button", {}, "Save");
    name.oninput = () => { save.textContent = isTaken() ? "Replace the zone of that name" : "Save"; };
    const onsubmit = async (event) => {
      event.preventDefault();
      const properties = { name: name.value, mute: mute.checked, capacity: capacity.value ? +capacity.value : null, radius_m: isCircle ? +radius.value : null };
      const body = { type: "Feature", geometry: geometryOf(corners), properties: { ...properties, ...signature.value } };
      if (await actions.send("zones", { method: "PUT", body }, outcome)) this.#stop();
    };
    signature.reset();
    this.#open("New zone", el("form", { onsubmit },
      field("Name of the zone", name),
      isCircle && field("Radius in metres", radius),
      field("Capacity (optional): more objects than this are an incident", capacity),
      el("label.check", {}, mute, "Mute incidents here, up to the capacity if there is one"),
      signature.element,
      el("div.buttons", {}, save, actionButton("Back", () => this.#dialog.close())),
      outcome));
  }

  #showList() {
    const list = el("ul"), outcome = el("p.outcome", { role: "alert" }), close = actionButton("Close", () => this.#dialog.close());
    let items = new Map();
    this.#updateList = () => { // An item that stays is left in place, and so keeps the focus.
      const zones = actions.of("zone").map((zone) => [JSON.stringify(zone), zone]), old = items;
      items = new Map(zones.map(([key, zone]) => [key, old.get(key) ?? list.appendChild(this.#item(zone, outcome, close))]));
      for (const [key, item] of old) if (!items.has(key)) item.remove();
    };
    this.#updateList();
    const hint = el("p.dim", {}, "A new or deleted zone counts from the next positions that arrive.");
    this.#open("Drawn zones", list, hint, el("div.buttons", {}, close), outcome);
  }

  #item(zone, outcome, close) {
    const { mute, capacity } = zone.feature.properties;
    const rules = [mute && "muted", capacity !== undefined && `capacity ${count(capacity)}`].filter(Boolean).join(", ");
    const show = actionButton("Show", () => {
      this.#dialog.close();
      const shape = this.#shape(zone).addTo(this.#layer); // A circle has bounds only on a map.
      view.camera.showBounds(shape.getBounds().pad(0.3));
      this.#layer.removeLayer(shape);
    });
    const remove = actionButton("Delete", once(async () => {
      if (remove.textContent === "Delete") remove.textContent = "Really delete";
      else if (await actions.send("zones", { method: "DELETE", query: { name: zone.zone } }, outcome)) close.focus();
    }));
    return el("li", {}, el("h3", {}, el("bdi", {}, zone.zone), rules && el("small", {}, ` ${rules}`)),
      actions.credit("Drawn", zone), el("div.buttons", {}, show, actions.mayAct && remove));
  }
}

new DrawnZones();
