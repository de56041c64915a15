// Inclusive costs for a metric that has calls but no stacks. It follows `arcs/mod.rs`, which gives the rule.
// A location is known here by its innermost frame.

import { FIELDS, partOf, weightAt } from "./weight.js";

/** @import { Profile } from "../data.js" */
/** @import { Measure } from "./measure.js" */
/** @import { Cost } from "./tally.js" */

/**
 * @typedef {object} Call
 * @property {number} caller A frame.
 * @property {number} callee A function.
 * @property {number} frame The callee's frame if the call is inlined, or else -1.
 * @property {boolean} split A function leads to itself only because the compiler split it.
 */

/**
 * The out-of-line function of each frame.
 * @param {Profile} profile
 */
export function hostsOf({ frames }) {
  let host = 0;
  return frames.function.map((id, frame) => (host = frames.inlined[frame] ? host : id));
}

/**
 * @template T
 * @param {Map<number, T>} map
 * @param {number} key
 * @param {() => T} create
 */
function entry(map, key, create) {
  if (!map.has(key)) map.set(key, create());
  return /** @type {T} */ (map.get(key));
}

/** One metric under one filter, summed by place and by out-of-line function. */
export class Arcs {
  /**
   * @param {Measure} measure
   * @param {Int32Array} hosts
   */
  constructor(measure, hosts) {
    const { profile } = measure;
    const { frames, functions, tree, arcs } = profile;
    this.measure = measure;
    this.profile = profile;
    this.hosts = hosts;
    /** The arcs that the filter keeps. */
    this.kept = [...arcs.frame.keys()].filter((arc) => measure.keepsThread(arcs.thread[arc]));
    this.values = arcs.values[measure.filter.metric];
    /** The sampled stack of each location, or -1. */
    this.stacks = new Int32Array(frames.function.length).fill(-1);
    /** Each location's self cost, plus the calls made from there. */
    this.spent = new Float64Array(frames.function.length);
    const own = new Float64Array(functions.length);
    tree.leaves.forEach((node, stack) => {
      const [frame, value] = [tree.frame[node], measure.value(stack, stack + 1)];
      if (value > 0) this.stacks[frame] = stack;
      this.spent[frame] += value;
      own[hosts[frame]] += value;
    });
    for (const arc of this.kept) this.spent[arcs.frame[arc]] += this.values[arc];
    this.wholes = functions.map(() => ({ locations: 0, spent: 0 }));
    for (let frame = 0; frame < hosts.length; frame++) {
      if (frames.inlined[frame + 1]) continue;
      this.wholes[hosts[frame]].locations++;
      this.wholes[hosts[frame]].spent += this.spent[frame];
    }
    this.totals = this.findTotals(own);
    /** The inclusive cost of each function, inlined copies included. */
    this.inclusive = new Float64Array(functions.length);
    this.functions = this.residency(frames.function, functions.length);
    for (const { key, inclusive } of this.functions) this.inclusive[key] = inclusive.value;
  }

  /** @param {Float64Array} own The self cost of each out-of-line function. */
  findTotals(own) {
    const { measure, hosts } = this;
    const { arcs, totals, cycles } = this.profile;
    const [outward, ofCycle] = [own.slice(), new Float64Array(own.length)];
    own.forEach((value, id) => (ofCycle[cycles[id]] += value));
    for (const arc of this.kept) {
      const [caller, callee] = [hosts[arcs.frame[arc]], arcs.callee[arc]];
      if (caller !== callee) outward[caller] += this.values[arc];
      if (cycles[caller] !== cycles[callee]) ofCycle[cycles[caller]] += this.values[arc];
    }
    /** @type {number[]} */
    const measured = [];
    totals.function.forEach((id, at) => {
      if (measure.keepsThread(totals.thread[at]))
        measured[id] = (measured[id] ?? 0) + totals.values[measure.filter.metric][at];
    });
    return own.map((value, id) =>
      Math.min(
        Math.max(measured[id] ?? Math.min(outward[id], ofCycle[cycles[id]]), value),
        measure.total.value,
      ),
    );
  }

  /**
   * Visits each key of a location once.
   * @param {Int32Array} keys
   * @param {number} innermost
   * @param {(key: number) => void} visit
   */
  eachKey(keys, innermost, visit) {
    const { inlined } = this.profile.frames;
    for (let frame = innermost, goesOn = true; goesOn; goesOn = inlined[frame--] === 1) {
      let isNew = keys[frame] >= 0;
      for (let inner = innermost; isNew && inner > frame; inner--) isNew = keys[inner] !== keys[frame];
      if (isNew) visit(keys[frame]);
    }
  }

