// The page's address, such as `#incident=ID&time=ISO&view=ZOOM/LAT/LON&fleet=NAME&object=ID`.

const address = {
  fields: () => [...new URLSearchParams(location.hash.slice(1))].filter(([, value]) => value),
  get: (name) => new Map(address.fields()).get(name) ?? null,

  /** The address with some fields changed. Null takes a field out, and a token is never kept. */
  with(changes) {
    const fields = { ...Object.fromEntries(this.fields()), ...changes, token: null };
    const kept = Object.entries(fields).filter(([, value]) => value !== null && value !== undefined);
    return `#${String(new URLSearchParams(kept)).replace(/%2F|%3A/g, decodeURIComponent)}`;
  },

  /** A step is one that the browser's Back button undoes. */
  set(changes, { isStep = false } = {}) {
    const hash = this.with(changes);
    if (hash === (location.hash || "#")) return;
    try {
      history[isStep ? "pushState" : "replaceState"](null, "", location.href.split("#")[0] + hash);
    } catch (error) {
      if (error.name !== "SecurityError") throw error; // A notebook's cell has no address.
    }
  },
};
