// Numbers for people to read, spelled as the terminal views spell them.

/** @import { Change } from "./data.js" */
/** @import { Share } from "./sums/weight.js" */

/**
 * @param {number} value
 * @param {number} step
 * @param {string[]} units
 */
function scaled(value, step, units) {
  let [amount, unit] = [value, 0];
  for (; amount >= 999.5 && unit + 1 < units.length; unit++) amount /= step;
  return `${amount.toFixed(unit === 0 ? 0 : Number(amount < 99.95) + Number(amount < 9.995))} ${units[unit]}`;
}

/** @param {number} value */
export const count = (value) => value.toFixed(0).replace(/\B(?=(\d{3})+$)/g, ",");

/**
 * A whole number in at most four characters, such as `3.4M`.
 * @param {number} value
 */
export function compact(value) {
  let [amount, prefix] = [value, ""];
  for (const next of "kMGTPE") if (amount >= 999.5) [amount, prefix] = [amount / 1000, next];
  return `${amount.toFixed(Number(prefix !== "" && amount < 9.95))}${prefix}`;
}

/**
 * @param {number} value
 * @param {string} noun
 */
export const counted = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;

/** @param {number} nanoseconds */
export const duration = (nanoseconds) => scaled(nanoseconds, 1000, ["ns", "µs", "ms", "s"]);

/**
 * @param {number} value
 * @param {string} unit
 */
export function quantity(value, unit) {
  if (unit === "ns") return duration(value);
  return unit === "bytes" ? scaled(value, 1024, ["B", "KiB", "MiB", "GiB", "TiB"]) : count(value);
}

/** @param {number} fraction */
export const percent = (fraction) => `${(fraction * 100).toFixed(1)}%`;

/** @param {Share} share */
export const interval = ({ low, high }) => `${(low * 100).toFixed(1)}–${(high * 100).toFixed(1)}`;

/**
 * @param {Change} change
 * @param {string} unit
 */
export const difference = ([before, after], unit) =>
  after === before ? "0" : `${after > before ? "+" : "−"}${quantity(Math.abs(after - before), unit)}`;

/** @param {Change} change */
export function relative([before, after]) {
  if (before === after) return "";
  if (before === 0 || after === 0) return before === 0 ? "new" : "gone";
  return `${after > before ? "+" : "−"}${Math.abs((after / before - 1) * 100).toFixed(0)}%`;
}

/**
 * @param {Change} change
 * @param {string} unit
 */
export function describeChange(change, unit) {
  const [before, after, verdict] = change;
  const size = before === after ? "" : `${difference(change, unit)}, ${relative(change)}, `;
  return `${quantity(before, unit)} → ${quantity(after, unit)} (${size}${verdict === "same" ? "within" : "beyond"} noise)`;
}
