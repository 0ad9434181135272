// A chart's frame: its axes, its tooltip, and choosing a part of it by pointer or keyboard.

/** @import { Tick } from "./axes.js" */
/** @import { Child } from "./dom.js" */
import { valueTicks } from "./axes.js";
import { fill, html, svg } from "./dom.js";
import { empty } from "./widgets.js";

/** @typedef {(value: number) => number} Scale */

/**
 * @typedef {object} Chart
 * @property {string} label What it shows, for those who cannot see it.
 * @property {number[]} edges Step `i` lies between `edges[i]` and `edges[i + 1]`.
 * @property {[number, number]} domain
 * @property {(from: number, until: number, room: number) => Tick[]} ticks
 * @property {number} most
 * @property {(value: number) => string} format
 * @property {(x: Scale, y: Scale) => SVGElement[]} draw
 * @property {(step: number) => Child[]} describe
 * @property {(from: number, until: number) => void} [zoom]
 */

const MARGIN = { left: 56, top: 14, bottom: 24 };
const TICK_PIXELS = 80;
const LEAST_DRAG_PIXELS = 6;

export class Plot {
  #picture = svg("svg", { role: "img", width: "100%", height: "100%" });
  #cursor = html("div", { class: "cursor", hidden: true });
  #tip = html("div", { class: "tip card", role: "status", hidden: true });
  #message = html("div");
  element = html(
    "div",
    { class: "plot", role: "group" },
    this.#picture,
    this.#cursor,
    this.#tip,
    this.#message,
  );
  /** @type {Chart | undefined} */
  #chart;
  /** @type {number | undefined} */
  #pointer;
  /** @type {number | undefined} */
  #dragStart;

