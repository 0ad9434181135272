// The ledger of events, and the collector's health.

/** @import { Column } from "./table.js" */
/** @import { Sender, Status, View } from "./types.js" */
import { mishaps } from "./columns.js";
import { fill, html } from "./dom.js";
import { count, duration, percent, plural, size, time } from "./format.js";
import { fetchStatus } from "./source.js";
import { table } from "./table.js";
import { badge, card, empty, facts, tile } from "./widgets.js";

/** @type {Record<string, string>} */
const SENDER_TONES = { live: "good", vanished: "warn" };

/** @type {Column<Sender>[]} */
const SENDER_COLUMNS = [
  { name: "State", cell: ({ state }) => badge(state, `state ${SENDER_TONES[state] ?? "muted"}`) },
  { name: "Service", cell: (it) => it.service || "–" },
  { name: "Address", kind: "middling", cell: (it) => it.address },
  { name: "Process", kind: "figure minor", cell: (it) => String(it.pid) },
  { name: "Sent", kind: "figure", cell: (it) => count(it.sent) },
  { name: "Counted", kind: "figure", cell: (it) => count(it.counted) },
  { name: "Lost on the way", kind: "figure", cell: (it) => mishaps(it.lost_on_the_way) },
  { name: "Dropped by client", kind: "figure", cell: (it) => mishaps(it.dropped_by_client) },
  { name: "Last heard", kind: "figure middling", cell: (it) => time(it.heard_at) },
];

const HEALTH = {
  kernel_drops: "Datagrams dropped by the kernel",
  malformed: "Malformed datagrams",
  unsupported: "Datagrams of a newer format",
  unauthenticated: "Unauthenticated datagrams",
  duplicates: "Duplicate datagrams",
  stale: "Stale datagrams",
  incomplete: "Incomplete texts",
  chunks_refused: "Chunks refused",
  evicted: "Groups evicted",
  overflowed: "Events overflowed into other",
  senders_evicted: "Senders evicted",
  backends_refused: "Backend reports refused",
  write_failures: "Failed writes",
};

/** @param {Status} status */
function collectorFacts(status) {
  const { collector: it, health } = status;
  return facts([
    ["State", it.state],
    ["Version", it.version],
    ["Process", String(it.pid)],
    ["Listens on", it.listen],
    ["Directory", it.dir],
    ["Started", time(it.started_at)],
    ["Statistics since", time(it.since)],
    ["Down since then", status.down_ms > 0 && duration(status.down_ms)],
    ["Groups", `${count(it.groups)} of ${count(it.max_commands)}`],
    ["Received", `${plural(health.datagrams, "datagram")}, ${size(health.bytes)}`],
    ["Receive buffer", size(it.recv_buffer)],
    ["Drain", it.drain],
    ["Needs a key", it.keyed ? "yes" : "no"],
    ["Keeps literals", it.keep_literals ? "yes" : "no"],
  ]);
}

/** @param {Status} status */
function outageCard({ outages }) {
  /** @type {Column<Status["outages"][0]>[]} */
  const columns = [
    { name: "From", cell: (it) => time(it.from) },
    { name: "Until", cell: (it) => time(it.until) },
    {
      name: "Lasted",
      kind: "figure",
      cell: (it) => duration(Date.parse(it.until) - Date.parse(it.from)),
    },
    {
      name: "Cause",
      kind: "figure",
      cell: (it) => (it.crashed ? badge("crashed", "bad") : badge("stopped")),
    },
  ];
  return outages.length > 0 && card({ title: "Outages" }, table(columns, outages.toReversed()));
}

/** @param {Status} status */
function logCard({ logs }) {
  /** @type {Column<Status["logs"][0]>[]} */
  const columns = [
    { name: "Destination", cell: (it) => it.destination },
    {
      name: "State",
      cell: (it) => (it.error ? badge("failing", "state bad") : badge("working", "state good")),
    },
    { name: "Written", kind: "figure", cell: (it) => count(it.written) },
    { name: "Dropped", kind: "figure", cell: (it) => mishaps(it.dropped) },
  ];
  return logs.length > 0 && card({ title: "Statement log" }, table(columns, logs));
}

/** @param {Status} status */
function ledgerParts(status) {
  const { ledger, senders, health } = status;
  const share = (/** @type {number} */ events) => `${percent(events, ledger.sent)} of those sent`;
  const loss = (/** @type {string} */ name, /** @type {number} */ events) =>
    tile(name, count(events), share(events), events > 0 && "bad");
  const tiles = [
    tile("Sent", count(ledger.sent), `${plural(ledger.senders, "sender")} listed`),
    tile("Counted", count(ledger.counted), share(ledger.counted)),
    loss("Lost on the way", ledger.lost_on_the_way),
    loss("Dropped by clients", ledger.dropped_by_client),
    tile(
      "Vanished senders",
      count(ledger.vanished),
      "fell silent without a goodbye",
      ledger.vanished > 0 && "warn",
    ),
  ];
  const rows = senders.length ? table(SENDER_COLUMNS, senders) : empty("No sender has been heard.");
  const more =
    ledger.senders > senders.length &&
    html("footer", {}, plural(ledger.senders - senders.length, "more sender"));
  const amiss = facts(
    Object.entries(HEALTH).map(([field, name]) => [name, mishaps(health[field])]),
  );
  return [
    html("dl", { class: "tiles" }, ...tiles),
    card({ title: "Senders", note: "those with losses first" }, rows, more),
    html(
      "div",
      { class: "columns" },
      card({ title: "Collector" }, collectorFacts(status)),
      card({ title: "Health" }, amiss),
    ),
    html("div", { class: "columns" }, outageCard(status), logCard(status)),
  ];
}

/** @returns {View} */
export function ledgerView() {
  const element = html("div", { class: "stack" });
  return {
    element,
    async load() {
      const answer = await fetchStatus();
      return { answer, title: "Ledger", paint: () => fill(element, ...ledgerParts(answer)) };
    },
  };
}
