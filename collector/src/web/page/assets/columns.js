// The columns of a command's figures and labels.

/** @import { Column } from "./table.js" */
/** @import { Figures, Labels } from "./types.js" */
import { FIGURES, LABELS } from "./catalogue.js";
import { html } from "./dom.js";
import { count, duration, percent } from "./format.js";

/**
 * A name with a capital, but for a percentile's.
 * @param {string} name
 */
function columnName(name) {
  return name.replace(/^[a-z](?!\d)/, (letter) => letter.toUpperCase());
}

/**
 * A count that stands out unless it is zero.
 * @param {number} number
 */
export function problemCount(number) {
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
  const figures = FIGURES.map(({ name, field, isCount, minor }) => {
    const format = field === "errors" ? problemCount : isCount ? count : duration;
    const cell = (/** @type {Row} */ row) => format(row[field]);
    return { name: columnName(name), sort: name, kind: minor ? "figure minor" : "figure", cell };
  });
  return [{ name: "Share of time", kind: "figure middling", cell: share }, ...figures];
}

/**
 * @param {string} unknown What stands for an empty label.
 * @returns {Column<Labels>[]}
 */
export function labelColumns(unknown) {
  return LABELS.map((label) => ({ name: columnName(label), cell: (row) => row[label] || unknown }));
}
