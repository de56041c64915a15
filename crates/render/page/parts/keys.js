// The keys that work in every view, and the sheet that lists all keys.

import { UNFILTERED } from "../state.js";
import { html } from "./dom.js";

/** @import { Context, View } from "../context.js" */

const SHEET = [
  ["1 … 9", "Open a view"],
  ["↑ ↓ ← →", "Move through rows, frames and branches"],
  ["Enter", "Zoom into a frame, or follow a row"],
  ["/", "Search by text or regular expression"],
  ["i", "Invert the flame graph and the tree"],
  ["m", "Next metric"],
  ["s", "Show me some samples"],
  ["[ ]", "Back and forward"],
  ["Esc", "Undo the search, the zoom, the selection, then the filters"],
  ["t", "Light or dark"],
  ["?", "This sheet"],
];

/** The list of keys, as a dialog that any click closes. */
export function keySheet() {
  const rows = SHEET.flatMap(([keys, meaning]) => [
    html("dt", "", html("kbd", "", keys)),
    html("dd", "", meaning),
  ]);
  const sheet = html("dialog", { "aria-label": "Keys" }, html("h2", "", "Keys"), html("dl", "", ...rows));
  sheet.addEventListener("click", () => sheet.close());
  return sheet;
}

/** @param {Context} context */
function stepOut({ state, store }) {
  if (state.search) store.go({ search: "" });
  else if (state.zoom.length > 0 && state.view === "flame") store.go({ zoom: [] });
  else store.go(state.selection ? { selection: null } : UNFILTERED);
}

/**
 * @param {Context} context
 * @param {View[]} views
 * @param {Record<string, () => void>} more The keys whose work the shell does.
 */
export function listenForKeys(context, views, more) {
  const { store, profile } = context;
  /** @type {Record<string, (() => void) | undefined>} */
  const actions = {
    ...Object.fromEntries(views.map(({ id }, at) => [at + 1, () => store.go({ view: id })])),
    i: () => store.go({ inverted: !store.state.inverted, zoom: [] }),
    m: () => store.go({ metric: (store.state.metric + 1) % profile.metrics.length }),
    s: () => store.go({ view: "samples", seed: store.state.seed + Number(store.state.view === "samples") }),
    "[": () => history.back(),
    "]": () => history.forward(),
    Escape: () => stepOut(context),
    ...more,
  };
  addEventListener("keydown", (event) => {
    const isTyping = /** @type {Element} */ (event.target).closest("input, select, dialog");
    const action = actions[event.key];
    if (!action || isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action();
  });
}
