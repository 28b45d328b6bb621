// Where the map looks: at first where the traffic is, and then at what the user has chosen.

const STRAY_SHARE = 0.02;

class Camera {
  constructor(view) {
    this.view = view;
  }

  /** Takes `[lon, lat]` of objects. If they are few, where they have been counts too. */
  keepHome(points) {
    const { roads: { lon, lat }, basemap } = this.view;
    basemap.keepHome(points.length < 50 ? points.concat(Array.from(lon, (each, row) => [each, lat[row]])) : points, STRAY_SHARE);
  }

  showBounds(bounds) {
    const { basemap, follower } = this.view;
    follower.letGo();
    basemap.fit(bounds);
    basemap.goTo(basemap.map.getCenter(), basemap.map.getZoom());
    revealMap();
  }

  /** Those who travel may have left the outline behind since it was last seen. */
  showIncident(incident) {
    const { view } = this, { basemap, traffic } = view, bounds = basemap.geometry(incident.sighting.outline).getBounds();
    const rows = incident.isOpen && incident.kind.travels ? traffic.rowsOf(view.membersOf(incident).ids) : [];
    for (const row of rows) bounds.extend(basemap.latLng([traffic.lon[row], traffic.lat[row]]));
    this.showBounds(bounds.pad(1));
  }

  /** Calls `showFrame`. If that takes the selected incident out of sight, the map goes with it. */
  keepSelectedThrough(showFrame) {
    const { view } = this, { basemap } = view;
    const center = () => view.selected?.isOpen && basemap.latLng(view.selected.sighting.center);
    const isInSight = (at) => at && basemap.map.getBounds().contains(at), wasInSight = isInSight(center());
    showFrame();
    if (wasInSight && view.follower.id === null && center() && !isInSight(center())) basemap.goTo(center(), basemap.map.getZoom());
  }
}

/** Where the objects of a document are at a few times. */
async function whereaboutsOf({ frames, units_per_degree }) {
  const some = frames.filter((_, index) => index % Math.ceil(frames.length / 5) === 0);
  const unpacked = await Promise.all(some.map(([, packed]) => unpack(packed)));
  return unpacked.flatMap((frame) => new Traffic(frame.traffic, units_per_degree).points());
}

/** On a phone the map may have been scrolled away. */
function revealMap() {
  document.scrollingElement.scrollTo({ top: 0 });
}
