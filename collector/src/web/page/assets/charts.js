// The three kinds of chart: rates in stacked bars, other figures in lines, and a histogram.

/** @import { Chart, Scale } from "./plot.js" */
/** @import { Command, Detail, Timeline } from "./types.js" */
import { durationTicks, timeTicks } from "./axes.js";
import { html, svg } from "./dom.js";
import { compact, duration, percent, plural, span } from "./format.js";
import { color } from "./palette.js";
import { currentRoute, go } from "./route.js";
import { saved } from "./saved.js";
import { commandLine } from "./widgets.js";

/** @typedef {{ name: string, paint: string, values: (number | null)[] }} Layer */

/** A young collector's first bar does not fill the chart. */
const LEAST_SPAN_MS = 5 * 60_000;
const FEW_BARS = 6;
const MOST_BARS = 72;
/** The collector's buckets, in log10. */
const BUCKET_WIDTH = Math.log10(2) / 16;

/**
 * @param {number} from
 * @param {number} until
 */
function choosePeriod(from, until) {
  const iso = (/** @type {number} */ ms) => new Date(ms).toISOString().replace(/\.\d+/, "");
  go({ since: iso(from), until: iso(Math.ceil(until / 1000) * 1000) });
}

/**
 * What the charts over time share.
 * @param {Timeline} timeline
 * @param {Layer[]} layers
 * @param {(value: number) => string} format
 */
function overTime(timeline, layers, format) {
  const edges = timeline.edges.map(Date.parse);
  const end = edges[edges.length - 1];
  const describe = (/** @type {number} */ step) => [
    html("p", {}, span(edges[step], edges[step + 1])),
    ...layers.map(({ name, paint, values }) => {
      const value = values[step];
      return value
        ? commandLine({ command: name }, { paint, badges: [html("b", {}, format(value))] })
        : null;
    }),
  ];
  const isYoung = !currentRoute().until && edges.length <= FEW_BARS + 1;
  /** @type {[number, number]} */
  const domain = [isYoung ? Math.min(edges[0], end - LEAST_SPAN_MS) : edges[0], end];
  return { edges, domain, ticks: timeTicks, describe, zoom: saved ? undefined : choosePeriod };
}

/**
 * @param {string} label
 * @param {Timeline} timeline
 */
function whyNone(label, { edges, unavailable }) {
  if (unavailable) return `${label} is not known: ${unavailable}`;
  return edges.length < 2 && "Nothing was recorded in this period.";
}

/**
 * @param {number[]} edges
 * @param {Layer[]} layers
 * @returns {(x: Scale, y: Scale) => SVGElement[]}
 */
function bars(edges, layers) {
  return (x, y) => {
    const tops = edges.map(() => 0);
    return layers.map(({ paint, values }) => {
      const shapes = values.map((value, step) => {
        if (!value) return "";
        const [left, right] = [x(edges[step]), x(edges[step + 1])];
        const width = Math.max(1, right - left - Math.min(2, (right - left) / 6));
        const bottom = y(tops[step]);
        tops[step] += value;
        return `M${left} ${bottom}V${y(tops[step])}h${width}V${bottom}z`;
      });
      return svg("path", { class: "area", "--color": paint, d: shapes.join("") });
    });
  };
}

/**
 * The line between the two periods of a comparison.
 * @param {number} x
 * @param {number} floor
 */
function divide(x, floor) {
  return [
    svg("line", { class: "mark", x1: x, x2: x, y1: 0, y2: floor }),
    svg("text", { x: x - 6, y: 8, "text-anchor": "end" }, "before"),
    svg("text", { x: x + 6, y: 8 }, "after"),
  ];
}

/**
 * Each step's sums, divided by its seconds.
 * @param {string} label
 * @param {Timeline} timeline
 * @param {Layer[]} sums
 * @param {"load" | "calls"} unit The load's sums are milliseconds, so that it is how many ran at once.
 * @param {number} [marked] The time that parts before from after.
 * @returns {Chart | string}
 */
