// Shows the view that the address names, and keeps it fresh.

/** @import { Route, View } from "./types.js" */
import { activityView } from "./activity.js";
import { callersView } from "./callers.js";
import { commandView } from "./command.js";
import { diffView } from "./diff.js";
import { errorsView } from "./errors.js";
import { Frame } from "./frame.js";
import { ledgerView } from "./ledger.js";
import { overview } from "./overview.js";
import { currentRoute } from "./route.js";
import { saved } from "./saved.js";
import { fitTables } from "./table.js";
import { waitsView } from "./waits.js";

const REFRESH_MS = 2000;
const LONGEST_REST_MS = 30_000;
/** While answers are slow, the page rests so many times as long as they take. */
const REST_FACTOR = 10;

const [commands, oneCommand] = [overview(), commandView()];
const views = new Map([
  ["callers", callersView()],
  ["waits", waitsView()],
  ["errors", errorsView()],
  ["diff", diffView()],
  ["activity", activityView()],
  ["ledger", ledgerView()],
]);
const page = new Frame((paused) => (paused ? stopRefreshing() : refresh()));
let timer = 0;
/** Counts the loads, so that a slow answer cannot overwrite a later one. */
let latest = 0;
/** @type {{ hash?: string, view?: View, command?: string, entry?: number }} */
let shown = {};
/** The address that the frame was last set for. @type {string | undefined} */
let begun;
let pressed = false;
let lastTookMs = 0;
/** How far each entry of the browser's history was scrolled. @type {Map<number | undefined, number>} */
const scrolled = new Map();

/** A name for the current entry of the browser's history. */
function historyEntry() {
  if (!history.state) history.replaceState(Math.random(), "");
  return history.state;
}

function stopRefreshing() {
  clearTimeout(timer);
  // A view that the reader has just asked for still comes.
  if (location.hash === shown.hash) latest++;
}

/**
 * Where the page should be scrolled to once it shows a route.
 * @param {Route} route
 * @param {View} view
 * @param {number} entry
 */
function scrollTarget(route, view, entry) {
  if (entry === shown.entry) return scrollY;
  const isSamePage = view === shown.view && route.command === shown.command;
  return scrolled.get(entry) ?? (isSamePage ? scrollY : 0);
}

async function refresh() {
  clearTimeout(timer);
  const [turn, route, { hash }, began] = [++latest, currentRoute(), location, Date.now()];
  const view = views.get(route.view ?? "") ?? (route.command ? oneCommand : commands);
  const [entry, isNew] = [historyEntry(), hash !== shown.hash];
  if (hash !== begun) page.begin(route, view);
  begun = hash;
  try {
    const loaded = await view.load(route);
    if (turn !== latest) return;
    const isHeld = !isNew && page.hasSelection();
    // To replace what is being clicked would lose the click.
    if (isNew || !pressed || isHeld)
      page.freshness.answered(loaded.answer.collector, began, isHeld);
    if (isNew || !(pressed || isHeld)) {
      const top = scrollTarget(route, view, entry);
      page.show(route, view, loaded);
      fitTables();
      if (top !== scrollY) scrollTo(0, top);
      shown = { hash, view, command: route.command, entry };
    }
  } catch (error) {
    if (turn !== latest) return;
    page.fail(error, !isNew);
    if (isNew) shown = {};
  }
  // One slow answer is no reason to slow down.
  const tookMs = Date.now() - began;
  const restMs = Math.min(LONGEST_REST_MS, REST_FACTOR * Math.min(tookMs, lastTookMs));
  lastTookMs = tookMs;
  if (!saved) timer = setTimeout(refreshIfWatched, Math.max(REFRESH_MS, restMs));
}

function refreshIfWatched() {
  if (!saved && !page.freshness.paused && !document.hidden) refresh();
}

history.scrollRestoration = "manual";
addEventListener("hashchange", () => {
  scrolled.set(shown.entry, scrollY);
  refresh();
});
addEventListener("resize", fitTables);
document.addEventListener("visibilitychange", refreshIfWatched);
addEventListener("pointerdown", (event) => (pressed = event.button === 0));
for (const end of ["pointerup", "pointercancel", "blur"])
  addEventListener(end, () => (pressed = false));
refresh();
