// What every view is given.

import { Store } from "./state.js";
import { Sums } from "./sums/sums.js";

/** @import { Profile } from "./data.js" */
/** @import { Focus } from "./sums/sums.js" */
/** @import { Cost } from "./sums/tally.js" */

/**
 * @typedef {object} Part A piece of the page. It is made once, and drawn after each change.
 * @property {HTMLElement} element
 * @property {() => void} draw
 */

/**
 * @typedef {object} View
 * @property {string} id
 * @property {string} title
 * @property {(profile: Profile) => boolean} fits Whether the profile holds what the view needs.
 * @property {(context: Context) => Part} create
 * @property {boolean} [searches]
 * @property {boolean} [needsStacks] For a metric without stacks it shows the first that has them.
 */

/** @param {Profile} profile */
export const hasStacks = ({ metrics }) => metrics.some((metric) => metric.hasStacks);

/** Whether anything says who calls whom. @param {Profile} profile */
export const hasCallers = (profile) => hasStacks(profile) || profile.arcs.frame.length > 0;

/** The profile as the reader has filtered it, and what is selected in it. */
export class Context {
  /**
   * @param {Profile} profile
   * @param {() => void} changed
   */
  constructor(profile, changed) {
    this.profile = profile;
    this.sums = new Sums(profile);
    this.store = new Store(this.sums, changed);
    /** Whether the open view needs stacks. */
    this.needsStacks = false;
  }

  get state() {
    return this.store.state;
  }

  get measure() {
    const { profile, state } = this;
    const standsIn = this.needsStacks && !profile.metrics[state.metric].hasStacks;
    const metric = standsIn ? profile.metrics.findIndex(({ hasStacks }) => hasStacks) : state.metric;
    return this.sums.measure({ ...state, metric });
  }

  /**
   * How often a function was called, or 0 if that is not known.
   * @param {Focus} focus
   */
  calls({ by, key }) {
    return (by === "function" && this.sums.entries(this.measure)?.[key]) || 0;
  }

  /** Whether a range of time or some threads are chosen. */
  get isNarrowed() {
    const { from, to, threads } = this.state;
    return from > 0 || to < Infinity || threads.length > 0;
  }

  /** @param {Focus} focus */
  subject({ by, key }) {
    return this.sums.grouping(by).subject(key);
  }

  /** The function that is selected or holds the selected line, or -1. */
  get selectedFunction() {
    return this.state.selection ? this.subject(this.state.selection).function : -1;
  }

  /**
   * The selection, for views that need one. Without it, the function whose own code ran most.
   * @returns {Focus}
   */
  get focus() {
    return this.state.selection ?? this.hottest(this.sums.rows(this.measure, "function"));
  }

  /**
   * @param {Cost[]} functions
   * @returns {Focus}
   */
  hottest(functions) {
    /** @type {(cost: Cost) => number[]} */
    const rank = ({ key, own }) => [
      Number(own.value > 0 && this.profile.functions[key].module >= 0),
      own.value - own.waiting,
      own.value,
    ];
    let best = { key: 0, rank: [-1] };
    for (const cost of functions) {
      const next = rank(cost);
      if ((next.map((part, at) => part - best.rank[at]).find(Boolean) ?? 0) > 0)
        best = { key: cost.key, rank: next };
    }
    return { by: "function", key: best.key };
  }

  /** Whether a name holds the search text, in any case. A regular expression is tried too. */
  matcher() {
    const text = this.state.search.toLowerCase();
    let pattern = /$./;
    try {
      pattern = new RegExp(this.state.search, "i");
    } catch {
      // Half-typed patterns, and names such as `operator(`, are still found as text.
    }
    return (/** @type {string} */ name) => name.toLowerCase().includes(text) || pattern.test(name);
  }

  /**
   * The text of a line, if the page holds it.
   * @param {number} file
   * @param {number} line
   */
  sourceLine(file, line) {
    const run = this.profile.source.files[file]?.findLast(([first]) => first <= line);
    return run?.[1][line - run[0]];
  }
}
