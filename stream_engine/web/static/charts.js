// Small charts of a series: rows that each hold a time, then values. A negative value is unknown.

class Chart {
  constructor(series, fromS, toS, top) {
    Object.assign(this, { series, fromS, toS, top });
    this.x = (timeS) => (toS > fromS ? (100 * (timeS - fromS)) / (toS - fromS) : 100).toFixed(2);
    this.y = (value) => (100 - (100 * value) / Math.max(top, 1)).toFixed(1);
    this.element = svg("svg", { class: "chart", viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": true });
  }

  line(column, className = "") {
    return this.#add(className, this.#runs((row) => row[column] >= 0).map((run) => `M${this.#points(run, column)}h0`));
  }

  area(column) {
    const shape = (run) => `M${this.x(run[0][0])},100 ${this.#points(run, column)}V100z`;
    return this.#add("area", this.#runs(() => true).map(shape)).line(column);
  }

  /** A bar for the times at which the column is above 0. */
  band(column, className, y) {
    const bar = (run) => `M${this.x(run[0][0])},${y}H${this.x(run.at(-1)[0])}h0.3`;
    return this.#add(`band ${className}`, this.#runs((row) => row[column] > 0).map(bar));
  }

  mark(timeS) {
    return this.#add("now", [`M${this.x(timeS)},0V100`]);
  }

  /** A dashed line at one value. */
  level(value) {
    return this.#add("expected", [`M0,${this.y(value)}H100`]);
  }

  /** Marks the `[from, to]` spans in which no position came. */
  shade(outages) {
    const within = outages.filter(([fromS, toS]) => toS > this.fromS && fromS < this.toS);
    const box = ([fromS, toS]) => `M${this.x(Math.max(fromS, this.fromS))},0V100H${this.x(Math.min(toS, this.toS))}V0z`;
    this.hasOutages = within.length > 0;
    return this.hasOutages ? this.#add("outage", within.map(box)) : this;
  }

  /** The chart as a figure, with both scales. `dashed` names its dashed line, if it has one. */
  scaled(caption, dashed, clock) {
    const { fromS, toS, top } = this, times = [fromS, toS].map((timeS) => clock.near(timeS, timeS === fromS ? toS : fromS));
    const labels = (selector, texts) => el(selector, { ariaHidden: "true" }, texts.map((text) => el("span", {}, text)));
    this.#add("grid", ["M0,0H100M0,50H100M0,100H100"]);
    Object.assign(this.element, { role: "img", ariaHidden: null, ariaLabel: `From ${times.join(" to ")}, at most ${count(greatest(this.series, 1))}` });
    return el("figure", {},
      el("figcaption", {}, caption, dashed && el("span.dashed", {}, dashed), this.hasOutages && el("span.shaded", {}, "no data")),
      labels("div.values", [top, top / 2, 0].map(count)), this.element, labels("div.times", times));
  }

  #points(run, column) {
    return run.map((row) => `${this.x(row[0])},${this.y(row[column])}`).join(" ");
  }

  /** Rows that follow each other, with no step missing if the series has steps. */
  #runs(keeps) {
    const { rows, step = Infinity } = this.series, runs = [];
    rows.forEach((row, index) => {
      if (!keeps(row)) return;
      const before = rows[index - 1];
      if (before && keeps(before) && Math.floor(row[0] / step) - Math.floor(before[0] / step) <= 1) runs.at(-1).push(row);
      else runs.push([row]);
    });
    return runs;
  }

  #add(className, shapes) {
    this.element.append(svg("path", { class: className, d: shapes.join("") }));
    return this;
  }
}

function svg(tag, attributes) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}

const greatest = (series, ...columns) =>
  Math.max(0, ...series.rows.flatMap((row) => columns.map((column) => row[column])));

/** A round top for a scale, whose half is a whole number too. */
function roundedUp(value) {
  const power = 10 ** Math.floor(Math.log10(Math.max(value, 1)));
  return [2, 4, 6, 8, 10].map((each) => each * power).find((top) => top >= value);
}
