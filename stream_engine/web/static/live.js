// Polls the server for the live map, one fleet at a time.

const POLL_MS = 1000;
const HIDDEN_POLL_MS = 5000;

const view = new View({ isLive: true });
const statusLine = new StatusLine(view);
let shown = null, version = null;

/** Nothing that came from the server stays. */
function forget() {
  shown = server.status = null;
  view.clear();
}

async function lock() {
  const wasOpen = server.isOpen;
  server.isOpen = false;
  server.cancel();
  forget();
  view.basemap.setTiles(null);
  setTitle("stream-engine");
  // A link that has never been opened is the user's own, and is followed once the token is given.
  if (wasOpen) history.replaceState(null, "", location.pathname);
  statusLine.show("locked");
  const input = el("input", { type: "password", ariaLabel: "Token", autocomplete: "current-password" });
  const form = el("form", {}, input, el("button", {}, "Open"));
  const cause = wasOpen ? "The token has been changed. Enter the new one." : "That token is wrong.";
  notify(sessionStorage.token ? cause : "This map needs a token.", form);
  sessionStorage.removeItem("token");
  input.focus();
  await new Promise((resolve) => {
    form.onsubmit = (event) => { event.preventDefault(); sessionStorage.token = input.value; resolve(); };
    addEventListener("hashchange", resolve, { once: true });
  });
  notify();
}

async function refresh() {
  const askedMs = Date.now(), status = await server.ask("map/status.json");
  server.isOpen = true;
  if (shown && (shown.name !== status.name || shown.fleet !== status.fleet || status.feed === "waiting")) forget();
  server.status = status;
  view.basemap.setTiles(status.tiles);
  if (status.made_s !== null && status.made_s !== shown?.made_s) {
    const doc = await server.ask("map/document.json");
    if ((version ??= doc.version) !== doc.version) return location.reload();
    const frame = await unpack(doc.frames[0][1]);
    await view.load(doc);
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
      if (error.status === 401) {
        await lock();
        continue;
      }
      if (error.status < 500) forget();
      statusLine.show(error.status < 500 ? "refused" : "unreachable");
      if (!shown) notify(error.status < 500 ? error.message : statusLine.explanation);
    }
    await new Promise((resolve) => {
      setTimeout(resolve, document.hidden ? HIDDEN_POLL_MS : POLL_MS);
      document.onvisibilitychange = resolve;
    });
  }
}

setTitle("stream-engine");
setTimeout(poll); // After the scripts that follow this one.
