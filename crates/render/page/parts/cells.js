// The small pieces that several views show alike.

import { count, counted, interval, percent, quantity } from "../format.js";
import { fileName } from "../sums/groupings.js";
import { html, sized } from "./dom.js";

/** @import { Context } from "../context.js" */
/** @import { Gap } from "../data.js" */
/** @import { Subject } from "../sums/groupings.js" */
/** @import { Measure } from "../sums/measure.js" */
/** @import { Cost } from "../sums/tally.js" */
/** @import { Weight } from "../sums/weight.js" */

/**
 * A share as a figure and a bar. The part off the CPU has its own colour, and a whisker shows the interval.
 * @param {Measure} measure
 * @param {Weight} weight
 */
export function shareBar(measure, weight) {
  const share = measure.share(weight);
  const bar = html(
    "span",
    "bar",
    html("i", "running"),
    html("i", "waiting"),
    share.high > share.low && html("b"),
  );
  sized(bar, { ...share, off: measure.fraction(weight.waiting) });
  return html(
    "span",
    { class: "share", title: describeWeight(measure, weight) },
    html("span", "figure", percent(share.share)),
    bar,
  );
}

/**
 * Such as `30.0% (28.1–33.0), 1.25 s`.
 * @param {Measure} measure
 * @param {Weight} weight
 */
export function describeWeight(measure, weight) {
  const share = measure.share(weight);
  const range = measure.metric.exact ? "" : ` (${interval(share)})`;
  return `${percent(share.share)}${range}, ${quantity(weight.value, measure.metric.unit)}`;
}

/**
 * @param {Measure} measure
 * @param {Cost | undefined} cost
 * @param {number} calls
 */
export const describeCost = (measure, cost, calls) =>
  (cost
    ? `total ${describeWeight(measure, cost.inclusive)} · self ${percent(measure.fraction(cost.own.value))}`
    : "on none of these samples") + (calls > 0 ? ` · ${counted(calls, "call")}` : "");

/** Such as `1,200×`, or nothing for none. @param {number | undefined} calls */
export const callsFigure = (calls) =>
  html("span", { class: "figure dim", title: "Calls" }, calls ? `${count(calls)}×` : "");

/** @param {string} text */
export const figure = (text) => html("span", "figure", text);

/** @param {string} text */
export const dim = (text) => html("span", { class: "dim", title: text }, text);

/**
 * A value's share, or nothing for none.
 * @param {Measure} measure
 * @param {number} value
 */
export const shareFigure = (measure, value) => figure(value > 0 ? percent(measure.fraction(value)) : "");

/**
 * A share on a background that glows with its part of `most`.
 * @param {Measure} measure
 * @param {number} value
 * @param {number} most
 */
export function heat(measure, value, most) {
  const cell = shareFigure(measure, value);
  cell.classList.add("heat");
  return sized(cell, { heat: value > 0 ? Math.sqrt(value / most) : 0 });
}

/** @param {{name: string, label: string}} subject */
export const label = ({ name, label }) => html("span", { class: "name", title: name }, label);

/**
 * Such as `btree.c:120`, or nothing.
 * @param {Context} context
 * @param {{file: number, line: number}} place
 */
export const placeOf = ({ profile }, { file, line }) =>
  file < 0 ? "" : `${fileName(profile.files[file])}${line > 0 ? `:${line}` : ""}`;

/**
 * A subject's name. A line also has its function and its text.
 * @param {Context} context
 * @param {Subject} subject
 */
export function named(context, subject) {
  const host = context.profile.functions[subject.function];
  if (!host || host.name === subject.name) return label(subject);
  const text = context.sourceLine(subject.file, subject.line)?.trim();
  return html("span", "spaced", label(host), dim(subject.label), text && html("code", "", text));
}

/**
 * A function, then its callers from the nearest.
 * @param {Context} context
 * @param {number} id
 * @param {number[]} callers
 */
export const calledBy = ({ profile: { functions } }, id, callers) =>
  html(
    "span",
    "spaced",
    label(functions[id]),
    dim(callers.map((caller) => `← ${functions[caller].label}`).join(" ")),
  );

/** @param {Gap[]} gaps */
export const notes = (gaps) =>
  gaps.map(({ marker, share, text }) =>
    html("p", "note", marker !== null && html("strong", "", `${marker} ${percent(share ?? 0)} `), text),
  );

/**
 * What each colour stands for.
 * @param {[colour: string, meaning: string][]} entries
 */
export const legend = (entries) =>
  html("span", "legend", ...entries.map(([colour, meaning]) => swatch(colour, meaning)));

/**
 * @param {string} colour
 * @param {string} meaning
 */
export const swatch = (colour, meaning) => html("span", "", html("i", `swatch ${colour}`), meaning);
