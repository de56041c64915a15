// One metric summed under a filter. This is the only pass over the samples that a filter costs.

import { FIELDS, shareOf, weightAt } from "./weight.js";

/** @import { Metric, Profile } from "../data.js" */
/** @import { Weight } from "./weight.js" */

/**
 * @typedef {object} Filter
 * @property {number} metric
 * @property {number[]} threads None keeps all.
 * @property {string} state An activity or a system call. An empty one keeps all.
 * @property {number} from
 * @property {number} to
 */

/**
 * As `filter.rs` does it. The product can pass what a double holds exactly.
 * @param {number} whole
 * @param {number} inside
 * @param {number} length
 */
const part = (whole, inside, length) => Number((BigInt(whole) * BigInt(inside)) / BigInt(length));

/** The samples that a filter keeps, summed by stack, by thread and by state. */
export class Measure {
  /**
   * @param {Profile} profile
   * @param {Filter} filter
   * @param {{metric: Metric, each: (add: (stack: number, value: number) => void) => void}} [given]
   *   Values by stack, to be summed in place of the samples.
   */
  constructor(profile, filter, given) {
    this.profile = profile;
    this.filter = filter;
    this.metric = given?.metric ?? profile.metrics[filter.metric];
    this.threads = filter.threads.length > 0 ? filter.threads : profile.threads.map((_, thread) => thread);
    this.chosenThreads = new Set(filter.threads);
    const { state } = filter;
    this.keepsState = Uint8Array.from(profile.states, ({ activity, call }) =>
      Number(["", activity, call].includes(state)),
    );
    this.offCpu = Uint8Array.from(profile.states, ({ activity }) =>
      Number(activity === "waiting" || activity === "runnable"),
    );
    const stacks = profile.tree.leaves.length;
    /** The weight of all stacks before each stack. */
    this.running = new Float64Array((stacks + 1) * FIELDS);
    this.byThread = new Float64Array(profile.threads.length * FIELDS);
    this.byState = new Float64Array(profile.states.length * FIELDS);
    const ofThread = new Float64Array(this.byState.length);
    given?.each((stack, value) => (this.running[(stack + 1) * FIELDS] += value));
    for (const thread of given ? [] : this.threads) {
      this.addThread(thread, ofThread.fill(0));
      ofThread.forEach((amount, at) => {
        this.byState[at] += amount;
        this.byThread[thread * FIELDS + (at % FIELDS)] += amount;
      });
    }
    const { running } = this;
    for (let at = FIELDS; at < running.length; at++) running[at] += running[at - FIELDS];
    this.total = weightAt(running, stacks);
  }

  /** @param {number} thread -1 stands for any. */
  keepsThread(thread) {
    return thread < 0 || this.chosenThreads.size === 0 || this.chosenThreads.has(thread);
  }

  /**
   * @param {number} thread
   * @param {Float64Array} byState
   */
  addThread(thread, byState) {
    const { starts, stack, state, observations, time, values, lengths } = this.profile.samples;
    const { running, keepsState, offCpu } = this;
    const { from, to, metric } = this.filter;
    const column = values[metric];
    for (let index = starts[thread], end = starts[thread + 1]; index < end && time[index] < to; index++) {
      let value = column[index];
      let seen = observations[index];
      const stop = time[index] + (lengths ? Math.max(lengths[index], 1) : 1);
      if (value === 0 || stop <= from || !keepsState[state[index]]) continue;
      if (time[index] < from || stop > to) {
        value = this.clipped(index, value);
        seen = value > 0 ? Math.max(this.clipped(index, seen), Math.min(seen, 1)) : 0;
      }
      const squares = seen > 0 ? (value * value) / seen : 0;
      const at = (stack[index] + 1) * FIELDS;
      running[at] += value;
      running[at + 1] += seen;
      running[at + 2] += squares;
      running[at + 3] += offCpu[state[index]] * value;
      const slot = state[index] * FIELDS;
      byState[slot] += value;
      byState[slot + 1] += seen;
      byState[slot + 2] += squares;
      byState[slot + 3] += offCpu[state[index]] * value;
    }
  }

  /**
   * The part of a sample's `amount` that lies in the range of time.
   * @param {number} index
   * @param {number} amount
   */
  clipped(index, amount) {
    const { time, lengths } = this.profile.samples;
    const length = lengths?.[index] || 1;
    const inside = Math.min(time[index] + length, this.filter.to) - Math.max(time[index], this.filter.from);
    return inside === length ? amount : inside > 0 ? part(amount, inside, length) : 0;
  }

  /**
   * Adds the stacks from `first` up to `last` to one entry of `weights`.
   * @param {Float64Array} weights
   * @param {number} index
   * @param {number} first
   * @param {number} last
   */
  addStacks(weights, index, first, last) {
    const { running } = this;
    const at = index * FIELDS;
    const start = first * FIELDS;
    const end = last * FIELDS;
    weights[at] += running[end] - running[start];
    weights[at + 1] += running[end + 1] - running[start + 1];
    weights[at + 2] += running[end + 2] - running[start + 2];
    weights[at + 3] += running[end + 3] - running[start + 3];
  }

  /**
   * The value of the stacks from `first` up to `last`.
   * @param {number} first
   * @param {number} last
   */
  value(first, last) {
    return this.running[last * FIELDS] - this.running[first * FIELDS];
  }

  /** @param {Weight} weight */
  share(weight) {
    return shareOf(weight, this.total, this.metric.exact);
  }

  /** @param {number} value */
  fraction(value) {
    return this.total.value > 0 ? value / this.total.value : 0;
  }

  /**
   * The samples that lie at `points` when those on the `wanted` stacks are laid end to end by value.
   * @param {number[]} points In rising order.
   * @param {Uint8Array | null} wanted
   */
  pick(points, wanted) {
    const { starts, stack, state, values } = this.profile.samples;
    const column = values[this.filter.metric];
    /** @type {{index: number, thread: number}[]} */
    const picked = [];
    let passed = 0;
    for (const thread of this.threads) {
      for (let index = starts[thread]; index < starts[thread + 1] && picked.length < points.length; index++) {
        if (!this.keepsState[state[index]] || wanted?.[stack[index]] === 0) continue;
        passed += this.clipped(index, column[index]);
        while (picked.length < points.length && points[picked.length] < passed)
          picked.push({ index, thread });
      }
    }
    return picked;
  }
}
