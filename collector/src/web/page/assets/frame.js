// What stands around every view: the tabs, the collector's state, the period and the warnings.

/** @import { Loaded, Route, View } from "./types.js" */
import { button, fill, html } from "./dom.js";
import { FilterBar } from "./filters.js";
import { span, time, zoneAndYear } from "./format.js";
import { Freshness } from "./freshness.js";
import { RangePicker } from "./range.js";
import { linkTo } from "./route.js";
import { canShow, saved, savedAnswer } from "./saved.js";
import { NoCollector, address, scope } from "./source.js";
import { themeButton } from "./theme.js";
import { welcome } from "./welcome.js";
import { empty, icon, notice } from "./widgets.js";

function tabs() {
  // Figures from saved snapshots or from a fleet have no activity and no ledger.
  const ofOneCollector = !saved || savedAnswer("status").collector.state !== "saved";
  /** @type {[view: string, name: string, isOffered: boolean][]} */
  const all = [
    ["", "Commands", true],
    ["callers", "Callers", !saved || "callers" in saved.answers],
    ["waits", "Waits", canShow("waits")],
    ["errors", "Errors", true],
    ["diff", "Changes", canShow("diff")],
    ["activity", "Activity", ofOneCollector],
    ["ledger", "Ledger", ofOneCollector],
  ];
  return all.filter(([, , isOffered]) => isOffered);
}

/**
 * If history has nothing of the period that was asked for: that period, and where history is.
 * @param {Loaded} loaded
 */
function outsideHistory({ answer: { window } }) {
  if (!window || window.since !== window.until) return undefined;
  const { asked_since: since, asked_until: until, since: edge } = window;
  const isEarlier = until && Date.parse(until) <= Date.parse(edge);
  return {
    asked:
      since && until
        ? span(since, until)
        : since
          ? `since ${time(since)}`
          : `until ${time(until ?? edge)}`,
    why: `History has nothing of this period: it ${isEarlier ? "begins" : "ends"} at ${time(edge)}.`,
  };
}

export class Frame {
  freshness = new Freshness();
  #tabs = html("nav");
  #download = html(
    "a",
    { class: "tool", title: "Download this report as one file", download: "cmdstat.html" },
    icon("download"),
  );
  #heading = html("div");
  #range = new RangePicker();
  #filters = new FilterBar();
  #controls = html(
    "div",
    { class: "stack" },
    html("div", { class: "heading" }, this.#heading, this.#range.element),
    this.#filters.element,
  );
  #notices = html("div", { id: "notices", role: "status" });
  #view = html("div", { id: "view" });
  #main = html("main", {}, this.#controls, this.#notices, this.#view);

  /** @param {(paused: boolean) => void} onPause */
  constructor(onPause) {
    const toggle = () => {
      const paused = (this.freshness.paused = !this.freshness.paused);
      pause.setAttribute("aria-pressed", String(paused));
      fill(pause, icon(paused ? "play" : "pause"));
      this.freshness.draw();
      onPause(paused);
    };
    const pause = button(
      { class: "tool", id: "pause", title: "Pause refreshing", "aria-pressed": "false" },
      toggle,
      icon("pause"),
    );
    const actions = html(
      "div",
      { class: "actions" },
      this.freshness.element,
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
   * @param {View} view
   */
  begin(route, view) {
    const links = tabs().map(([tab, name]) => {
      const isCurrent = tab === (route.view ?? "");
      return html("a", { href: linkTo({ view: tab }), "aria-current": isCurrent && "page" }, name);
    });
    fill(this.#tabs, ...links);
    this.#main.setAttribute("aria-busy", "true");
    this.#range.element.hidden = Boolean(saved) || !view.hasPeriod;
    this.#range.show(route, view);
    this.#filters.show(route, view.accepts, !saved || !(route.view || route.command));
    if (!saved) this.#download.href = address("report.html", { ...scope(route), sort: route.sort });
  }

  /**
   * @param {Route} route
   * @param {View} view
   * @param {Loaded} loaded
   */
  show(route, view, loaded) {
    const { answer, title, subtitle, period, values } = loaded;
    const { collector, warnings } = answer;
    const outside = outsideHistory(loaded);
    const asOf = saved || collector.state !== "live" ? `as of ${time(collector.taken_at)}` : "now";
    const when = period ? `${span(period.since, period.until)} ${zoneAndYear(period.until)}` : asOf;
    document.title = `${title} · cmdstat`;
    fill(this.#heading, html("h1", {}, title), html("p", {}, outside?.asked ?? subtitle ?? when));
    this.#controls.hidden = false;
    this.#range.show(route, view, outside ? undefined : period);
    this.#filters.offer(values ?? {});
    // The heading shows where a reset or the edge of a period has moved the start.
    const news = warnings.filter((warning) => !["reset", "window"].includes(warning.kind));
    fill(this.#notices, notice("warn", ...news.map((warning) => warning.message)));
    if (outside) fill(this.#view, html("div", { class: "card" }, empty(outside.why)));
    else if (this.#view.firstChild !== view.element) this.#view.replaceChildren(view.element);
    if (!outside) loaded.paint();
    this.#main.setAttribute("aria-busy", "false");
  }

  /**
   * @param {unknown} error
   * @param {boolean} keep The figures on the page are of this route, and may stay.
   */
  fail(error, keep) {
    const message = error instanceof Error ? error.message : String(error);
    const isFirstStart = error instanceof NoCollector && !keep;
    this.freshness.failed(isFirstStart ? "No collector" : keep ? "Out of date" : "No data", keep);
    this.#controls.hidden = isFirstStart;
    fill(this.#notices, !isFirstStart && notice("bad", message));
    if (!keep) {
      fill(this.#heading);
      fill(this.#view, isFirstStart && welcome(message));
    }
    this.#main.setAttribute("aria-busy", "false");
  }

  /** Whether the reader has selected text in the view, which a refresh would undo. */
  hasSelection() {
    const selection = getSelection();
    return Boolean(selection && !selection.isCollapsed && selection.containsNode(this.#view, true));
  }
}
