// The residency table, and the table of changes that takes its place in a comparison.

import { comparing, functionNamed } from "../comparison.js";
import { hasCallers } from "../context.js";
import { count, difference, interval, quantity, relative } from "../format.js";
import { dim, figure, label, named, shareBar, shareFigure } from "../parts/cells.js";
import { button, choice, html } from "../parts/dom.js";
import { List } from "../parts/list.js";
import { comparisonSwitch } from "../parts/switches.js";
import { CODE_GROUPINGS, keysOfThreads } from "../sums/groupings.js";

/** @import { Context, View } from "../context.js" */
/** @import { Change, ChangedFunction } from "../data.js" */
/** @import { Child } from "../parts/dom.js" */
/** @import { Cost } from "../sums/tally.js" */

/**
 * @template T
 * @typedef {object} Column
 * @property {string} title
 * @property {(row: T) => Child} cell
 * @property {(row: T) => number | string} [rank] Numbers fall and texts rise. Without it, it cannot sort.
 */

/**
 * @param {Context} context
 * @returns {Column<Cost>[]}
 */
function costColumns(context) {
  const { measure, state, sums } = context;
  const { subject } = sums.grouping(state.by);
  const { unit, exact } = measure.metric;
  const entries = state.by === "function" ? sums.entries(measure) : null;
  /** @param {Cost} row */
  const times = (row) => (entries ? entries[row.key] : exact ? 0 : row.inclusive.observations);
  return [
    { title: "Total", cell: (row) => shareBar(measure, row.inclusive), rank: (row) => row.inclusive.value },
    {
      title: exact ? "" : "95% interval",
      cell: (row) => !exact && html("span", "figure dim", interval(measure.share(row.inclusive))),
    },
    {
      title: unit === "ns" ? "Time" : "Amount",
      cell: (row) => figure(quantity(row.inclusive.value, unit)),
      rank: (row) => row.inclusive.value,
    },
    { title: "Self", cell: (row) => shareFigure(measure, row.own.value), rank: (row) => row.own.value },
    {
      title: entries ? "Calls" : exact ? "" : "Samples",
      cell: (row) => (times(row) > 0 || !(entries || exact)) && html("span", "figure dim", count(times(row))),
      rank: entries || !exact ? times : undefined,
    },
    { title: "Name", cell: (row) => named(context, subject(row.key)), rank: (row) => subject(row.key).label },
    { title: "Module", cell: (row) => dim(subject(row.key).module), rank: (row) => subject(row.key).module },
  ];
}

/**
 * @param {Context} context
 * @returns {Column<ChangedFunction>[]}
 */
function changeColumns({ measure }) {
  const { unit } = measure.metric;
  /** @type {(change: Change, text: string) => Child} */
  const judged = ([before, after, verdict], text) => {
    const look = verdict === "same" ? "dim" : after > before ? "grown" : "shrunk";
    return html(
      "span",
      { class: `figure ${look}`, title: verdict === "same" ? "Within noise" : "Beyond noise" },
      text,
    );
  };
  /** @type {(change: Change) => number} */
  const size = ([before, after]) => Math.abs(after - before);
  return [
    {
      title: "Before",
      cell: (row) => figure(quantity(row.inclusive[0], unit)),
      rank: (row) => row.inclusive[0],
    },
    {
      title: "After",
      cell: (row) => figure(quantity(row.inclusive[1], unit)),
      rank: (row) => row.inclusive[1],
    },
    {
      title: "Change",
      cell: (row) => judged(row.inclusive, difference(row.inclusive, unit)),
      rank: (row) => size(row.inclusive),
    },
    { title: "", cell: (row) => judged(row.inclusive, relative(row.inclusive)) },
    {
      title: "In self",
      cell: (row) => judged(row.own, difference(row.own, unit)),
      rank: (row) => size(row.own),
    },
    {
      title: "Verdict",
      cell: (row) => judged(row.inclusive, row.inclusive[2] === "same" ? "noise" : row.inclusive[2]),
    },
    { title: "Name", cell: label, rank: (row) => row.label },
    { title: "Module", cell: (row) => dim(row.module), rank: (row) => row.module },
  ];
}

/**
 * A list whose headings sort it.
 * @template T
 * @param {Context} context
 * @param {string} name
 * @param {(row: T) => import("../sums/sums.js").Focus | null} focusOf
 * @param {(row: T) => void} open
 */
