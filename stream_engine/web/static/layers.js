// The menu of what the map shows, with the key to its colours and to the keyboard.

const LAYERS = { objects: "Objects", paths: "A few predicted paths", allPaths: "All predicted paths", roads: "Where traffic has been" };

class LayerMenu {
  shows = { objects: true, paths: true, allPaths: false, roads: true };

  constructor(view) {
    const toggle = ([name, label]) => {
      const onchange = ({ target }) => { this.shows = { ...this.shows, [name]: target.checked }; view.refresh(); };
      return el("label", {}, el("input", { type: "checkbox", checked: this.shows[name], onchange }), label);
    };
    const tone = ([name, words]) => el(`p.${name}`, {}, el("b.tone", {}, `${words.name} `), el("small", {}, words.meaning));
    const key = ([keys, does]) => el("p", {}, el("kbd", {}, keys), " ", el("small", {}, does));
    const menu = el("details.box", { id: "layers" }, el("summary", {}, "Layers", el("span", {}, " and key")),
      Object.entries(LAYERS).map(toggle),
      el("div", {}, Object.entries(TONES).map(tone)),
      el("div.keys", {}, Object.entries(KEY_HELP).map(key)));
    L.DomEvent.disableScrollPropagation(view.basemap.addControl("topright", menu));
  }
}
