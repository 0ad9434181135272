// Cards that last from one refresh to the next, so that their charts and menus stay in use.

/** @import { Layer } from "./charts.js" */
/** @import { Child } from "./dom.js" */
/** @import { Chart } from "./plot.js" */
/** @import { Heading } from "./widgets.js" */
import { fill, html } from "./dom.js";
import { Plot } from "./plot.js";
import { cardHeading, swatch } from "./widgets.js";

export class Panel {
  #header = html("header");
  #body = html("div");
  element;

  /** @param {Child} [lasting] Stands between the heading and the rest. */
  constructor(lasting) {
    this.element = html(
      "section",
      { class: "card", hidden: true },
      this.#header,
      lasting,
      this.#body,
    );
  }

  /**
   * @param {Heading} heading
   * @param {...Child} children
   */
  show(heading, ...children) {
    this.element.hidden = false;
    fill(this.#header, ...cardHeading(heading));
    fill(this.#body, ...children);
  }

  hide() {
    this.element.hidden = true;
    fill(this.#header);
    fill(this.#body);
  }
}

export class ChartPanel {
  #plot = new Plot();
  #panel = new Panel(this.#plot.element);
  element = this.#panel.element;

  /**
   * @param {Heading} heading
   * @param {Chart | string} chart A chart, or why there is none.
   * @param {Layer[]} layers Those that the legend names.
   */
  show(heading, chart, layers = []) {
    const keys = layers.map(({ name, paint }) => html("span", {}, swatch(paint), name));
    const hasLegend = keys.length > 0 && typeof chart !== "string";
    this.#panel.show(heading, hasLegend && html("div", { class: "legend" }, ...keys));
    this.#plot.show(chart);
  }

  hide() {
    this.#panel.hide();
    this.#plot.show("");
  }
}