  /**
   * The keys that have any cost.
   * @param {Int32Array} keys The key of each frame, or -1.
   * @param {number} size How many keys there are.
   * @returns {Cost[]}
   */
  residency(keys, size) {
    const { measure, hosts, wholes, totals, stacks } = this;
    const { frames, arcs } = this.profile;
    const [own, direct] = [new Float64Array(size * FIELDS), new Float64Array(size * FIELDS)];
    /** Both are by key and function, as one number. @type {Map<number, {locations: number, spent: number}>} */
    const held = new Map();
    /** @type {Map<number, number>} */
    const called = new Map();
    let frame = 0;
    const hold = (/** @type {number} */ key) => {
      if (stacks[frame] >= 0) measure.addStacks(direct, key, stacks[frame], stacks[frame] + 1);
      const part = entry(held, hosts[frame] * size + key, () => ({ locations: 0, spent: 0 }));
      part.locations++;
      part.spent += this.spent[frame];
    };
    for (; frame < hosts.length; frame++) {
      if (frames.inlined[frame + 1]) continue;
      if (stacks[frame] >= 0 && keys[frame] >= 0)
        measure.addStacks(own, keys[frame], stacks[frame], stacks[frame] + 1);
      this.eachKey(keys, frame, hold);
    }
    for (const arc of this.kept) {
      const first = arcs.callee[arc] * size;
      this.eachKey(keys, arcs.frame[arc], (key) =>
        called.set(first + key, (called.get(first + key) ?? 0) + this.values[arc]),
      );
    }
    const [below, least, most] = [0, 1, 2].map(() => new Float64Array(size));
    for (const [pair, value] of called) {
      const elsewhere = wholes[Math.floor(pair / size)].spent - (held.get(pair)?.spent ?? -Infinity);
      below[pair % size] += Math.min(value, elsewhere);
    }
    for (const [pair, { locations, spent }] of held) {
      const [id, key] = [Math.floor(pair / size), pair % size];
      const isWhole = locations === wholes[id].locations;
      if (isWhole || spent > 0) most[key] += totals[id];
      if (isWhole) least[key] = Math.max(least[key], totals[id]);
    }
    const found = [];
    for (let key = 0; key < size; key++) {
      if (most[key] === 0) continue;
      const weight = weightAt(direct, key);
      const value = Math.min(Math.max(weight.value + below[key], least[key]), most[key]);
      const inclusive = value > weight.value ? partOf(measure.total, value) : weight;
      if (inclusive.value > 0) found.push({ key, own: weightAt(own, key), inclusive });
    }
    return found;
  }

  /**
   * Groups real and inlined calls. None costs more than its caller or its callee.
   * @param {(call: Call) => number} keyOf -1 leaves one out.
   * @returns {Cost[]}
   */
  calls(keyOf) {
    const { measure, hosts, inclusive } = this;
    const { frames, arcs } = this.profile;
    /** By key, then by caller and callee. @type {Map<number, Map<number, {value: number, calls: number}>>} */
    const groups = new Map();
    /** @type {(call: Call, value: number, calls: number) => void} */
    const note = (call, value, calls) => {
      const key = keyOf(call);
      if (key < 0) return;
      const ends = frames.function[call.caller] * inclusive.length + call.callee;
      const pair = entry(
        entry(groups, key, () => new Map()),
        ends,
        () => ({ value: 0, calls: 0 }),
      );
      pair.value += value;
      pair.calls += calls;
    };
    this.spent.forEach((spent, innermost) => {
      for (let frame = innermost; spent > 0 && frames.inlined[frame]; frame--) {
        const callee = frames.function[frame];
        note({ caller: frame - 1, callee, frame, split: frames.function[frame - 1] === callee }, spent, 0);
      }
    });
    for (const arc of this.kept) {
      const [caller, callee] = [arcs.frame[arc], arcs.callee[arc]];
      const split = frames.function[caller] === callee && hosts[caller] !== callee;
      note({ caller, callee, frame: -1, split }, this.values[arc], arcs.calls[arc]);
    }
    return [...groups].map(([key, pairs]) => {
      let [value, calls] = [0, 0];
      for (const [ends, pair] of pairs) {
        const [caller, callee] = [
          inclusive[Math.floor(ends / inclusive.length)],
          inclusive[ends % inclusive.length],
        ];
        value += Math.min(pair.value, caller, callee || Infinity);
        calls += pair.calls;
      }
      return { key, own: partOf(measure.total, 0), inclusive: partOf(measure.total, value), calls };
    });
  }

  /** For each function, the caller that accounts for at least half of its total, or -1. */
  mainCallers() {
    const { function: functionOf } = this.profile.frames;
    const count = this.inclusive.length;
    const [main, most] = [new Int32Array(count).fill(-1), this.inclusive.map((value) => value / 2)];
    const ends = (/** @type {Call} */ { caller, callee }) =>
      functionOf[caller] === callee ? -1 : functionOf[caller] * count + callee;
    for (const { key, inclusive } of this.calls(ends)) {
      if (inclusive.value >= most[key % count])
        [main[key % count], most[key % count]] = [Math.floor(key / count), inclusive.value];
    }
    return main;
  }
}
