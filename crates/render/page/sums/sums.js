// The questions that views ask of the samples. Nothing in this folder touches the DOM.

import { Grower } from "./branches.js";
import { groupBy } from "./groupings.js";
import { Measure } from "./measure.js";
import { Tally, costs } from "./tally.js";
import { FIELDS } from "./weight.js";

/** @import { Graph, Profile } from "../data.js" */
/** @import { Filter } from "./measure.js" */
/** @import { Cost } from "./tally.js" */

/** @typedef {{by: string, key: number}} Focus A function, line, file or module. */

/** Keeps the results that were used last. */
export class Recent {
  /** @param {number} room */
  constructor(room) {
    this.room = room;
    /** @type {Map<string, unknown>} */
    this.known = new Map();
  }

  /**
   * @template T
   * @param {unknown} question
   * @param {() => T} answer
   */
  get(question, answer) {
    const key = JSON.stringify(question);
    const value = /** @type {T} */ (this.known.has(key) ? this.known.get(key) : answer());
    this.known.delete(key);
    this.known.set(key, value);
    if (this.known.size > this.room) this.known.delete([...this.known.keys()][0]);
    return value;
  }
}

/** A profile, with what has been worked out about it. */
export class Sums {
  /** @param {Profile} profile */
  constructor(profile) {
    this.profile = profile;
    this.lasting = new Recent(Infinity);
    this.tallies = new Recent(16);
    this.filtered = new Recent(12);
  }

  /** @param {Filter} filter */
  measure({ metric, threads, state, from, to }) {
    const filter = { metric, threads, state, from, to };
    return this.filtered.get(filter, () => new Measure(this.profile, filter));
  }

  /** @param {string} by */
  grouping(by) {
    return this.lasting.get(by, () => groupBy(this.profile, by));
  }

  /**
   * The residency table.
   * @param {Measure} measure
   * @param {string} by
   * @returns {Cost[]}
   */
  rows(measure, by) {
    if (by === "state") return costs(measure.byState, measure.byState);
    if (by === "thread") return costs(measure.byThread, measure.byThread);
    if (by === "process") {
      const sums = new Float64Array(this.profile.processes.length * FIELDS);
      measure.byThread.forEach((amount, at) => {
        sums[this.profile.threads[Math.floor(at / FIELDS)].process * FIELDS + (at % FIELDS)] += amount;
      });
      return costs(sums, sums);
    }
    const tally = this.byFrame(by, () => this.grouping(by));
    return this.filtered.get([measure.filter, by], () => tally.sum(measure));
  }

  /**
   * @param {unknown} question What identifies the keys.
   * @param {() => {keys: Int32Array, size: number}} keysOfFrames
   */
  byFrame(question, keysOfFrames) {
    const { tree } = this.profile;
    return this.tallies.get(question, () => {
      const { keys, size } = keysOfFrames();
      return new Tally(tree, size, (node) => keys[tree.frame[node]]);
    });
  }

  /**
   * A tally with one key, for the stacks that the focus is on.
   * @param {Focus} focus
   */
  holding(focus) {
    const keys = () => this.grouping(focus.by).keys.map((key) => (key === focus.key ? 0 : -1));
    return this.byFrame(focus, () => ({ keys: keys(), size: 1 }));
  }

  /**
   * The cost of the focus's own frames, grouped `by` something finer.
   * @param {Measure} measure
   * @param {Focus} focus
   * @param {string} by
   */
  within(measure, focus, by) {
    const [near, { keys, size }] = [this.grouping(focus.by).keys, this.grouping(by)];
    const inside = () => ({ keys: keys.map((key, frame) => (near[frame] === focus.key ? key : -1)), size });
    return this.byFrame([focus, by], inside).sum(measure);
  }

  /**
   * What is directly above or below the focus.
   * @param {Measure} measure
   * @param {Focus} focus
   * @param {string} by
   * @param {"callers" | "callees"} side
   */
  neighbours(measure, focus, by, side) {
    const { tree } = this.profile;
    const { frame, parent } = tree;
    const [near, { keys, size }] = [this.grouping(focus.by).keys, this.grouping(by)];
    /** @type {(node: number) => number} */
    const keyOf =
      side === "callers"
        ? (node) => (near[frame[node]] === focus.key && parent[node] >= 0 ? keys[frame[parent[node]]] : -1)
        : (node) => (parent[node] >= 0 && near[frame[parent[node]]] === focus.key ? keys[frame[node]] : -1);
    return this.tallies.get([focus, by, side], () => new Tally(tree, size, keyOf)).sum(measure);
  }

  /**
   * The cost of each instruction of a function, with what is inlined into it.
   * @param {Measure} measure
   * @param {number} id
   */
  instructions(measure, id) {
    const { frames, listings } = this.profile;
    const tally = this.byFrame(["instructions", id], () => {
      let inside = false;
      const keys = frames.instruction.map((instruction, frame) => {
        inside = frames.function[frame] === id || (inside && frames.inlined[frame] === 1);
        return inside && !frames.inlined[frame + 1] ? instruction : -1;
      });
      return { keys, size: listings.reduce((count, listing) => count + listing.lengths.length, 0) };
    });
    return tally.sum(measure);
  }

  /**
   * The cost of each edge of a graph. An edge spans the functions that the graph leaves out.
   * @param {Measure} measure
   * @param {Graph} graph
   */
  edges(measure, { nodes, edges }) {
    const tally = this.tallies.get(["edges", measure.filter.metric], () => {
      const { tree, frames, functions } = this.profile;
      const boxOf = new Int32Array(functions.length).fill(-1);
      nodes.forEach((node, box) => (boxOf[node.function] = box));
      const edgeOf = new Map(edges.map(({ from, to }, edge) => [from * nodes.length + to, edge]));
      const nearest = new Int32Array(tree.frame.length);
      return new Tally(tree, edges.length, (node) => {
        const above = tree.parent[node] < 0 ? -1 : nearest[tree.parent[node]];
        const box = boxOf[frames.function[tree.frame[node]]];
        nearest[node] = box < 0 ? above : box;
        return box < 0 || above < 0 ? -1 : (edgeOf.get(above * nodes.length + box) ?? -1);
      });
    });
    return tally.sum(measure);
  }

  /**
   * @param {Measure} measure
   * @param {boolean} inverted
   */
  callTree(measure, inverted) {
    return this.filtered.get([measure.filter, inverted], () => this.grower.root(measure, inverted));
  }

  get grower() {
    return this.lasting.get(["grower"], () => new Grower(this.profile));
  }
}
