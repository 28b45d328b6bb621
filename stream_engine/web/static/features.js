// GeoJSON features, in the colours of their simplestyle properties, beside a list of them.

const PALETTE = ["path", "learning", "unusual", "forecast", "object", "routine"].map(colour);
const STYLE_PROPERTIES = ["title", "stroke", "stroke-width"];

const pointsOf = ({ coordinates }) =>
  typeof coordinates[0] === "number" ? [coordinates] : coordinates.flatMap((part) => pointsOf({ coordinates: part }));

function draw(basemap, feature, color) {
  const style = { color, weight: feature.properties?.["stroke-width"] ?? 3 };
  const dot = (place) => L.circleMarker(place, { ...style, weight: 2, radius: 4, fillOpacity: 1 });
  const shape = basemap.geometry(feature.geometry, { style, pointToLayer: (_, place) => dot(place) });
  if (feature.properties?.title && feature.geometry.type.endsWith("LineString")) {
    shape.addLayer(dot(basemap.latLng(pointsOf(feature.geometry)[0])));
  }
  return shape.addTo(basemap.map).bringToBack();
}

function cardOf(basemap, shape, properties, color) {
  const facts = Object.entries(properties).filter(([name]) => !STYLE_PROPERTIES.includes(name));
  const written = (value) => (typeof value === "object" ? JSON.stringify(value) : value);
  const card = el("button.card", {}, el("b", {}, String(properties.title)),
    ...facts.map(([name, value]) => el("small", {}, `${name}: ${written(value)}`)));
  const select = () => {
    for (const each of card.parentElement.querySelectorAll(".card")) each.ariaPressed = String(each === card);
    card.scrollIntoView({ block: "nearest" });
    shape.bringToFront();
  };
  card.style.setProperty("--tone", color);
  card.onclick = () => { select(); basemap.fit(shape.getBounds(), 17); };
  shape.on("click", select).bindTooltip(el("span", {}, String(properties.title)), { sticky: true });
  return card;
}

const { title, features, tiles, land } = embedded(), basemap = new Basemap();
const placed = features.filter((feature) => feature.geometry);
const list = el("div", {}, el("p.dim", {}, "A dot marks where a line starts."));
setTitle(title);
basemap.setTiles(tiles);
basemap.setLand(land);
basemap.setHome(placed.flatMap((feature) => pointsOf(feature.geometry)));
placed.forEach((feature, index) => {
  const color = feature.properties?.stroke ?? PALETTE[index % PALETTE.length];
  const shape = draw(basemap, feature, color);
  if (feature.properties?.title) list.lastChild.before(cardOf(basemap, shape, feature.properties, color));
});
if (placed.length) byId("lists").append(list);
else notify("There is nothing to show.");
