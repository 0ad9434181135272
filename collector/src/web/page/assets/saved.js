// The answers that a report file holds, sorted and searched as the server would.

/** @import { Command, Load, Report, Route, Saved, Series } from "./types.js" */
import { FIGURES } from "./catalogue.js";
import { sum } from "./format.js";
import { ACCEPTS, filtersOf, forApi } from "./route.js";

/** As many as the server gives lines of their own. */
const CHARTED = 8;

/** @type {Saved | null} */
export const saved = JSON.parse(document.getElementById("saved")?.textContent ?? "null");

/**
 * @param {string} path
 * @param {Route} parameters
 */
function lookUp(path, parameters) {
  const variant = forApi(parameters).map((parameter) => parameter.join("="));
  return saved?.answers[path]?.[variant.join("&")];
}

/**
 * Whether the page can show this answer. A server has them all.
 * @param {string} path
 * @param {Route} parameters
 */
export function canShow(path, parameters = {}) {
  return !saved || Boolean(lookUp(path, parameters));
}

/**
 * @param {string} path
 * @param {Route} parameters
 */
export function savedAnswer(path, parameters = {}) {
  const answer = lookUp(path, parameters);
  if (!answer) throw new Error("this file does not hold that view");
  return answer;
}

/**
 * @param {Route} route
 * @returns {Report}
 */
export function savedReport(route) {
  /** @type {Report} */
  const report = savedAnswer("report", filtersOf(route, ACCEPTS.values));
  const sort = route.sort ?? saved?.sort ?? "total";
  const field = FIGURES.find(({ name }) => name === sort)?.field;
  const size = (/** @type {Command} */ row) => (field ? row[field] : (row.counters[sort] ?? 0));
  const words = (route.search ?? "").toLowerCase().split(/\s+/);
  const matches = (/** @type {{ command: string }} */ { command }) =>
    words.every((word) =>
      command.toLowerCase().replaceAll('"', "").includes(word.replaceAll('"', "")),
    );
  const commands = report.commands.filter(matches);
  // The file's own order may be by a figure that has no column.
  if (route.sort) commands.sort((a, b) => size(b) - size(a));
  if (!route.search) return { ...report, commands };
  const total = (/** @type {"calls" | "errors" | "total_ms"} */ figure, rows = commands) =>
    sum(rows.map((row) => row[figure]));
  const nested = commands.filter((row) => row.nested);
  const selected = {
    commands: commands.length,
    nested_ms: total("total_ms", nested),
    calls: total("calls"),
    nested_calls: total("calls", nested),
    errors: total("errors"),
    total_ms: total("total_ms") - total("total_ms", nested),
  };
  return { ...report, commands, selected, n_plus_ones: report.n_plus_ones.filter(matches) };
}

/**
 * The load of the commands that a search finds, from their own trends.
 * @param {Load} load
 * @param {Command[]} found
 * @returns {Load}
 */
function loadOfFound(load, found) {
  const topLevel = found.filter((row) => !row.nested).sort((a, b) => b.total_ms - a.total_ms);
  const lines = topLevel.map((row) => {
    /** @type {Series} */
    const { calls, errors, total_ms } = savedAnswer(`commands/${row.fingerprint}`).trend;
    return { ...row, calls, errors, total_ms, load_ms: total_ms };
  });
  const rest = (/** @type {keyof Series} */ figure) =>
    load.edges
      .slice(1)
      .map((_, step) => sum(lines.slice(CHARTED).map((line) => line[figure][step] ?? 0)));
  const total_ms = rest("total_ms");
  const other = { calls: rest("calls"), errors: rest("errors"), total_ms, load_ms: total_ms };
  return { ...load, commands: lines.slice(0, CHARTED), other, other_statements: undefined };
}

/**
 * @param {Route} route
 * @returns {Load | undefined}
 */
export function savedLoad(route) {
  const values = filtersOf(route, ACCEPTS.values);
  const load = lookUp("load", { ...values, stack: route.search ? undefined : route.stack });
  // A file without history has no charts over time.
  if (!load || load.unavailable) return undefined;
  return route.search ? loadOfFound(load, savedReport(route).commands) : load;
}
