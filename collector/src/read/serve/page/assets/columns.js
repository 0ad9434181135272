// The columns of a command's figures.

/** @import { Column } from "./table.js" */
/** @import { Figures } from "./types.js" */
import { html } from "./dom.js";
import { count, duration, percent } from "./format.js";

/**
 * A count that stands out unless it is zero.
 * @param {number} number
 */
export function mishaps(number) {
  return html("span", { class: number ? "bad" : "muted" }, count(number));
}

/**
 * @template {Figures} Row
 * @param {number} wholeMs The time of which each row has a share.
 * @param {(row: Row) => string} paint
 * @returns {Column<Row>[]}
 */
export function figureColumns(wholeMs, paint) {
  const share = (/** @type {Row} */ row) => {
    const filled = `${Math.min(100, (100 * row.total_ms) / (wholeMs || 1))}%`;
    return html(
      "span",
      { class: "share", "--color": paint(row), "--share": filled },
      percent(row.total_ms, wholeMs),
    );
  };
  return [
    { name: "Share of time", kind: "figure middling", cell: share },
    { name: "Total", sort: "total", kind: "figure", cell: (row) => duration(row.total_ms) },
    { name: "Calls", sort: "calls", kind: "figure", cell: (row) => count(row.calls) },
    { name: "Mean", sort: "mean", kind: "figure", cell: (row) => duration(row.mean_ms) },
    { name: "p95", sort: "p95", kind: "figure minor", cell: (row) => duration(row.p95_ms) },
    { name: "p99", sort: "p99", kind: "figure", cell: (row) => duration(row.p99_ms) },
    { name: "Max", sort: "max", kind: "figure minor", cell: (row) => duration(row.max_ms) },
    { name: "Rows", sort: "rows", kind: "figure minor", cell: (row) => count(row.rows) },
    { name: "Errors", sort: "errors", kind: "figure", cell: (row) => mishaps(row.errors) },
  ];
}
