// The first view: the load over time, and the table of commands. With a filter, a caller's view.

/** @import { Column } from "./table.js" */
/** @import { Activity, Command, Load, NPlusOne, Period, Report, Route } from "./types.js" */
/** @import { Sum, View } from "./types.js" */
import { backendName } from "./blocking.js";
import { callerDimensions } from "./callers.js";
import { FIGURE_NAMES } from "./catalogue.js";
import {
  COMMAND_COLUMN,
  PER_REQUEST_COLUMNS,
  callerLink,
  counterColumns,
  counterNames,
} from "./columns.js";
import { dimensionColumn, figure, figureColumns, shareColumn } from "./columns.js";
import { fill, html } from "./dom.js";
import { kindChooser } from "./filters.js";
import { capital, compact, count, duration, percent, plural, sum } from "./format.js";
import { linkToCommand, valueOf } from "./links.js";
import { LoadPanel, loadPalette } from "./load.js";
import { OTHER_COLOR, color } from "./palette.js";
import { Panel } from "./panel.js";
import {
  ACCEPTS,
  dimensionOf,
  filterName,
  filtersOf,
  fromApi,
  given,
  go,
  linkTo,
} from "./route.js";
import { canShow, saved } from "./saved.js";
import { fetchActivity, fetchCallers, fetchLoad, fetchReport } from "./source.js";
import { moreRows, rowLimit, table } from "./table.js";
import { welcome } from "./welcome.js";
import { card, choices, commandLine, empty, marks, menu, tile } from "./widgets.js";

const FIRST_COMMANDS = 50;
const LISTED_LOOPS = 3;
/** Shorter waits for a lock are a part of ordinary work. */
const NOTABLE_WAIT_MS = 1000;

/**
 * The filters of the route, and those that a file was made with.
 * @param {Route} route
 * @returns {Route}
 */
function allFilters(route) {
  const fixed = (saved?.filters ?? []).map(fromApi);
  const sole = fixed.filter(([name]) => fixed.filter(([other]) => other === name).length === 1);
  return { ...Object.fromEntries(sole), ...filtersOf(route) };
}

/**
 * The figures of what the filters let through.
 * @param {Report} report
 * @param {Period} period
 * @param {Sum | undefined} requests Those of the route that is filtered by.
 * @param {boolean} isSplit A command may then have several rows.
 */
function summary({ totals, selected, commands }, period, requests, isSplit) {
  const { calls, errors } = selected;
  const totalMs = selected.total_ms || selected.nested_ms;
  const periodMs = Math.max(1000, Date.parse(period.until) - Date.parse(period.since));
  const topLevel = calls - selected.nested_calls;
  const rows = plural(selected.commands, isSplit ? "row" : "command");
  const name = commands.length > 0 && commands.every((row) => row.request) ? "Requests" : "Calls";
  const lost = totals.lost
    ? `${percent(totals.lost, totals.calls + totals.lost)} of all sent`
    : "every event counted";
  const errorTile = tile("Errors", compact(errors), `${percent(errors, calls)} of calls`);
  if (requests?.calls)
    return [
      tile(
        "Requests",
        compact(requests.calls),
        `${compact((1000 * requests.calls) / periodMs)} a second`,
      ),
      tile(
        "Mean request",
        duration(requests.total_ms / requests.calls),
        `${percent(requests.errors, requests.calls)} failed`,
      ),
      tile(
        "Calls per request",
        compact(topLevel / requests.calls),
        `${compact(calls)} calls of ${rows}`,
      ),
      tile(
        "Time in statements",
        duration(totalMs),
        `${percent(totalMs, requests.total_ms)} of the requests' time`,
      ),
      errorTile,
    ];
  return [
    tile(name, compact(calls), `${compact((1000 * calls) / periodMs)} a second`),
    tile("Total time", duration(totalMs), `${compact(totalMs / periodMs)} running at once`),
    tile("Mean duration", duration(totalMs / Math.max(1, topLevel || calls)), `over ${rows}`),
    errorTile,
    tile("Lost events", compact(totals.lost), lost, totals.lost > 0 && "bad"),
  ];
}

/** @param {Activity | undefined} activity */
function blockedNotice(activity) {
  const [tree] = activity?.blocking ?? [];
  if (!activity || !tree) return false;
  const waitedMs = Math.max(activity.summary.blocked.longest_ms, tree.waiters[0]?.waiting_ms ?? 0);
  if (waitedMs < NOTABLE_WAIT_MS) return false;
  const blocked = activity.totals.blocked ?? tree.blocked;
  const words = `${plural(blocked, "backend")} ${saved ? "blocked when this was saved" : "blocked now"}`;
  return html(
    "div",
    { class: "notice bad", id: "blocked" },
    html(
      "p",
      {},
      `${words}, ${blocked === tree.blocked ? "" : `${count(tree.blocked)} of them `}behind ${backendName(tree.root)}. `,
      html("a", { class: "link", href: linkTo({ view: "activity" }) }, "See who waits"),
    ),
  );
}

