// The columns that the tables share.

/** @import { Column } from "./table.js" */
/** @import { Command, Figures, Labels, Named, PerRequest } from "./types.js" */
import { FIGURES } from "./catalogue.js";
import { html } from "./dom.js";
import { capital, compact, count, counterText, duration, percent } from "./format.js";
import { linkToCaller, linkToCommand, valueOf } from "./links.js";
import { badge, commandLine, share } from "./widgets.js";

/** The counters that get a column first, with its heading. */
const MAIN_COUNTERS = new Map([
  ["shared_blks_hit", "From cache"],
  ["shared_blks_read", "Read"],
  ["shared_blk_read_us", "Read time"],
  ["shared_blks_dirtied", "Dirtied"],
  ["temp_blks_written", "Spilled"],
  ["wal_bytes", "WAL"],
]);

/**
 * A count that stands out unless it is zero.
 * @param {number} number
 */
export function problemCount(number) {
  return html("span", { class: number ? "bad" : "muted" }, count(number));
}

/**
 * @template Row
 * @param {string} name
 * @param {Column<Row>["cell"]} cell
 * @returns {Column<Row>}
 */
export function figure(name, cell) {
  return { name, kind: "figure", cell, optional: true };
}

/** @type {Column<Named>} */
export const COMMAND_COLUMN = {
  name: "Command",
  kind: "wide",
  cell: (row) => commandLine(row, { href: linkToCommand(row) }),
};

/**
 * @template {Figures} Row
 * @param {(row: Row) => number} wholeMs The time of which a row has a share.
 * @param {(row: Row) => string} paint
 * @returns {Column<Row>}
 */
export function shareColumn(wholeMs, paint) {
  return figure("Share of time", (row) => share(row.total_ms, wholeMs(row), paint(row)));
}

/**
 * @param {string[]} [names] Only these.
 * @returns {Column<Figures>[]}
 */
export function figureColumns(names) {
  return FIGURES.filter(({ name }) => names?.includes(name) ?? true).map(
    ({ name, field, isCount }) => {
      const format = field === "errors" ? problemCount : isCount ? count : duration;
      return { name: capital(name), sort: name, kind: "figure", cell: (row) => format(row[field]) };
    },
  );
}

/**
 * The counters that these rows have, the main ones first.
 * @param {Command[]} rows
 */
export function counterNames(rows) {
  const known = new Set(rows.flatMap((row) => Object.keys(row.counters)));
  const main = [...MAIN_COUNTERS.keys()].filter((name) => known.has(name));
  return [...new Set([...main, ...[...known].sort()])];
}

/**
 * The hit ratio and the first counters, and also the one that the rows are sorted by.
 * @param {Command[]} rows
 * @param {string | false} sorted
 * @returns {Column<Command>[]}
 */
export function counterColumns(rows, sorted) {
  const names = new Set([...counterNames(rows).slice(0, MAIN_COUNTERS.size), sorted || []].flat());
  /** @type {Column<Command>[]} */
  const counters = [...names].map((name) => ({
    name: MAIN_COUNTERS.get(name) ?? name,
    sort: name,
    kind: "figure",
    cell: ({ counters }) =>
      Object.hasOwn(counters, name)
        ? html(
            "span",
            { title: `${name}: ${count(counters[name])}` },
            counterText(name, counters[name]),
          )
        : html("span", { class: "muted" }, "–"),
  }));
  /** @type {Column<Command>} */
  const ratio = figure(
    "Hit ratio",
    (row) => row.hit_ratio !== undefined && percent(row.hit_ratio, 1),
  );
  return [ratio, ...counters];
}

/**
 * The value of a dimension, which leads to all commands that have it.
 * @param {string} dimension
 * @param {string} value
 */
export function callerLink(dimension, value) {
  const href = linkToCaller(dimension, value);
  const attributes = { href, class: href ? "link" : !value && "muted", title: value };
  return html(href ? "a" : "span", attributes, value || "(none)");
}

/**
 * @param {string} dimension
 * @returns {Column<Labels>}
 */
export function dimensionColumn(dimension) {
  return {
    name: capital(dimension),
    cell: (row) => callerLink(dimension, valueOf(row, dimension)),
  };
}

/** A statement's figures over those of its route's requests. @type {Column<PerRequest>[]} */
export const PER_REQUEST_COLUMNS = [
  figure(
    "Calls per request",
    ({ calls_per_request: calls, n_plus_one }) =>
      calls !== undefined &&
      html("span", {}, n_plus_one && badge("N+1", "warn"), ` ${compact(calls)}`),
  ),
  figure(
    "Of request time",
    ({ share_of_request_time: part }) => part !== undefined && share(part, 1, "var(--series-0)"),
  ),
];
