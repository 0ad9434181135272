// The control that chooses the period.

/** @import { Period, Route, View } from "./types.js" */
import { fill, html } from "./dom.js";
import { go } from "./route.js";
import { choices } from "./widgets.js";

const PRESETS = ["15m", "1h", "6h", "24h", "7d"];

/**
 * An instant as a `datetime-local` input holds it.
 * @param {string | number} instant
 */
export function asLocal(instant) {
  const date = new Date(instant);
  return new Date(date.getTime() - date.getTimezoneOffset() * 60_000).toISOString().slice(0, 19);
}

/**
 * The reverse.
 * @param {HTMLInputElement} input
 */
export function asInstant({ value }) {
  return value && new Date(value).toISOString().replace(".000", "");
}

export class RangePicker {
  #buttons = html("div");
  #since = html("input", { type: "datetime-local", step: 1, required: true });
  #until = html("input", { type: "datetime-local", step: 1 });
  #form = html(
    "form",
    { class: "card", hidden: true },
    html("label", {}, "From", this.#since),
    html("label", {}, "Until (empty is now)", this.#until),
    html("button", { class: "primary" }, "Apply"),
  );
  element = html("div", { class: "range", hidden: true }, this.#buttons, this.#form);

  constructor() {
    this.#since.addEventListener("input", () => (this.#until.min = this.#since.value));
    this.#form.addEventListener("submit", (event) => {
      event.preventDefault();
      this.#form.hidden = true;
      go({ since: asInstant(this.#since), until: asInstant(this.#until) });
    });
    addEventListener("keydown", ({ key }) => key === "Escape" && (this.#form.hidden = true));
    addEventListener(
      "pointerdown",
      (event) => event.composedPath().includes(this.element) || (this.#form.hidden = true),
    );
  }

  /**
   * @param {Route} route
   * @param {View} view
   * @param {Period} [period] What the route came to.
   */
  show({ since = "", until }, { withoutPeriod = "All" }, period) {
    // What was typed or dragged stays as it is, whatever part of it history has.
    const [from, to] = [
      Date.parse(since) || period?.since,
      until && (Date.parse(until) || period?.until),
    ];
    if (from && this.#form.hidden) {
      this.#until.min = this.#since.value = asLocal(from);
      this.#until.value = to ? asLocal(to) : "";
    }
    /** @type {[string, string][]} */
    const presets = PRESETS.map((preset) => [preset, preset]);
    const chosen = !until && ["", ...PRESETS].includes(since) ? since : "custom";
    const choose = (/** @type {string} */ value) => {
      this.#form.hidden = value !== "custom" || !this.#form.hidden;
      if (value !== "custom") go({ since: value, until: undefined });
    };
    fill(
      this.#buttons,
      choices([...presets, ["", withoutPeriod], ["custom", "Custom"]], chosen, choose),
    );
  }
}
