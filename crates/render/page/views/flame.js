// The flame graph: a click selects, a double click zooms.

import { changedTree, comparing } from "../comparison.js";
import { hasStacks } from "../context.js";
import { describeChange, percent } from "../format.js";
import { describeWeight, dim, legend, placeOf } from "../parts/cells.js";
import { blank, button, fill, html } from "../parts/dom.js";
import { comparisonSwitch, directionSwitch } from "../parts/switches.js";
import { ending, follow, pathOf } from "../sums/branches.js";
import { FRAME_HEIGHT, nameOf, paintFrames, placeFrames } from "./flame-paint.js";

/** @import { Context, View } from "../context.js" */
/** @import { Branch } from "../sums/branches.js" */
/** @import { Box } from "./flame-paint.js" */

/** Rows are placed this far below the last in sight, so that there is something to scroll to. */
const ROWS_AHEAD = 12;
const TOOLTIP_OFFSET = 14;
/** @type {[string, string][]} */
const KINDS = [
  ["frame", "program"],
  ["frame-library", "library"],
  ["frame-kernel", "kernel"],
];

class Flame {
  /** @param {Context} context */
  constructor(context) {
    this.context = context;
    /** @type {Box[][]} */
    this.rows = [];
    /** The path of the frame that the arrow keys move from. @type {number[]} */
    this.cursor = [];
    const comparison = comparisonSwitch(context);
    this.switches = [directionSwitch(context), comparison];
    this.unzoom = button("", () => context.store.go({ zoom: [] }), "Reset zoom");
    this.remarks = html("span", "remarks");
    this.canvas = html("canvas", {
      role: "img",
      "aria-label": "Flame graph. The call tree has the same as text.",
    });
    this.sheet = html("div", "sheet", this.canvas);
    this.scroller = html("div", { class: "scroller", tabindex: 0 }, this.sheet);
    this.tooltip = html("div", { class: "tooltip", role: "tooltip", hidden: "hidden" });
    const tools = html(
      "div",
      "tools",
      ...this.switches.map(({ element }) => element),
      this.unzoom,
      this.remarks,
    );
    this.element = html("div", "flame", tools, comparison.gaps, this.scroller, this.tooltip);
    this.scroller.addEventListener("scroll", () => this.paint());
    this.scroller.addEventListener("keydown", (event) => this.onKey(event));
    this.canvas.addEventListener("mousemove", (event) => this.explain(event));
    this.canvas.addEventListener("mouseleave", () => (this.tooltip.hidden = true));
    this.canvas.addEventListener("click", (event) => {
      const branch = this.branchAt(event);
      if (branch && event.detail === 2) context.store.go({ zoom: pathOf(branch) });
      else this.select(branch, "go");
    });
  }

  root() {
    const { context } = this;
    const { sums, state } = context;
    const { found } = comparing(context);
    const paths = state.inverted ? found?.invertedTree : found?.tree;
    if (!found || !paths) return sums.callTree(context.measure, state.inverted);
    return sums.filtered.get(["changes", found.metric, state.state, state.inverted], () =>
      changedTree(context, found, paths),
    );
  }

  draw() {
    const { state, measure } = this.context;
    this.switches.forEach(({ draw }) => draw());
    this.unzoom.hidden = state.zoom.length === 0;
    this.tooltip.hidden = true;
    const key = this.root().change
      ? legend([
          ["more", "more"],
          ["less", "less"],
          ["plain", "within noise"],
        ])
      : legend(measure.total.waiting > 0 ? [...KINDS, ["frame-waiting", "off CPU"]] : KINDS);
    const hint = state.compare ? "" : "Double-click a frame to zoom";
    fill(this.remarks, [dim(state.search ? this.matched() : hint), key]);
    this.paint();
  }

  matched() {
    const { sums, profile, measure, state } = this.context;
    const tally = sums.byFrame(["search", state.search], () => {
      const matches = this.context.matcher();
      const found = profile.functions.map(({ name }) => (matches(name) ? 0 : -1));
      return { keys: profile.frames.function.map((id) => found[id]), size: 1 };
    });
    const [cost] = tally.sum(measure);
    return cost ? `Matches: ${describeWeight(measure, cost.inclusive)}` : "No match";
  }

