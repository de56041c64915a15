// The switches that more than one view has.

import { comparing } from "../comparison.js";
import { notes } from "./cells.js";
import { choice, fill, html } from "./dom.js";

/** @import { Context, Part } from "../context.js" */

/**
 * @param {Context} context
 * @returns {Part}
 */
export function directionSwitch({ store }) {
  /** @type {[boolean, string][]} */
  const options = [
    [false, "Top down"],
    [true, "Inverted"],
  ];
  const { element, show } = choice("Direction", options, (inverted) => store.go({ inverted, zoom: [] }));
  return { element, draw: () => show(store.state.inverted) };
}

/**
 * It is there only in a page that has a base, and says how the total changed. Its `gaps` go under the tools.
 * @param {Context} context
 * @returns {Part & {gaps: HTMLElement}}
 */
export function comparisonSwitch(context) {
  const { store, profile } = context;
  /** @type {[boolean, string][]} */
  const options = [
    [false, "This run"],
    [true, `Against ${profile.comparison?.name}`],
  ];
  const picker = choice("Comparison", options, (compare) => store.go({ compare, zoom: [], by: "function" }));
  const [remark, gaps] = [html("span", "dim"), html("div", "gaps")];
  const element = html("span", "comparison", picker.element, remark);
  element.hidden = !profile.comparison;
  const draw = () => {
    picker.show(store.state.compare);
    const { found, text } = comparing(context);
    remark.textContent = remark.title = text;
    fill(gaps, notes(found?.gaps.filter(({ marker }) => marker === null) ?? []));
  };
  return { element, gaps, draw };
}