/** @param {NPlusOne[]} loops */
function loopCard(loops) {
  /** @type {Column<NPlusOne>[]} */
  const columns = [
    COMMAND_COLUMN,
    { name: "Route", cell: (loop) => callerLink("route", loop.route) },
    figure("Calls per request", (loop) =>
      html("b", { class: "warn" }, compact(loop.calls_per_request)),
    ),
    figure("Total", (loop) => duration(loop.total_ms)),
  ];
  const more =
    loops.length > LISTED_LOOPS &&
    html(
      "footer",
      {},
      html(
        "a",
        { class: "link", href: linkTo({ view: "callers", by: "route" }) },
        "See the routes that have more",
      ),
    );
  const heading = { title: "Likely N+1", note: "run many times in each request" };
  return loops.length > 0 && card(heading, table(columns, loops.slice(0, LISTED_LOOPS)), more);
}

/**
 * The commands that the chart has and the table cannot, since no call of theirs has ended.
 * @param {Load | undefined} load
 * @param {(fingerprint: string) => string} [paint]
 */
function runningCard(load, paint) {
  const running = (load?.commands ?? []).filter(
    (line) => !line.calls.some(Boolean) && line.load_ms.some(Boolean),
  );
  /** @type {Column<Load["commands"][0]>[]} */
  const columns = [
    {
      ...COMMAND_COLUMN,
      cell: (line) =>
        commandLine(line, { href: linkToCommand(line), paint: paint?.(line.fingerprint) }),
    },
    figure("Time so far", (line) => duration(sum(line.load_ms))),
  ];
  const heading = { title: "Still running", note: "no call has ended in this period" };
  return running.length > 0 && card(heading, table(columns, running));
}

/**
 * What the table leaves out.
 * @param {Report} report
 * @param {Route} route
 */
function remainder({ omitted: { by_limit: more }, other, selected }, route) {
  const shareOf = (/** @type {number} */ ms) =>
    `, with ${percent(ms, selected.total_ms)} of the time`;
  const isFiltered = given(allFilters(route)).length > 0;
  return [
    moreRows(
      more.commands,
      "command",
      FIRST_COMMANDS,
      saved && route.search ? "" : shareOf(more.total_ms),
    ),
    other.calls > 0 &&
      html(
        "footer",
        {},
        `${plural(other.calls, "call")} of evicted commands took ${duration(other.total_ms)}`,
        isFiltered && "; no filter can place them",
      ),
  ];
}

/**
 * @param {Report} report
 * @param {Route} route
 * @param {((fingerprint: string) => string) | undefined} colorOf Unless the chart is not of commands.
 * @param {boolean} showsCounters
 */
function commandTable(report, route, colorOf, showsCounters) {
  const { commands } = report;
  if (commands.length === 0)
    return empty(
      given(allFilters(route)).length
        ? "No command matches the filters."
        : "No command ended in this period.",
    );
  const [sort, by] = [route.sort ?? saved?.sort ?? "total", saved ? undefined : route.by];
  const paint = (/** @type {Command} */ row) =>
    !colorOf ? color(0) : row.nested ? OTHER_COLOR : colorOf(row.fingerprint);
  /** @type {Column<Command>} */
  const text = {
    ...COMMAND_COLUMN,
    cell: (row) => {
      const href = linkToCommand(row, by ? { [filterName(by)]: valueOf(row, by) } : {});
      return commandLine(row, { href, paint: colorOf && paint(row), badges: marks(row) });
    },
  };
  // A filter may have left out the commands that the nested ones ran in.
  const { total_ms: topLevelMs, nested_ms: nestedMs } = report.selected;
  const wholeMs = (/** @type {Command} */ row) => Math.max(topLevelMs, row.nested ? nestedMs : 0);
  const isPerRequest = commands.some((row) => row.calls_per_request !== undefined);
  /** @type {Column<Command>[]} */
  const figures = showsCounters
    ? [...figureColumns(["total", "calls"]), ...counterColumns(commands, isCounter(sort) && sort)]
    : isPerRequest
      ? [
          ...PER_REQUEST_COLUMNS,
          ...figureColumns(["total", "calls", "mean", "p99", "errors", sort]),
        ]
      : [shareColumn(wholeMs, paint), ...figureColumns()];
  return table([text, ...(by ? [dimensionColumn(by)] : []), ...figures], commands, sort);
}

/** @param {string | undefined} sort */
function isCounter(sort) {
  return Boolean(sort) && !FIGURE_NAMES.includes(sort ?? "");
}

/**
 * @param {Report} report
 * @param {Route} route
 * @param {string[]} dimensions
 * @param {boolean} showsCounters
 */
