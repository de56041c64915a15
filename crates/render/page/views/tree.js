// The call tree, opened along its heavy paths.

import { hasStacks } from "../context.js";
import { quantity } from "../format.js";
import { dim, figure, label, shareBar, shareFigure } from "../parts/cells.js";
import { html, sized } from "../parts/dom.js";
import { List } from "../parts/list.js";
import { directionSwitch } from "../parts/switches.js";
import { ending } from "../sums/branches.js";

/** @import { Context, View } from "../context.js" */
/** @import { Branch } from "../sums/branches.js" */

/** @typedef {{branch: Branch, id: number, depth: number, open: boolean}} Row */

/** A branch starts open from this share of the total. An inverted tree starts closed. */
const OPEN_SHARE = 0.1;
const OPEN_DEPTH = 100;
/** Indentation starts over after this many levels, so that names stay in sight. */
const INDENTS = 40;
/** The numbers of the two empty paths. */
const [TOP_DOWN, INVERTED] = [-1, -2];

class Tree {
  /** @param {Context} context */
  constructor(context) {
    this.context = context;
    /** A number for each path, which outlasts filters. @type {Map<string, number>} */
    this.ids = new Map();
    /** The paths that the reader opened or closed. @type {Map<number, boolean>} */
    this.toggled = new Map();
    this.cursor = -1;
    /** The search or the function that the tree was last opened for. @type {string | number} */
    this.revealed = -1;
    this.direction = directionSwitch(context);
    /** @type {List<Row>} */
    this.list = new List({
      name: "Calls",
      cells: (row) => this.cells(row),
      move: ({ id, branch }, byKey) => {
        this.cursor = id;
        this.revealed = context.state.search || branch.function;
        context.store[byKey ? "adjust" : "go"]({ selection: { by: "function", key: branch.function } });
      },
      press: (row, event) => {
        if (/** @type {Element} */ (event.target).matches(".twisty")) this.toggle(row);
      },
      open: (row) => this.toggle(row),
    });
    this.list.scroller.addEventListener("keydown", (event) => this.onKey(event));
    this.element = html("div", "tree", html("div", "tools", this.direction.element), this.list.element);
  }

  /** @param {Row} row */
  toggle({ id, open }) {
    this.toggled.set(id, !open);
    this.draw();
  }

  /** @param {KeyboardEvent} event */
  onKey({ key, altKey }) {
    const { items, active } = this.list;
    const row = items[active];
    if (!row || altKey || !["ArrowLeft", "ArrowRight"].includes(key)) return;
    if (row.open === (key === "ArrowLeft")) return this.toggle(row);
    const next = items.findIndex(({ branch }) =>
      row.open ? branch.parent === row.branch : branch === row.branch.parent,
    );
    if (next >= 0) this.list.moveTo(next);
  }

  /** @param {Row} row */
  cells({ branch, depth, open }) {
    const { measure, profile, state } = this.context;
    const subject = profile.functions[branch.function];
    const twisty = html("span", `twisty ${branch.children().length === 0 ? "leaf" : open ? "open" : ""}`);
    const name = label(subject);
    name.classList.toggle("found", state.search !== "" && this.context.matcher()(subject.name));
    return [
      shareBar(measure, branch.weight),
      figure(quantity(branch.extent, measure.metric.unit)),
      shareFigure(measure, state.inverted ? (depth === 0 ? branch.extent : 0) : ending(branch)),
      sized(html("span", "indented", twisty, name), { depth: depth % INDENTS }),
      dim(profile.modules[subject.module] ?? ""),
    ];
  }

  /**
   * @param {number} above The number of the path so far.
   * @param {number} step
   */
  idOf(above, step) {
    const path = `${above} ${step}`;
    const id = this.ids.get(path) ?? this.ids.size;
    this.ids.set(path, id);
    return id;
  }

  /** Opens the way to the heaviest match of a new search, or else to a function selected elsewhere. */
  reveal() {
    const { sums, measure, profile, state, selectedFunction } = this.context;
    const sought = state.search || selectedFunction;
    if (sought === this.revealed || state.inverted) return;
    this.revealed = sought;
    const matches = this.context.matcher();
    const wanted = profile.functions.map(({ name }, id) => (state.search ? matches(name) : id === sought));
    let above = TOP_DOWN;
    for (const step of sums.grower.heaviestPath(measure, wanted)) {
      if (above !== TOP_DOWN) this.toggled.set(above, true);
      this.cursor = above = this.idOf(above, step);
    }
  }

  rows() {
    const { sums, measure, state } = this.context;
    const [rows, pending] = [[], []].map(() => /** @type {Row[]} */ ([]));
    /** @type {(parent: Branch, above: number, depth: number) => void} */
    const queue = (parent, above, depth) => {
      for (const branch of parent.children().toReversed()) {
        const id = this.idOf(above, branch.id);
        const startsOpen =
          !state.inverted && depth < OPEN_DEPTH && measure.fraction(branch.extent) >= OPEN_SHARE;
        pending.push({ branch, id, depth, open: this.toggled.get(id) ?? startsOpen });
      }
    };
    queue(sums.callTree(measure, state.inverted), state.inverted ? INVERTED : TOP_DOWN, 0);
    for (let row = pending.pop(); row; row = pending.pop()) {
      rows.push(row);
      if (row.open) queue(row.branch, row.id, row.depth + 1);
    }
    return rows;
  }

  draw() {
    const { context, list } = this;
    this.reveal();
    const rows = this.rows();
    const isSought = (/** @type {Row} */ { branch, id }) =>
      context.state.search ? id === this.cursor : branch.function === context.selectedFunction;
    const selected = rows.filter(isSought);
    this.direction.draw();
    const amount = context.measure.metric.unit === "ns" ? "Time" : "Amount";
    list.headings([
      "Total",
      amount,
      "Self",
      context.state.inverted ? "Function, then its callers" : "Function",
      "Module",
    ]);
    list.show(rows, rows.indexOf(selected.find(({ id }) => id === this.cursor) ?? selected[0]));
  }
}

/** @type {View} */
export const tree = {
  id: "tree",
  title: "Call tree",
  searches: true,
  needsStacks: true,
  fits: hasStacks,
  create: (context) => new Tree(context),
};
