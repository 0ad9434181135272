// A table from rows and the descriptions of its columns.

/** @import { Child } from "./dom.js" */
/** @import { Route } from "./types.js" */
import { button, html } from "./dom.js";
import { plural } from "./format.js";
import { currentRoute, go } from "./route.js";
import { saved } from "./saved.js";

/**
 * @template Row
 * @typedef {object} Column
 * @property {string} name
 * @property {(row: Row) => Child} cell
 * @property {string} [kind] Its class: `figure`, or `wide` for the one that names the row.
 * @property {string} [sort] The route's `sort` that its heading chooses.
 * @property {boolean} [optional] It is left out if no row has anything in it.
 */

/**
 * @template Row
 * @param {Column<Row>[]} described
 * @param {Row[]} rows
 * @param {string} [sorted]
 */
export function table(described, rows, sorted) {
  const columns = described
    .map((column) => ({ ...column, cells: rows.map(column.cell) }))
    .filter(({ optional, cells }) => !optional || cells.some(Boolean));
  const headings = columns.map(({ name, kind, sort }) =>
    html(
      "th",
      {
        class: kind,
        scope: "col",
        "aria-sort": Boolean(sorted) && sort === sorted && "descending",
      },
      sort && sorted ? button({}, () => go({ sort }), name) : name,
    ),
  );
  const lines = rows.map((_, at) => {
    const cells = columns.map(({ name, kind, cells }) =>
      html("td", { class: kind, "data-name": name }, cells[at]),
    );
    return html("tr", {}, ...cells);
  });
  const head = html("thead", { class: sorted && "sorts" }, html("tr", {}, ...headings));
  return html("div", { class: "rows" }, html("table", {}, head, html("tbody", {}, ...lines)));
}

/** Where a table is too wide, puts each row's figures under its name, so that none is out of sight. */
export function fitTables() {
  const [all, top] = [[...document.querySelectorAll(".rows")], scrollY];
  all.forEach((rows) => rows.classList.remove("stacked"));
  const tooWide = all.filter((rows) => rows.scrollWidth > rows.clientWidth);
  tooWide.forEach((rows) => rows.classList.add("stacked"));
  if (top !== scrollY) scrollTo(0, top);
}

/**
 * How many rows a route asks for.
 * @param {Route} route
 * @param {number} usual
 */
export function rowLimit(route, usual) {
  const asked = Math.floor(Number(route.limit));
  return Number.isSafeInteger(asked) && asked > 0 ? asked : usual;
}

/**
 * Says how many rows a limit has left out, and offers more.
 * @param {number} omitted
 * @param {string} noun
 * @param {number} usual The limit of a route that names none.
 * @param {string} [note]
 */
export function moreRows(omitted, noun, usual, note = "") {
  const double = () => go({ limit: `${2 * rowLimit(currentRoute(), usual)}` }, { passing: true });
  return (
    omitted > 0 &&
    html(
      "footer",
      {},
      html("span", {}, plural(omitted, `more ${noun}`), note, saved && ", not in this file"),
      !saved && button({ class: "link", "data-key": noun }, double, "Show more"),
    )
  );
}