export function rateChart(label, timeline, sums, unit, marked) {
  const edges = timeline.edges.map(Date.parse);
  const seconds = (/** @type {number} */ step) =>
    Math.max(1, (edges[step + 1] - edges[step]) / 1000);
  const layers = sums.map((series) => ({
    ...series,
    values: series.values.map(
      (sum, step) => (sum ?? 0) / seconds(step) / (unit === "load" ? 1000 : 1),
    ),
  }));
  const heights = edges
    .slice(1)
    .map((_, step) => layers.reduce((sum, layer) => sum + layer.values[step], 0));
  /** @type {Chart["draw"]} */
  const draw = (x, y) => [...bars(edges, layers)(x, y), ...(marked ? divide(x(marked), y(0)) : [])];
  const chart = { label, most: Math.max(0, ...heights), format: compact, draw };
  return (
    whyNone(label, timeline) || {
      ...overTime(timeline, layers, (value) => compact(value) + (unit === "calls" ? "/s" : "")),
      ...chart,
    }
  );
}

/**
 * A line for each layer, broken where a step had no calls.
 * @param {string} label
 * @param {Timeline} timeline
 * @param {Layer[]} layers
 * @param {((value: number) => string)[]} formats For the axis, and for a step's value.
 * @returns {Chart | string}
 */
export function lineChart(label, timeline, layers, [format, exact]) {
  const frame = overTime(timeline, layers, exact);
  /** @type {Chart["draw"]} */
  const draw = (x, y) =>
    layers.flatMap(({ paint, values }) => {
      const middle = (/** @type {number} */ step) =>
        x((frame.edges[step] + frame.edges[step + 1]) / 2);
      const isKnown = (/** @type {number} */ step) => typeof values[step] === "number";
      const points = values.map((value, step) =>
        value === null ? "" : `${isKnown(step - 1) ? "L" : "M"}${middle(step)} ${y(value)}`,
      );
      const dots = values.flatMap((value, step) =>
        value === null || isKnown(step - 1) || isKnown(step + 1)
          ? []
          : svg("circle", {
              class: "dot",
              "--color": paint,
              cx: middle(step),
              cy: y(value),
              r: 3.5,
            }),
      );
      return [svg("path", { class: "line", "--color": paint, d: points.join("") }), ...dots];
    });
  const most = Math.max(0, ...layers.flatMap((layer) => layer.values.map(Number)));
  return whyNone(label, timeline) || { ...frame, label, most, format, draw };
}

/**
 * Calls by duration, on a logarithmic axis, with the percentiles marked.
 * @param {Detail["histogram"]} buckets
 * @param {Command} command
 * @returns {Chart}
 */
export function histogramChart(buckets, command) {
  const indexes = buckets.map((bucket) =>
    Math.round(Math.log10(bucket.lower_ms / 1000) / BUCKET_WIDTH),
  );
  const [first, last] = [indexes[0] - 8, indexes[indexes.length - 1] + 8];
  const together = Math.ceil((last - first + 1) / MOST_BARS);
  const values = Array.from({ length: Math.floor((last - first) / together) + 1 }, () => 0);
  buckets.forEach(
    (bucket, at) => (values[Math.floor((indexes[at] - first) / together)] += bucket.calls),
  );
  const edges = [...values, 0].map((_, bar) => 3 + (first + bar * together) * BUCKET_WIDTH);
  const percentiles = { p50: command.p50_ms, p95: command.p95_ms, p99: command.p99_ms };
  /** @type {Chart["draw"]} */
  const draw = (x, y) => {
    const shapes = bars(edges, [{ name: "calls", paint: color(0), values }])(x, y);
    let taken = -Infinity;
    for (const [name, ms] of Object.entries(percentiles)) {
      const at = x(Math.max(edges[0], Math.log10(ms)));
      if (at - taken < 26) continue;
      taken = at;
      shapes.push(svg("line", { class: "mark", x1: at, x2: at, y1: 12, y2: y(0) }));
      shapes.push(svg("text", { x: at, y: 7, "text-anchor": "middle" }, name));
    }
    return shapes;
  };
  return {
    label: "Calls by duration",
    edges,
    domain: [edges[0], edges[edges.length - 1]],
    ticks: durationTicks,
    most: Math.max(5, ...values),
    format: compact,
    draw,
    describe: (bar) => [
      html("p", {}, `${duration(10 ** edges[bar])} – ${duration(10 ** edges[bar + 1])}`),
      `${plural(values[bar], "call")}, ${percent(values[bar], command.calls)}`,
    ],
  };
}
