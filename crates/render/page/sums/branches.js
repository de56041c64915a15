// The call tree by function, in either direction. Only the branches that are looked at are ever summed.

import { FIELDS, weightAt } from "./weight.js";

/** @import { Change, Profile } from "../data.js" */
/** @import { Measure } from "./measure.js" */
/** @import { Weight } from "./weight.js" */

/**
 * @typedef {object} Branch One path of calls. A function's direct calls of itself are part of its branch.
 * @property {number} id What tells it from its siblings.
 * @property {number} function -1 at the root.
 * @property {Branch | null} parent
 * @property {number} extent Its width in a flame graph.
 * @property {Weight} weight
 * @property {() => Branch[]} children Heaviest first.
 * @property {string} [name] In a comparison, where the function may be gone.
 * @property {Change} [change]
 */

const SUM = new Float64Array(FIELDS);

/** Grows call trees for one profile. */
export class Grower {
  /** @param {Profile} profile */
  constructor({ tree, frames, functions }) {
    this.tree = tree;
    this.functionOf = new Int32Array(tree.frame.length);
    /** The nearest node above each that is in another function. It crosses a deep recursion in one step. */
    this.caller = new Int32Array(tree.frame.length);
    const { functionOf, caller } = this;
    for (let node = 0; node < functionOf.length; node++) {
      const parent = tree.parent[node];
      functionOf[node] = frames.function[tree.frame[node]];
      caller[node] = parent >= 0 && functionOf[parent] === functionOf[node] ? caller[parent] : parent;
    }
    this.slots = new Int32Array(functions.length).fill(-1);
  }

  /**
   * @param {Measure} measure
   * @param {boolean} inverted
   * @returns {Branch}
   */
  root(measure, inverted) {
    return this.branch(measure, inverted, null, -1, measure.total, new Int32Array(0));
  }

  /**
   * The first branches of an inverted tree in which each stack ends at one of its functions.
   * @param {Measure} measure
   * @param {Int32Array} ends That function, for each stack.
   */
  endingAt(measure, ends) {
    const { caller, functionOf } = this;
    const cursors = this.callers(measure, -1, new Int32Array(0));
    for (let at = 0; at < cursors.length; at += 2) {
      while (functionOf[cursors[at]] !== ends[cursors[at + 1]]) cursors[at] = caller[cursors[at]];
    }
    return this.split(measure, true, this.root(measure, true), cursors);
  }

  /**
   * @param {Measure} measure
   * @param {boolean} inverted
   * @param {Branch | null} parent
   * @param {number} id
   * @param {Weight} weight
   * @param {Int32Array} cursors Pairs of a node and the first stack that has come this way.
   * @returns {Branch}
   */
  branch(measure, inverted, parent, id, weight, cursors) {
    /** @type {Branch[] | undefined} */
    let known;
    const grow = () => {
      const next = inverted ? this.callers(measure, id, cursors) : this.callees(measure, id, cursors);
      return this.split(measure, inverted, branch, next);
    };
    const branch = {
      id,
      function: id,
      parent,
      extent: weight.value,
      weight,
      children: () => (known ??= grow()),
    };
    return branch;
  }

  /**
   * @param {Measure} measure
   * @param {number} id
   * @param {Int32Array} cursors
   */
  callees(measure, id, cursors) {
    const { end, before } = this.tree;
    /** @type {number[]} */
    const next = [];
    /** @type {(first: number, last: number) => void} */
    const scan = (first, last) => {
      for (let node = first; node < last;) {
        if (this.functionOf[node] === id) {
          node++;
          continue;
        }
        if (measure.value(before[node], before[end[node]]) > 0) next.push(node, before[node]);
        node = end[node];
      }
    };
    if (id < 0) scan(0, end.length);
    for (let at = 0; at < cursors.length; at += 2) scan(cursors[at] + 1, end[cursors[at]]);
    return Int32Array.from(next);
  }

