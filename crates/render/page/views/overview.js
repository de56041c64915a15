// What was run, what is missing, and where the time went.

import { comparing } from "../comparison.js";
import { count, counted, duration, quantity } from "../format.js";
import { dim, figure, label, notes, shareBar } from "../parts/cells.js";
import { button, fill, html } from "../parts/dom.js";

/** @import { Context, View } from "../context.js" */
/** @import { Child } from "../parts/dom.js" */
/** @import { Branch } from "../sums/branches.js" */
/** @import { Cost } from "../sums/tally.js" */

const HOT_ROWS = 10;
const OTHER_ROWS = 5;
const CALLERS = 4;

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
    ["Threads", count(distinct(threads))],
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
 * The callers that account for at least half of a function's self cost, innermost first.
 * @param {Branch | undefined} leaf
 */
function mainCallers(leaf) {
  const path = [];
  for (let at = leaf?.children()[0]; leaf && at && at.extent * 2 >= leaf.extent; at = at.children()[0]) {
    if (path.push(at.function) === CALLERS) break;
  }
  return path;
}

/** @param {Context} context */
function hottest(context) {
  const { profile, sums, state, store } = context;
  // Idle threads would fill the list, and waits have their own.
  const { value, waiting } = context.measure.total;
  const onCpu = state.state === "" && waiting > 0 && waiting < value;
  const measure = onCpu ? sums.measure({ ...state, state: "running" }) : context.measure;
  const leaves = sums.callTree(measure, true).children().slice(0, HOT_ROWS);
  const rows = leaves.map((leaf) => {
    const callers = mainCallers(leaf).map((id) => `← ${profile.functions[id].label}`);
    const view = profile.hasStacks ? "butterfly" : "source";
    const open = () => store.go({ view, selection: { by: "function", key: leaf.function } });
    const path = html("span", "spaced", label(profile.functions[leaf.function]), dim(callers.join(" ")));
    return button("entry", open, shareBar(measure, leaf.weight), path);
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
  const rows = profile.run.waits.map(({ longest, threads, call, path }) => {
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
  const arcs =
    "This profile has calls but no whole stacks, so costs here are self costs. Try dwell graph or dwell butterfly.";
  const gaps = [...notes(measure.metric.gaps), ...(profile.hasStacks ? [] : [html("p", "note", arcs)])];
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
      card("Modules", "self", modules),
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
