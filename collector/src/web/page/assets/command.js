// One command in full.

/** @import { Column } from "./table.js" */
/** @import { Command, Detail, Outline, Part, Route, View } from "./types.js" */
import { episodeItem } from "./blocking.js";
import { LABELS } from "./catalogue.js";
import { histogramChart } from "./charts.js";
import { COMMAND_COLUMN, PER_REQUEST_COLUMNS, counterNames, dimensionColumn } from "./columns.js";
import { figure, figureColumns, shareColumn } from "./columns.js";
import { fill, html } from "./dom.js";
import { errorLink } from "./errors.js";
import {
  compact,
  count,
  counterText,
  duration,
  largestFirst,
  percent,
  sum,
  time,
} from "./format.js";
import { valueOf } from "./links.js";
import { color } from "./palette.js";
import { ChartPanel } from "./panel.js";
import { planCard } from "./plans.js";
import { ACCEPTS } from "./route.js";
import { saved } from "./saved.js";
import { fetchDetail } from "./source.js";
import { moreRows, rowLimit, table } from "./table.js";
import { showCalls, showCounter, showDurations, showWaits } from "./trends.js";
import { waitTable } from "./waits.js";
import { card, commandText, copyButton, empty, facts, marks, tile } from "./widgets.js";

const FIRST_PARTS = 10;

/** @param {Outline & Command} command */
function textCard(command) {
  const note = [
    `fingerprint ${command.fingerprint}`,
    command.query_id && `query id ${command.query_id}`,
  ];
  const text = command.laid_out;
  return card(
    {
      title: "Text",
      note: note.filter(Boolean).join(" · "),
      controls: [...marks(command), copyButton(text)],
    },
    html("pre", { class: "source", tabindex: 0 }, commandText(text)),
  );
}

/** @param {Outline & Command} command */
function commandTiles(command) {
  const { calls, errors, total_ms: totalMs } = command;
  if (calls === 0)
    return [
      tile(
        "Time so far",
        duration(sum(Object.values(command.waits ?? {}))),
        "no call has ended in this period",
      ),
    ];
  const kind = command.request ? "all requests" : "all statements";
  return [
    tile("Calls", compact(calls), `rows per call: ${compact(command.rows / calls)}`),
    tile("Total time", duration(totalMs), `${percent(totalMs, command.same_kind_ms)} of ${kind}`),
    tile("Mean", duration(command.mean_ms), `deviation ${duration(command.stddev_ms)}`),
    tile("p50", duration(command.p50_ms), `min ${duration(command.min_ms)}`),
    tile("p99", duration(command.p99_ms), `max ${duration(command.max_ms)}`),
    tile("Errors", compact(errors), `${percent(errors, calls)} of calls`, errors > 0 && "bad"),
  ];
}

/**
 * A table of the parts of a command, with a column for each dimension that any of them has.
 * @param {string} title
 * @param {Part[]} parts
 * @param {string[]} dimensions
 * @param {{ wholeMs: number, limit: number }} extent
 */
function partCard(title, parts, dimensions, { wholeMs, limit }) {
  const known = dimensions.filter((name) => parts.some((part) => valueOf(part, name)));
  if (known.length === 0 || !parts.some((part) => part.calls)) return null;
  /** @type {Column<Part>[]} */
  const columns = [
    ...known.map((name) => dimensionColumn(name)),
    shareColumn(
      () => wholeMs,
      () => color(0),
    ),
    PER_REQUEST_COLUMNS[0],
    ...figureColumns(["total", "calls", "mean", "p99", "rows", "errors"]),
  ];
  return card(
    { title },
    table(columns, parts.slice(0, limit)),
    moreRows(parts.length - limit, "row", FIRST_PARTS),
  );
}

/**
 * Who runs a command, and what it runs or waits behind.
 * @param {Outline & Command} command
 * @param {number} limit
 */
function relatedCards({ callers, statements, blocking, total_ms: wholeMs }, limit) {
  const tags = new Set(callers.flatMap((caller) => Object.keys(caller.tags ?? {})));
  /** @type {Column<Command>[]} */
  const columns = [
    COMMAND_COLUMN,
    ...PER_REQUEST_COLUMNS,
    ...figureColumns(["total", "calls", "mean", "p99", "errors"]),
  ];
  return [
    statements.length > 0 &&
      card(
        { title: "Its statements", note: "those that ran under its route" },
        table(columns, statements.slice(0, limit)),
        moreRows(statements.length - limit, "statement", FIRST_PARTS),
      ),
    partCard("Top callers", callers, [...new Set(["route", ...tags, "application"])], {
      wholeMs,
      limit,
    }),
    blocking.length > 0 &&
      card(
        { title: "Who blocked it" },
        ...blocking.slice(0, limit).map(episodeItem),
        moreRows(blocking.length - limit, "episode", FIRST_PARTS),
      ),
  ];
}

