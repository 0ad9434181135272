// What each backend is doing now.

/** @import { Column } from "./table.js" */
/** @import { Activity, Backend, View } from "./types.js" */
import { fill, html } from "./dom.js";
import { count, duration, plural } from "./format.js";
import { linkToCommand } from "./route.js";
import { fetchActivity } from "./source.js";
import { table } from "./table.js";
import { badge, card, commandLine, empty, tile } from "./widgets.js";

/** @type {Record<string, string>} */
const BACKEND_TONES = { active: "good", "idle in transaction": "warn" };

/** @type {Column<Backend>[]} */
const BACKEND_COLUMNS = [
  { name: "State", cell: ({ state }) => badge(state, `state ${BACKEND_TONES[state] ?? "muted"}`) },
  {
    name: "Running",
    kind: "figure",
    cell: (it) => it.state === "active" && duration(it.running_ms),
  },
  {
    name: "Command",
    kind: "wide",
    cell: ({ command, fingerprint }) =>
      commandLine(command, { href: fingerprint ? linkToCommand({ fingerprint }) : undefined }),
  },
  {
    name: "In transaction",
    kind: "figure",
    cell: (it) => it.transaction_ms !== null && duration(it.transaction_ms),
  },
  { name: "Waits for", cell: (it) => it.wait && badge(it.wait, "warn") },
  { name: "Service", cell: (it) => it.service },
  { name: "Database", kind: "minor", cell: (it) => it.database },
  { name: "User", kind: "minor", cell: (it) => it.user },
  { name: "Application", kind: "minor", cell: (it) => it.application },
  { name: "Process", kind: "figure", cell: (it) => String(it.pid) },
];

/** @param {Activity} activity */
function activityParts({ totals, omitted, backends }) {
  const longest = (/** @type {(backend: Backend) => number | null} */ age) => {
    const most = Math.max(0, ...backends.map((it) => age(it) ?? 0));
    return most ? `the oldest for ${duration(most)}` : "none now";
  };
  const idleFor = longest((it) => (it.state === "active" ? null : it.transaction_ms));
  const tiles = [
    tile(
      "Active",
      count(totals.active),
      longest((it) => it.running_ms),
    ),
    tile(
      "Waiting",
      count(backends.filter((it) => it.wait).length),
      longest((it) => (it.wait ? it.running_ms : null)),
    ),
    tile("Idle in transaction", count(totals.idle_in_transaction), idleFor),
    tile("Idle", count(totals.idle), `of ${plural(totals.backends, "backend")}`),
  ];
  const rows = backends.length
    ? table(BACKEND_COLUMNS, backends)
    : empty("No backend is connected.");
  const more = omitted.by_limit > 0 && html("footer", {}, plural(omitted.by_limit, "more backend"));
  return [
    html("dl", { class: "tiles" }, ...tiles),
    card({ title: "Backends", note: "longest-running first" }, rows, more),
  ];
}

/** @returns {View} */
export function activityView() {
  const element = html("div", { class: "stack" });
  return {
    element,
    async load() {
      const answer = await fetchActivity();
      return { answer, title: "Activity", paint: () => fill(element, ...activityParts(answer)) };
    },
  };
}
