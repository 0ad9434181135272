// One command's charts.

/** @import { ChartPanel } from "./panel.js" */
/** @import { Command, Route, Trend } from "./types.js" */
import { lineChart, rateChart } from "./charts.js";
import { counterNames } from "./columns.js";
import { counterText, duration, errorWords, largestFirst, roundDuration } from "./format.js";
import { OTHER_COLOR, color, palette } from "./palette.js";
import { go } from "./route.js";
import { menu } from "./widgets.js";

/**
 * @param {ChartPanel} panel
 * @param {Trend} trend
 */
export function showDurations(panel, trend) {
  const layers = [
    { name: "p99", paint: color(3), values: trend.p99_ms },
    { name: "p95", paint: color(2), values: trend.p95_ms },
    { name: "p50", paint: color(0), values: trend.p50_ms },
  ];
  const chart = lineChart("The duration over time", trend, layers, [roundDuration, duration]);
  panel.show({ title: "Duration over time" }, chart, layers);
}

/**
 * @param {ChartPanel} panel
 * @param {Trend} trend
 * @param {Record<string, string>} errorNames
 */
export function showCalls(panel, trend, errorNames) {
  const succeeded = trend.calls.map((all, step) => all - trend.errors[step]);
  const codes = Object.entries(trend.errors_by_code);
  const paint = palette(
    "error",
    codes.map(([code]) => code),
  );
  const layers = [
    { name: "succeeded", paint: codes.length ? OTHER_COLOR : color(0), values: succeeded },
    ...codes.map(([code, values]) => ({
      name: errorWords(code, errorNames[code]),
      paint: paint(code),
      values,
    })),
  ];
  const chart = rateChart("The rate of calls", trend, layers, "calls");
  panel.show({ title: "Calls", note: "each second" }, chart, codes.length ? layers : []);
}

/**
 * @param {ChartPanel} panel
 * @param {Trend} trend
 * @param {Command} command
 */
export function showWaits(panel, trend, command) {
  const waits = largestFirst(command.waits ?? {})
    .map(([wait]) => wait)
    .filter((wait) => trend.waits[wait]);
  if (waits.length === 0) return panel.hide();
  const paint = palette("wait", waits);
  const layers = waits.map((name) => ({ name, paint: paint(name), values: trend.waits[name] }));
  const chart = rateChart("The waits over time", trend, layers, "load");
  panel.show({ title: "Waits over time", note: "calls running at once" }, chart);
}

/**
 * @param {ChartPanel} panel
 * @param {Trend} trend
 * @param {Command} command
 * @param {Route} route
 */
export function showCounter(panel, trend, command, route) {
  const names = counterNames([command]).filter((name) => trend.counters[name]);
  const name = names.find((name) => name === route.counter) ?? names[0];
  if (!name) return panel.hide();
  const values = trend.calls.map((calls, step) =>
    calls ? trend.counters[name][step] / calls : null,
  );
  const format = (/** @type {number} */ value) => counterText(name, value);
  const chart = lineChart(
    `${name} per call`,
    trend,
    [{ name, paint: color(1), values }],
    [format, format],
  );
  const chooser = menu(
    "",
    names.map((name) => [name, name]),
    name,
    (counter) => go({ counter }, { passing: true }),
  );
  chooser.setAttribute("aria-label", "Counter");
  panel.show({ title: "Per call over time", controls: [chooser] }, chart);
}