  constructor() {
    const { element } = this;
    const place = (/** @type {PointerEvent} */ event) =>
      event.clientX - element.getBoundingClientRect().left;
    element.addEventListener("pointermove", (event) => this.#point(place(event)));
    // A finger leaves as it lifts, which is when the tooltip can be read.
    element.addEventListener(
      "pointerleave",
      ({ pointerType }) => pointerType === "touch" || this.#point(undefined),
    );
    addEventListener(
      "pointerdown",
      (event) => event.composedPath().includes(element) || this.#leave(),
    );
    element.addEventListener("blur", () => this.#leave());
    element.addEventListener("keydown", (event) => this.#press(event));
    element.addEventListener("pointercancel", () => (this.#dragStart = undefined));
    element.addEventListener("pointerdown", (event) => {
      if (event.button === 0 && this.#chart?.zoom) {
        this.#dragStart = place(event);
        element.setPointerCapture(event.pointerId);
      }
      this.#point(place(event));
    });
    element.addEventListener("pointerup", (event) => this.#release(place(event)));
    new ResizeObserver(() => this.#draw()).observe(element);
  }

  /** @param {Chart | string} chart A chart, or why there is none. */
  show(chart) {
    this.#chart = typeof chart === "string" ? undefined : chart;
    fill(this.#message, typeof chart === "string" && chart && empty(chart));
    this.element.classList.toggle("zooms", Boolean(this.#chart?.zoom));
    const keys = `Arrow keys read it${this.#chart?.zoom ? ", Shift selects, and Enter zooms" : ""}.`;
    this.element.setAttribute("aria-label", this.#chart ? `${this.#chart.label}. ${keys}` : "");
    this.element.tabIndex = this.#chart ? 0 : -1;
    this.#draw();
  }

  #leave() {
    this.#dragStart = undefined;
    this.#point(undefined);
  }

  /** @param {KeyboardEvent} event */
  #press(event) {
    const chart = this.#chart;
    if (!chart) return;
    const edges = chart.edges.map(this.#xScale(chart));
    const middles = edges.slice(1).map((right, step) => (edges[step] + right) / 2);
    const [pointer, last] = [this.#pointer, middles.length - 1];
    const at =
      pointer === undefined
        ? undefined
        : edges.slice(0, -1).findLastIndex((left) => left <= pointer);
    const step = {
      ArrowLeft: (at ?? last + 1) - 1,
      ArrowRight: (at ?? -1) + 1,
      Home: 0,
      End: last,
    }[event.key];
    if (step !== undefined && !event.altKey) {
      this.#dragStart = event.shiftKey && chart.zoom ? (this.#dragStart ?? pointer) : undefined;
      this.#point(middles[Math.max(0, Math.min(last, step))]);
      event.preventDefault();
    } else if (event.key === "Enter" && pointer !== undefined) {
      this.#zoom(chart, pointer);
      this.#leave();
    } else if (event.key === "Escape") this.#leave();
  }

  /**
   * @param {Chart} chart
   * @param {number} pointer
   */
  #zoom(chart, pointer) {
    const [first, last] = this.#steps(chart, pointer);
    chart.zoom?.(chart.edges[first], chart.edges[last + 1]);
  }

  /**
   * @param {Chart} chart
   * @returns {Scale}
   */
  #xScale({ domain: [from, until] }) {
    const width = this.element.clientWidth - MARGIN.left;
    return (value) => MARGIN.left + ((value - from) / (until - from)) * width;
  }

  #draw() {
    const chart = this.#chart;
    const { clientWidth: width, clientHeight: height } = this.element;
    this.#picture.replaceChildren();
    this.#point(this.#pointer);
    if (!chart || width <= MARGIN.left) return;
    const [values, floor] = [valueTicks(chart.most), height - MARGIN.bottom];
    const x = this.#xScale(chart);
    /** @type {Scale} */
    const y = (value) => floor - (value / values[values.length - 1]) * (floor - MARGIN.top);
    const grid = values.flatMap((value) => [
      svg("line", { class: "grid", x1: MARGIN.left, x2: width, y1: y(value), y2: y(value) }),
      svg(
        "text",
        { x: MARGIN.left - 8, y: y(value) + 4, "text-anchor": "end" },
        chart.format(value),
      ),
    ]);
    const ticks = chart.ticks(...chart.domain, Math.max(2, (width - MARGIN.left) / TICK_PIXELS));
    const labels = ticks.map(([at, label]) =>
      svg("text", { x: x(at), y: height - 6, "text-anchor": "middle" }, label),
    );
    this.#picture.setAttribute("aria-label", chart.label);
    this.#picture.append(...grid, ...labels, ...chart.draw(x, y));
  }

  /**
   * The first and the last step between the start of the drag, if any, and the pointer.
   * @param {Chart} chart
   * @param {number} pointer
   */
  #steps(chart, pointer) {
    const starts = chart.edges.slice(0, -1).map(this.#xScale(chart));
    const stepAt = (/** @type {number} */ pixel) =>
      Math.max(
        0,
        starts.findLastIndex((start) => start <= pixel),
      );
    return [stepAt(this.#dragStart ?? pointer), stepAt(pointer)].sort((a, b) => a - b);
  }

  /** @param {number | undefined} pointer */
  #point(pointer) {
    const chart = this.#chart;
    this.#pointer = pointer;
    this.#cursor.hidden = this.#tip.hidden = true;
    if (!chart || pointer === undefined) return;
    const [first, last] = this.#steps(chart, pointer);
    const [left, right] = [chart.edges[first], chart.edges[last + 1]].map(this.#xScale(chart));
    Object.assign(this.#cursor.style, { left: `${left}px`, width: `${right - left}px` });
    this.#cursor.hidden = false;
    if (first !== last) return;
    fill(this.#tip, ...chart.describe(first));
    this.#tip.hidden = false;
    const fitsRight = right + 12 + this.#tip.offsetWidth <= this.element.clientWidth;
    this.#tip.style.left = `${Math.max(0, fitsRight ? right + 12 : left - 12 - this.#tip.offsetWidth)}px`;
  }

  /** @param {number} pointer */
  #release(pointer) {
    const chart = this.#chart;
    if (chart && Math.abs(pointer - (this.#dragStart ?? pointer)) >= LEAST_DRAG_PIXELS)
      this.#zoom(chart, pointer);
    this.#dragStart = undefined;
    this.#point(pointer);
  }
}
