// What the reader has chosen. All of it is in the URL's fragment, so a link or a reload shows the same.

import { CODE_GROUPINGS } from "./sums/groupings.js";

/** @import { Focus, Sums } from "./sums/sums.js" */

/**
 * @typedef {object} State
 * @property {string} view
 * @property {number} metric
 * @property {number[]} threads
 * @property {string} state
 * @property {number} from
 * @property {number} to
 * @property {Focus | null} selection
 * @property {string} search
 * @property {boolean} inverted
 * @property {number[]} zoom The path to the flame graph's widest frame.
 * @property {string} by What the table's rows are.
 * @property {string} sort The table's column, after a minus if its order is turned round.
 * @property {boolean} lines The butterfly's neighbours are lines.
 * @property {boolean} compare
 * @property {number} seed It decides which samples are drawn.
 * @property {number} moment The snapshot whose holders are shown, or -1 for the peak.
 */

/** The changes that lift every filter. */
export const UNFILTERED = { threads: [], state: "", from: 0, to: Infinity };
/** Browsers ignore a page that rewrites its address many times a second. */
const ADDRESS_DELAY_MS = 120;

/**
 * Reads a fragment. Whatever does not fit the profile falls back to its default.
 * @param {string} fragment
 * @param {Sums} sums
 * @returns {State}
 */
export function parse(fragment, sums) {
  const { profile } = sums;
  const given = new URLSearchParams(fragment.replace(/^#/, ""));
  /** @type {(key: string) => string} */
  const text = (key) => given.get(key) ?? "";
  /** @type {(text: string) => number[]} */
  const numbers = (text) =>
    text
      .split(".")
      .filter((part) => /^\d{1,18}$/.test(part))
      .map(Number);
  const metric = profile.metrics.findIndex(({ name }) => name === given.get("metric"));
  const state = text("state");
  const [[from = 0], [to = Infinity]] = [numbers(text("from")), numbers(text("to"))];
  const [by] = text("selection").split(".");
  const [key = Infinity] = numbers(text("selection"));
  return {
    view: text("view"),
    metric: metric < 0 ? profile.firstMetric : metric,
    threads: [...new Set(numbers(text("threads")))].filter((thread) => thread < profile.threads.length),
    state: profile.states.some(({ activity, call }) => activity === state || call === state) ? state : "",
    ...(profile.run.timed && from < to ? { from, to } : { from: 0, to: Infinity }),
    selection: CODE_GROUPINGS.includes(by) && key < sums.grouping(by).size ? { by, key } : null,
    search: text("search"),
    inverted: text("inverted") === "true",
    zoom: numbers(text("zoom")),
    by: profile.groupings.includes(text("by")) ? text("by") : "function",
    sort: text("sort"),
    lines: text("lines") === "true",
    compare: profile.comparison !== null && text("compare") !== "false",
    seed: numbers(text("seed"))[0] ?? 0,
    moment: numbers(text("moment"))[0] ?? -1,
  };
}

/** Keeps the state, the address and the browser's history in step. */
export class Store {
  /**
   * @param {Sums} sums
   * @param {() => void} changed
   */
  constructor(sums, changed) {
    this.sums = sums;
    this.changed = changed;
    this.defaults = this.spell(parse("", sums));
    this.state = parse(location.hash, sums);
    this.pending = 0;
    addEventListener("popstate", () => {
      clearTimeout(this.pending);
      this.pending = 0;
      this.state = parse(location.hash, sums);
      changed();
    });
  }

  /**
   * @param {State} state
   * @returns {Record<string, unknown>}
   */
  spell(state) {
    return {
      ...state,
      metric: this.sums.profile.metrics[state.metric].name,
      threads: state.threads.join("."),
      zoom: state.zoom.join("."),
      selection: state.selection ? `${state.selection.by}.${state.selection.key}` : "",
    };
  }

  address() {
    const chosen = Object.entries(this.spell(this.state)).filter(
      ([key, value]) => value !== this.defaults[key],
    );
    return `#${new URLSearchParams(chosen.map(([key, value]) => [key, String(value)]))}`;
  }

  settle() {
    if (this.pending) history.replaceState(null, "", this.address());
    clearTimeout(this.pending);
    this.pending = 0;
  }

  /**
   * Takes a step that Back undoes.
   * @param {Partial<State>} changes
   */
  go(changes) {
    this.settle();
    const before = this.address();
    this.state = { ...this.state, ...changes };
    if (this.address() !== before) history.pushState(null, "", this.address());
    this.changed();
  }

  /**
   * Amends the last step, as typing, dragging and the arrow keys do.
   * @param {Partial<State>} changes
   */
  adjust(changes) {
    this.state = { ...this.state, ...changes };
    this.pending ||= setTimeout(() => this.settle(), ADDRESS_DELAY_MS);
    this.changed();
  }
}