function tableControls({ totals, commands }, route, dimensions, showsCounters) {
  const requests = totals.requests?.calls ?? 0;
  const isNarrowed =
    saved && given(filtersOf(route, ACCEPTS.values)).some(([name]) => name !== "dialect");
  const hasBoth = requests > 0 && requests < totals.calls && canShow("report", { dialect: "http" });
  const counters = counterNames(commands);
  const showColumns = (/** @type {string} */ columns) =>
    go({ columns, ...(!columns && isCounter(route.sort ?? saved?.sort) && { sort: "total" }) });
  return [
    hasBoth &&
      !isNarrowed &&
      !route["tag.route"] &&
      kindChooser(commands[0]?.request ?? route.dialect === "http"),
    (counters.length > 0 || showsCounters) &&
      choices(
        [
          ["", "Latency"],
          ["counters", "Resources"],
        ],
        showsCounters ? "counters" : "",
        showColumns,
      ),
    showsCounters &&
      menu(
        "Sort by a counter",
        counters.map((name) => [name, name]),
        route.sort ?? "",
        (sort) => go({ sort }),
      ),
    !saved &&
      dimensions.length > 0 &&
      menu(
        "No split",
        [...dimensions, "plan"].map((name) => [name, `Split by ${name}`]),
        route.by ?? "",
        (by) => go({ by }),
      ),
  ];
}

/**
 * @param {Route} route
 * @param {string[]} dimensions
 */
function chartControls(route, dimensions) {
  const isWhole = !saved || given(filtersOf(route)).length === 0;
  const stacks = ["wait", ...dimensions].filter((stack) => isWhole && canShow("load", { stack }));
  return [
    stacks.length > 0 &&
      menu(
        "By command",
        stacks.map((name) => [name, `By ${name}`]),
        route.stack ?? "",
        (stack) => go({ stack, ...(stack === "wait" && { load: undefined }) }),
      ),
    route.stack !== "wait" &&
      choices(
        [
          ["", "Time"],
          ["calls", "Calls"],
        ],
        route.load ?? "",
        (load) => go({ load }),
      ),
  ];
}

/** @param {Route} route */
function overviewTitle(route) {
  const filters = given(allFilters(route)).filter(
    ([name]) => name.startsWith("tag.") || name === "application",
  );
  const [name, value] = filters.find(([name]) => name === "tag.route") ?? filters[0] ?? [];
  return name && value ? `${capital(dimensionOf(name))} ${value}` : "Commands";
}

/** @returns {View} */
export function overview() {
  const [alarm, tiles, findings] = [
    html("div"),
    html("dl", { class: "tiles" }),
    html("div", { class: "stack" }),
  ];
  const [chart, rows] = [new LoadPanel(), new Panel()];
  return {
    element: html("div", { class: "stack" }, alarm, tiles, chart.element, findings, rows.element),
    hasPeriod: true,
    accepts: ACCEPTS.events,
    async load(route) {
      const ownRoute = allFilters(route)["tag.route"];
      const [report, load, callers, activity] = await Promise.all([
        fetchReport(route, rowLimit(route, FIRST_COMMANDS)),
        fetchLoad(route),
        ownRoute && canShow("callers", { by: "route" })
          ? fetchCallers(route, "route", 1)
          : undefined,
        route.until ? undefined : fetchActivity(route, 1),
      ]);
      const period = load?.period ??
        report.window ?? { since: report.collector.since, until: report.collector.taken_at };
      const requests = callers?.callers.find(({ value }) => value === ownRoute)?.requests;
      const dimensions = callerDimensions(load?.values);
      const paint = () => {
        const stack = load?.commands.length ? "command" : (route.stack ?? "command");
        const colorOf = stack === "command" && load ? loadPalette(load, stack) : undefined;
        const showsCounters = route.columns === "counters" || isCounter(route.sort ?? saved?.sort);
        const isUnused =
          !saved &&
          !route.since &&
          report.totals.calls === 0 &&
          !load?.commands.length &&
          !load?.lines.length;
        fill(alarm, blockedNotice(activity), isUnused && welcome());
        fill(tiles, ...(isUnused ? [] : summary(report, period, requests, Boolean(route.by))));
        const byCalls = route.load === "calls" && stack !== "wait";
        chart.show(isUnused ? undefined : load, {
          stack,
          byCalls,
          controls: chartControls(route, dimensions),
        });
        // In a route's own table, the likely loops are marked.
        fill(findings, runningCard(load, colorOf), !ownRoute && loopCard(report.n_plus_ones));
        if (isUnused) return rows.hide();
        rows.show(
          {
            title: "Top commands",
            controls: tableControls(report, route, dimensions, showsCounters),
          },
          commandTable(report, route, colorOf, showsCounters),
          ...remainder(report, route),
        );
      };
      return { answer: report, title: overviewTitle(route), period, values: load?.values, paint };
    },
  };
}