function sortable(context, name, focusOf, open) {
  const { store } = context;
  /** @type {Column<T>[]} */
  let columns = [];
  /** @type {List<T>} */
  const list = new List({
    name,
    empty: "Nothing matches.",
    cells: (row) => columns.map(({ cell }) => cell(row)),
    move: (row, byKey) => focusOf(row) && store[byKey ? "adjust" : "go"]({ selection: focusOf(row) }),
    open,
  });
  /**
   * @param {T[]} rows
   * @param {Column<T>[]} shown
   * @param {string} usual The column that sorts unless the reader chose another.
   */
  const show = (rows, shown, usual) => {
    columns = shown;
    const { sort, selection } = context.state;
    const [chosen, fallback] = [sort.replace(/^-/, ""), usual].map((wanted) =>
      columns.find(({ title, rank }) => rank && title === wanted),
    );
    const [sorting, sign] = [chosen ?? fallback, chosen && sort.startsWith("-") ? -1 : 1];
    const ranked = rows.map((row) => ({ row, rank: sorting?.rank?.(row) ?? 0 }));
    ranked.sort(
      ({ rank: a }, { rank: b }) =>
        sign * (typeof a === "number" ? Number(b) - a : a.localeCompare(String(b))),
    );
    const rises = (typeof ranked[0]?.rank === "string") === sign > 0;
    list.headings(
      columns.map((column) => {
        const { title, rank } = column;
        const resort = () => store.go({ sort: column === sorting && sign > 0 ? `-${title}` : title });
        return rank
          ? button(column === sorting ? `sorting ${rises ? "rises" : "falls"}` : "", resort, title)
          : title;
      }),
    );
    const sorted = ranked.map(({ row }) => row);
    const key =
      selection?.by === "line" && context.state.by === "function" ? context.selectedFunction : selection?.key;
    const isSelected = (/** @type {T} */ row) => {
      const focus = focusOf(row);
      return focus !== null && focus.key === key && (focus.by === selection?.by || key !== selection?.key);
    };
    // Rows that cannot be selected still keep the keyboard's place.
    const stays = sorted[list.active] !== undefined && focusOf(sorted[list.active]) === null;
    list.show(sorted, stays ? list.active : sorted.findIndex(isSelected));
  };
  return { element: list.element, show };
}

/**
 * A row of code opens its butterfly. Any other becomes a filter.
 * @param {Context} context
 * @param {Cost} row
 */
function openRow({ state: { by }, store, profile }, { key }) {
  if (by === "state") store.go({ state: profile.states[key].call ?? profile.states[key].activity });
  else if (CODE_GROUPINGS.includes(by))
    store.go({ view: hasCallers(profile) ? "butterfly" : "source", selection: { by, key } });
  else
    store.go({ threads: keysOfThreads(profile, by).flatMap((its, thread) => (its === key ? [thread] : [])) });
}

/** @type {View} */
export const table = {
  id: "table",
  title: "Table",
  searches: true,
  fits: () => true,
  create(context) {
    const { store, sums } = context;
    const groupings = choice(
      "Group by",
      context.profile.groupings.map((by) => [by, by]),
      (by) => store.go({ by, compare: false }),
    );
    const comparison = comparisonSwitch(context);
    /** @param {Cost} row */
    const costFocus = ({ key }) =>
      CODE_GROUPINGS.includes(store.state.by) ? { by: store.state.by, key } : null;
    /** @param {ChangedFunction} row */
    const changeFocus = ({ name }) => {
      const key = functionNamed(context, name);
      return key < 0 ? null : { by: "function", key };
    };
    const costs = sortable(context, "Residency", costFocus, (row) => openRow(context, row));
    const changes = sortable(
      context,
      "Changes",
      changeFocus,
      (row) => changeFocus(row) && store.go({ view: "butterfly" }),
    );
    const tools = html("div", "tools", groupings.element, comparison.element);
    const bounds = html("div", "gaps", html("p", "note", context.profile.returningCalls));
    const draw = () => {
      const { state, measure, profile } = context;
      const [{ found }, matches] = [comparing(context), context.matcher()];
      groupings.show(found ? "function" : state.by);
      comparison.draw();
      bounds.hidden =
        Boolean(found) ||
        measure.metric.hasStacks ||
        !hasCallers(profile) ||
        !["file", "module"].includes(state.by);
      [costs.element.hidden, changes.element.hidden] = [Boolean(found), !found];
      if (found)
        return changes.show(
          found.rows.filter(({ name }) => matches(name)),
          changeColumns(context),
          "",
        );
      const { subject } = sums.grouping(state.by);
      /** @param {Cost} row */
      const isFound = ({ key }) =>
        matches(subject(key).name) || matches(profile.functions[subject(key).function]?.name ?? "");
      // Rows that tie in the sorting column keep this order.
      const rows = sums.rows(measure, state.by).toSorted((a, b) => b.own.value - a.own.value);
      costs.show(state.search ? rows.filter(isFound) : rows, costColumns(context), "Total");
    };
    return {
      element: html("div", "table", tools, comparison.gaps, bounds, costs.element, changes.element),
      draw,
    };
  },
};
