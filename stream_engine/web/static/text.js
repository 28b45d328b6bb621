// Elements and wording. Children that are strings become text nodes, and never markup.

const byId = (id) => document.getElementById(id);
const embedded = () => JSON.parse(byId("data").textContent);
const colour = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`);

/** `el("p.dim", { title, "data-id": id }, ...children)`. Lists are flattened, and false children left out. */
function el(selector, properties = {}, ...children) {
  const [tag, ...classes] = selector.split("."), element = document.createElement(tag);
  for (const [name, value] of Object.entries(properties)) {
    if (name.includes("-")) element.setAttribute(name, value);
    else element[name] = value;
  }
  element.classList.add(...classes);
  element.append(...present(children));
  return element;
}

const present = (children) => children.flat(Infinity).filter(Boolean);

function setTitle(title) {
  document.title = byId("title").textContent = title;
}

function notify(...children) {
  byId("notice").replaceChildren(...children);
  byId("notice").hidden = !children.length;
}

const count = new Intl.NumberFormat("en").format;
const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
const percentOf = (share) => `${Math.round(100 * share)}%`;
const capitalised = (text) => text.charAt(0).toUpperCase() + text.slice(1);
const spaced = (name) => name.replaceAll("_", " ");
/** Line 9 comes before line 10. */
const naturally = new Intl.Collator("en", { numeric: true }).compare;

function duration(seconds) {
  if (seconds < 100) return `${Math.round(seconds)} s`;
  if (seconds < 6000) return `${Math.round(seconds / 60)} min`;
  if (seconds < 172800) return `${+(seconds / 3600).toFixed(1)} h`;
  return `${+(seconds / 86400).toFixed(seconds < 864000 ? 1 : 0)} days`;
}

function distance(metres) {
  return metres < 1000 ? `${Math.round(metres)} m` : `${+(metres / 1000).toFixed(1)} km`;
}

const secondsOf = (isoTime) => Date.parse(isoTime) / 1000;
const isoTimeOf = (timeS) => new Date(timeS * 1000).toISOString().replace(".000", "");

/** Writes times in the pipeline's zone, with seconds only if ticks need them. */
function clockOf(timeZone, intervalS) {
  const writer = (options) => {
    const format = new Intl.DateTimeFormat("en-GB", { timeZone, ...options });
    return (timeS) => format.format(timeS * 1000);
  };
  const hours = { hour: "2-digit", minute: "2-digit", second: intervalS % 60 ? "2-digit" : undefined };
  const day = { day: "numeric", month: "short" };
  const [time, date, dated] = [hours, day, { ...day, ...hours }].map(writer);
  const full = writer({ weekday: "short", year: "numeric", ...day, ...hours });
  // British English has the names of Europe's zones, and American English those of America's.
  const zoneNames = ["en-GB", "en-US"].map((locale) => new Intl.DateTimeFormat(locale, { timeZone, timeZoneName: "short" }));
  const zoneAt = (timeS) => {
    const names = zoneNames.map((format) => format.formatToParts(timeS * 1000).at(-1).value);
    return names.find((name) => !/\d/.test(name)) ?? names[0];
  };
  // Swedish dates are written as a datetime-local field wants them.
  const toField = (timeS) => new Date(timeS * 1000).toLocaleString("sv", { timeZone }).replace(" ", "T").slice(0, 16);
  const offsetS = (timeS) => secondsOf(`${toField(timeS)}Z`) - timeS;
  return {
    full: (timeS) => `${full(timeS)} ${zoneAt(timeS)}`,
    toField,
    fromField(text) {
      const asIfUtcS = secondsOf(`${text}Z`);
      return isoTimeOf(asIfUtcS - offsetS(asIfUtcS - offsetS(asIfUtcS)));
    },
    dated,
    time,
    near: (timeS, otherS) => (date(timeS) === date(otherS) ? time : dated)(timeS),
  };
}
