// Latitude and longitude under the pointer. Once it has left the map, as on its way to the Copy
// button, they are those of the last click or tap, which a cross marks, or else of the centre.

class Coordinates {
  #text = el("span", { title: "Latitude, longitude. Click the map to keep a point." });
  #copy = el("button", { ariaLabel: "Copy the coordinates", onclick: () => this.#copyText() }, "Copy");
  element = el("div.box", { id: "coordinates" }, this.#text, this.#copy);
  #cross = L.marker([0, 0], { icon: L.divIcon({ className: "cross", iconSize: 15 }), interactive: false, keyboard: false });
  #pointed = null;
  #kept = null;

  constructor(map) {
    this.map = map;
    const placeOf = (event) => (event.target.closest(".leaflet-control") ? null : map.mouseEventToLatLng(event));
    const listen = (type, change) => map.getContainer().addEventListener(type, (event) => { change(event); this.#show(); }, true);
    listen("pointermove", (event) => { this.#pointed = event.pointerType === "touch" ? null : placeOf(event); });
    listen("pointerleave", () => { this.#pointed = null; });
    listen("click", (event) => { this.#kept = placeOf(event) ?? this.#kept; });
    map.on("moveend", () => {
      if (this.#kept && !map.getBounds().contains(this.#kept)) this.#kept = null;
      this.#show();
    });
    this.#show();
  }

  forget() {
    this.#pointed = this.#kept = null;
  }

  #show() {
    const { lat, lng } = (this.#pointed ?? this.#kept ?? this.map.getCenter()).wrap();
    const text = `${lat.toFixed(5)}, ${lng.toFixed(5)}`;
    if (text !== this.#text.textContent) [this.#text.textContent, this.#copy.textContent] = [text, "Copy"];
    this.element.classList.toggle("centre", !this.#pointed && !this.#kept);
    if (this.#kept && !this.#pointed) this.#cross.setLatLng(this.#kept).addTo(this.map);
    else this.#cross.remove();
  }

  /** `navigator.clipboard` is missing over plain HTTP, and barred in a notebook's cell. */
  #copyText() {
    getSelection().selectAllChildren(this.#text);
    if (document.execCommand("copy")) this.#copy.textContent = "Copied";
  }
}
