// Requests to the engine. The token stays in this tab, and goes out only as a header.

const ANSWER_MS = 30000;

/** It has the event "status" after each poll. */
class Server extends EventTarget {
  /** The last answer of map/status.json, with `may_act` and `now_s`. Null while locked. */
  status = null;
  #pending = new AbortController();

  /** The JSON of a relative path, for the fleet that is shown. A refusal is thrown, with `status`. */
  async ask(path, { query = {}, method = "GET", body } = {}) {
    const token = sessionStorage.token?.replace(/[^!-~]/g, ""), fleet = address.get("fleet");
    const headers = { ...(token && { Authorization: `Bearer ${token}` }), ...(body && { "Content-Type": "application/json" }) };
    const search = String(new URLSearchParams({ ...query, ...(fleet && { fleet }) }));
    const signal = AbortSignal.any([this.#pending.signal, AbortSignal.timeout(ANSWER_MS)]);
    const response = await fetch(search ? `${path}?${search}` : path, { method, headers, signal, body: JSON.stringify(body) });
    const text = await response.text();
    if (!response.ok) throw Object.assign(new Error(text), { status: response.status });
    return text ? JSON.parse(text) : null;
  }

  /** No answer to an earlier request will come. */
  cancel() {
    this.#pending.abort();
    this.#pending = new AbortController();
  }

  /** It may hold `&` and `+`, so it runs up to the next field of the address. */
  takeTokenFromAddress() {
    const field = /(?<=[#&])token=(.*?)(&(?=(incident|time|view|fleet|object|kind|only\.[^&=]+)=)|$)/, found = location.hash.match(field);
    if (!found) return;
    sessionStorage.token = new URLSearchParams(`t=${found[1].replace(/[+&]/g, encodeURIComponent)}`).get("t");
    history.replaceState(null, "", location.pathname + location.hash.replace(field, "").replace(/[#&]$/, ""));
  }
}

const server = new Server();
