// Memory over time under a filter, by the function that is charged for it.

import { Measure } from "./measure.js";

/** @import { Profile } from "../data.js" */
/** @import { Filter } from "./measure.js" */

/** This many sites get a layer of their own. */
export const SITES = 7;
const LIVE = {
  name: "live",
  unit: "bytes",
  exact: true,
  hasStacks: true,
  role: null,
  gaps: [],
  waits: [],
  graph: null,
};

/** The snapshots and the stacks that a filter keeps. */
export class Series {
  /**
   * @param {Profile} profile
   * @param {Filter} filter
   */
  constructor(profile, filter) {
    const { memory, samples, tree, functions } = profile;
    this.profile = profile;
    this.filter = filter;
    // A snapshot does not name threads, so those are told by the stacks from which they allocated.
    this.keeps = new Uint8Array(tree.leaves.length).fill(Number(filter.threads.length === 0));
    for (const thread of filter.threads)
      samples.stack
        .subarray(samples.starts[thread], samples.starts[thread + 1])
        .forEach((stack) => (this.keeps[stack] = 1));
    this.snapshots = [...memory.time.keys()].filter(
      (at) => memory.time[at] >= filter.from && memory.time[at] < filter.to,
    );

    const siteOf = memory.sites;
    const [peaks, now] = [new Float64Array(functions.length), new Float64Array(functions.length)];
    for (const snapshot of this.snapshots) {
      this.eachHolder(snapshot, (stack, bytes) => {
        const site = siteOf[stack];
        peaks[site] = Math.max(peaks[site], (now[site] += bytes));
      });
      this.eachHolder(snapshot, (stack) => (now[siteOf[stack]] = 0));
    }
    /** The functions that ever held most, largest first. */
    this.sites = [...peaks.keys()]
      .filter((id) => peaks[id] > 0)
      .sort((a, b) => peaks[b] - peaks[a])
      .slice(0, SITES);
    const layerOf = new Int32Array(functions.length).fill(this.sites.length);
    this.sites.forEach((id, layer) => (layerOf[id] = layer));
    /** For each snapshot, the bytes of each site and then of all others. */
    this.layers = this.snapshots.map((snapshot) => {
      const layers = new Float64Array(this.sites.length + 1);
      this.eachHolder(snapshot, (stack, bytes) => (layers[layerOf[siteOf[stack]]] += bytes));
      return layers;
    });
    this.totals = this.layers.map((layers) => layers.reduce((sum, bytes) => sum + bytes, 0));
    /** The position in `snapshots` at which most was held. */
    this.peak = this.totals.reduce((best, total, at) => (total > this.totals[best] ? at : best), 0);
  }

  /**
   * @param {number} snapshot
   * @param {(stack: number, bytes: number) => void} visit
   */
  eachHolder(snapshot, visit) {
    const { starts, stack, bytes } = this.profile.memory;
    for (let at = starts[snapshot]; at < starts[snapshot + 1]; at++)
      if (this.keeps[stack[at]]) visit(stack[at], bytes[at]);
  }

  /**
   * What was live in one snapshot, as a measure over the stacks.
   * @param {number} snapshot
   */
  measure(snapshot) {
    return new Measure(this.profile, this.filter, {
      metric: LIVE,
      each: (add) => this.eachHolder(snapshot, add),
    });
  }
}
