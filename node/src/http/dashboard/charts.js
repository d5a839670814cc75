// The small charts of the last five minutes.

import { duration, element, faint, show } from "./elements.js";

const SECONDS = 300;
const HEIGHT = 60;

function shape(tag, attributes, ...children) {
  const created = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) created.setAttribute(name, value);
  created.append(...children);
  return created;
}

/** Draws the values of `history` that `value` picks. A period without a value is a break in the line. */
function line(history, value, top, className) {
  let isDrawing = false;
  let path = "";
  for (const point of history) {
    const picked = value(point);
    if (picked !== undefined) {
      const place = `${SECONDS - point.seconds_ago} ${HEIGHT * (1 - picked / top)}`;
      // A step of no length makes a lone value visible as a dot.
      path += isDrawing ? `L${place}` : `M${place}h0`;
    }
    isDrawing = picked !== undefined;
  }
  return shape("path", { d: path, class: className });
}

function chart({ title, format, value, peak = value, className = "main" }, history) {
  const highest = Math.max(0, ...history.map((point) => peak(point) ?? 0));
  const latest = history.length ? value(history.at(-1)) : undefined;
  const lines = [line(history, value, highest || 1, className)];
  if (peak !== value) lines.unshift(line(history, peak, highest || 1, "peak"));
  const drawing = shape("svg", { viewBox: `0 0 ${SECONDS} ${HEIGHT}`, preserveAspectRatio: "none" }, ...lines);
  const head = element("div", "row", element("h3", "", title), element("strong", "", latest === undefined ? "–" : format(latest)));
  const scale = element("div", "row", faint("5 min ago"), faint(highest ? `highest ${format(highest)}` : ""), faint("now"));
  return element("div", "card chart", head, drawing, scale);
}

const rate = (value) => `${value.toLocaleString("en", { notation: "compact", maximumSignificantDigits: 3 })}/s`;

const CHARTS = [
  { title: "Messages", format: rate, value: (point) => point.messages },
  { title: "HTTP time", format: duration, value: (point) => point.request_ms?.mean, peak: (point) => point.request_ms?.max },
  { title: "Handler time", format: duration, value: (point) => point.handler_ms?.mean, peak: (point) => point.handler_ms?.max },
  { title: "Errors", format: rate, value: (point) => point.errors, className: "errors" },
];

export function showCharts(history) {
  show("charts", ...CHARTS.map((settings) => chart(settings, history)));
}
