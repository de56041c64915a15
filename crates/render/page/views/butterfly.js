// What is directly above and below the selection. A click on a neighbour moves there.

import { hasCallers } from "../context.js";
import { callsFigure, describeCost, dim, label, named, placeOf, shareBar } from "../parts/cells.js";
import { button, choice, fill, html } from "../parts/dom.js";
import { List } from "../parts/list.js";

/** @import { Context, View } from "../context.js" */
/** @import { Cost } from "../sums/tally.js" */

/**
 * @param {Context} context
 * @param {string} name
 * @param {string} empty
 */
function wing(context, name, empty) {
  let by = "function";
  /** @type {List<Cost>} */
  const list = new List({
    name,
    empty,
    cells: ({ key, inclusive, calls }) => {
      const subject = context.subject({ by, key });
      const text = context.sourceLine(subject.file, subject.line)?.trim();
      const isOwnLine = name === "Lines" && by === "line" && subject.line > 0;
      const line = html("span", "spaced", dim(subject.label), text && html("code", "", text));
      return [
        shareBar(context.measure, inclusive),
        isOwnLine ? line : named(context, subject),
        ...(calls ? [callsFigure(calls)] : []),
      ];
    },
    press: ({ key }) => context.store.go({ selection: { by, key } }),
  });
  /**
   * @param {string} title
   * @param {string} grouping
   * @param {Cost[]} costs
   */
  const show = (title, grouping, costs) => {
    const { selection } = context.state;
    by = grouping;
    costs.sort((a, b) => b.inclusive.value - a.inclusive.value);
    list.headings([title]);
    list.show(
      costs,
      name === "Lines" && selection?.by === by ? costs.findIndex(({ key }) => key === selection.key) : -1,
    );
  };
  return { element: list.element, show };
}

/** @type {View} */
export const butterfly = {
  id: "butterfly",
  title: "Butterfly",
  fits: hasCallers,
  create(context) {
    const { store, sums } = context;
    const grain = choice(
      "Neighbours",
      [
        [false, "By function"],
        [true, "By line"],
      ],
      (lines) => store.go({ lines }),
    );
    const tools = html(
      "div",
      "tools",
      button({ title: "Back ([)" }, () => history.back(), "← Back"),
      button({ title: "Forward (])" }, () => history.forward(), "Forward →"),
      grain.element,
    );
    const callers = wing(context, "Callers", "Nothing is known to call it.");
    const callees = wing(context, "Callees", "It calls nothing on these samples.");
    const lines = wing(context, "Lines", "It is on none of these samples.");
    const body = html("div", "focus");
    const draw = () => {
      const { focus, measure, state } = context;
      const subject = context.subject(focus);
      const by = state.lines ? "line" : "function";
      const host = { by: "function", key: subject.function };
      const isLine = focus.by === "line" && subject.line > 0;
      const [cost] = sums.holding(focus).sum(measure);
      grain.show(state.lines);
      fill(body, [
        html("h2", "", label(subject)),
        isLine
          ? button("link", () => store.go({ selection: host }), `in ${context.subject(host).label}`)
          : dim([subject.module, placeOf(context, subject)].filter(Boolean).join(" · ")),
        html("span", "figures", describeCost(measure, cost, context.calls(focus))),
      ]);
      const isUnknown = isLine && !measure.metric.hasStacks;
      const title = isUnknown ? `Callers of ${context.subject(host).label}` : "Callers";
      callers.show(title, by, sums.neighbours(measure, isUnknown ? host : focus, by, "callers"));
      callees.show("Callees", by, sums.neighbours(measure, focus, by, "callees"));
      if (host.key < 0) lines.show("Its functions", "function", sums.within(measure, focus, "function"));
      else lines.show(`Lines of ${context.subject(host).label}`, "line", sums.within(measure, host, "line"));
    };
    const wings = html(
      "div",
      "wings",
      html("div", "spine", callers.element, body, callees.element),
      lines.element,
    );
    return { element: html("div", "butterfly", tools, wings), draw };
  },
};
