// All that the page shows is named after the `#` of its address, so that a link can be shared.

/** @import { Route } from "./types.js" */
import { FILTERS } from "./catalogue.js";

/** What starts the name of a filter on a tag, as in `tag.route`. */
const TAG = "tag.";
const OF_BACKENDS = ["service", "database", "user", "application", "search", "match", "exclude"];
const OF_COMMANDS = ["search", "match", "exclude", "error"];

/** Which filters a view applies: to backends, to one command's events, or to all events. */
export const ACCEPTS = {
  backends: (/** @type {string} */ name) => OF_BACKENDS.includes(name),
  values: (/** @type {string} */ name) => FILTERS.includes(name) || name.startsWith(TAG),
  /** @type {(name: string) => boolean} */
  events: (name) => ACCEPTS.values(name) || OF_COMMANDS.includes(name),
};

/** @returns {Route} */
export function currentRoute() {
  return Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
}

/**
 * The parameters that have a value.
 * @param {Route} route
 * @returns {[string, string][]}
 */
export function given(route) {
  return Object.entries(route).flatMap(([name, value]) => (value ? [[name, value]] : []));
}

/**
 * @param {Route} route
 * @param {(name: string) => boolean} accepts
 * @returns {Route}
 */
export function filtersOf(route, accepts = ACCEPTS.events) {
  return Object.fromEntries(given(route).filter(([name]) => accepts(name)));
}

/**
 * The name in a route of the filter on a dimension.
 * @param {string} dimension
 */
export function filterName(dimension) {
  return FILTERS.includes(dimension) ? dimension : TAG + dimension;
}

/** @param {string} name */
export function dimensionOf(name) {
  return name.startsWith(TAG) ? name.slice(TAG.length) : name;
}

/**
 * A route's parameters as the API names them.
 * @param {Route} route
 */
export function forApi(route) {
  return given(route).map(([name, value]) =>
    name.startsWith(TAG) ? ["tag", `${dimensionOf(name)}=${value}`] : [name, value],
  );
}

/**
 * The reverse, for one parameter.
 * @param {[string, string]} parameter
 * @returns {[string, string]}
 */
export function fromApi([name, value]) {
  const [key, ...rest] = value.split("=");
  return name === "tag" ? [TAG + key, rest.join("=")] : [name, value];
}

/** @param {Route} route */
export function hashOf(route) {
  return `#${new URLSearchParams(given(route))}`;
}

/**
 * A link to another view, with the period, the order and the filters of this one.
 * @param {Route} view
 */
export function linkTo(view) {
  const route = currentRoute();
  const { since, until, sort } = route;
  return hashOf({ since, until, sort, ...filtersOf(route), ...view });
}

/**
 * @param {Route} changes
 * @param {{ passing?: boolean }} how A passing change is no step for the back button.
 */
export function go(changes, { passing = false } = {}) {
  const hash = hashOf({ ...currentRoute(), ...changes });
  if (passing) location.replace(hash);
  else location.assign(hash);
}
