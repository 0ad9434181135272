// One command in full.

/** @import { Column } from "./table.js" */
/** @import { Command, Detail, Figures, Labels, View } from "./types.js" */
import { durationChart, histogramChart, rateChart } from "./charts.js";
import { figureColumns, labelColumns } from "./columns.js";
import { fill, html } from "./dom.js";
import { compact, count, duration, percent, plural, time } from "./format.js";
import { Plot } from "./plot.js";
import { fetchDetail, hasTimeline } from "./source.js";
import { table } from "./table.js";
import { card, color, commandText, empty, facts, marks, swatch, tile } from "./widgets.js";

const PERCENTILES = /** @type {const} */ (["p99", "p95", "p50"]);
const PERCENTILE_COLORS = { p99: color(3), p95: color(2), p50: color(0) };
const FAILED_COLOR = "var(--bad)";
const GROUP_ROWS = 100;

/** @param {[name: string, paint: string][]} entries */
function legend(entries) {
  const keys = entries.map(([name, paint]) =>
    html("span", { class: "command" }, swatch(paint), name),
  );
  return html("div", { class: "legend" }, ...keys);
}

/**
 * @param {Command} command
 * @param {number} wholeMs
 */
function commandTiles(command, wholeMs) {
  return [
    tile(
      "Calls",
      compact(command.calls),
      `rows per call: ${compact(command.rows / command.calls)}`,
    ),
    tile(
      "Total time",
      duration(command.total_ms),
      `${percent(command.total_ms, wholeMs)} of all time`,
    ),
    tile("Mean", duration(command.mean_ms), `deviation ${duration(command.stddev_ms)}`),
    tile("p50", duration(command.p50_ms), `min ${duration(command.min_ms)}`),
    tile("p99", duration(command.p99_ms), `max ${duration(command.max_ms)}`),
    tile(
      "Errors",
      compact(command.errors),
      `${percent(command.errors, command.calls)} of calls`,
      command.errors > 0 && "bad",
    ),
  ];
}

/**
 * @param {Record<string, number>} sums
 * @param {(sum: number) => string} note
 * @param {string} none
 */
function largestFirst(sums, note, none) {
  const entries = Object.entries(sums).sort((a, b) => b[1] - a[1]);
  return entries.length
    ? facts(entries.map(([name, sum]) => [name, `${count(sum)} · ${note(sum)}`]))
    : empty(none);
}

/** @param {Command} command */
function particulars(command) {
  const { slowest } = command;
  const run = facts([
    ["Duration", duration(slowest.duration_ms)],
    ["Ended", Date.parse(slowest.time) > 0 && time(slowest.time)],
    ["Process", slowest.pid > 0 && String(slowest.pid)],
    ["Route", slowest.route],
    ["Controller", slowest.controller],
    ["Trace", slowest.traceparent],
    ["Text", slowest.text && commandText(slowest.text)],
  ]);
  return [
    card({ title: "Slowest run" }, run),
    card(
      { title: "Errors by code" },
      largestFirst(command.errors_by_code, (sum) => percent(sum, command.calls), "No call failed."),
    ),
    card(
      { title: "Counters" },
      largestFirst(
        command.counters,
        (sum) => `${compact(sum / command.calls)} a call`,
        "None reported.",
      ),
    ),
  ];
}

/**
 * @param {Detail["groups"]} groups
 * @param {Command} whole
 */
function groupTable(groups, whole) {
  /** @type {Column<Figures & Labels>[]} */
  const figures = figureColumns(whole.total_ms, () => color(0));
  return table([...labelColumns("–"), ...figures], groups);
}

/** @returns {View} */
export function commandView() {
  const [text, groups, tiles] = [html("div"), html("div"), html("dl", { class: "tiles" })];
  const rest = html("div", { class: "columns thirds" });
  const [durations, rates, histogram] = [new Plot(), new Plot(), new Plot()];
  const lines = legend(PERCENTILES.map((name) => [name, PERCENTILE_COLORS[name]]));
  const outcomes = legend([
    ["succeeded", color(0)],
    ["failed", FAILED_COLOR],
  ]);
  const figures = html(
    "div",
    { class: "stack" },
    tiles,
    hasTimeline && card({ title: "Duration over time", controls: [lines] }, durations.element),
    html(
      "div",
      { class: hasTimeline && "columns" },
      card({ title: "Histogram", note: "calls by duration" }, histogram.element),
      hasTimeline &&
        card({ title: "Calls", note: "each second", controls: [outcomes] }, rates.element),
    ),
    rest,
    card({ title: "Who runs it" }, groups),
  );

  /** @param {Detail} detail */
  function paint(detail) {
    const { trend } = detail;
    const command = "fingerprint" in detail ? detail : null;
    figures.hidden = !command;
    if (!command) {
      fill(
        text,
        html("div", { class: "card" }, empty("This command has no finished call in this period.")),
      );
      return;
    }
    const note = [
      `fingerprint ${command.fingerprint}`,
      command.query_id && `query id ${command.query_id}`,
    ];
    const heading = {
      title: "Text",
      note: note.filter(Boolean).join(" · "),
      controls: marks(command),
    };
    fill(text, card(heading, html("pre", { class: "source" }, commandText(command.command))));
    fill(tiles, ...commandTiles(command, detail.all_commands_ms));
    const percentiles = PERCENTILES.map((name) => ({
      name,
      paint: PERCENTILE_COLORS[name],
      values: trend[`${name}_ms`],
    }));
    durations.show(durationChart("The duration over time", trend, percentiles));
    const calls = [
      {
        name: "succeeded",
        paint: color(0),
        values: trend.calls.map((all, step) => all - trend.errors[step]),
      },
      { name: "failed", paint: FAILED_COLOR, values: trend.errors },
    ];
    rates.show(rateChart("The rate of calls", trend, calls, "calls"));
    histogram.show(histogramChart(detail.histogram, command));
    fill(rest, ...particulars(command));
    const omitted = detail.groups.length - GROUP_ROWS;
    const more = omitted > 0 && html("footer", {}, plural(omitted, "more group"));
    fill(groups, groupTable(detail.groups.slice(0, GROUP_ROWS), command), more);
  }

  return {
    element: html("div", { class: "stack" }, text, figures),
    async load(route) {
      const detail = await fetchDetail(route);
      const title = route.service ? `Command in ${route.service}` : "Command";
      return { answer: detail, title, period: detail.period, paint: () => paint(detail) };
    },
  };
}
