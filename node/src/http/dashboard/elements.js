// Building elements. Data from the node enters the page only as a text node or a property, never as
// markup.

export function element(tag, className, ...children) {
  const created = Object.assign(document.createElement(tag), { className });
  created.append(...children);
  return created;
}

export const faint = (text) => element("p", "faint", text);
export const number = (value) => Math.round(value).toLocaleString("en");
export const show = (id, ...children) => document.getElementById(id).replaceChildren(...children);
export const bar = (value, max) => Object.assign(element("meter", ""), { max, value });

export function table(headings, rows, rowClass = "") {
  if (rows.length === 0) return faint("None.");
  const row = (tag, className, cells) => element("tr", className, ...cells.map((cell) => element(tag, "", cell)));
  return element("table", "", row("th", "", headings), ...rows.map((cells) => row("td", rowClass, cells)));
}

export function duration(milliseconds) {
  const digits = (value) => value.toLocaleString("en", { maximumSignificantDigits: 3 });
  if (milliseconds < 1) return `${digits(milliseconds * 1000)} µs`;
  return milliseconds < 1000 ? `${digits(milliseconds)} ms` : `${digits(milliseconds / 1000)} s`;
}

/** Turns totals into rates, by comparing the totals of one poll with those of the poll before. */
export class Rates {
  #totals = new Map();
  #time = performance.now();

  constructor(previous) {
    this.previousTotals = previous?.#totals ?? new Map();
    this.seconds = previous ? (this.#time - previous.#time) / 1000 : 1;
  }

  /** Records the total of the series that `names` identifies, and returns its rate. */
  perSecond(names, total) {
    const key = JSON.stringify(names);
    this.#totals.set(key, total);
    return Math.max(0, total - (this.previousTotals.get(key) ?? total)) / this.seconds;
  }
}
