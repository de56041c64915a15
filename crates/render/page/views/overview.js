// What was run, what is missing, and where the time went.

import { comparing } from "../comparison.js";
import { hasCallers } from "../context.js";
import { count, counted, duration, quantity } from "../format.js";
import { calledBy, callsFigure, dim, figure, label, notes, shareBar } from "../parts/cells.js";
import { button, fill, html } from "../parts/dom.js";
import { MAIN_CALLERS, mainCallers } from "../sums/branches.js";

/** @import { Context, View } from "../context.js" */
/** @import { Child } from "../parts/dom.js" */
/** @import { Measure } from "../sums/measure.js" */
/** @import { Cost } from "../sums/tally.js" */

const HOT_ROWS = 10;
const OTHER_ROWS = 5;

/**
 * @param {string} title
 * @param {string} remark
 * @param {Child[]} content
 */
const card = (title, remark, content) =>
  content.length > 0 && html("section", "card", html("h2", "", title, dim(remark)), ...content);

/** @param {Context} context */
function facts({ profile }) {
  const { run, threads, processes, span } = profile;
  /** @type {(things: {id: number}[]) => number} */
  const distinct = (things) => new Set(things.map(({ id }) => id)).size;
  const length = run.duration || (run.timed ? span[1] - span[0] : 0);
  /** @type {[string, string | false | null][]} */
  const entries = [
    ["Duration", length > 0 && duration(length)],
    ["CPU time", run.cpu !== null && duration(run.cpu)],
    ["Threads", profile.groupings.includes("thread") && count(distinct(threads))],
    ["Processes", distinct(processes) > 1 && count(distinct(processes))],
    ["Sampler", run.sampler + (run.frequency > 0 ? `, ${count(run.frequency)} Hz` : "")],
    ["Narrowed by", profile.filters],
    ["Ending", run.ending ?? (run.started > 0 && "still running")],
    [
      "Recorded",
      run.started > 0 &&
        new Date(run.started / 1e6).toLocaleString([], { dateStyle: "medium", timeStyle: "short" }),
    ],
  ];
  const shown = entries.map(
    ([term, value]) => value && html("div", "", html("dt", "", term), html("dd", "", value)),
  );
  return html(
    "section",
    "card facts",
    run.command && html("code", "", run.command),
    html("dl", "", ...shown),
  );
}

/**
 * The functions with most self cost, each with its main callers.
 * @param {Context} context
 * @param {Measure} measure
 */
function leaves({ sums }, measure) {
  if (measure.metric.hasStacks) {
    const branches = sums.callTree(measure, true).children().slice(0, HOT_ROWS);
    return branches.map((leaf) => ({ id: leaf.function, weight: leaf.weight, callers: mainCallers(leaf) }));
  }
  const main = sums.arcs(measure).mainCallers();
  const hot = sums.rows(measure, "function").filter(({ own }) => own.value > 0);
  return hot
    .sort((a, b) => b.own.value - a.own.value)
    .slice(0, HOT_ROWS)
    .map(({ key, own }) => {
      const path = [key];
      for (let at = main[key]; at >= 0 && path.length <= MAIN_CALLERS && !path.includes(at); at = main[at])
        path.push(at);
      return { id: key, weight: own, callers: path.slice(1) };
    });
}

/** @param {Context} context */
function hottest(context) {
  const { profile, sums, state, store } = context;
  // Idle threads would fill the list, and waits have their own.
  const { value, waiting } = context.measure.total;
  const onCpu = state.state === "" && waiting > 0 && waiting < value;
  const measure = onCpu ? sums.measure({ ...state, state: "running" }) : context.measure;
  const rows = leaves(context, measure).map(({ id, weight, callers }) => {
    const selection = { by: "function", key: id };
    const open = () => store.go({ view: hasCallers(profile) ? "butterfly" : "source", selection });
    return button(
      "entry",
      open,
      shareBar(measure, weight),
      calledBy(context, id, callers),
      callsFigure(context.calls(selection)),
    );
  });
  return card("Hottest functions", `self, as a share of ${onCpu ? "running time" : "the total"}`, rows);
}

/**
 * @param {Context} context
 * @param {string} by
 * @param {(key: number) => void} open
 */
function parts({ sums, measure, profile }, by, open) {
  const heaviest = sums.rows(measure, by).filter(({ own }) => own.value > 0);
  heaviest.sort((a, b) => b.own.value - a.own.value);
  /** @param {Cost} cost */
  const row = ({ key, own }) => {
    const amount = figure(quantity(own.value, measure.metric.unit));
    const isRunnable = by === "state" && profile.states[key].activity === "runnable";
    return button(
      isRunnable ? "entry ready" : "entry",
      () => open(key),
      shareBar(measure, own),
      label(sums.grouping(by).subject(key)),
      amount,
    );
  };
  return heaviest.slice(0, OTHER_ROWS).map(row);
}

/** @param {Context} context */
function waits({ profile, store }) {
  const all = profile.metrics.flatMap((metric) => metric.waits);
  const rows = all.map(({ longest, threads, call, path }) => {
    const [name = "", ...callers] = path;
    const where = dim(callers.map((caller) => `← ${caller}`).join(" "));
    const how = dim([call, threads > 1 && counted(threads, "thread")].filter(Boolean).join(", "));
    const open = () => store.go({ view: "flame", state: call ?? "waiting", zoom: [] });
    return button(
      "entry wait",
      open,
      figure(duration(longest)),
      html("span", "spaced", label({ name, label: name }), where),
      how,
    );
  });
  return card("Longest waits", "of one thread, over the whole run", rows);
}

/** @param {Context} context */
function cards(context) {
  const { profile, store, measure } = context;
  const states = parts(context, "state", (key) => {
    const { call, activity } = profile.states[key];
    store.go({ state: call ?? activity });
  });
  const modules = parts(context, "module", (key) =>
    store.go({ view: "table", by: "module", selection: { by: "module", key } }),
  );
  const threads = parts(context, "thread", (thread) => store.go({ threads: [thread] }));
  const { found, text } = comparing(context);
  const changes = text ? [html("p", "", text), ...notes(found?.gaps ?? [])] : [];
  const knowsStates = profile.states.some(({ activity }) => activity !== "unknown");
  const gaps = notes(measure.metric.gaps);
  return [
    facts(context),
    html(
      "div",
      "column",
      card("Missing or uncertain", "over the whole run", gaps),
      card("Compared", `with ${profile.comparison?.name}`, changes),
      hottest(context),
      waits(context),
    ),
    html(
      "div",
      "column",
      knowsStates && card("States", "", states),
      profile.groupings.includes("module") && card("Modules", "self", modules),
      profile.threads.length > 1 && card("Threads", "", threads),
    ),
  ];
}

/** @type {View} */
export const overview = {
  id: "overview",
  title: "Overview",
  fits: () => true,
  create(context) {
    const element = html("div", { class: "overview", tabindex: 0 });
    return { element, draw: () => fill(element, cards(context)) };
  },
};
