// A table from rows and the descriptions of its columns.

/** @import { Child } from "./dom.js" */
import { button, html } from "./dom.js";
import { go } from "./route.js";

/**
 * @template Row
 * @typedef {object} Column
 * @property {string} name
 * @property {(row: Row) => Child} cell
 * @property {string} [kind] Its classes: `figure`, `wide`; `minor` and `middling` give way on a narrow screen.
 * @property {string} [sort] The route's `sort` that its heading chooses.
 */

/**
 * @template Row
 * @param {Column<Row>[]} columns
 * @param {Row[]} rows
 * @param {string} [sorted]
 */
export function table(columns, rows, sorted) {
  const isSorted = (/** @type {Column<Row>} */ column) => Boolean(sorted) && column.sort === sorted;
  const classes = columns.map((column) => (isSorted(column) ? "figure" : column.kind));
  const headings = columns.map((column, at) => {
    const { name, sort } = column;
    const label = sort && sorted ? button({}, () => go({ sort }), name) : name;
    return html(
      "th",
      { class: classes[at], scope: "col", "aria-sort": isSorted(column) && "descending" },
      label,
    );
  });
  const lines = rows.map((row) =>
    html(
      "tr",
      {},
      ...columns.map((column, at) => html("td", { class: classes[at] }, column.cell(row))),
    ),
  );
  const head = html("thead", {}, html("tr", {}, ...headings));
  return html("div", { class: "scroller" }, html("table", {}, head, html("tbody", {}, ...lines)));
}