  paint() {
    const { scrollTop: top, clientHeight: height } = this.scroller;
    const [root, width] = [this.root(), this.sheet.clientWidth];
    const zoomed = follow(root, this.context.state.zoom);
    this.rows = placeFrames(zoomed, width, (top + height) / FRAME_HEIGHT + ROWS_AHEAD);
    this.sheet.style.height = `${Math.max(this.rows.length * FRAME_HEIGHT, height)}px`;
    const sight = { top, height, zoomDepth: pathOf(zoomed).length, cursor: follow(root, this.cursor) };
    paintFrames(this.context, blank(this.canvas, width, height), this.rows, sight);
  }

  /** @param {MouseEvent} event */
  branchAt({ offsetX, offsetY }) {
    const row = this.rows[Math.floor((offsetY + this.scroller.scrollTop) / FRAME_HEIGHT)];
    return row?.find(({ x, width }) => offsetX >= x && offsetX < x + width)?.branch;
  }

  /**
   * @param {Branch | undefined} branch
   * @param {"go" | "adjust"} how
   */
  select(branch, how) {
    this.cursor = branch ? pathOf(branch) : [];
    this.context.store[how]({
      selection: branch && branch.function >= 0 ? { by: "function", key: branch.function } : null,
    });
  }

  /** @param {MouseEvent} event */
  explain(event) {
    const { context, tooltip } = this;
    const { measure, profile, state } = context;
    const branch = this.branchAt(event);
    tooltip.hidden = !branch;
    if (!branch) return;
    const subject = nameOf(context, branch);
    const { weight, change } = branch;
    /** @type {[string, number][]} */
    const parts = change
      ? []
      : [
          ["self", state.inverted ? 0 : ending(branch)],
          ["off CPU", weight.waiting],
        ];
    const details = parts
      .filter(([, value]) => value > 0)
      .map(([name, value]) => ` · ${name} ${percent(measure.fraction(value))}`);
    fill(tooltip, [
      html("strong", "", subject.name),
      html(
        "div",
        "",
        change ? describeChange(change, measure.metric.unit) : describeWeight(measure, weight),
        ...details,
      ),
      html(
        "div",
        "dim",
        [profile.modules[subject.module], placeOf(context, subject)].filter(Boolean).join(" · "),
      ),
    ]);
    const below = event.clientY + TOOLTIP_OFFSET;
    tooltip.style.left = `${Math.min(event.clientX + TOOLTIP_OFFSET, innerWidth - tooltip.offsetWidth - TOOLTIP_OFFSET)}px`;
    tooltip.style.top = `${below + tooltip.offsetHeight < innerHeight ? below : event.clientY - tooltip.offsetHeight - TOOLTIP_OFFSET}px`;
  }

  /** @param {KeyboardEvent} event */
  onKey(event) {
    const branch = follow(this.root(), this.cursor);
    const path = pathOf(branch);
    if (event.key === "Enter") return this.context.store.go({ zoom: path });
    const row = this.rows[path.length]?.map((box) => box.branch) ?? [];
    /** @type {Record<string, Branch | null | undefined>} */
    const moves = {
      ArrowUp: branch.parent,
      ArrowDown: this.rows[path.length + 1]?.find((box) => box.branch.parent === branch)?.branch,
      ArrowLeft: row[row.indexOf(branch) - 1],
      ArrowRight: row[row.indexOf(branch) + 1],
    };
    if (!(event.key in moves) || event.altKey) return;
    event.preventDefault();
    const next = moves[event.key];
    if (!next) return;
    const { scroller } = this;
    const y = pathOf(next).length * FRAME_HEIGHT;
    scroller.scrollTop = Math.min(Math.max(scroller.scrollTop, y + FRAME_HEIGHT - scroller.clientHeight), y);
    this.select(next, "adjust");
  }
}

/** @type {View} */
export const flame = {
  id: "flame",
  title: "Flame graph",
  searches: true,
  needsStacks: true,
  fits: hasStacks,
  create: (context) => new Flame(context),
};
