// A command's plans: when each was in use, and two of them side by side.

/** @import { Column } from "./table.js" */
/** @import { Plan, Route } from "./types.js" */
import { figure, figureColumns } from "./columns.js";
import { button, html } from "./dom.js";
import { duration, plural, span } from "./format.js";
import { palette } from "./palette.js";
import { go } from "./route.js";
import { table } from "./table.js";
import { card, swatch } from "./widgets.js";

/** @param {Plan} plan */
function planName({ plan }) {
  return plan.slice(0, 8);
}

/** @param {Plan | undefined} plan */
function nodesOf(plan) {
  return (plan?.outline ?? "").split("\n");
}

/**
 * The outlines of plans beside each other. A node that the other plan lacks is marked.
 * @param {Plan[]} plans One or two.
 * @param {string[]} [titles]
 */
export function sideBySide(plans, titles = []) {
  const sides = plans.map((plan, at) => {
    const other = plans[1 - at]?.outline && nodesOf(plans[1 - at]).map((node) => node.trim());
    const nodes = nodesOf(plan).map((node) =>
      html(
        other && !other.includes(node.trim()) ? "mark" : "span",
        { "--depth": node.search(/\S|$/) },
        node.trim(),
      ),
    );
    const figures = `${plural(plan.calls, "call")} · mean ${duration(plan.mean_ms)} · p99 ${duration(plan.p99_ms)}`;
    return html(
      "figure",
      { class: "plan" },
      html(
        "figcaption",
        {},
        html("b", {}, `${titles[at] ?? "Plan"} ${planName(plan)} `),
        html("span", { class: "muted" }, figures),
      ),
      plan.outline
        ? html("code", {}, ...nodes)
        : html("p", { class: "muted" }, "Its outline is not known."),
    );
  });
  return html("div", { class: "plans" }, ...sides);
}

/**
 * A strip of the period, filled in the steps in which a plan ran.
 * @param {number[]} calls
 * @param {string} paint
 */
function usageStrip(calls, paint) {
  const steps = calls.map((inStep) =>
    html("span", { "--color": inStep > 0 && paint, "--share": `${100 / calls.length}%` }),
  );
  return html("span", { class: "split", "aria-hidden": "true" }, ...steps);
}

/**
 * @param {Plan[]} plans The one that ran last first.
 * @param {Route} route
 */
export function planCard(plans, route) {
  if (plans.length === 0) return null;
  const paint = palette(
    "plan",
    plans.map(({ plan }) => plan),
  );
  const named = (route.plans ?? "")
    .split(",")
    .flatMap((id) => plans.filter(({ plan }) => plan === id));
  const compared = named.length === 2 ? named : plans.slice(0, 2).toReversed();
  const compare = (/** @type {Plan} */ plan) =>
    compared.includes(plan)
      ? html("span", { class: "muted" }, "shown")
      : button(
          { class: "link", "data-key": plan.plan },
          () => go({ plans: `${compared[1].plan},${plan.plan}` }, { passing: true }),
          "Compare",
        );
  /** @type {Column<Plan>[]} */
  const columns = [
    {
      name: "Plan",
      kind: "wide name",
      cell: (plan) =>
        html(
          "span",
          { class: "command" },
          swatch(paint(plan.plan)),
          html("code", {}, planName(plan)),
        ),
    },
    { name: "In use", cell: (plan) => span(plan.first_seen, plan.last_seen) },
    {
      name: "Over the period",
      optional: true,
      cell: ({ plan, trend_calls: calls }) => calls && usageStrip(calls, paint(plan)),
    },
    ...figureColumns(["total", "calls", "mean", "p99"]),
    figure("Outline", (plan) => plans.length > 2 && compare(plan)),
  ];
  const heading = { title: "Plans", note: plans.length > 1 && "what differs is marked" };
  return card(heading, table(columns, plans), sideBySide(compared));
}
