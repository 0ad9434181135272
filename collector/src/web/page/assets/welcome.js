// The first steps, for a page that has no figures yet.

import { html } from "./dom.js";
import { copyButton, withCode } from "./widgets.js";

/**
 * @param {string} name
 * @param {string} words
 * @param {string} [lines] What to type.
 */
function firstStep(name, words, lines) {
  return html(
    "li",
    {},
    html("h2", {}, name),
    html("p", { class: "muted" }, ...withCode(words)),
    lines && html("div", { class: "sample" }, html("pre", {}, lines), copyButton(lines)),
  );
}

/** @param {string} [absence] What the server says if there is no collector. */
export function welcome(absence) {
  const dir = absence?.match(/^no statistics in (.*): start /)?.[1];
  const quoted = dir && (/^[\w./-]+$/.test(dir) ? dir : `'${dir.replaceAll("'", "'\\''")}'`);
  const steps = [
    absence &&
      firstStep(
        "Start a collector",
        "If one runs already, start `cmdstat serve` with its directory as `--dir`.",
        quoted ? `cmdstat collect --dir ${quoted}` : "cmdstat collect",
      ),
    firstStep(
      "Connect a backend",
      "For PostgreSQL, install the extension, add this to `postgresql.conf`, and restart. " +
        "The README has the clients for other programs.",
      "shared_preload_libraries = 'cmdstat'",
    ),
    firstStep(
      "Or send one event by hand",
      "This page shows it within seconds.",
      `echo '{"command": "SELECT 1", "duration_ms": 1.5}' | cmdstat send`,
    ),
  ];
  const title = absence ? "No collector has started yet" : "No command has been reported yet";
  return html("div", { class: "card welcome" }, html("h1", {}, title), html("ol", {}, ...steps));
}
