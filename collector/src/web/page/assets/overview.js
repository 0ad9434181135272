// The first view: the load over time, and the table of commands.

/** @import { Column } from "./table.js" */
/** @import { Command, Load, Report, Route, View } from "./types.js" */
import { rateChart } from "./charts.js";
import { figureColumns } from "./columns.js";
import { button, fill, html } from "./dom.js";
import { compact, count, duration, percent, plural } from "./format.js";
import { Plot } from "./plot.js";
import { go, linkToCommand } from "./route.js";
import { fetchLoad, fetchReport, hasTimeline, saved } from "./source.js";
import { table } from "./table.js";
import { OTHER_COLOR, card, choices, color, commandLine, empty, marks, tile } from "./widgets.js";

const FIRST_ROWS = 50;
const MOST_ROWS = 1000;
const TYPING_PAUSE_MS = 200;

/** @param {Route} route */
function rowLimit(route) {
  return Math.min(MOST_ROWS, Math.max(0, Math.floor(Number(route.limit))) || FIRST_ROWS);
}

/**
 * The figures of what the filters let through.
 * @param {Report} report
 * @param {Load} load
 */
function summary({ totals, other, omitted, commands }, { period }) {
  const filtered = omitted.by_filter.calls > 0;
  const of = (/** @type {"calls" | "nested_calls" | "errors" | "total_ms"} */ figure) =>
    Math.max(0, totals[figure] - (filtered ? omitted.by_filter[figure] + other[figure] : 0));
  const [calls, errors, totalMs] = [of("calls"), of("errors"), of("total_ms")];
  const periodMs = Math.max(1000, Date.parse(period.until) - Date.parse(period.since));
  const kinds = plural(commands.length + omitted.by_limit.commands, "command");
  const lost = totals.lost
    ? `${percent(totals.lost, totals.calls + totals.lost)} of all sent`
    : "every event counted";
  return [
    tile("Calls", compact(calls), `${compact((1000 * calls) / periodMs)} a second`),
    tile("Total time", duration(totalMs), `${compact(totalMs / periodMs)} running on average`),
    tile(
      "Mean duration",
      duration(totalMs / Math.max(1, calls - of("nested_calls"))),
      `over ${kinds}`,
    ),
    tile("Errors", compact(errors), `${percent(errors, calls)} of calls`),
    tile("Lost events", compact(totals.lost), lost, totals.lost > 0 && "bad"),
  ];
}

/**
 * @param {Load} load
 * @param {boolean} byCalls
 */
function loadChart(load, byCalls) {
  const figure = byCalls ? "calls" : "total_ms";
  const layers = load.commands.map((series, rank) => ({
    name: series.command,
    paint: color(rank),
    values: series[figure],
  }));
  if (load.other)
    layers.push({ name: "all others", paint: OTHER_COLOR, values: load.other[figure] });
  return rateChart("The load over time", load, layers, byCalls ? "calls" : "time");
}

/**
 * What the table leaves out.
 * @param {Report} report
 * @param {Route} route
 */
function remainder({ omitted, other, totals }, route) {
  const [more, limit] = [omitted.by_limit, rowLimit(route)];
  const share = (/** @type {number} */ ms) => `${percent(ms, totals.total_ms)} of the time`;
  const showMore = () => go({ limit: String(2 * limit) }, { passing: true });
  const parts = [
    more.commands > 0 &&
      html("span", {}, `${plural(more.commands, "more command")}, with ${share(more.total_ms)}`),
    more.commands > 0 &&
      !saved &&
      limit < MOST_ROWS &&
      button({ class: "link" }, showMore, "Show more"),
    omitted.by_filter.commands > 0 &&
      html("span", {}, `${plural(omitted.by_filter.commands, "command")} filtered out`),
    other.calls > 0 &&
      html(
        "span",
        {},
        `other: ${count(other.calls)} calls of evicted groups, ${share(other.total_ms)}`,
      ),
  ];
  return parts.some(Boolean) && html("footer", {}, ...parts);
}

/**
 * @param {Report} report
 * @param {Load} load
 * @param {Route} route
 */
function commandTable(report, load, route) {
  if (report.commands.length === 0) {
    if (route.match || route.service) return empty("No command matches.");
    return empty(
      route.since
        ? "No command ran in this period."
        : "No command yet. They show here as backends report them.",
    );
  }
  const paint = (/** @type {Command} */ row) => {
    const rank = load.commands.findIndex(
      (series) => series.fingerprint === row.fingerprint && !row.nested,
    );
    return rank < 0 ? OTHER_COLOR : color(rank);
  };
  /** @type {Column<Command>} */
  const text = {
    name: "Command",
    kind: "wide",
    cell: (row) =>
      commandLine(row.command, { href: linkToCommand(row), paint: paint(row), badges: marks(row) }),
  };
  return table(
    [text, ...figureColumns(report.totals.total_ms, paint)],
    report.commands,
    route.sort ?? "total",
  );
}

/** @returns {View} */
export function overview() {
  const [tiles, measure, note, rows] = [
    html("dl", { class: "tiles" }),
    html("div"),
    html("span"),
    html("div"),
  ];
  const plot = new Plot();
  const search = html("input", {
    type: "search",
    placeholder: "Search commands",
    "aria-label": "Search commands",
  });
  const service = html("select", { "aria-label": "Service" });
  let typing = 0;
  search.addEventListener("input", () => {
    clearTimeout(typing);
    typing = setTimeout(() => go({ match: search.value }, { passing: true }), TYPING_PAUSE_MS);
  });
  // By position, since a name with control characters is not shown as it is.
  let services = [""];
  service.addEventListener("change", () => go({ service: services[service.selectedIndex] }));
  const element = html(
    "div",
    { class: "stack" },
    tiles,
    hasTimeline && card({ title: "Load", note, controls: [measure] }, plot.element),
    card({ title: "Top commands", controls: [service, search] }, rows),
  );

  /**
   * @param {Report} report
   * @param {Load} load
   * @param {Route} route
   */
  function paint(report, load, route) {
    const byCalls = route.load === "calls";
    fill(tiles, ...summary(saved?.report ?? report, load));
    const notes = [
      `${byCalls ? "calls" : "time in commands"} each second`,
      !load.other && "top commands only",
      !saved && "drag to zoom",
    ];
    fill(note, notes.filter(Boolean).join(" · "));
    fill(
      measure,
      choices(
        [
          ["", "Time"],
          ["calls", "Calls"],
        ],
        route.load ?? "",
        (value) => go({ load: value }),
      ),
    );
    plot.show(loadChart(load, byCalls));
    if (document.activeElement !== search) search.value = route.match ?? "";
    services = [...new Set(["", ...load.services, route.service ?? ""])];
    fill(service, ...services.map((name) => html("option", {}, name || "All services")));
    service.selectedIndex = services.indexOf(route.service ?? "");
    service.hidden = Boolean(saved) || (services.length <= 2 && !route.service);
    fill(rows, commandTable(report, load, route), remainder(report, route));
  }

  return {
    element,
    async load(route) {
      const [report, load] = await Promise.all([
        fetchReport(route, rowLimit(route)),
        fetchLoad(route),
      ]);
      return {
        answer: report,
        title: "Commands",
        period: load.period,
        paint: () => paint(report, load, route),
      };
    },
  };
}
