// Shows the view that the address names, and keeps it fresh.

import { activityView } from "./activity.js";
import { commandView } from "./command.js";
import { Frame } from "./frame.js";
import { ledgerView } from "./ledger.js";
import { overview } from "./overview.js";
import { currentRoute } from "./route.js";
import { saved } from "./source.js";

const REFRESH_MS = 2000;
/** An open page keeps the server busy for no more than one part in so many of the time. */
const REST_FACTOR = 20;

const views = {
  overview: overview(),
  command: commandView(),
  activity: activityView(),
  ledger: ledgerView(),
};
const page = new Frame(refresh);
let timer = 0;
/** Counts the loads, so that a slow answer cannot overwrite a later one. */
let latest = 0;
/** @type {{ hash?: string, view?: unknown }} */
let shown = {};
let pressed = false;

async function refresh() {
  clearTimeout(timer);
  const [turn, route, { hash }, began] = [++latest, currentRoute(), location, performance.now()];
  const named = route.view === "activity" || route.view === "ledger" ? route.view : undefined;
  const view = views[named ?? (route.command ? "command" : "overview")];
  if (hash !== shown.hash) page.begin(route);
  try {
    const loaded = await view.load(route);
    if (turn !== latest) return;
    // To replace what is being clicked would lose the click.
    if (hash !== shown.hash || !pressed) {
      page.show(route, view.element, loaded);
      loaded.paint();
    }
    if (view !== shown.view) scrollTo(0, 0);
    shown = { hash, view };
  } catch (error) {
    if (turn !== latest) return;
    page.fail(error instanceof Error ? error.message : String(error), hash === shown.hash);
    if (hash !== shown.hash) shown = {};
  }
  if (!saved)
    timer = setTimeout(
      refreshUnlessBusy,
      Math.min(60_000, Math.max(REFRESH_MS, REST_FACTOR * (performance.now() - began))),
    );
}

function refreshUnlessBusy() {
  if (page.paused) return;
  if (document.hidden || getSelection()?.type === "Range")
    timer = setTimeout(refreshUnlessBusy, REFRESH_MS / 4);
  else refresh();
}

addEventListener("hashchange", refresh);
addEventListener("pointerdown", (event) => (pressed = event.button === 0));
for (const end of ["pointerup", "pointercancel", "blur"])
  addEventListener(end, () => (pressed = false));
refresh();
