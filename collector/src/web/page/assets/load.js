// The chart of the load, which several views have.

/** @import { Child } from "./dom.js" */
/** @import { Load } from "./types.js" */
import { rateChart } from "./charts.js";
import { OTHER_COLOR, palette } from "./palette.js";
import { ChartPanel } from "./panel.js";

/**
 * The colour of each line: of a command by its fingerprint, else by its name.
 * @param {Load | undefined} load
 * @param {string} stack
 */
export function loadPalette(load, stack) {
  const commands = (load?.commands ?? []).map((line) => line.fingerprint);
  return palette(stack, [...commands, ...(load?.lines ?? []).map((line) => line.name)]);
}

export class LoadPanel {
  #panel = new ChartPanel();
  element = this.#panel.element;

  /**
   * @param {Load | undefined} load
   * @param {{ stack: string, byCalls?: boolean, controls?: Child[], marked?: number }} how
   */
  show(load, { stack, byCalls = false, controls, marked }) {
    if (!load) return this.#panel.hide();
    const paint = loadPalette(load, stack);
    const sums = byCalls ? "calls" : "load_ms";
    const commands = load.commands.map((line) => ({
      name: line.short,
      paint: paint(line.fingerprint),
      values: line[sums],
    }));
    const named = load.lines.map((line) => ({
      name: line.name || "(none)",
      paint: paint(line.name),
      values: line[sums],
    }));
    const rest = {
      name: "all others",
      paint: OTHER_COLOR,
      values: (load.other_statements ?? load.other)[sums],
    };
    const layers = [...commands, ...named, rest].filter((layer) => layer.values.some(Boolean));
    const chart =
      stack === "wait" && named.length === 0
        ? "No wait was sampled in this period."
        : rateChart("The load over time", load, layers, byCalls ? "calls" : "load", marked);
    const note = byCalls ? "calls each second" : "commands running at once";
    const title = stack === "command" ? "Load" : `Load by ${stack}`;
    this.#panel.show({ title, note, controls }, chart, stack === "command" ? [] : layers);
  }
}
