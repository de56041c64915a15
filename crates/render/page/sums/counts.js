// What a counted profile knows whichever metric is shown. It follows `arcs/mod.rs` and `annotate/counts.rs`.

/** @import { Measure } from "./measure.js" */

/**
 * Sums the metrics of one role under the measure's choice of threads.
 * @param {Measure} measure
 * @param {string} role
 * @param {Int32Array} keys The key of each frame, or -1.
 * @param {number} size
 */
function sumRole({ profile, threads }, role, keys, size) {
  const { samples, tree, metrics } = profile;
  const sums = new Float64Array(size);
  for (const column of samples.values.filter((_, metric) => metrics[metric].role === role)) {
    for (const thread of threads) {
      for (let index = samples.starts[thread]; index < samples.starts[thread + 1]; index++) {
        const key = column[index] > 0 ? keys[tree.frame[tree.leaves[samples.stack[index]]]] : -1;
        if (key >= 0) sums[key] += column[index];
      }
    }
  }
  return sums;
}

/**
 * How often each out-of-line function was entered.
 * @param {Measure} measure
 * @param {Int32Array} hosts
 */
export function countEntries(measure, hosts) {
  const { arcs, functions, metrics } = measure.profile;
  const counts = sumRole(measure, "calls", hosts, functions.length);
  if (metrics.some(({ role }) => role === "calls")) return counts;
  arcs.callee.forEach(
    (id, arc) => (counts[id] += measure.keepsThread(arcs.thread[arc]) ? arcs.calls[arc] : 0),
  );
  return counts;
}

/**
 * How often each listed instruction ran, jumped and missed, or null if the profile does not say.
 * @param {Measure} measure
 * @param {number} size How many instructions there are.
 */
export function countInstructions(measure, size) {
  const { frames, jumps, metrics, misses } = measure.profile;
  if (!metrics.some(({ role }) => role === "executions")) return null;
  const sum = (/** @type {string} */ role) => sumRole(measure, role, frames.instruction, size);
  const taken = new Float64Array(size);
  jumps.instruction.forEach(
    (at, jump) => (taken[at] += measure.keepsThread(jumps.thread[jump]) ? jumps.taken[jump] : 0),
  );
  return { executions: sum("executions"), taken, misses: misses.map(([name]) => sum(name)) };
}
