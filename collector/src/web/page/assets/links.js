// Links between the views. A report file offers only those whose figures it holds.

/** @import { Labels, Route } from "./types.js" */
import { ACCEPTS, currentRoute, filterName, filtersOf, hashOf, linkTo } from "./route.js";
import { canShow, saved } from "./saved.js";
import { commandPath } from "./source.js";

/**
 * A row's value in a dimension.
 * @param {Labels} row
 * @param {string} dimension
 */
export function valueOf(row, dimension) {
  const fields = /** @type {Record<string, string | undefined>} */ (row);
  const values = filterName(dimension) === dimension ? fields : (row.tags ?? {});
  return (Object.hasOwn(values, dimension) && values[dimension]) || "";
}

/**
 * @param {{ fingerprint: string | null, nested?: boolean }} command
 * @param {Route} more
 */
export function linkToCommand({ fingerprint, nested }, more = {}) {
  if (!fingerprint || !canShow(commandPath(fingerprint, nested))) return undefined;
  // The dialect of a request is not that of its statements, nor one command's plan another's.
  const own = { dialect: undefined, plan: undefined };
  return linkTo({ ...own, command: fingerprint, nested: nested ? "true" : undefined, ...more });
}

/**
 * From a view of backends, which has no period and knows no tags.
 * @param {{ fingerprint: string | null }} backend
 */
export function linkToRunning({ fingerprint }) {
  if (!fingerprint || !canShow(commandPath(fingerprint, false))) return undefined;
  return hashOf({ ...filtersOf(currentRoute(), ACCEPTS.backends), command: fingerprint });
}

/**
 * To the commands of one application, route or the like.
 * @param {string} dimension
 * @param {string} value
 */
export function linkToCaller(dimension, value) {
  const filter = { [filterName(dimension)]: value };
  if (!value || !canShow("report", filter)) return undefined;
  const cleared = { dialect: undefined, plan: undefined, search: undefined };
  return saved ? hashOf(filter) : linkTo({ ...cleared, ...filter });
}

/**
 * To the backends as they were just before something ended, or as they are if it has not.
 * @param {string} until
 * @param {boolean} ongoing
 */
export function linkToMoment(until, ongoing) {
  if (saved) return undefined;
  return linkTo({ view: "activity", at: ongoing ? undefined : until });
}
