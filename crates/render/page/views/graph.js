// The call graph. dwell lays it out for the whole run, and the weights follow the filters.

import { compact, counted, percent } from "../format.js";
import { describeWeight, dim } from "../parts/cells.js";
import { choice, fill, html, sized, svg } from "../parts/dom.js";

/** @import { Context, View } from "../context.js" */
/** @import { Graph } from "../data.js" */
/** @import { Cost } from "../sums/tally.js" */

const MARGIN = 16;
const THICKEST_LINE = 5;
/** From the top of a box or a label to the baselines of its text. */
const BASELINES = { name: 17, figures: 32, calls: 46, label: 11, count: 24 };

/**
 * Spreads small shares over more of a scale, since most shares are small.
 * @param {number} share
 */
const heatOf = (share) => share ** 0.6;

/**
 * @param {Graph["edges"][number]} edge
 * @param {{share: number, calls?: number, isMeasured: boolean}} weight
 * @param {boolean} touchesSelection
 */
function drawEdge({ curve, tip, label, direct }, { share, calls, isMeasured }, touchesSelection) {
  const [x, y] = curve[curve.length - 1];
  const corners = [0.5, -0.5].map((side) => [x + side * (tip[1] - y), y - side * (tip[0] - x)]);
  const group = svg(
    "g",
    `edge ${share > 0 || !isMeasured ? "" : "faded"} ${touchesSelection ? "chosen" : ""}`,
    svg("path", {
      d: `M${curve[0]}C${curve.slice(1).join(" ")}`,
      "stroke-width": 1 + (THICKEST_LINE - 1) * heatOf(share),
      "stroke-dasharray": direct ? undefined : "7 3",
    }),
    svg("polygon", { points: [tip, ...corners].join(" ") }),
    share > 0 && svg("text", { x: label[0], y: label[1] + BASELINES.label }, percent(share)),
    Boolean(calls) && svg("text", { x: label[0], y: label[1] + BASELINES.count }, `${compact(calls ?? 0)}×`),
  );
  return sized(group, { heat: heatOf(share) });
}

/**
 * @param {Context} context
 * @param {Graph["nodes"][number]} node
 * @param {Cost | undefined} cost
 */
function drawNode(context, { function: id, label, corner, size: [width, height] }, cost) {
  const { measure, profile, state } = context;
  const { name } = profile.functions[id];
  const [total, own] = [cost?.inclusive, cost?.own].map((weight) => measure.fraction(weight?.value ?? 0));
  const calls = context.calls({ by: "function", key: id });
  const isFaded = !cost || (state.search !== "" && !context.matcher()(name));
  const attributes = {
    class: `node ${isFaded ? "faded" : ""} ${id === context.selectedFunction ? "chosen" : ""}`,
    transform: `translate(${corner})`,
    role: "button",
    tabindex: 0,
    "data-function": id,
  };
  const group = svg(
    "g",
    attributes,
    svg("title", "", name, cost && `\n${describeWeight(measure, cost.inclusive)}`),
    svg("rect", { width, height, rx: 6 }),
    svg("text", { class: "name", x: width / 2, y: BASELINES.name }, label),
    svg(
      "text",
      { x: width / 2, y: BASELINES.figures },
      percent(total),
      own >= 0.0005 && ` · self ${percent(own)}`,
    ),
    calls > 0 && svg("text", { x: width / 2, y: BASELINES.calls }, counted(calls, "call")),
  );
  return sized(group, { heat: heatOf(total), own: heatOf(own) });
}

/**
 * @param {Context} context
 * @param {Graph} graph
 */
function drawGraph(context, graph) {
  const { sums, measure, selectedFunction } = context;
  const [nodes, edges] = [sums.rows(measure, "function"), sums.edges(measure, graph)].map(
    (costs) => new Map(costs.map((cost) => [cost.key, cost])),
  );
  const [width, height] = graph.size.map((length) => length + 2 * MARGIN);
  const lines = graph.edges.map((edge, at) => {
    const touches = [edge.from, edge.to].some((end) => graph.nodes[end].function === selectedFunction);
    const [cost, isMeasured] = [edges.get(at), edge.direct || measure.metric.hasStacks];
    return drawEdge(
      edge,
      { share: measure.fraction(cost?.inclusive.value ?? 0), calls: cost?.calls, isMeasured },
      touches,
    );
  });
  const boxes = graph.nodes.map((node) => drawNode(context, node, nodes.get(node.function)));
  // The first edges are the main ones, and lie on top.
  return svg(
    "svg",
    { width, height, viewBox: `${-MARGIN} ${-MARGIN} ${width} ${height}` },
    ...lines.reverse(),
    ...boxes,
  );
}

/** @type {View} */
export const graph = {
  id: "graph",
  title: "Call graph",
  searches: true,
  fits: (profile) => profile.metrics.some((metric) => metric.graph),
  create(context) {
    const { store } = context;
    const scroller = html("div", { class: "scroller", tabindex: 0 });
    const remarks = html("span", "remarks");
    /** @param {string} scale */
    const rescale = (scale) => {
      scroller.dataset.scale = scale;
      scales.show(scale);
    };
    const scales = choice(
      "Scale",
      [
        ["width", "Fit width"],
        ["all", "Fit all"],
        ["actual", "Actual size"],
      ],
      rescale,
    );
    rescale("width");
    /** @type {(event: Event, opens: boolean) => void} */
    const choose = ({ target }, opens) => {
      const id = /** @type {Element} */ (target).closest(".node")?.getAttribute("data-function");
      if (!id) return;
      store.go({ selection: { by: "function", key: Number(id) }, view: opens ? "butterfly" : "graph" });
      /** @type {SVGElement | null} */ (scroller.querySelector(".node.chosen"))?.focus({
        preventScroll: true,
      });
    };
    scroller.addEventListener("click", (event) => choose(event, event.detail === 2));
    scroller.addEventListener("keydown", (event) => event.key === "Enter" && choose(event, false));
    const draw = () => {
      const laid = context.measure.metric.graph;
      if (!laid) return;
      const all = counted(laid.nodes.length + laid.omitted, "function");
      fill(remarks, [
        dim(`${laid.nodes.length} of ${all}, chosen over the whole run. Dashed calls pass through others.`),
      ]);
      scroller.replaceChildren(drawGraph(context, laid));
    };
    return { element: html("div", "graph", html("div", "tools", scales.element, remarks), scroller), draw };
  },
};
