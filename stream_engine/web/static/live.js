// Polls the server for the live map, one fleet at a time.

const POLL_MS = 1000;
const HIDDEN_POLL_MS = 5000;

const view = new View({ isLive: true });
const statusLine = new StatusLine(view);
const fleetChooser = new FleetChooser();
/** The status that came with the document that is shown. */
let shown = null;
let hasFleets = false, version = null, askedFleet = address.get("fleet"), wake = () => {};

/** Nothing that came from the server stays, and no answer to an earlier request will come. */
function forget() {
  shown = server.status = null;
  server.cancel();
  view.clear();
}

async function lock() {
  const { token, wasOpen } = sessionStorage;
  sessionStorage.removeItem("token");
  sessionStorage.removeItem("wasOpen");
  // A link that was never opened is the user's own, and is followed once the token is given.
  if (wasOpen) {
    forget();
    sessionStorage.wasRefused = true;
    history.replaceState(null, "", location.pathname);
    location.replace(location.pathname); // A new page has nothing in any script's memory.
    return new Promise(() => {});
  }
  statusLine.show("locked");
  const input = el("input", { type: "password", ariaLabel: "Token", autocomplete: "current-password" });
  const form = el("form", {}, input, el("button", {}, "Open"));
  const need = sessionStorage.wasRefused ? "The token has been changed. Enter the new one." : "This map needs a token.";
  notify(token ? "That token is wrong." : need, form);
  sessionStorage.removeItem("wasRefused");
  input.focus();
  await new Promise((resolve) => {
    form.onsubmit = (event) => { event.preventDefault(); sessionStorage.token = input.value; resolve(); };
    wake = resolve;
  });
  notify();
}

async function refresh() {
  if (hasFleets) await fleetChooser.update();
  askedFleet = address.get("fleet");
  const askedMs = Date.now(), status = await server.ask("map/status.json");
  sessionStorage.wasOpen = true;
  if (shown && (shown.name !== status.name || status.feed === "waiting")) forget();
  if (status.has_fleets !== hasFleets) {
    hasFleets = status.has_fleets;
    fleetChooser.clear();
    return refresh();
  }
  server.status = status;
  view.basemap.setTiles(status.tiles);
  if (status.made_s !== null && status.made_s !== shown?.made_s) {
    const doc = await server.ask("map/document.json");
    if ((version ??= doc.version) !== doc.version) return location.reload();
    const frame = await unpack(doc.frames[0][1]);
    if (server.status === status) await view.load(doc);
    if (server.status !== status) return; // Another fleet was chosen meanwhile.
    view.show(frame);
    shown = status;
  }
  statusLine.hear(status, askedMs);
  if (!shown) notify(statusLine.explanation);
  server.dispatchEvent(new Event("status"));
}

async function poll() {
  for (;;) {
    server.takeTokenFromAddress();
    try {
      await refresh();
    } catch (error) {
      if (error.status === 401) await lock();
      if (error.status === 401 || (error.name === "AbortError" && !server.status)) continue;
      const isRefused = error.status < 500;
      if (isRefused) forget();
      statusLine.show(isRefused ? "refused" : "unreachable");
      if (!shown) notify(isRefused ? error.message : statusLine.explanation);
    }
    await new Promise((resolve) => setTimeout((wake = resolve), document.hidden ? HIDDEN_POLL_MS : POLL_MS));
  }
}

// Before the view hears of it, which would look for the new address's incident in the old fleet.
addEventListener("hashchange", () => {
  if (address.get("fleet") !== askedFleet) {
    forget();
    statusLine.show("loading");
  }
  wake();
}, { capture: true });
document.addEventListener("visibilitychange", () => server.status && wake());
setTitle("stream-engine");
setTimeout(poll); // After the scripts that follow this one.
