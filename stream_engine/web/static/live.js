// Polls the server. The token stays in this tab, and goes out only as a header.

const POLL_MS = 1000;
const TIMEOUT_MS = 30000;

const view = new View({ isLive: true });
let shownS = null, version = null;

function takeTokenFromAddress() {
  if (!location.hash.startsWith("#token=")) return;
  const typed = location.hash.slice("#token=".length);
  history.replaceState(null, "", location.pathname);
  sessionStorage.token = new URLSearchParams(`t=${typed.replace(/[+&]/g, encodeURIComponent)}`).get("t");
}

async function ask(path) {
  const token = sessionStorage.token?.replace(/[^!-~]/g, "");
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  const response = await fetch(path, { headers, signal: AbortSignal.timeout(TIMEOUT_MS) });
  if (!response.ok) throw Object.assign(new Error(await response.text()), { status: response.status });
  return response.json();
}

function setStatus(tone, text) {
  Object.assign(byId("status"), { className: tone, textContent: text });
}

function askForToken() {
  const input = el("input", { type: "password", ariaLabel: "Token", autocomplete: "current-password" });
  const form = el("form", {}, input, el("button", {}, "Open"));
  notify(sessionStorage.token ? "That token is wrong." : "This map needs the token of http.token.", form);
  input.focus();
  return new Promise((resolve) => {
    form.onsubmit = (event) => { event.preventDefault(); sessionStorage.token = input.value; resolve(); };
    addEventListener("hashchange", resolve, { once: true });
  });
}

async function refresh() {
  const status = await ask("map/status.json");
  view.basemap.setTiles(status.tiles);
  const doc = status.made_s !== null && status.made_s !== shownS && (await ask("map/document.json"));
  if (doc) {
    if ((version ??= doc.version) !== doc.version) return location.reload();
    await view.load(doc);
    view.show(await unpack(doc.frames[0][1]));
    shownS = status.made_s;
  }
  if (shownS === null) {
    setStatus("learning", "Waiting");
    notify("No tick yet. The first comes once every partition of the input has pings or has been quiet for input.idle_s.");
  } else if (status.age_s > Math.max(3 * view.doc.interval_s, view.doc.idle_s)) {
    setStatus("unusual", `No new tick for ${duration(status.age_s)}: the feed is silent, or the detector is down`);
  } else {
    setStatus("routine", `Live · updated ${duration(status.age_s)} ago`);
  }
}

setTitle("stream-engine");
for (;;) {
  takeTokenFromAddress();
  try {
    if (!document.hidden) await refresh();
  } catch (error) {
    if (error.status === 401) {
      shownS = null;
      setStatus("learning", "Locked");
      await askForToken();
      continue;
    }
    setStatus("unusual", error.status ? "Not live" : "Not live: the engine does not answer");
    if (error.status) {
      shownS = null;
      notify(error.message);
    }
  }
  await new Promise((resolve) => setTimeout(resolve, POLL_MS));
}
