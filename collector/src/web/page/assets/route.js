// All that the page shows is named after the `#` of its address, so that a link can be shared.

/** @import { Route } from "./types.js" */

/** @returns {Route} */
export function currentRoute() {
  return Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
}

/**
 * The parameters that have a value.
 * @param {Route} route
 */
export function encode(route) {
  return String(
    new URLSearchParams(
      Object.entries(route).flatMap(([name, value]) => (value ? [[name, value]] : [])),
    ),
  );
}

/**
 * A link to another view, with the period and the filters of this one.
 * @param {Route} view
 */
export function linkTo(view) {
  return `#${encode({ ...currentRoute(), view: undefined, command: undefined, nested: undefined, ...view })}`;
}

/** @param {{ fingerprint: string, nested?: boolean }} command */
export function linkToCommand({ fingerprint, nested }) {
  return linkTo({ command: fingerprint, nested: nested ? "true" : undefined });
}

/**
 * @param {Route} changes
 * @param {{ passing?: boolean }} how A passing change is no step for the back button.
 */
export function go(changes, { passing = false } = {}) {
  const hash = `#${encode({ ...currentRoute(), ...changes })}`;
  if (passing) location.replace(hash);
  else location.assign(hash);
}
