// What each backend is doing now, or did at an earlier time, and who blocks whom.

/** @import { Child } from "./dom.js" */
/** @import { Column } from "./table.js" */
/** @import { Activity, Backend, Values, View } from "./types.js" */
import {
  PROCESS_COLUMN,
  backendCommand,
  backendName,
  processColumns,
  stateBadge,
  treeTable,
} from "./blocking.js";
import { figure } from "./columns.js";
import { button, fill, html } from "./dom.js";
import { count, duration, plural, time } from "./format.js";
import { asInstant, asLocal } from "./range.js";
import { ACCEPTS, currentRoute, go, linkTo } from "./route.js";
import { saved } from "./saved.js";
import { fetchActivity } from "./source.js";
import { moreRows, rowLimit, table } from "./table.js";
import { badge, card, empty, tile } from "./widgets.js";

const FIRST_BACKENDS = 100;
/** A tree lists one waiter for so many rows of backends, so that the next root is in reach. */
const ROWS_PER_WAITER = 10;
const STEP_MS = 10_000;

/**
 * A cell with a lesser line under its first.
 * @param {Child} first
 * @param {Child} second
 */
function twoLines(first, second) {
  return (
    (first || second) &&
    html("div", { class: "lines" }, html("div", {}, first), html("div", { class: "muted" }, second))
  );
}

/** @type {Column<Backend>[]} */
const BACKEND_COLUMNS = [
  { name: "Command", kind: "wide", cell: (backend) => backendCommand(backend) },
  PROCESS_COLUMN,
  {
    name: "State",
    cell: (backend) => {
      const { wait, blocked_by: pids } = backend;
      return twoLines(
        wait && backend.state === "active"
          ? badge(wait, pids.length ? "bad" : "warn")
          : stateBadge(backend),
        pids.length > 0 && `behind ${pids.join(", ")}`,
      );
    },
  },
  figure("Running", (backend) => backend.state === "active" && duration(backend.running_ms)),
  figure("In transaction", ({ transaction_ms: ms }) => ms !== null && duration(ms)),
  {
    name: "Application",
    optional: true,
    cell: (backend) => twoLines(backend.application, backend.client),
  },
  ...processColumns("user"),
  {
    name: "Database",
    optional: true,
    cell: (backend) => twoLines(backend.database, backend.service && `in ${backend.service}`),
  },
];

/** @param {Activity} activity */
function activityTiles({ summary: counts, totals, omitted, at }) {
  /** @type {(name: string, of: Activity["summary"]["active"], tone?: string) => HTMLElement} */
  const counted = (name, { backends, longest_ms: ms }, tone) =>
    tile(
      name,
      count(backends),
      ms ? `the longest for ${duration(ms)}` : backends ? "" : "none",
      (backends > 0 && tone) || false,
    );
  return [
    counted("Active", counts.active),
    counted("Waiting", counts.waiting),
    counted("Blocked", counts.blocked, "bad"),
    counted("Idle in transaction", counts.idle_in_transaction, "warn"),
    !at &&
      tile(
        "Idle",
        count(counts.idle.backends),
        `of ${plural(totals.backends - omitted.by_filter, "backend")}`,
      ),
  ];
}

/** @param {Activity} activity */
function whyNoBackend({ totals, at }) {
  if (totals.backends > 0) return "No backend matches the filters.";
  return at ? "No backend was blocked, blocking or long at work then." : "No backend is connected.";
}

/**
 * @param {Activity} activity
 * @param {number} limit
 */
function activityParts(activity, limit) {
  const { totals, omitted, backends, blocking, at } = activity;
  const waiters = Math.ceil(limit / ROWS_PER_WAITER);
  const trees = blocking.map((tree) => {
    const listed = saved ? tree.waiters.length : waiters;
    return card(
      { title: `${backendName(tree.root)} blocks ${plural(tree.blocked, "backend")}` },
      treeTable(tree, listed),
      moreRows(tree.blocked - listed, "waiter", FIRST_BACKENDS),
    );
  });
  const hidden =
    omitted.by_filter > 0 &&
    html(
      "footer",
      {},
      `The filters hide ${count(omitted.by_filter)} of ${plural(totals.backends, "backend")}`,
      totals.blocked ? `; ${count(totals.blocked)} of all are blocked` : "",
    );
  const past = html(
    "a",
    { class: "link", href: linkTo({ view: "waits" }) },
    "Past blocking and long transactions",
  );
  const note = at
    ? "only those that were blocked, blocking or long at work"
    : "longest-running first";
  return [
    html("dl", { class: "tiles" }, ...activityTiles(activity)),
    ...trees,
    card(
      { title: "Backends", note, controls: [past] },
      backends.length ? table(BACKEND_COLUMNS, backends) : empty(whyNoBackend(activity)),
      moreRows(omitted.by_limit, "backend", FIRST_BACKENDS),
      hidden,
    ),
  ];
}

/**
 * @param {Backend[]} backends
 * @returns {Values}
 */
function valuesOfBackends(backends) {
  const fields = /** @type {const} */ (["application", "service", "database", "user"]);
  return Object.fromEntries(
    fields.map((field) => [
      field,
      [...new Set(backends.map((backend) => backend[field]))].filter(Boolean),
    ]),
  );
}

/** @returns {View} */
export function activityView() {
  const moment = html("input", {
    type: "datetime-local",
    step: 1,
    required: true,
    "aria-label": "Time",
  });
  const move = (/** @type {number} */ ms) => {
    const at = (Date.parse(currentRoute().at ?? "") || Date.now()) + ms;
    go({ at: at < Date.now() ? new Date(at).toISOString() : undefined });
  };
  const forward = html(
    "span",
    { class: "chips" },
    button({ class: "plain" }, () => move(STEP_MS), "10 s later"),
    button({ class: "plain" }, () => go({ at: undefined }), "Now"),
  );
  const form = html(
    "form",
    { class: "filters" },
    moment,
    html("button", { class: "plain" }, "Look back"),
    button({ class: "plain" }, () => move(-STEP_MS), "10 s earlier"),
    forward,
  );
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    go({ at: asInstant(moment) });
  });
  const parts = html("div", { class: "stack" });
  /** @type {string | undefined | null} */
  let shownAt = null;
  return {
    element: html("div", { class: "stack" }, !saved && form, parts),
    hasPeriod: false,
    accepts: ACCEPTS.backends,
    async load(route) {
      const limit = rowLimit(route, FIRST_BACKENDS);
      const answer = await fetchActivity(route, limit);
      const paint = () => {
        if (route.at !== shownAt) moment.value = asLocal(answer.at ?? Date.now());
        [shownAt, forward.hidden] = [route.at, !route.at];
        fill(parts, ...activityParts(answer, limit));
      };
      const subtitle = answer.at && `looking back at ${time(answer.at)}`;
      return {
        answer,
        title: "Activity",
        subtitle,
        values: valuesOfBackends(answer.backends),
        paint,
      };
    },
  };
}
