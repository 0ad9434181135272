// Who makes the load: each route, application or job with its totals.

/** @import { Column } from "./table.js" */
/** @import { Caller, Callers, Route, Values, View } from "./types.js" */
import { callerLink, figure, problemCount } from "./columns.js";
import { html } from "./dom.js";
import { capital, compact, count, duration } from "./format.js";
import { LoadPanel, loadPalette } from "./load.js";
import { Panel } from "./panel.js";
import { ACCEPTS, filterName, go } from "./route.js";
import { saved } from "./saved.js";
import { fetchCallers, fetchLoad } from "./source.js";
import { moreRows, rowLimit, table } from "./table.js";
import { badge, choices, empty, share, swatch } from "./widgets.js";

const FIRST_CALLERS = 50;
const USUAL_DIMENSIONS = ["route", "application", "job", "controller", "action"];

/**
 * The dimensions that commands can be told apart by, the most telling first.
 * @param {Values} [values]
 */
export function callerDimensions(values = {}) {
  const known = saved
    ? Object.keys(saved.answers.callers ?? {}).map((variant) => variant.replace("by=", ""))
    : Object.keys(values);
  const tags = known.filter((name) => filterName(name) !== name);
  const labels = ["service", "database", "user"].filter((name) => values[name]?.length > 1);
  return [...new Set([...USUAL_DIMENSIONS, ...tags, ...labels])].filter((name) =>
    known.includes(name),
  );
}

/**
 * @param {Callers} answer
 * @param {(value: string) => string} paint
 */
function callerTable({ by, callers, statements }, paint) {
  if (!callers.some(({ value }) => value))
    return empty(
      `No command has ${/^[aeio]/.test(by) ? "an" : "a"} ${by} here. An application comes with the connection; ` +
        "a route or a job comes as a tag, or in a comment such as `/*route='/cart'*/`.",
    );
  /** @type {(name: string, cell: Column<Caller>["cell"]) => Column<Caller>} */
  const ofStatements = (name, cell) => figure(name, (row) => row.statements.calls > 0 && cell(row));
  /** @type {typeof ofStatements} */
  const ofRequests = (name, cell) => figure(name, (row) => row.requests.calls > 0 && cell(row));
  /** @type {Column<Caller>[]} */
  const columns = [
    {
      name: capital(by),
      kind: "wide name",
      cell: ({ value, n_plus_ones: loops }) =>
        html(
          "span",
          { class: "command" },
          swatch(paint(value)),
          callerLink(by, value),
          loops > 0 && badge("likely N+1", "warn"),
        ),
    },
    ofStatements("Share of time", (row) =>
      share(row.statements.total_ms, statements.total_ms, paint(row.value)),
    ),
    ofStatements("In statements", (row) => duration(row.statements.total_ms)),
    ofStatements("Calls", (row) => count(row.statements.calls)),
    ofStatements("Errors", (row) => problemCount(row.statements.errors)),
    ofRequests("Requests", (row) => count(row.requests.calls)),
    ofRequests("Mean request", ({ requests }) => duration(requests.total_ms / requests.calls)),
    ofRequests(
      "Calls per request",
      (row) => row.statements.calls > 0 && compact(row.statements.calls / row.requests.calls),
    ),
  ];
  return table(columns, callers);
}

/** @returns {View} */
export function callersView() {
  const [chart, rows] = [new LoadPanel(), new Panel()];
  /** The dimension of a route that names none: the first that has any values. */
  let usual = callerDimensions()[0] ?? USUAL_DIMENSIONS[0];

  /** @param {Route} route */
  async function fetchBest(route) {
    const limit = rowLimit(route, FIRST_CALLERS);
    const answer = await fetchCallers(route, route.by ?? usual, limit);
    usual = callerDimensions(answer.values)[0] ?? usual;
    return route.by || answer.by === usual ? answer : fetchCallers(route, usual, limit);
  }

  return {
    element: html("div", { class: "stack" }, chart.element, rows.element),
    hasPeriod: true,
    accepts: ACCEPTS.events,
    async load(route) {
      const answer = await fetchBest(route);
      const { by, period, values } = answer;
      const load = await fetchLoad({ ...(!saved && route), stack: by, load: undefined });
      const paint = () => {
        const dimensions = callerDimensions(values);
        const chooser = choices(
          dimensions.map((name) => [name, capital(name)]),
          by,
          (name) => go({ by: name }),
        );
        chart.show(answer.callers.some(({ value }) => value) ? load : undefined, { stack: by });
        rows.show(
          {
            title: "Top callers",
            note: "most time in statements first",
            controls: [dimensions.length > 1 && chooser],
          },
          callerTable(answer, loadPalette(load, by)),
          moreRows(answer.omitted, "caller", FIRST_CALLERS),
        );
      };
      return { answer, title: "Callers", period, values, paint };
    },
  };
}