/** @param {Command} command */
function counterCard(command) {
  const { counters, calls, hit_ratio: ratio } = command;
  /** @type {Column<string>[]} */
  const columns = [
    { name: "Counter", kind: "wide name", cell: (name) => name },
    figure("Total", (name) => counterText(name, counters[name])),
    figure("Per call", (name) => counterText(name, counters[name] / calls)),
  ];
  const [names, note] = [
    counterNames([command]),
    ratio !== undefined && `hit ratio ${percent(ratio, 1)}`,
  ];
  return names.length > 0 && card({ title: "Resources", note }, table(columns, names));
}

/** @param {Command} command */
function slowestCard({ slowest }) {
  const run = facts([
    ["Duration", duration(slowest.duration_ms)],
    ["Ended", Date.parse(slowest.time) > 0 && time(slowest.time)],
    ["Process", slowest.pid > 0 && String(slowest.pid)],
    ["Route", slowest.route],
    ["Controller", slowest.controller],
    ["Trace", slowest.traceparent],
    ["Parameters", slowest.parameters ?? null],
  ]);
  const { text } = slowest;
  return card(
    { title: "Slowest run", controls: [text && copyButton(text)] },
    run,
    text && html("pre", { class: "raw" }, commandText(text)),
  );
}

/** @param {Outline & Command} command */
function failureCard({ errors_by_code: codes, error_names: names, calls, errors }) {
  /** @type {Column<[string, number]>[]} */
  const columns = [
    { name: "Code", kind: "wide name", cell: ([code]) => errorLink(code, names[code]) },
    figure("Failed calls", ([, failed]) => count(failed)),
    figure("Of all", ([, failed]) => percent(failed, calls)),
  ];
  return errors > 0 && card({ title: "Errors by code" }, table(columns, largestFirst(codes)));
}

/** @returns {View} */
export function commandView() {
  const [text, tiles, groups] = [html("div"), html("dl", { class: "tiles" }), html("div")];
  const [related, slowest, failures] = [html("div", { class: "stack" }), html("div"), html("div")];
  const [plans, waits, counters] = [html("div"), html("div"), html("div")];
  const [durations, rates, histogram, waitTrend, counterTrend] = Array.from(
    { length: 5 },
    () => new ChartPanel(),
  );
  const figures = html(
    "div",
    { class: "stack" },
    tiles,
    html("div", { class: "columns" }, durations.element, rates.element),
    related,
    html("div", { class: "columns" }, waits, waitTrend.element),
    plans,
    html("div", { class: "columns" }, counters, counterTrend.element),
    html("div", { class: "columns" }, histogram.element, slowest),
    failures,
    groups,
  );

  /**
   * @param {Detail} detail
   * @param {Route} route
   */
  function paint(detail, route) {
    figures.hidden = !("fingerprint" in detail);
    if (!("fingerprint" in detail)) {
      const why =
        "This command has no call in this period that passes the filters. A call counts once it ends.";
      return fill(text, html("div", { class: "card" }, empty(why)));
    }
    const { trend, calls, total_ms: wholeMs } = detail;
    const limit = saved ? Infinity : rowLimit(route, FIRST_PARTS);
    fill(text, textCard(detail));
    fill(tiles, ...commandTiles(detail));
    fill(related, ...relatedCards(detail, limit));
    fill(
      waits,
      detail.waits && card({ title: "Time by wait", note: "sampled" }, waitTable(detail.waits)),
    );
    fill(
      plans,
      planCard(
        detail.plans.filter((plan) => plan.calls),
        route,
      ),
    );
    fill(counters, counterCard(detail));
    fill(slowest, calls > 0 && slowestCard(detail));
    fill(failures, failureCard(detail));
    fill(groups, partCard("Where it runs", detail.groups, LABELS, { wholeMs, limit }));
    showWaits(waitTrend, trend, detail);
    showCounter(counterTrend, trend, detail, route);
    if (calls === 0) histogram.hide();
    else
      histogram.show(
        { title: "Histogram", note: "calls by duration" },
        histogramChart(detail.histogram, detail),
      );
    if (calls === 0 || (saved && trend.unavailable))
      return [durations, rates].forEach((panel) => panel.hide());
    showDurations(durations, trend);
    showCalls(rates, trend, detail.error_names);
  }

  return {
    element: html("div", { class: "stack" }, text, figures),
    hasPeriod: true,
    accepts: ACCEPTS.values,
    async load(route) {
      const detail = await fetchDetail(route);
      const title = "request" in detail ? "Request" : "Command";
      return { answer: detail, title, period: detail.period, paint: () => paint(detail, route) };
    },
  };
}
