// Where the figures come from: the JSON API, or the answers that a report file holds.

/** @import { Activity, Command, Detail, Load, Report, Route, Saved, Status } from "./types.js" */
import { FIGURES } from "./catalogue.js";
import { encode } from "./route.js";

const PATIENCE_MS = 60_000;
/** The most rows of backends or of senders. */
const LISTED = "500";

/** @type {Saved | null} */
export const saved = JSON.parse(document.getElementById("saved")?.textContent ?? "null");
/** A file without history has no charts over time, and will get none. */
export const hasTimeline = !saved?.load.unavailable;

/**
 * Relative, so that a proxy may put the page under any path; and without the credentials that
 * the page's own address may hold, which `fetch` refuses.
 * @param {string} path
 * @param {Route} parameters
 */
export function address(path, parameters) {
  return new URL(`${path}?${encode(parameters)}`, location.origin + location.pathname).href;
}

/**
 * @param {string} path
 * @param {Route} parameters
 */
async function ask(path, parameters) {
  const signal = AbortSignal.timeout(PATIENCE_MS);
  const response = await fetch(address(`api/v1/${path}`, parameters), { signal }).catch(() => {
    throw new Error("the server does not answer: see whether `cmdstat serve` still runs");
  });
  const body = await response
    .json()
    .catch(() => ({ error: `the server answered ${response.status}` }));
  if (body.error) throw new Error(body.error);
  return body;
}

/**
 * The parameters that say which events are meant.
 * @param {Route} route
 */
export function scope({ since, until, service }) {
  return { since, until, service };
}

/**
 * Sorts and searches a file's report as the server would.
 * @param {Report} report
 * @param {Route} route
 */
function arrange(report, { sort = "total", match = "" }) {
  const field = FIGURES.find(({ name }) => name === sort)?.field ?? "total_ms";
  const matches = (/** @type {Command} */ row) =>
    row.command.toLowerCase().includes(match.toLowerCase());
  return {
    ...report,
    commands: report.commands.filter(matches).sort((a, b) => b[field] - a[field]),
  };
}

/**
 * @param {Route} route
 * @param {number} limit
 * @returns {Promise<Report>}
 */
export async function fetchReport(route, limit) {
  if (saved) return arrange(saved.report, route);
  return ask("report", {
    ...scope(route),
    match: route.match,
    sort: route.sort,
    limit: String(limit),
  });
}

/**
 * @param {Route} route
 * @returns {Promise<Load>}
 */
export async function fetchLoad(route) {
  return saved?.load ?? ask("load", { ...scope(route), match: route.match, sort: route.load });
}

/**
 * @param {Route} route
 * @returns {Promise<Detail>}
 */
export async function fetchDetail(route) {
  const { command = "", nested } = route;
  const path = encodeURIComponent(command) + (nested ? "/nested" : "");
  if (!saved) return ask(`commands/${path}`, scope(route));
  const detail = saved.details[path];
  if (!detail) throw new Error("this file holds no details of that command");
  return detail;
}

/** @returns {Promise<Activity>} */
export async function fetchActivity() {
  return saved?.activity ?? ask("activity", { limit: LISTED });
}

/** @returns {Promise<Status>} */
export async function fetchStatus() {
  return saved?.status ?? ask("status", { limit: LISTED });
}
