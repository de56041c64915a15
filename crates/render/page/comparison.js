// Finds the comparison that dwell prepared for the chosen metric and state.

import { describeChange } from "./format.js";

/** @import { Context } from "./context.js" */
/** @import { ChangedPath, Comparison } from "./data.js" */
/** @import { Branch } from "./sums/branches.js" */

const NO_WEIGHT = { value: 0, observations: 0, squares: 0, waiting: 0 };

/**
 * The comparison to show, if any, and a line that sums it up or says why there is none.
 * @param {Context} context
 * @returns {{found?: Comparison, text: string}}
 */
export function comparing(context) {
  const { profile, state } = context;
  if (!state.compare) return { text: "" };
  if (context.isNarrowed)
    return { text: "Not compared: a range or a thread of this run has no match in the other." };
  const { metric } = context.measure.filter;
  const found = profile.comparison?.cases.find(
    (next) => next.metric === metric && next.states.includes(state.state),
  );
  if (!found) return { text: "Not compared: there is no comparison for this metric and state." };
  return { found, text: describeChange(found.total, profile.metrics[metric].unit) };
}

/**
 * The function of this name in the newer profile, or -1 if it is gone.
 * @param {Context} context
 * @param {string} name
 */
export function functionNamed({ sums, profile }, name) {
  const ids = sums.lasting.get(["names"], () => {
    const entries = profile.functions.map(({ name }, id) => /** @type {const} */ ([name, id]));
    return new Map(entries.reverse());
  });
  return ids.get(name) ?? -1;
}

/**
 * The paths of both runs as one tree.
 * @param {Context} context
 * @param {Comparison} comparison
 * @param {ChangedPath[]} paths
 */
export function changedTree(context, comparison, paths) {
  /** @type {(id: number, parent: Branch | null, path: ChangedPath) => Branch} */
  const branch = (id, parent, [name, , extent, change]) => {
    /** @type {Branch[]} */
    const children = [];
    const known = parent ? functionNamed(context, name) : -1;
    return { id, function: known, parent, extent, name, change, weight: NO_WEIGHT, children: () => children };
  };
  const whole = paths.reduce((sum, [, depth, extent]) => sum + (depth === 0 ? extent : 0), 0);
  const above = [branch(-1, null, ["all", -1, whole, comparison.total])];
  paths.forEach((path, id) => {
    const parent = above[path[1]];
    parent.children().push((above[path[1] + 1] = branch(id, parent, path)));
  });
  return above[0];
}
