// The ledger of events, and the collector's health.

/** @import { Column } from "./table.js" */
/** @import { Sender, Status, View } from "./types.js" */
import { problemCount } from "./columns.js";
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
  { name: "Service", cell: (sender) => sender.service || "–" },
  { name: "Address", cell: (sender) => sender.address },
  { name: "Process", kind: "figure", cell: (sender) => String(sender.pid) },
  { name: "Sent", kind: "figure", cell: (sender) => count(sender.sent) },
  { name: "Counted", kind: "figure", cell: (sender) => count(sender.counted) },
  {
    name: "Lost on the way",
    kind: "figure",
    cell: (sender) => problemCount(sender.lost_on_the_way),
  },
  {
    name: "Dropped by client",
    kind: "figure",
    cell: (sender) => problemCount(sender.dropped_by_client),
  },
  { name: "Last heard", kind: "figure", cell: (sender) => time(sender.heard_at) },
];

const HEALTH = {
  kernel_drops: "Datagrams dropped by the kernel",
  malformed: "Malformed datagrams",
  unsupported: "Datagrams of a newer format",
  unauthenticated: "Unauthenticated datagrams",
  duplicates: "Duplicate datagrams",
  stale: "Stale datagrams",
  incomplete: "Incomplete texts",
  unresolved: "Events whose text did not come",
  chunks_refused: "Chunks refused",
  folded: "Groups with labels folded",
  evicted: "Groups evicted",
  overflowed: "Events overflowed into other",
  senders_evicted: "Senders evicted",
  backends_refused: "Backend reports refused",
  write_failures: "Failed writes",
};

/** @param {Status} status */
function collectorFacts(status) {
  const { collector, health } = status;
  return facts([
    ["State", collector.state],
    ["Version", collector.version],
    ["Process", String(collector.pid)],
    ["Listens on", collector.listen],
    ["Directory", collector.dir],
    ["Started", time(collector.started_at)],
    ["Statistics since", time(collector.since)],
    ["Down since then", status.down_ms > 0 && duration(status.down_ms)],
    ["Groups", `${count(collector.groups)} of ${count(collector.max_commands)}`],
    ["Received", `${plural(health.datagrams, "datagram")}, ${size(health.bytes)}`],
    ["Receive buffer", size(collector.recv_buffer)],
    ["Drain", collector.drain],
    ["Needs a key", collector.keyed ? "yes" : "no"],
    ["Keeps literals", collector.keep_literals ? "yes" : "no"],
  ]);
}

/** @param {Status} status */
function outageCard({ outages }) {
  /** @type {Column<Status["outages"][0]>[]} */
  const columns = [
    { name: "From", cell: (outage) => time(outage.from) },
    { name: "Until", cell: (outage) => time(outage.until) },
    {
      name: "Lasted",
      kind: "figure",
      cell: (outage) => duration(Date.parse(outage.until) - Date.parse(outage.from)),
    },
    {
      name: "Cause",
      kind: "figure",
      cell: (outage) => (outage.crashed ? badge("crashed", "bad") : badge("stopped")),
    },
  ];
  return outages.length > 0 && card({ title: "Outages" }, table(columns, outages.toReversed()));
}

/** @param {Status} status */
function logCard({ logs }) {
  /** @type {Column<Status["logs"][0]>[]} */
  const columns = [
    { name: "Destination", cell: (log) => log.destination },
    {
      name: "State",
      cell: (log) => (log.error ? badge("failing", "state bad") : badge("working", "state good")),
    },
    { name: "Written", kind: "figure", cell: (log) => count(log.written) },
    { name: "Dropped", kind: "figure", cell: (log) => problemCount(log.dropped) },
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
    Object.entries(HEALTH).map(([field, name]) => [name, problemCount(health[field])]),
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
    hasPeriod: false,
    accepts: () => false,
    async load() {
      const answer = await fetchStatus();
      const subtitle = `since ${time(answer.collector.since)}`;
      return {
        answer,
        title: "Ledger",
        subtitle,
        paint: () => fill(element, ...ledgerParts(answer)),
      };
    },
  };
}
