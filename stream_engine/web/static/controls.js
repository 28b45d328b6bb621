// What the pointer does on the map, and the keys that work anywhere on the page.

const KEY_HELP = { "↓ ↑": "Next or previous incident", "/": "Find an object", "+ −": "Zoom", "Esc": "Stop following, or close" };
const PICK_PX = 12;
const PICK_INSIDE_PX = 7;

function listenToPointer(view, objects, outlines) {
  const { map } = view.basemap;

  /** An object wins inside an outline. On a label or a ring the incident does, until it is selected. */
  function under(point) {
    const hit = outlines.pick(point), yields = !hit || hit.hasRoom || hit.id === view.selected?.id;
    const row = yields ? objects.pick(point, hit ? PICK_INSIDE_PX : PICK_PX) : -1;
    return { row, incidentId: row < 0 ? hit?.id : undefined };
  }

  map.on("mousemove", ({ containerPoint, originalEvent }) => {
    if (!view.frame || view.onMapClick || originalEvent.buttons) return;
    const { row, incidentId } = under(containerPoint);
    byId("map").classList.toggle("pointing", row >= 0 || Boolean(incidentId));
    view.follower.point(row);
  });
  map.on("mouseout", () => view.follower.point(-1));
  map.on("click", (event) => {
    if (view.onMapClick) return view.onMapClick(event);
    if (!view.frame) return;
    const { row, incidentId } = under(event.containerPoint);
    if (incidentId) view.select(incidentId, { zooms: false });
    else if (row >= 0 && view.traffic.ids) view.follower.follow(view.traffic.ids[row]);
    else view.follower.point(row, true);
  });
}

function listenToKeys(view, list) {
  const { map } = view.basemap;
  const close = () => (view.follower.id === null ? view.select(null) : view.follower.follow(null));
  const anywhere = { "/": () => byId("search").focus(), j: () => list.step(1), k: () => list.step(-1), Escape: close };
  // On the map these are Leaflet's.
  const offMap = { "+": () => map.zoomIn(), "=": () => map.zoomIn(), "-": () => map.zoomOut(), ArrowDown: anywhere.j, ArrowUp: anywhere.k };
  addEventListener("keydown", (event) => {
    const { key, target } = event, isEmptySearch = target === byId("search") && !target.value;
    if (!view.frame || view.onMapClick || event.defaultPrevented || event.ctrlKey || event.metaKey || event.altKey) return;
    if (target.matches("input, select, textarea") && !(key === "Escape" && isEmptySearch)) return;
    const act = anywhere[key] ?? (!target.closest("#map") && offMap[key]);
    if (!act) return;
    event.preventDefault();
    act();
  });
}
