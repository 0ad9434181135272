// What each backend is doing now.

/** @import { Column } from "./table.js" */
/** @import { Activity, Backend, View } from "./types.js" */
import { labelColumns } from "./columns.js";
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
    cell: (backend) => backend.state === "active" && duration(backend.running_ms),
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
    cell: (backend) => backend.transaction_ms !== null && duration(backend.transaction_ms),
  },
  { name: "Waits for", cell: (backend) => backend.wait && badge(backend.wait, "warn") },
  ...labelColumns("").map((column, at) => (at > 0 ? { ...column, kind: "minor" } : column)),
  { name: "Application", kind: "minor", cell: (backend) => backend.application },
  { name: "Process", kind: "figure", cell: (backend) => String(backend.pid) },
];

/** @param {Activity} activity */
function activityParts({ totals, omitted, backends }) {
  const longest = (/** @type {(backend: Backend) => number | null} */ age) => {
    const most = Math.max(0, ...backends.map((backend) => age(backend) ?? 0));
    return most ? `the oldest for ${duration(most)}` : "none now";
  };
  const idleFor = longest((backend) =>
    backend.state === "active" ? null : backend.transaction_ms,
  );
  const tiles = [
    tile(
      "Active",
      count(totals.active),
      longest((backend) => backend.running_ms),
    ),
    tile(
      "Waiting",
      count(backends.filter((backend) => backend.wait).length),
      longest((backend) => (backend.wait ? backend.running_ms : null)),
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
