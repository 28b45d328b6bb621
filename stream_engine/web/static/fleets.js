// The chooser of the fleet, which the address holds.

const LIST_FLEETS_MS = 15000;

class FleetChooser {
  #select = el("select", { ariaLabel: "Fleet", onchange: () => this.#choose(this.#select.value) });
  #listedMs = -Infinity;
  #fleets = [];

  /** Before each poll. With no fleet in the address, it takes the first. */
  async update() {
    if (Math.abs(Date.now() - this.#listedMs) > LIST_FLEETS_MS || !this.#fleets.length) {
      this.#fleets = await server.ask("fleets.json").catch((error) => {
        if (error.status !== 503) throw error;
        return this.#fleets;
      });
      this.#listedMs = Date.now();
    }
    if (!address.get("fleet") && this.#fleets.length) address.set({ fleet: this.#fleets[0] });
    const fleet = address.get("fleet"), names = [...new Set([...this.#fleets, ...(fleet ? [fleet] : [])])];
    const { options } = this.#select;
    if (String(names) !== String(Array.from(options, (option) => option.value))) {
      this.#select.replaceChildren(...names.map((name) => el("option", { value: name }, name)));
    }
    if (this.#select.value !== fleet) this.#select.value = fleet;
    if (names.length && !this.#select.isConnected) byId("fleets").append(this.#select);
  }

  clear() {
    this.#select.replaceChildren();
    this.#select.remove();
    this.#fleets = [];
  }

  /** The rest of the address is about the last fleet. */
  #choose(fleet) {
    location.hash = String(new URLSearchParams({ fleet }));
  }
}
