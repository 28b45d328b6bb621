// Narrows the incidents to one kind, and incidents and objects to one line, route or the like.

const VALUE_FIELD = "only.";

class Filter {
  /** The fields of the address that it stands for, as `{ kind: "flock", "only.line": "523" }`. */
  chosen = {};
  #written = "";

  constructor(view) {
    this.view = view;
    view.addEventListener("clear", () => { this.chosen = {}; });
  }

  readAddress() {
    this.chosen = Object.fromEntries(address.fields().filter(([field]) => field === "kind" || field.startsWith(VALUE_FIELD)));
  }

  /** An incident has a value if its members share it, or if any one of them has it. */
  keeps(incident) {
    const { view } = this, { kind, shared } = incident.data, values = this.#values();
    if ((this.chosen.kind ?? kind) !== kind) return false;
    if (values.every(([name, value]) => shared?.[name] === value)) return true;
    return incident.isOpen && view.traffic.rowsOf(view.membersOf(incident).ids).some(this.rowTest(view.traffic));
  }

  /** A function that says whether the object of a row passes. */
  rowTest({ attributes }) {
    const wanted = this.#values().map(([name, value]) =>
      (Object.hasOwn(attributes, name) ? [attributes[name].codes, attributes[name].values.indexOf(value)] : [[], -1]));
    return wanted.length ? (row) => wanted.every(([codes, code]) => codes[row] === code) : () => true;
  }

  render() {
    const menus = byId("filter"), choices = this.view.frame ? this.#choices() : [], written = JSON.stringify(choices);
    // A browser closes an open menu when its options change.
    if (written !== this.#written && !(this.view.frame && menus.contains(document.activeElement))) {
      this.#written = written;
      patch(menus, choices.map(([field, values]) => this.#menu(field, values)));
    }
    for (const menu of menus.children) {
      const value = this.chosen[menu.dataset.id] ?? "";
      if (menu.value !== value) menu.value = value;
      menu.classList.toggle("chosen", value !== "");
    }
  }

  #values() {
    return Object.entries(this.chosen).flatMap(([field, value]) => (field === "kind" ? [] : [[field.slice(VALUE_FIELD.length), value]]));
  }

  /** `[field, values]` for all that the incidents and objects have, and for what is chosen. */
  #choices() {
    const { incidents, traffic } = this.view, choices = new Map();
    const add = (field, value) => value && choices.set(field, (choices.get(field) ?? new Set()).add(value));
    for (const { data } of incidents.values()) {
      add("kind", data.kind);
      for (const [name, value] of Object.entries(data.shared ?? {})) add(VALUE_FIELD + name, value);
    }
    for (const [name, { values }] of Object.entries(traffic.attributes)) values.forEach((value) => add(VALUE_FIELD + name, value));
    for (const [field, value] of Object.entries(this.chosen)) add(field, value);
    return [...choices.keys()].sort().map((field) => [field, [...choices.get(field)].sort()]);
  }

  #menu(field, values) {
    const isKind = field === "kind", name = isKind ? field : spaced(field.slice(VALUE_FIELD.length));
    const option = (value) => el("option", { value, "data-id": value }, isKind ? KINDS[value]?.name ?? value : `${capitalised(name)} ${value}`);
    const onchange = ({ target }) => {
      address.set({ [field]: target.value || null });
      const { [field]: _, ...others } = this.chosen;
      this.chosen = target.value ? { ...others, [field]: target.value } : others;
      this.view.relist();
    };
    return el("select", { "data-id": field, ariaLabel: `Filter by ${name}`, onchange },
      el("option", { value: "" }, `Any ${name}`), values.sort(naturally).map(option));
  }
}
