// Failures by their code, over time, and by command.

/** @import { Column } from "./table.js" */
/** @import { Errors, View } from "./types.js" */
import { rateChart } from "./charts.js";
import { COMMAND_COLUMN, figure } from "./columns.js";
import { kindChooser } from "./filters.js";
import { fill, html } from "./dom.js";
import { count, errorWords, percent, sum } from "./format.js";
import { palette } from "./palette.js";
import { ChartPanel } from "./panel.js";
import { ACCEPTS, linkTo } from "./route.js";
import { canShow, saved } from "./saved.js";
import { fetchErrors } from "./source.js";
import { moreRows, rowLimit, table } from "./table.js";
import { card, empty, share, swatch } from "./widgets.js";

const FIRST_FAILURES = 50;

/**
 * A code with its name, which leads to the failures with that code.
 * @param {string} code
 * @param {string | null | undefined} name
 */
export function errorLink(code, name) {
  const href = !saved && code ? linkTo({ view: "errors", error: code }) : undefined;
  return html(href ? "a" : "span", { class: href && "link", href }, errorWords(code, name));
}

/**
 * @param {Errors} answer
 * @param {(code: string) => string} paint
 */
function errorParts({ errors, commands, omitted }, paint) {
  if (errors.length === 0) return [html("div", { class: "card" }, empty("No call failed."))];
  const all = sum(errors.map(({ calls }) => calls));
  /** @type {Column<Errors["errors"][0]>[]} */
  const codeColumns = [
    {
      name: "Code",
      kind: "wide name",
      cell: ({ code, name }) =>
        html("span", { class: "command" }, swatch(paint(code)), errorLink(code, name)),
    },
    figure("Share", ({ code, calls }) => share(calls, all, paint(code))),
    figure("Failed calls", ({ calls }) => count(calls)),
  ];
  /** @type {Column<Errors["commands"][0]>[]} */
  const commandColumns = [
    COMMAND_COLUMN,
    { name: "Code", cell: ({ code, name }) => errorLink(code, name) },
    figure("Failed calls", (row) => count(row.errors)),
    figure("Of its calls", (row) => percent(row.errors, row.calls)),
  ];
  return [
    card({ title: "By code" }, table(codeColumns, errors)),
    card(
      { title: "By command" },
      table(commandColumns, commands),
      moreRows(omitted, "row", FIRST_FAILURES),
    ),
  ];
}

/** @returns {View} */
export function errorsView() {
  const [kinds, chart, parts] = [html("div"), new ChartPanel(), html("div", { class: "stack" })];
  return {
    element: html("div", { class: "stack" }, kinds, chart.element, parts),
    hasPeriod: true,
    accepts: ACCEPTS.events,
    async load(route) {
      const answer = await fetchErrors(route, rowLimit(route, FIRST_FAILURES));
      const { trend, errors, period, values } = answer;
      const paint = () => {
        const colorOf = palette(
          "error",
          trend.lines.map((line) => line.name),
        );
        const layers = trend.lines.map(({ name: code, values }) => ({
          name: errorWords(code, errors.find((error) => error.code === code)?.name),
          paint: colorOf(code),
          values,
        }));
        const heading = { title: "Errors over time", note: "failed calls each second" };
        if (errors.length === 0 || (saved && trend.unavailable)) chart.hide();
        else chart.show(heading, rateChart("The rate of errors", trend, layers, "calls"), layers);
        const dialects = values?.dialect ?? [];
        const hasBoth = saved
          ? canShow("errors", { dialect: "http" })
          : dialects.includes("http") && dialects.length > 1;
        fill(kinds, hasBoth && kindChooser(route.dialect === "http"));
        fill(parts, ...errorParts(answer, colorOf));
      };
      return { answer, title: "Errors", period, values, paint };
    },
  };
}
