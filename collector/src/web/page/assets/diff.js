// What changed between two periods, and why.

/** @import { Change, Diff, Route, Sum, View } from "./types.js" */
import { fill, html } from "./dom.js";
import { compact, count, duration, percent, span, zoneAndYear } from "./format.js";
import { linkToCommand } from "./links.js";
import { LoadPanel, loadPalette } from "./load.js";
import { Panel } from "./panel.js";
import { sideBySide } from "./plans.js";
import { ACCEPTS, go } from "./route.js";
import { saved } from "./saved.js";
import { fetchDiff, fetchLoad } from "./source.js";
import { moreRows, rowLimit } from "./table.js";
import { badge, choices, commandLine, empty, marks, tile } from "./widgets.js";

const FIRST_CHANGES = 20;
/** @type {Record<string, number>} */
const UNIT_MS = { m: 60_000, h: 3_600_000, d: 86_400_000 };
/** @type {Record<string, string>} */
const CHANGE_TONES = {
  slower: "bad",
  failing: "bad",
  stalled: "bad",
  "more frequent": "warn",
  new: "warn",
  faster: "good",
};

/**
 * The milliseconds in a text such as `15m`, or NaN.
 * @param {string} text
 */
function lengthMs(text) {
  return Number(text.slice(0, -1)) * UNIT_MS[text.slice(-1)];
}

/**
 * The period to compare with, as the API's parameters. Without any, it is the one just before.
 * @param {Route} route
 * @returns {Route}
 */
function earlierPeriod({ since = "15m", until = "0m", earlier = "" }) {
  const moved = (/** @type {string} */ bound) =>
    new Date((Date.now() - lengthMs(bound) || Date.parse(bound)) - lengthMs(earlier)).toJSON() ??
    undefined;
  return { before_since: moved(since), before_until: moved(until) };
}

/**
 * A figure after, beside what it was before.
 * @param {string} name
 * @param {number[]} sides
 * @param {(value: number) => string} format
 * @param {boolean} riseIsBad
 */
function changeTile(name, [before, after], format, riseIsBad) {
  const ratio = after / before;
  const moved =
    ratio >= 2
      ? `${compact(ratio)}×`
      : `${after < before ? "−" : "+"}${percent(Math.abs(after - before), before)}`;
  const note = `was ${format(before)}${before > 0 && Math.abs(ratio - 1) >= 0.01 ? `, ${moved}` : ""}`;
  return tile(name, format(after), note, riseIsBad && ratio > 1.25 && "bad");
}

/** @param {Diff} diff */
function diffTiles({ selected, before, after }) {
  const lengthsMs = [before, after].map(({ since, until }) =>
    Math.max(1, Date.parse(until) - Date.parse(since)),
  );
  const each = (/** @type {(sum: Sum, ms: number) => number} */ value) =>
    selected.map((side, at) => value(side, lengthsMs[at]) || 0);
  return [
    changeTile(
      "Load",
      each((side, ms) => side.total_ms / ms),
      compact,
      true,
    ),
    changeTile(
      "Calls a second",
      each((side, ms) => (1000 * side.calls) / ms),
      compact,
      false,
    ),
    changeTile(
      "Mean duration",
      each((side) => side.total_ms / (side.calls - side.nested_calls)),
      duration,
      true,
    ),
    changeTile(
      "Failed calls",
      each((side) => side.errors / side.calls),
      (part) => percent(part, 1),
      true,
    ),
  ];
}

/**
 * @param {Change} change
 * @param {Diff} diff
 * @param {string | undefined} paint Its colour in the chart.
 */
