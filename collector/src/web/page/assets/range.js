// The control that chooses the period.

/** @import { Period, Route } from "./types.js" */
import { fill, html } from "./dom.js";
import { go } from "./route.js";
import { choices } from "./widgets.js";

const PRESETS = ["15m", "1h", "6h", "24h", "7d"];

/**
 * An instant as a `datetime-local` input holds it.
 * @param {string} instant
 */
function asLocal(instant) {
  const date = new Date(instant);
  return new Date(date.getTime() - date.getTimezoneOffset() * 60_000).toISOString().slice(0, 16);
}

export class RangePicker {
  #buttons = html("div");
  #since = html("input", { type: "datetime-local", required: true });
  #until = html("input", { type: "datetime-local" });
  #form = html(
    "form",
    { class: "card", hidden: true },
    html("label", {}, "From", this.#since),
    html("label", {}, "Until (empty is now)", this.#until),
    html("button", { class: "primary" }, "Apply"),
  );
  element = html("div", { class: "range", hidden: true }, this.#buttons, this.#form);

  constructor() {
    const instant = (/** @type {HTMLInputElement} */ { value }) =>
      value && new Date(value).toISOString().replace(".000", "");
    this.#since.addEventListener("input", () => (this.#until.min = this.#since.value));
    this.#form.addEventListener("submit", (event) => {
      event.preventDefault();
      this.#form.hidden = true;
      go({ since: instant(this.#since), until: instant(this.#until) });
    });
    addEventListener("keydown", ({ key }) => key === "Escape" && (this.#form.hidden = true));
    addEventListener(
      "pointerdown",
      (event) => event.composedPath().includes(this.element) || (this.#form.hidden = true),
    );
  }

  /**
   * @param {Route} route
   * @param {Period} [period] What the route came to.
   */
  show({ since = "", until }, period) {
    if (period && this.#form.hidden) {
      this.#until.min = this.#since.value = asLocal(period.since);
      this.#until.value = until ? asLocal(period.until) : "";
    }
    /** @type {[string, string][]} */
    const presets = PRESETS.map((preset) => [preset, preset]);
    const chosen = !until && ["", ...PRESETS].includes(since) ? since : "custom";
    const choose = (/** @type {string} */ value) => {
      this.#form.hidden = value !== "custom" || !this.#form.hidden;
      if (value !== "custom") go({ since: value, until: undefined });
    };
    fill(this.#buttons, choices([...presets, ["", "All"], ["custom", "Custom"]], chosen, choose));
  }
}
