// Where the figures come from: the JSON API, or the answers that a report file holds.

/** @import { Activity, Callers, Detail, Diff, Errors, Load } from "./types.js" */
/** @import { Report, Route, Status, Waits } from "./types.js" */
import { ACCEPTS, filtersOf, forApi } from "./route.js";
import { saved, savedAnswer, savedLoad, savedReport } from "./saved.js";

const PATIENCE_MS = 60_000;
/** The most rows of senders. */
const LISTED = "500";

/** The directory has no statistics yet. */
export class NoCollector extends Error {}

/**
 * Relative, so that a proxy may put the page under any path; and without the credentials that
 * the page's own address may hold, which `fetch` refuses.
 * @param {string} path
 * @param {Route} parameters
 */
export function address(path, parameters) {
  const query = new URLSearchParams(forApi(parameters));
  return new URL(`${path}?${query}`, location.origin + location.pathname).href;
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
  if (!body.error) return body;
  throw body.error.startsWith("no statistics in")
    ? new NoCollector(body.error)
    : new Error(body.error);
}

/**
 * The parameters that say which events are meant.
 * @param {Route} route
 */
export function scope(route) {
  return { since: route.since, until: route.until, ...filtersOf(route) };
}

/**
 * The same without the requests, unless there is nothing else: their time holds their statements'.
 * @param {Route} route
 */
function oneKind(route) {
  return { ...scope(route), prefer_statements: "true" };
}

/**
 * @param {Route} route
 * @param {number} limit
 * @returns {Promise<Report>}
 */
export async function fetchReport(route, limit) {
  if (saved) return savedReport(route);
  return ask("report", { ...oneKind(route), sort: route.sort, by: route.by, limit: `${limit}` });
}

/**
 * A file may have none for the route.
 * @param {Route} route
 * @returns {Promise<Load | undefined>}
 */
export async function fetchLoad(route) {
  if (saved) return savedLoad(route);
  return ask("load", { ...oneKind(route), stack: route.stack, sort: route.load });
}

/**
 * @param {Route} route
 * @param {string} by
 * @param {number} limit
 * @returns {Promise<Callers>}
 */
export async function fetchCallers(route, by, limit) {
  if (saved) return savedAnswer("callers", { by });
  return ask("callers", { ...scope(route), by, limit: `${limit}` });
}

/**
 * @param {Route} route
 * @param {number} limit
 * @returns {Promise<Waits>}
 */
export async function fetchWaits(route, limit) {
  return saved ? savedAnswer("waits") : ask("waits", { ...scope(route), limit: `${limit}` });
}

/**
 * @param {Route} route
 * @param {number} limit
 * @returns {Promise<Errors>}
 */
export async function fetchErrors(route, limit) {
  return saved
    ? savedAnswer("errors", { dialect: route.dialect })
    : ask("errors", { ...oneKind(route), limit: `${limit}` });
}

/**
 * @param {Route} route
 * @param {Route} before
 * @param {number} limit
 * @returns {Promise<Diff>}
 */
export async function fetchDiff(route, before, limit) {
  if (saved) return savedAnswer("diff");
  return ask("diff", { ...oneKind(route), ...before, changed: "true", limit: `${limit}` });
}

/**
 * @param {string} fingerprint
 * @param {unknown} nested
 */
export function commandPath(fingerprint, nested) {
  return `commands/${encodeURIComponent(fingerprint)}${nested ? "/nested" : ""}`;
}

/**
 * @param {Route} route
 * @returns {Promise<Detail>}
 */
export async function fetchDetail(route) {
  const { command = "", nested, since, until } = route;
  const path = commandPath(command, nested);
  if (saved) return savedAnswer(path);
  return ask(path, { since, until, ...filtersOf(route, ACCEPTS.values) });
}

/**
 * @param {Route} route
 * @param {number} limit
 * @returns {Promise<Activity>}
 */
export async function fetchActivity(route, limit) {
  if (saved) return savedAnswer("activity");
  const filters = filtersOf(route, ACCEPTS.backends);
  return ask("activity", { ...filters, at: route.at, limit: `${limit}` });
}

/** @returns {Promise<Status>} */
export async function fetchStatus() {
  return saved ? savedAnswer("status") : ask("status", { limit: LISTED });
}