function changeItem(change, diff, paint) {
  const { before, after, reasons, added_ms: addedMs } = change;
  /** @type {(name: string, field: "calls" | "errors" | "mean_ms" | "p99_ms" | "max_ms", format: typeof count) => HTMLElement | false} */
  const moved = (name, field, format) =>
    Boolean(before?.[field] || after?.[field]) &&
    html(
      "span",
      {},
      `${name} `,
      html(
        "b",
        {},
        [before, after].flatMap((side) => (side ? format(side[field]) : [])).join(" → "),
      ),
    );
  const plans = reasons.find((reason) => reason.plans)?.plans;
  // The command's view then has both periods.
  const href = linkToCommand(
    change,
    saved ? {} : { since: diff.before.since, until: diff.after.until },
  );
  return html(
    "article",
    { class: "item change" },
    html(
      "header",
      {},
      badge(change.change, CHANGE_TONES[change.change]),
      commandLine(change, { href, paint, badges: marks(change) }),
      html(
        "b",
        { class: `end ${addedMs > 0 ? "bad" : addedMs < 0 ? "good" : "muted"}` },
        `${addedMs < 0 ? "−" : "+"}${duration(Math.abs(addedMs))}`,
      ),
    ),
    html(
      "p",
      { class: "moves muted" },
      moved("calls", "calls", count),
      moved("mean", "mean_ms", duration),
      moved("p99", "p99_ms", duration),
      moved("max", "max_ms", duration),
      moved("errors", "errors", count),
    ),
    reasons.length > 0 &&
      html("ul", { class: "reasons" }, ...reasons.map((reason) => html("li", {}, reason.text))),
    plans && sideBySide(plans, ["Before:", "After:"]),
  );
}

/** @param {Route} route */
function earlierChooser(route) {
  /** @type {[string, string][]} */
  const options = [
    ["", "Just before"],
    ["1d", "A day earlier"],
    ["7d", "A week earlier"],
  ];
  return !saved && choices(options, route.earlier ?? "", (earlier) => go({ earlier }));
}

/** @returns {View} */
export function diffView() {
  const [tiles, chart, rows] = [html("dl", { class: "tiles" }), new LoadPanel(), new Panel()];

  /**
   * Where history has no two periods to compare, says why under a chart to choose others from.
   * @param {Route} route
   * @param {Error} error
   */
  async function withoutComparison(route, error) {
    const load = await fetchLoad({ ...route, since: undefined, until: undefined });
    if (!load || saved) throw error;
    const why = error.message.replace("a later --since", "a shorter or later period");
    const paint = () => {
      fill(tiles);
      chart.show(load.unavailable ? undefined : load, { stack: "command" });
      rows.show(
        { title: "What changed", controls: [earlierChooser(route)] },
        empty(`Nothing to compare: ${why}.`),
      );
    };
    return {
      answer: load,
      title: "Changes",
      subtitle: "drag across the chart to choose a period",
      values: load.values,
      paint,
    };
  }

  return {
    element: html("div", { class: "stack" }, tiles, chart.element, rows.element),
    hasPeriod: true,
    withoutPeriod: "Latest",
    accepts: ACCEPTS.events,
    async load(route) {
      const diff = await fetchDiff(
        route,
        earlierPeriod(route),
        rowLimit(route, FIRST_CHANGES),
      ).catch((/** @type {Error} */ error) => error);
      if (diff instanceof Error) return withoutComparison(route, diff);
      const { before, after, commands } = diff;
      const since = route.earlier ? after.since : before.since;
      const load = saved ? undefined : await fetchLoad({ ...route, since, until: route.until });
      const paint = () => {
        fill(tiles, ...diffTiles(diff));
        chart.show(load, {
          stack: "command",
          marked: route.earlier ? undefined : Date.parse(after.since),
        });
        const colorOf = load && loadPalette(load, "command");
        const isScaled = Math.abs(diff.factor - 1) > 0.05;
        const note = `most time added first${isScaled ? ", as if both periods were equally long" : ""}`;
        rows.show(
          { title: "What changed", note, controls: [earlierChooser(route)] },
          ...(commands.length
            ? commands.map((change) =>
                changeItem(change, diff, colorOf?.(change.fingerprint ?? "")),
              )
            : [empty("Every command is steady.")]),
          moreRows(diff.omitted, "change", FIRST_CHANGES),
        );
      };
      const subtitle = `${span(after.since, after.until)} ${zoneAndYear(after.until)}, compared with ${span(before.since, before.until)}`;
      return {
        answer: diff,
        title: "Changes",
        subtitle,
        period: after,
        values: load?.values,
        paint,
      };
    },
  };
}
