// The questions that views ask of the samples. Nothing in this folder touches the DOM.

import { Arcs, hostsOf } from "./arcs.js";
import { Grower } from "./branches.js";
import { countEntries, countInstructions } from "./counts.js";
import { CODE_GROUPINGS, groupBy, keysOfThreads } from "./groupings.js";
import { Measure } from "./measure.js";
import { Series } from "./holdings.js";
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
    if (!CODE_GROUPINGS.includes(by)) {
      const [keys, sums] = [
        keysOfThreads(this.profile, by),
        new Float64Array(this.grouping(by).size * FIELDS),
      ];
      measure.byThread.forEach(
        (amount, at) => (sums[keys[Math.floor(at / FIELDS)] * FIELDS + (at % FIELDS)] += amount),
      );
      return costs(sums, sums);
    }
    if (by === "function" && !measure.metric.hasStacks) return this.arcs(measure).functions;
    const tally = this.byFrame(by, () => this.grouping(by));
    return this.filtered.get([measure.filter, by], () => tally.sum(measure));
  }

  /** @param {Measure} measure One without stacks. */
  arcs(measure) {
    return this.filtered.get([measure.filter, "arcs"], () => new Arcs(measure, this.hosts));
  }

  get hosts() {
    return this.lasting.get(["hosts"], () => hostsOf(this.profile));
  }

  /**
   * How often each function was called, or null if the profile does not count calls.
   * @param {Measure} measure
   */
  entries(measure) {
    if (!this.profile.arcs.calls.some(Boolean)) return null;
    return this.tallies.get([measure.filter.threads, "entries"], () => countEntries(measure, this.hosts));
  }

  /** @param {Measure} measure */
  counts(measure) {
    return this.tallies.get([measure.filter.threads, "counts"], () =>
      countInstructions(measure, this.instructionCount),
    );
  }

  get instructionCount() {
    return this.profile.listings.reduce((count, listing) => count + listing.lengths.length, 0);
  }

  /** @param {Filter} filter */
  memory({ threads, from, to }) {
    const filter = { metric: 0, threads, state: "", from, to };
    return this.filtered.get([filter, "memory"], () => new Series(this.profile, filter));
  }

  /**
   * Sums by a key of each frame, over stacks or else over calls.
   * @param {unknown} question What identifies the keys.
   * @param {() => {keys: Int32Array, size: number}} keysOfFrames
   * @returns {Pick<Tally, "sum" | "stacks">}
   */
  byFrame(question, keysOfFrames) {
    const { tree } = this.profile;
    return this.tallies.get(question, () => {
      const { keys, size } = keysOfFrames();
      /** @type {Tally | undefined} */
      let known;
      const tally = () => (known ??= new Tally(tree, size, (node) => keys[tree.frame[node]]));
      return {
        /** @param {Measure} measure */
        sum: (measure) =>
          measure.metric.hasStacks ? tally().sum(measure) : this.arcs(measure).residency(keys, size),
        stacks: () => tally().stacks(),
      };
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
   * @returns {Cost[]}
   */
  neighbours(measure, focus, by, side) {
    if (!measure.metric.hasStacks) return this.neighboursByArcs(measure, focus, by, side);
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
   * An arc names the function that it calls, but no line of it.
   * @type {Sums["neighbours"]}
   */
  neighboursByArcs(measure, focus, by, side) {
    const [near, { keys }] = [this.grouping(focus.by).keys, this.grouping(by)];
    const entered = new Int32Array(this.profile.functions.length).fill(-1);
    this.profile.frames.inlined.forEach((inlined, frame) => {
      if (!inlined && focus.by !== "line" && entered[this.hosts[frame]] < 0)
        entered[this.hosts[frame]] = near[frame];
    });
    return this.arcs(measure).calls(({ caller, callee, frame }) => {
      if (side === "callees") return near[caller] !== focus.key ? -1 : frame < 0 ? callee : keys[frame];
      return (frame < 0 ? entered[callee] : near[frame]) === focus.key ? keys[caller] : -1;
    });
  }

  /**
   * The cost of each instruction of a function, with what is inlined into it.
   * @param {Measure} measure
   * @param {number} id
   */
  instructions(measure, id) {
    const { frames } = this.profile;
    const tally = this.byFrame(["instructions", id], () => {
      let inside = false;
      const keys = frames.instruction.map((instruction, frame) => {
        inside = frames.function[frame] === id || (inside && frames.inlined[frame] === 1);
        return inside && !frames.inlined[frame + 1] ? instruction : -1;
      });
      return { keys, size: this.instructionCount };
    });
    return tally.sum(measure);
  }

  /**
   * The cost of each edge of a graph. On stacks, an edge spans the functions that the graph leaves out.
   * @param {Measure} measure
   * @param {Graph} graph
   */
  edges(measure, { nodes, edges }) {
    const { tree, frames, functions } = this.profile;
    const boxOf = new Int32Array(functions.length).fill(-1);
    nodes.forEach((node, box) => (boxOf[node.function] = box));
    const known = new Map(edges.map(({ from, to }, edge) => [from * nodes.length + to, edge]));
    /** @type {(from: number, to: number) => number} */
    const edgeOf = (from, to) => (from < 0 || to < 0 ? -1 : (known.get(from * nodes.length + to) ?? -1));
    if (!measure.metric.hasStacks) {
      return this.arcs(measure).calls(({ caller, callee, split }) =>
        split ? -1 : edgeOf(boxOf[frames.function[caller]], boxOf[callee]),
      );
    }
    const tally = this.tallies.get(["edges", measure.filter.metric], () => {
      const nearest = new Int32Array(tree.frame.length);
      return new Tally(tree, edges.length, (node) => {
        const above = tree.parent[node] < 0 ? -1 : nearest[tree.parent[node]];
        const box = boxOf[frames.function[tree.frame[node]]];
        nearest[node] = box < 0 ? above : box;
        return edgeOf(above, box);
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
