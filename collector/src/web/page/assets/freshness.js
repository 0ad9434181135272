// Says whether the figures on the page are live, and how old they are.

/** @import { Origin } from "./types.js" */
import { fill, html } from "./dom.js";
import { duration } from "./format.js";
import { saved } from "./saved.js";
import { badge } from "./widgets.js";

/** Older figures are not called live. */
const LIVE_MS = 8000;

export class Freshness {
  paused = false;
  #state = html("span", { id: "state" });
  #age = html("span", { id: "age", class: "muted" });
  element = html("span", { class: "freshness" }, this.#age, this.#state);
  /** When the figures on the page were true, on the browser's clock. @type {number | undefined} */
  #trueAt;
  /** What the last answer said of the collector, or else what went wrong. */
  #condition = "";
  #failure = "";
  #isHeld = false;

  constructor() {
    if (!saved) setInterval(() => this.draw(), 1000);
  }

  /**
   * @param {Origin} collector
   * @param {number} askedAt
   * @param {boolean} isHeld The answer is not shown, so that text stays selected.
   */
  answered(collector, askedAt, isHeld) {
    [this.#condition, this.#failure, this.#isHeld] = [collector.state, "", isHeld];
    if (!isHeld) this.#trueAt = askedAt - collector.age_ms;
    this.draw();
  }

  /**
   * @param {string} failure
   * @param {boolean} figuresStay
   */
  failed(failure, figuresStay) {
    this.#failure = failure;
    if (!figuresStay) this.#trueAt = undefined;
    this.draw();
  }

  /**
   * @param {number} ageMs
   * @returns {[words: string, tone: string]}
   */
  #verdict(ageMs) {
    if (this.paused) return ["Paused", "muted"];
    if (this.#failure) return [this.#failure, this.#trueAt ? "bad" : "muted"];
    if (!this.#condition) return ["Loading", "muted"];
    if (this.#condition !== "live") return [`Collector ${this.#condition}`, "bad"];
    if (this.#isHeld) return ["Text selected", "warn"];
    return ageMs > LIVE_MS ? ["Behind", "warn"] : ["Live", "good"];
  }

  draw() {
    if (saved) return fill(this.#state, badge("Saved report"));
    if (this.#condition === "imported" && !this.#failure) {
      fill(this.#age);
      return fill(this.#state, badge("Imported logs"));
    }
    const ageMs = Math.max(0, Date.now() - (this.#trueAt ?? Infinity));
    const [words, tone] = this.#verdict(ageMs);
    const age = ageMs < 59_500 ? `${Math.round(ageMs / 1000)} s` : duration(ageMs);
    fill(this.#state, badge(words, `state ${tone}`));
    fill(this.#age, this.#trueAt !== undefined && `${age} old`);
  }
}