  /**
   * @param {Measure} measure
   * @param {number} id
   * @param {Int32Array} cursors
   */
  callers(measure, id, cursors) {
    const {
      caller,
      tree: { leaves },
    } = this;
    const next = new Int32Array(id < 0 ? 2 * leaves.length : cursors.length);
    let length = 0;
    for (let stack = 0; id < 0 && stack < leaves.length; stack++) {
      if (measure.value(stack, stack + 1) === 0) continue;
      next[length++] = leaves[stack];
      next[length++] = stack;
    }
    for (let at = 0; at < cursors.length; at += 2) {
      if (caller[cursors[at]] < 0) continue;
      next[length++] = caller[cursors[at]];
      next[length++] = cursors[at + 1];
    }
    return next.subarray(0, length);
  }

  /**
   * The functions from a root down to the heaviest call of any `wanted` function.
   * @param {Measure} measure
   * @param {boolean[]} wanted
   */
  heaviestPath(measure, wanted) {
    const { functionOf, caller, tree } = this;
    let [best, most] = [-1, 0];
    for (let node = 0; node < functionOf.length; node++) {
      const value = wanted[functionOf[node]]
        ? measure.value(tree.before[node], tree.before[tree.end[node]])
        : 0;
      if (value > most) [best, most] = [node, value];
    }
    const path = [];
    for (let node = best; node >= 0; node = caller[node]) path.push(functionOf[node]);
    return path.reverse();
  }

  /**
   * Groups cursors into branches by function.
   * @param {Measure} measure
   * @param {boolean} inverted
   * @param {Branch} parent
   * @param {Int32Array} cursors
   */
  split(measure, inverted, parent, cursors) {
    const { slots, functionOf, tree } = this;
    /** @type {number[]} */
    const ids = [];
    /** Where each function's next cursor goes. At first it counts them. @type {number[]} */
    const ends = [];
    for (let at = 0; at < cursors.length; at += 2) {
      const id = functionOf[cursors[at]];
      if (slots[id] < 0) {
        slots[id] = ids.push(id) - 1;
        ends.push(0);
      }
      ends[slots[id]] += 2;
    }
    let taken = 0;
    ends.forEach((count, slot) => (ends[slot] = (taken += count) - count));
    const sorted = new Int32Array(cursors.length);
    for (let at = 0; at < cursors.length; at += 2) {
      const slot = slots[functionOf[cursors[at]]];
      sorted[ends[slot]++] = cursors[at];
      sorted[ends[slot]++] = cursors[at + 1];
    }
    const branches = ends.map((end, slot) => {
      const group = sorted.subarray(ends[slot - 1] ?? 0, end);
      slots[ids[slot]] = -1;
      SUM.fill(0);
      for (let at = 0; at < group.length; at += 2) {
        measure.addStacks(
          SUM,
          0,
          group[at + 1],
          inverted ? group[at + 1] + 1 : tree.before[tree.end[group[at]]],
        );
      }
      return this.branch(measure, inverted, parent, ids[slot], weightAt(SUM, 0), group);
    });
    return branches.sort((a, b) => b.extent - a.extent || a.id - b.id);
  }
}

/**
 * The ids of the branches that lead from the root to this one.
 * @param {Branch} branch
 */
export function pathOf(branch) {
  const path = [];
  for (let at = branch; at.parent; at = at.parent) path.push(at.id);
  return path.reverse();
}

/**
 * The branch at `path`, or the last on the way that exists.
 * @param {Branch} root
 * @param {number[]} path
 */
export function follow(root, path) {
  let branch = root;
  for (const id of path) {
    const child = branch.children().find((child) => child.id === id);
    if (!child) break;
    branch = child;
  }
  return branch;
}

/**
 * The part of a branch that goes no further.
 * @param {Branch} branch
 */
export const ending = (branch) =>
  branch.children().reduce((rest, child) => rest - child.extent, branch.extent);

/** A path of main callers names at most this many. */
export const MAIN_CALLERS = 4;

/**
 * The callers that account for at least half of a branch of an inverted tree, innermost first.
 * @param {Branch} leaf
 */
export function mainCallers(leaf) {
  const path = [];
  for (let at = leaf.children()[0]; at && at.extent * 2 >= leaf.extent; at = at.children()[0]) {
    if (path.push(at.function) === MAIN_CALLERS) break;
  }
  return path;
}
