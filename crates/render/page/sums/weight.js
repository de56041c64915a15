// Sums of samples and their intervals. It follows `weight.rs`, and a test holds it to `dwell report --json`.

/**
 * @typedef {object} Weight
 * @property {number} value
 * @property {number} observations
 * @property {number} squares The sum of each observation's squared value.
 * @property {number} waiting The part of `value` that was spent off the CPU.
 */

/** @typedef {{share: number, low: number, high: number}} Share */

/** Weights are stored flat, as this many numbers each, in the order of the properties. */
export const FIELDS = 4;
const Z_95 = 1.959963984540054;
const TRUSTED_OBSERVATIONS = 10;

/**
 * @param {Float64Array} weights
 * @param {number} index
 * @returns {Weight}
 */
export function weightAt(weights, index) {
  const at = index * FIELDS;
  return {
    value: weights[at],
    observations: weights[at + 1],
    squares: weights[at + 2],
    waiting: weights[at + 3],
  };
}

/**
 * A part of a weight with at most `value`, and observations in proportion.
 * @param {Weight} whole
 * @param {number} value
 * @returns {Weight}
 */
export function partOf(whole, value) {
  const part = Math.min(value, whole.value);
  const fraction = part > 0 ? part / whole.value : 0;
  return {
    value: part,
    observations: Math.round(whole.observations * fraction),
    squares: whole.squares * fraction,
    waiting: 0,
  };
}

/**
 * A part's share with Wilson's 95% interval, at the sample size that its unequal observations amount to.
 * @param {Weight} part
 * @param {Weight} total
 * @param {boolean} exact
 * @returns {Share}
 */
export function shareOf(part, total, exact) {
  const share = total.value === 0 ? 0 : part.value / total.value;
  if (exact) return { share, low: share, high: share };
  if (total.squares === 0) return { share, low: 0, high: 1 };
  const [rest, scale] = [1 - share, total.value ** 2];
  const others = Math.max(total.squares - part.squares, 0);
  const variance = (rest * rest * part.squares + share * share * others) / scale;
  let size = variance > 0 && share > 0 && rest > 0 ? (share * rest) / variance : scale / total.squares;
  if (Math.min(part.observations, total.observations - part.observations) < TRUSTED_OBSERVATIONS) {
    size = Math.min(size, total.observations);
  }
  const pull = (Z_95 * Z_95) / size;
  const centre = (share + pull / 2) / (1 + pull);
  const reach = Math.sqrt(pull * share * rest + (pull * pull) / 4) / (1 + pull);
  return {
    share,
    low: Math.min(Math.max(centre - reach, 0), share),
    high: Math.max(Math.min(centre + reach, 1), share),
  };
}
