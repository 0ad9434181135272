// The search box, and the filters that the view applies, each with a button that takes it off.

/** @import { Route, Values } from "./types.js" */
import { button, fill, html } from "./dom.js";
import { ACCEPTS, dimensionOf, filterName, filtersOf, fromApi, given, go } from "./route.js";
import { saved } from "./saved.js";
import { choices } from "./widgets.js";

const TYPING_PAUSE_MS = 200;

/**
 * @param {[name: string, value: string]} filter
 * @param {boolean} isFixed
 */
function chip([name, value], isFixed) {
  const dimension = dimensionOf(name);
  const label = `Remove the filter on ${dimension}`;
  return html(
    "span",
    { class: "chip", title: isFixed && "This report was made with this filter" },
    html("span", { class: "muted" }, `${dimension} `),
    html("b", {}, value || "(none)"),
    !isFixed && button({ "aria-label": label, title: label }, () => go({ [name]: undefined }), "×"),
  );
}

/**
 * Requests hold their statements, so a view shows the one or the other.
 * @param {boolean} showsRequests
 */
export function kindChooser(showsRequests) {
  const chosen = showsRequests ? "http" : "";
  return choices(
    [
      ["", "Statements"],
      ["http", "Requests"],
    ],
    chosen,
    (dialect) => go({ dialect }),
  );
}

export class FilterBar {
  #search = html("input", {
    type: "search",
    placeholder: "Search, or paste a statement",
    "aria-label": "Search commands",
  });
  #menu = html("select", { "aria-label": "Add a filter", hidden: true });
  #chips = html("div", { class: "chips" });
  element = html("div", { class: "filters", hidden: true }, this.#search, this.#menu, this.#chips);
  /** The filter of each option. Its text is not its value if that has control characters. @type {Route[]} */
  #options = [];
  #typing = 0;

  constructor() {
    this.#search.addEventListener("input", () => {
      clearTimeout(this.#typing);
      this.#typing = setTimeout(() => {
        this.#typing = 0;
        go({ search: this.#search.value }, { passing: true });
      }, TYPING_PAUSE_MS);
    });
    this.#menu.addEventListener("change", () => {
      go(this.#options[this.#menu.selectedIndex]);
      this.#menu.selectedIndex = 0;
    });
  }

  /**
   * @param {Route} route
   * @param {(name: string) => boolean} accepts The filters that the view applies.
   * @param {boolean} canChange Whether it applies the route's. In a file, most views cannot.
   */
  show(route, accepts, canChange) {
    // A file may have filters on figures that the page has no control for.
    const fixed = (saved?.filters ?? [])
      .map(fromApi)
      .filter(([name]) => accepts(name) || (accepts("error") && !ACCEPTS.events(name)));
    const own = canChange ? given(filtersOf(route, accepts)) : [];
    fill(
      this.#chips,
      ...fixed.map((filter) => chip(filter, true)),
      ...own.filter(([name]) => name !== "search").map((filter) => chip(filter, false)),
    );
    this.#search.hidden = !canChange || !accepts("search");
    if (!this.#typing) this.#search.value = route.search ?? "";
    this.#fit();
  }

  /** @param {Values} values What there is to filter by. */
  offer(values) {
    // To replace the options would close the menu in the reader's hand.
    if (document.activeElement === this.#menu) return;
    const offered = Object.entries(saved ? {} : values).filter(
      ([dimension, known]) => known.length > (filterName(dimension) === dimension ? 1 : 0),
    );
    this.#options = [{}];
    const groups = offered.map(([dimension, known]) => {
      const sorted = known.toSorted();
      this.#options.push(...sorted.map((value) => ({ [filterName(dimension)]: value })));
      const options = sorted.map((value) => html("option", {}, value));
      return html("optgroup", { label: dimension }, ...options);
    });
    fill(this.#menu, html("option", {}, "Add a filter"), ...groups);
    this.#menu.hidden = groups.length === 0;
    this.#fit();
  }

  #fit() {
    this.element.hidden = this.#search.hidden && this.#menu.hidden && !this.#chips.firstChild;
  }
}
