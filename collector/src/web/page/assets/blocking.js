// Who blocks whom: the trees of one moment, and the episodes of a period.

/** @import { Column } from "./table.js" */
/** @import { Backend, Episode, Process, Tree, Victim } from "./types.js" */
import { figure } from "./columns.js";
import { html } from "./dom.js";
import { capital, duration, plural, span } from "./format.js";
import { linkToCommand, linkToMoment, linkToRunning } from "./links.js";
import { table } from "./table.js";
import { badge, commandLine } from "./widgets.js";

/** Deeper waiters are indented no further. */
const DEEPEST = 6;
const LISTED_VICTIMS = 5;

/**
 * As in `pid 7 (psql)`, or `pid 9 (autovacuum worker)`.
 * @param {Process} process
 */
export function backendName({ pid, application, kind }) {
  const what = application || kind;
  return pid === 0 && what ? `a ${what}` : what ? `pid ${pid} (${what})` : `pid ${pid}`;
}

/** @param {Process} process */
export function stateBadge({ state, aborted }) {
  const tone = aborted ? "bad" : state === "active" ? "good" : state === "idle" ? "muted" : "warn";
  return badge(aborted ? `${state} (aborted)` : state, `state ${tone}`);
}

/**
 * What a backend runs, or ran last. A cut text has no fingerprint, and the work of a process
 * such as autovacuum is not counted, so neither has a link.
 * @param {Process} process
 * @param {(process: Process) => string | undefined} link
 */
export function backendCommand(process, link = linkToRunning) {
  const why = "Only the start of the text is known, so it cannot be told which command it is";
  const cut = process.cut && html("span", { title: why }, badge("text cut"));
  const kind = process.kind && badge(process.kind);
  return commandLine(process, {
    href: process.kind ? undefined : link(process),
    badges: [cut, kind],
  });
}

/** @type {Column<Process>} */
export const PROCESS_COLUMN = figure("Process", ({ pid }) => pid > 0 && String(pid));

/**
 * @param {("application" | "user" | "client")[]} fields
 * @returns {Column<Process>[]}
 */
export function processColumns(...fields) {
  return fields.map((field) => ({
    name: capital(field),
    optional: true,
    cell: (process) => process[field],
  }));
}

/**
 * @param {Tree} tree
 * @param {number} limit The most waiters.
 */
export function treeTable({ root, waiters }, limit) {
  /** @type {Column<Backend & { depth: number }>[]} */
  const columns = [
    {
      name: "Command",
      kind: "wide",
      cell: (row) =>
        html(
          "div",
          { class: row.depth ? "branch" : "root", "--depth": Math.min(row.depth, DEEPEST) },
          row.depth === 0 && badge("blocker", "bad"),
          backendCommand(row),
        ),
    },
    PROCESS_COLUMN,
    {
      name: "State",
      cell: (row) => (row.wait && row.depth ? badge(row.wait, "bad") : stateBadge(row)),
    },
    figure(
      "Has waited",
      (row) => row.depth > 0 && row.waiting_ms !== null && duration(row.waiting_ms),
    ),
    figure("In transaction", (row) => row.transaction_ms !== null && duration(row.transaction_ms)),
    ...processColumns("application", "user", "client"),
  ];
  return table(columns, [{ ...root, depth: 0 }, ...waiters.slice(0, limit)]);
}

/** @param {Victim} victim */
function victimLine(victim) {
  const who = [plural(victim.pids.length, "backend"), victim.application]
    .filter(Boolean)
    .join(" of ");
  return html(
    "li",
    { class: "branch", "--depth": victim.direct ? 1 : 2 },
    commandLine(victim, { href: linkToCommand(victim) }),
    html(
      "span",
      { class: "muted" },
      `${who} · ${victim.wait ?? "blocked"} · ${duration(victim.blocked_ms)}`,
    ),
  );
}

/**
 * One root blocker, and whom it held up.
 * @param {Episode} episode
 */
export function episodeItem(episode) {
  const { since, until, ongoing, transaction_ms: age, victims, client, user, host } = episode;
  const href = linkToMoment(until, ongoing);
  const particulars = [
    age !== null && `transaction ${duration(age)} old`,
    user && `user ${user}`,
    client && `from ${client}`,
    host && `on ${host}`,
  ];
  const more = victims.length - LISTED_VICTIMS;
  return html(
    "article",
    { class: "item episode" },
    html(
      "header",
      {},
      html("b", {}, `${backendName(episode)} blocked ${plural(episode.blocked, "backend")}`),
      html("span", {}, `with ${duration(episode.blocked_ms)} of waiting in all`),
      ongoing && badge("still blocking", "state bad"),
      html("span", { class: "muted end" }, span(since, until)),
      href && html("a", { class: "link", href }, ongoing ? "See it now" : "Look back"),
    ),
    html(
      "p",
      { class: "muted" },
      stateBadge(episode),
      " ",
      particulars.filter(Boolean).join(" · "),
    ),
    episode.command && backendCommand(episode, linkToCommand),
    html(
      "ul",
      {},
      ...victims.slice(0, LISTED_VICTIMS).map(victimLine),
      more > 0 && html("li", { class: "branch muted", "--depth": 1 }, plural(more, "more command")),
    ),
  );
}
