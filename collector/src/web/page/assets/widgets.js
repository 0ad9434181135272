// The small parts that the views share.

/** @import { Child } from "./dom.js" */
/** @import { Named } from "./types.js" */
import { button, html, svg } from "./dom.js";
import { percent } from "./format.js";

/** @typedef {{ title: string, note?: Child, controls?: Child[] }} Heading */

const ICONS = {
  brand: "M7 7.5h10M7 12h6.5M7 16.5h3",
  pause: "M9 5v14M15 5v14",
  play: "M7 5v14l12-7z",
  theme: "M20 14.5A8.5 8.5 0 1 1 9.5 4a7 7 0 0 0 10.5 10.5z",
  download: "M12 4v11M7.5 10.5 12 15l4.5-4.5M5 20h14",
};
const KEYWORDS = new RegExp(
  '(?<!["`./])' +
    "\\b(SELECT|INSERT|INTO|VALUES|UPDATE|SET|DELETE|FROM|WHERE|JOIN|LEFT|INNER|ON|AND|OR|NOT|IN|IS|AS|GROUP|ORDER|" +
    "OUTER|CASE|WHEN|THEN|ELSE|END|DISTINCT|ALTER|CREATE|DROP|TABLE|ASC|" +
    "BY|HAVING|LIMIT|OFFSET|DESC|WITH|UNION|RETURNING|BEGIN|COMMIT|ROLLBACK|FOR|BETWEEN|GET|POST|PUT|PATCH)\\b",
  "i",
);
/** More than a row of a table can show. */
const LINE_LEN = 300;
const TOOLTIP_LEN = 1500;

const COPIED_MS = 1500;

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
 * A command, shortened to what tells it apart; a link if it has an address.
 * @param {{ command: string } & Partial<Named>} named
 * @param {{ href?: string, paint?: string, badges?: Child[] }} parts
 */
export function commandLine({ command, short, fingerprint }, { href, paint, badges = [] }) {
  const title = command.slice(0, TOOLTIP_LEN);
  return html(
    href ? "a" : "span",
    { class: "command", href, title, "data-key": fingerprint ?? undefined },
    paint && swatch(paint),
    commandText((short ?? command).slice(0, LINE_LEN)),
    ...badges,
  );
}

/**
 * A percentage with its bar.
 * @param {number} part
 * @param {number} whole
 * @param {string} paint
 */
export function share(part, whole, paint) {
  const filled = `${Math.min(100, (100 * part) / (whole || 1))}%`;
  return html(
    "span",
    { class: "share", "--color": paint, "--share": filled },
    percent(part, whole),
  );
}

/** @param {{ nested: boolean, incomplete: boolean, cut?: boolean }} command */
export function marks({ nested, incomplete, cut }) {
  return [
    nested && badge("nested"),
    incomplete && badge("incomplete", "warn"),
    cut && badge("cut"),
  ];
}

/** @param {Heading} heading */
export function cardHeading({ title, note, controls = [] }) {
  return [html("h2", {}, title), html("span", { class: "note muted" }, note), ...controls];
}

/**
 * @param {Heading} heading
 * @param {...Child} children
 */
export function card(heading, ...children) {
  return html(
    "section",
    { class: "card" },
    html("header", {}, ...cardHeading(heading)),
    ...children,
  );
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

/**
 * A sentence in which what stands between backticks is code.
 * @param {string} text
 */
export function withCode(text) {
  return text.split("`").map((part, at) => (at % 2 ? html("code", {}, part) : part));
}

/** @param {string} text */
export function empty(text) {
  return html("p", { class: "empty" }, html("span", {}, ...withCode(text)));
}

/**
 * @param {string} tone
 * @param {...string} messages
 */
export function notice(tone, ...messages) {
  const lines = messages.map((message) => html("p", {}, ...withCode(message)));
  return lines.length > 0 && html("div", { class: `notice ${tone}` }, ...lines);
}

/**
 * Puts a text on the clipboard, and returns whether that worked.
 * @param {string} text
 */
async function copy(text) {
  try {
    await navigator.clipboard.writeText(text);
    return true;
  } catch {
    // A page without TLS has only the older way, unless it is on this host.
    const supply = (/** @type {ClipboardEvent} */ event) => {
      event.clipboardData?.setData("text/plain", text);
      event.preventDefault();
    };
    document.addEventListener("copy", supply);
    const isCopied = document.execCommand("copy");
    document.removeEventListener("copy", supply);
    return isCopied;
  }
}

/** @param {string} text */
export function copyButton(text) {
  const press = async () => {
    element.textContent = (await copy(text)) ? "Copied" : "Not copied";
    setTimeout(() => (element.textContent = "Copy"), COPIED_MS);
  };
  const element = button({ class: "plain", "data-key": "copy" }, press, "Copy");
  return element;
}

/**
 * A list to choose one from.
 * @param {string} none The words for choosing nothing; empty if one must be chosen.
 * @param {[value: string, label: string][]} named
 * @param {string} chosen
 * @param {(value: string) => void} choose
 */
export function menu(none, named, chosen, choose) {
  const options = none ? [["", none], ...named] : named;
  const element = html(
    "select",
    { "aria-label": none },
    ...options.map(([value, label]) => html("option", { selected: value === chosen }, label)),
  );
  element.addEventListener("change", () => choose(options[element.selectedIndex][0]));
  return element;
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
