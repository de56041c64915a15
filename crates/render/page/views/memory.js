// Memory over time, who held it at one moment, and the sizes that were asked for.

import { count, duration, quantity } from "../format.js";
import { calledBy, dim, figure, legend, shareBar } from "../parts/cells.js";
import { button, fill, html, sized } from "../parts/dom.js";
import { List } from "../parts/list.js";
import { mainCallers } from "../sums/branches.js";
import { drawChart, linesOf, siteLook, spanOf } from "./memory-chart.js";

/** @import { Context, View } from "../context.js" */
/** @import { Profile } from "../data.js" */
/** @import { Branch } from "../sums/branches.js" */
/** @import { Measure } from "../sums/measure.js" */
/** @import { Series } from "../sums/holdings.js" */

/** @param {number} value */
const bytes = (value) => quantity(value, "bytes");

/**
 * The histogram of sizes, by the number of allocations and by their bytes.
 * @param {Profile} profile
 */
function sizeList({ sizes }) {
  /** @type {Map<number, number[]>} */
  const classes = new Map();
  for (const [bound, ...amounts] of sizes.toSorted(([a], [b]) => a - b))
    classes.set(
      bound,
      amounts.map((amount, at) => amount + (classes.get(bound)?.[at] ?? 0)),
    );
  const most = [0, 1].map((at) => [...classes.values()].reduce((most, next) => Math.max(most, next[at]), 1));
  /** @type {List<[number, number[]]>} */
  const list = new List({
    name: "Sizes",
    cells: ([bound, amounts]) => [
      figure(`≤ ${bytes(bound)}`),
      ...amounts.flatMap((amount, at) => [
        figure([count, bytes][at](amount)),
        sized(html("span", "bar", html("i", "running")), { share: amount / most[at], off: 0 }),
      ]),
    ],
  });
  list.headings(["Size", "Allocations", "", "Bytes", "of the whole run"]);
  list.element.hidden = classes.size === 0;
  return { element: list.element, draw: () => list.show([...classes], list.active) };
}

class Memory {
  /** @param {Context} context */
  constructor(context) {
    this.context = context;
    /** What the chart was last drawn for. @type {{series?: Series, width?: number}} */
    this.drawn = {};
    /** @type {{series: Series, measure: Measure} | undefined} */
    this.shown = undefined;
    this.cursor = html("div", "cursor");
    this.chart = html("div", {
      class: "chart",
      tabindex: 0,
      role: "slider",
      "aria-label": "Memory over time",
    });
    this.chart.addEventListener("pointerdown", (event) => this.point(event, "go"));
    this.chart.addEventListener("pointermove", (event) => event.buttons === 1 && this.point(event, "adjust"));
    this.chart.addEventListener("keydown", (event) => this.onKey(event));
    this.figures = html("span", { class: "figures", role: "status" });
    this.key = html("span", "remarks");
    /** @type {List<Branch>} */
    this.holders = new List({
      name: "Holders",
      empty: "Nothing is held at this moment.",
      cells: (leaf) => this.cells(leaf),
      move: (leaf, byKey) =>
        context.store[byKey ? "adjust" : "go"]({ selection: { by: "function", key: leaf.function } }),
      open: () => context.store.go({ view: "butterfly" }),
    });
    this.holders.headings(["Share", "Held", "Allocated in"]);
    this.sizes = sizeList(context.profile);
    const toPeak = button("", () => context.store.go({ moment: -1 }), "Peak");
    this.tools = html("div", "tools", toPeak, this.figures, this.key);
    this.element = html(
      "div",
      "memory",
      this.tools,
      this.chart,
      html("div", "lists", this.holders.element, this.sizes.element),
    );
  }

  get series() {
    return this.context.sums.memory(this.context.state);
  }

  /** The position of the chosen moment in the series. */
  get position() {
    const at = this.series.snapshots.indexOf(this.context.state.moment);
    return at < 0 ? this.series.peak : at;
  }

  /**
   * Chooses the snapshot nearest to the pointer.
   * @param {PointerEvent} event
   * @param {"go" | "adjust"} step
   */
  point({ clientX }, step) {
    const { series, context } = this;
    const [{ left, width }, [start, end]] = [this.chart.getBoundingClientRect(), spanOf(series)];
    const time = start + ((clientX - left) / width) * (end - start);
    const distance = (/** @type {number} */ at) => Math.abs(context.profile.memory.time[at] - time);
    context.store[step]({
      moment: series.snapshots.reduce((best, at) => (distance(at) < distance(best) ? at : best)),
    });
  }

  /** @param {KeyboardEvent} event */
  onKey(event) {
    const { position, series } = this;
    /** @type {Record<string, number>} */
    const targets = {
      ArrowLeft: position - 1,
      ArrowRight: position + 1,
      Home: 0,
      End: series.snapshots.length - 1,
    };
    const moment = series.snapshots[targets[event.key]];
    if (moment === undefined || event.altKey) return;
    event.preventDefault();
    this.context.store.adjust({ moment });
  }

  /** @param {Branch} leaf */
  cells(leaf) {
    if (!this.shown) return [];
    const { series, measure } = this.shown;
    const path = calledBy(this.context, leaf.function, mainCallers(leaf));
    const swatch = html("i", `swatch ${siteLook(series, leaf.function)}`);
    return [shareBar(measure, leaf.weight), figure(bytes(leaf.extent)), html("span", "", swatch, path)];
  }

  draw() {
    const { series, chart, context } = this;
    this.sizes.draw();
    this.tools.hidden = chart.hidden = this.holders.element.hidden = series.snapshots.length === 0;
    if (chart.hidden) return;
    const [{ position }, width, [start, end], lines] = [
      this,
      chart.clientWidth,
      spanOf(series),
      linesOf(series),
    ];
    if (this.drawn.series !== series || this.drawn.width !== width)
      fill(chart, [...drawChart(series, width), this.cursor]);
    this.drawn = { series, width };

    const snapshot = series.snapshots[position];
    const time = context.profile.memory.time[snapshot];
    sized(this.cursor, { at: (time - start) / (end - start) });
    const others = lines.map(({ name, values }) => ` · ${name} ${bytes(values[position])}`).join("");
    const moment = `At ${duration(time)}${position === series.peak ? ", the peak" : ""}: `;
    fill(this.figures, [moment, html("strong", "", `heap ${bytes(series.totals[position])}`), others]);
    [chart.ariaValueNow, chart.ariaValueText] = [String(position), this.figures.textContent];
    const narrowed = context.state.threads.length > 0 && dim("Stacks from which these threads allocated.");
    fill(this.key, [narrowed, legend(lines.map(({ look, name }) => [look, name]))]);

    const measure = series.measure(snapshot);
    const leaves = context.sums.grower.endingAt(measure, context.profile.memory.sites);
    this.shown = { series, measure };
    this.holders.show(
      leaves,
      leaves.findIndex((leaf) => leaf.function === context.selectedFunction),
    );
  }
}

/** @type {View} */
export const memory = {
  id: "memory",
  title: "Memory",
  fits: ({ memory, sizes }) => memory.time.length > 0 || sizes.length > 0,
  create: (context) => new Memory(context),
};
