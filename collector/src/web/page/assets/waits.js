// Where the time went: the waits of a period, its blockers, and its long transactions.

/** @import { Column } from "./table.js" */
/** @import { Transaction, View, Waits } from "./types.js" */
import {
  PROCESS_COLUMN,
  backendCommand,
  episodeItem,
  processColumns,
  stateBadge,
} from "./blocking.js";
import { COMMAND_COLUMN, figure } from "./columns.js";
import { fill, html } from "./dom.js";
import { count, duration, largestFirst, percent, sum, time } from "./format.js";
import { linkToCommand, linkToMoment } from "./links.js";
import { LoadPanel } from "./load.js";
import { palette } from "./palette.js";
import { ACCEPTS } from "./route.js";
import { saved } from "./saved.js";
import { fetchLoad, fetchWaits } from "./source.js";
import { moreRows, rowLimit, table } from "./table.js";
import { card, empty, share, swatch } from "./widgets.js";

const FIRST_WAITERS = 10;

/**
 * The time of each wait, with its share.
 * @param {Record<string, number>} waits
 */
export function waitTable(waits) {
  const [rows, wholeMs] = [largestFirst(waits), sum(Object.values(waits))];
  const paint = palette(
    "wait",
    rows.map(([wait]) => wait),
  );
  /** @type {Column<[string, number]>[]} */
  const columns = [
    {
      name: "Wait",
      kind: "wide name",
      cell: ([wait]) => html("span", { class: "command" }, swatch(paint(wait)), wait),
    },
    figure("Share", ([wait, ms]) => share(ms, wholeMs, paint(wait))),
    figure("Time", ([, ms]) => duration(ms)),
  ];
  return table(columns, rows);
}

/** @param {Waits["commands"]} commands */
function waiterTable(commands) {
  const [paint, most] = [palette("wait", []), commands[0].sampled_ms];
  /** @type {Column<Waits["commands"][0]>[]} */
  const columns = [
    COMMAND_COLUMN,
    {
      name: "By wait",
      cell: ({ waits }) => {
        const parts = largestFirst(waits).map(([wait, ms]) =>
          html("span", {
            "--color": paint(wait),
            "--share": `${(100 * ms) / most}%`,
            title: `${wait}: ${duration(ms)}`,
          }),
        );
        return html("span", { class: "split" }, ...parts);
      },
    },
    {
      name: "Mostly",
      cell: ({ waits, sampled_ms: wholeMs }) => {
        const [[wait, ms]] = largestFirst(waits);
        return html("span", {}, wait, html("span", { class: "muted" }, ` ${percent(ms, wholeMs)}`));
      },
    },
    figure("Time", (row) => duration(row.sampled_ms)),
    figure("Calls", (row) => count(row.calls)),
  ];
  return table(columns, commands);
}

/** @type {Column<Transaction>[]} */
const TRANSACTION_COLUMNS = [
  { name: "Last command", kind: "wide", cell: (row) => backendCommand(row, linkToCommand) },
  PROCESS_COLUMN,
  { name: "Last state", cell: stateBadge },
  figure("Open for", (row) => duration(row.transaction_ms ?? 0)),
  ...processColumns("application", "user", "client"),
  {
    name: "Last seen",
    cell: ({ last_seen: seen, ongoing }) => {
      const href = linkToMoment(seen, ongoing);
      return html(
        href ? "a" : "span",
        { class: href && "link", href },
        ongoing ? "still open" : time(seen),
      );
    },
  },
];

/** @param {Waits} answer */
function sumCard({ waits }) {
  const none =
    "No wait was sampled. The PostgreSQL extension samples them, and so does any client that calls `set_wait`.";
  const byWait = Object.fromEntries(waits.map(({ wait, ms }) => [wait, ms]));
  return card(
    { title: "Time by wait", note: "sampled" },
    waits.length ? waitTable(byWait) : empty(none),
  );
}

/** @param {Waits} answer */
function waitParts({ commands, blocking, transactions, omitted, omitted_transactions }) {
  return [
    commands.length > 0 &&
      card(
        { title: "Commands by wait", note: "most time first" },
        waiterTable(commands),
        moreRows(omitted.commands, "command", FIRST_WAITERS),
      ),
    card(
      { title: "Blocking", note: "the worst first" },
      ...(blocking.length ? blocking.map(episodeItem) : [empty("No backend blocked another.")]),
      moreRows(omitted.blocking, "episode", FIRST_WAITERS),
    ),
    transactions.length > 0 &&
      card(
        { title: "Long and idle transactions", note: "the longest first" },
        table(TRANSACTION_COLUMNS, transactions),
        moreRows(omitted_transactions, "transaction", FIRST_WAITERS),
      ),
  ];
}

/** @returns {View} */
export function waitsView() {
  const [chart, sums, parts] = [new LoadPanel(), html("div"), html("div", { class: "stack" })];
  return {
    element: html(
      "div",
      { class: "stack" },
      html("div", { class: "columns charted" }, chart.element, sums),
      parts,
    ),
    hasPeriod: true,
    accepts: ACCEPTS.events,
    async load(route) {
      const [answer, load] = await Promise.all([
        fetchWaits(route, rowLimit(route, FIRST_WAITERS)),
        fetchLoad({ ...(!saved && route), stack: "wait", load: undefined }),
      ]);
      const paint = () => {
        chart.show(answer.waits.length ? load : undefined, { stack: "wait" });
        fill(sums, sumCard(answer));
        fill(parts, ...waitParts(answer));
      };
      return { answer, title: "Waits", period: answer.period, values: answer.values, paint };
    },
  };
}
