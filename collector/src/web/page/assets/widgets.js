// The small parts that the views share.

/** @import { Child } from "./dom.js" */
import { button, html, svg } from "./dom.js";

const ICONS = {
  brand: "M7 7.5h10M7 12h6.5M7 16.5h3",
  pause: "M9 5v14M15 5v14",
  play: "M7 5v14l12-7z",
  theme: "M20 14.5A8.5 8.5 0 1 1 9.5 4a7 7 0 0 0 10.5 10.5z",
  download: "M12 4v11M7.5 10.5 12 15l4.5-4.5M5 20h14",
};
const KEYWORDS = new RegExp(
  "\\b(SELECT|INSERT|INTO|VALUES|UPDATE|SET|DELETE|FROM|WHERE|JOIN|LEFT|INNER|ON|AND|OR|NOT|IN|IS|AS|GROUP|ORDER|" +
    "BY|HAVING|LIMIT|OFFSET|DESC|WITH|UNION|RETURNING|BEGIN|COMMIT|ROLLBACK|FOR|BETWEEN|GET|POST|PUT|PATCH)\\b",
  "i",
);
/** More than any one line can show. */
const LINE_LEN = 300;

export const OTHER_COLOR = "var(--series-other)";

/** @param {number} rank */
export function color(rank) {
  return `var(--series-${rank})`;
}

/** @param {keyof typeof ICONS} name */
export function icon(name) {
  return svg(
    "svg",
    { class: "icon", viewBox: "0 0 24 24", "aria-hidden": "true" },
    svg("path", { d: ICONS[name] }),
  );
}

/** @param {string} paint */
export function swatch(paint) {
  return html("span", { class: "swatch", "--color": paint });
}

/**
 * @param {string} text
 * @param {string} classes
 */
export function badge(text, classes = "muted") {
  return html("span", { class: `badge ${classes}` }, text);
}

/** @param {string} text */
export function commandText(text) {
  const parts = text
    .split(KEYWORDS)
    .map((part, at) => (at % 2 ? html("span", { class: "keyword" }, part) : part));
  const code = html("code");
  for (const part of parts) code.append(...html("span", {}, part).childNodes);
  return code;
}

/**
 * A command on one line; a link if it has an address.
 * @param {string} text
 * @param {{ href?: string, paint?: string, badges?: Child[] }} parts
 */
export function commandLine(text, { href, paint, badges = [] }) {
  const start = text.slice(0, LINE_LEN);
  const attributes = { class: "command", href, title: start };
  return html(
    href ? "a" : "span",
    attributes,
    paint && swatch(paint),
    commandText(start),
    ...badges,
  );
}

/** @param {{ nested: boolean, incomplete: boolean, cut: boolean }} command */
export function marks({ nested, incomplete, cut }) {
  return [
    nested && badge("nested"),
    incomplete && badge("incomplete", "warn"),
    cut && badge("cut"),
  ];
}

/**
 * @param {{ title: string, note?: Child, controls?: Child[] }} heading
 * @param {...Child} children
 */
export function card({ title, note, controls = [] }, ...children) {
  const name = html("h2", {}, title, note && html("span", { class: "muted" }, note));
  return html("section", { class: "card" }, html("header", {}, name, ...controls), ...children);
}

/**
 * @param {string} name
 * @param {string} value
 * @param {string} note
 * @param {string | false} tone
 */
export function tile(name, value, note, tone = false) {
  return html(
    "div",
    { class: "tile" },
    html("dt", {}, name),
    html("dd", { class: tone }, value),
    html("dd", {}, note),
  );
}

/**
 * Names and values. One without a value is left out.
 * @param {[string, Child][]} pairs
 */
export function facts(pairs) {
  const known = pairs.filter(([, value]) => value);
  const rows = known.map(([name, value]) =>
    html("div", {}, html("dt", {}, name), html("dd", {}, value)),
  );
  return html("dl", { class: "facts" }, ...rows);
}

/** @param {string} text */
export function empty(text) {
  return html("p", { class: "empty" }, text);
}

/**
 * A row of buttons, of which one is chosen.
 * @param {[value: string, label: string][]} options
 * @param {string} chosen
 * @param {(value: string) => void} choose
 */
export function choices(options, chosen, choose) {
  const buttons = options.map(([value, label]) =>
    button({ "aria-pressed": String(value === chosen) }, () => choose(value), label),
  );
  return html("div", { class: "choices", role: "group" }, ...buttons);
}
