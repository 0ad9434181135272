// What stands around every view: the tabs, the collector's state, the period and the warnings.

/** @import { Answer, Period, Route } from "./types.js" */
import { button, fill, html } from "./dom.js";
import { span, time, zoneAndYear } from "./format.js";
import { RangePicker } from "./range.js";
import { linkTo } from "./route.js";
import { address, saved, scope } from "./source.js";
import { themeButton } from "./theme.js";
import { badge, icon } from "./widgets.js";

const TABS = [
  ["", "Commands"],
  ["activity", "Activity"],
  ["ledger", "Ledger"],
];

/**
 * @param {string} tone
 * @param {string[]} messages
 */
function notice(tone, messages) {
  const lines = messages.map((message) =>
    html(
      "p",
      {},
      ...message.split("`").map((part, at) => (at % 2 ? html("code", {}, part) : part)),
    ),
  );
  return lines.length > 0 && html("div", { class: `notice ${tone}` }, ...lines);
}

export class Frame {
  paused = false;
  #tabs = html("nav");
  #state = html("span", { id: "state" });
  #download = html(
    "a",
    { class: "tool", title: "Download this report as one file", download: "cmdstat.html" },
    icon("download"),
  );
  #heading = html("div");
  #range = new RangePicker();
  #notices = html("div", { id: "notices", role: "status" });
  #view = html("div");
  #main = html(
    "main",
    {},
    html("div", { class: "heading" }, this.#heading, this.#range.element),
    this.#notices,
    this.#view,
  );

  /** @param {() => void} onPause */
  constructor(onPause) {
    const toggle = () => {
      this.paused = !this.paused;
      pause.setAttribute("aria-pressed", String(this.paused));
      fill(pause, icon(this.paused ? "play" : "pause"));
      onPause();
    };
    const pause = button(
      { class: "tool", id: "pause", title: "Pause refreshing", "aria-pressed": "false" },
      toggle,
      icon("pause"),
    );
    const actions = html(
      "div",
      { class: "actions" },
      this.#state,
      !saved && pause,
      !saved && this.#download,
      themeButton(),
    );
    const brand = html("a", { class: "brand", href: "#" }, icon("brand"), "cmdstat");
    document.body.append(
      html("header", { class: "top" }, html("div", {}, brand, this.#tabs, actions)),
      this.#main,
    );
  }

  /**
   * Shows at once what needs no answer.
   * @param {Route} route
   */
  begin(route) {
    const tab = (/** @type {string[]} */ [view, name]) =>
      html(
        "a",
        { href: linkTo({ view }), "aria-current": view === (route.view ?? "") && "page" },
        name,
      );
    // Figures from saved snapshots or from a fleet have no activity and no ledger.
    const ofOneCollector = saved?.status.collector.state !== "saved";
    fill(this.#tabs, ...TABS.slice(0, ofOneCollector ? undefined : 1).map(tab));
    this.#main.setAttribute("aria-busy", "true");
    this.#range.element.hidden = Boolean(saved || route.view);
    this.#range.show(route);
    if (!saved)
      this.#download.href = address("report.html", {
        ...scope(route),
        match: route.match,
        sort: route.sort,
      });
  }

  /**
   * @param {Route} route
   * @param {HTMLElement} view
   * @param {{ answer: Answer, title: string, period?: Period }} loaded
   */
  show(route, view, { answer: { collector, warnings }, title, period }) {
    const live = collector.state === "live";
    const asOf = saved || !live ? `as of ${time(collector.taken_at)}` : "now";
    const when = period ? `${span(period.since, period.until)} ${zoneAndYear(period.until)}` : asOf;
    document.title = `${title} · cmdstat`;
    fill(
      this.#heading,
      html("h1", {}, title),
      html("p", {}, route.view === "ledger" ? `since ${time(collector.since)}` : when),
    );
    this.#range.show(route, period);
    if (saved) fill(this.#state, badge("Saved report"));
    else if (this.paused) fill(this.#state, badge("Paused", "state muted"));
    else
      fill(
        this.#state,
        badge(live ? "Live" : `Collector ${collector.state}`, `state ${live ? "good" : "bad"}`),
      );
    // The heading shows where a reset or the edge of a period has moved the start.
    fill(
      this.#notices,
      notice(
        "warn",
        warnings
          .filter((warning) => !["reset", "window"].includes(warning.kind))
          .map((warning) => warning.message),
      ),
    );
    if (this.#view.firstChild !== view) this.#view.replaceChildren(view);
    this.#main.setAttribute("aria-busy", "false");
  }

  /**
   * @param {string} message
   * @param {boolean} keep The figures on the page are of this route, and may stay.
   */
  fail(message, keep) {
    fill(this.#state, badge(keep ? "Out of date" : "No data", "state bad"));
    fill(this.#notices, notice("bad", [message]));
    if (!keep) [this.#view, this.#heading].forEach((part) => fill(part));
    this.#main.setAttribute("aria-busy", "false");
  }
}
