// The selection, with its cost and the ways to learn more about it.

import { describeCost, dim, named } from "./cells.js";
import { button, fill, html } from "./dom.js";

/** @import { Context, Part, View } from "../context.js" */

/** @type {Record<string, string | undefined>} */
const ACTIONS = { butterfly: "Callers and callees", source: "Source", samples: "Show me some samples" };

/**
 * @param {Context} context
 * @param {View[]} views
 * @returns {Part}
 */
export function footer(context, views) {
  const { store, sums } = context;
  const [subject, figures] = [html("span", "subject spaced"), html("span", "figures")];
  const offered = views.filter(({ id }) => ACTIONS[id]);
  const actions = offered.map(({ id }) => button("", () => store.go({ view: id }), ACTIONS[id]));
  const clear = button(
    { "aria-label": "Clear the selection", title: "Clear the selection (Esc)" },
    () => store.go({ selection: null }),
    "×",
  );
  const draw = () => {
    const { state, measure } = context;
    const { selection } = state;
    actions.forEach((action, at) => (action.hidden = !selection || offered[at].id === state.view));
    clear.hidden = figures.hidden = !selection;
    if (!selection)
      return fill(subject, [
        html("span", "dim", "Select a function or a line to follow it through every view. Press ? for keys."),
      ]);
    const selected = context.subject(selection);
    const [cost] = sums.holding(selection).sum(measure);
    fill(subject, [named(context, selected), selection.by === "function" && dim(selected.module)]);
    figures.textContent = describeCost(measure, cost, context.calls(selection));
  };
  return { element: html("footer", "", subject, figures, ...actions, clear), draw };
}
