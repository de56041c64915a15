// Residency: for each key, the samples on which it appears, counted once however deep the recursion.

import { FIELDS, weightAt } from "./weight.js";

/** @import { Tree } from "../data.js" */
/** @import { Measure } from "./measure.js" */
/** @import { Weight } from "./weight.js" */

/** @typedef {{key: number, own: Weight, inclusive: Weight, calls?: number}} Cost */

/** Which stacks belong to each key. That holds under any filter, so the tree is walked only once. */
export class Tally {
  /**
   * @param {Tree} tree
   * @param {number} size How many keys there are.
   * @param {(node: number) => number} keyOf It is called in the order of the nodes. -1 leaves one out.
   */
  constructor({ frame, end, before, leaves }, size, keyOf) {
    this.size = size;
    /** The key at which each sampled stack ends. */
    this.innermost = new Int32Array(leaves.length).fill(-1);
    let runs = new Int32Array(3 * 1024);
    let length = 0;
    // Where each key's last run is, plus one. A node within that run is a recursion.
    const latest = new Int32Array(size);
    for (let node = 0; node < frame.length; node++) {
      const key = keyOf(node);
      if (key < 0) continue;
      const first = before[node];
      const last = before[end[node]];
      if (before[node + 1] > first) this.innermost[first] = key;
      if (latest[key] > 0 && runs[latest[key] - 1] >= first) {
        runs[latest[key] - 1] = Math.max(runs[latest[key] - 1], last);
        continue;
      }
      if (length === runs.length) {
        const longer = new Int32Array(2 * length);
        longer.set(runs);
        runs = longer;
      }
      runs[length++] = key;
      runs[length++] = first;
      runs[length++] = last;
      latest[key] = length;
    }
    /** Triples of a key and the range of stacks that it is on. */
    this.runs = runs.subarray(0, length);
  }

  /**
   * The keys that have any cost.
   * @param {Measure} measure
   */
  sum(measure) {
    const { runs, innermost, size } = this;
    const [own, inclusive] = [new Float64Array(size * FIELDS), new Float64Array(size * FIELDS)];
    for (let at = 0; at < runs.length; at += 3)
      measure.addStacks(inclusive, runs[at], runs[at + 1], runs[at + 2]);
    for (let stack = 0; stack < innermost.length; stack++) {
      if (innermost[stack] >= 0) measure.addStacks(own, innermost[stack], stack, stack + 1);
    }
    return costs(own, inclusive);
  }

  /** For each sampled stack, 1 if any key is on it. */
  stacks() {
    const held = new Uint8Array(this.innermost.length);
    for (let at = 0; at < this.runs.length; at += 3) held.fill(1, this.runs[at + 1], this.runs[at + 2]);
    return held;
  }
}

/**
 * @param {Float64Array} own
 * @param {Float64Array} inclusive
 * @returns {Cost[]}
 */
export function costs(own, inclusive) {
  const found = [];
  for (let key = 0; key * FIELDS < inclusive.length; key++) {
    if (inclusive[key * FIELDS] > 0)
      found.push({ key, own: weightAt(own, key), inclusive: weightAt(inclusive, key) });
  }
  return found;
}
