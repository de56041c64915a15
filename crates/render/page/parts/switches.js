// The switches that more than one view has.

import { comparing } from "../comparison.js";
import { choice, html } from "./dom.js";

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
 * It is there only in a page that has a base, and says how the total changed.
 * @param {Context} context
 * @returns {Part}
 */
export function comparisonSwitch(context) {
  const { store, profile } = context;
  /** @type {[boolean, string][]} */
  const options = [
    [false, "This run"],
    [true, `Against ${profile.comparison?.name}`],
  ];
  const picker = choice("Comparison", options, (compare) => store.go({ compare, zoom: [], by: "function" }));
  const remark = html("span", "dim");
  const element = html("span", "comparison", picker.element, remark);
  element.hidden = !profile.comparison;
  const draw = () => {
    picker.show(store.state.compare);
    remark.textContent = remark.title = comparing(context).text;
  };
  return { element, draw };
}
