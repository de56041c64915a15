// The filters above the timeline.

import { counted, quantity } from "../format.js";
import { UNFILTERED } from "../state.js";
import { swatch } from "./cells.js";
import { button, choice, html } from "./dom.js";
import { ACTIVITIES } from "./track.js";

/** @import { Context, Part } from "../context.js" */
/** @import { Child } from "./dom.js" */

/** More metrics than this are offered in a menu. */
const MOST_BUTTONS = 3;
const SECOND = 1e9;

/** @param {Context} context */
function metricPicker({ profile, store }) {
  const names = profile.metrics.map(({ name }) => name);
  if (names.length <= MOST_BUTTONS)
    return choice("Metric", [...names.entries()], (metric) => store.go({ metric }));
  const element = html(
    "select",
    { "aria-label": "Metric" },
    ...names.map((name) => html("option", "", name)),
  );
  element.addEventListener("change", () => store.go({ metric: element.selectedIndex }));
  return { element, show: (/** @type {number} */ metric) => (element.selectedIndex = metric) };
}

/**
 * The keyboard's way to choose a range.
 * @param {Context} context
 */
function rangeFields({ store }) {
  const fields = ["From", "To"].map((name, side) =>
    html("input", {
      inputmode: "decimal",
      "aria-label": `${name}, in seconds`,
      placeholder: ["start", "end"][side],
    }),
  );
  const element = html("span", "bounds dim", fields[0], "–", fields[1], "s");
  element.addEventListener("change", () => {
    const [from, to] = fields.map(({ value }, side) =>
      value === "" ? [0, Infinity][side] : Math.round(Number(value) * SECOND),
    );
    store.go(from >= 0 && from < to ? { from, to } : {});
  });
  const show = () =>
    [store.state.from, store.state.to].forEach((time, side) => {
      fields[side].value = time > 0 && time < Infinity ? String(Number((time / SECOND).toFixed(4))) : "";
    });
  return { element, show };
}

/**
 * @param {Context} context
 * @param {HTMLElement[]} extras They go at the right end.
 * @returns {Part}
 */
export function toolbar(context, extras) {
  const { profile, store } = context;
  const metrics = metricPicker(context);
  const seen = ACTIVITIES.filter((name) => profile.states.some(({ activity }) => activity === name));
  /** @type {[string, Child][]} */
  const options = seen.map((name) => [name, swatch(name, name)]);
  const states = choice("State", [["", "all"], ...options], (state) => store.go({ state }));
  const range = rangeFields(context);
  const reset = button("reset", () => store.go(UNFILTERED), "Clear filters");
  const total = html("span", { class: "total", role: "status" });
  const { command } = profile.run;
  const element = html(
    "header",
    "",
    html("strong", "brand", "dwell"),
    html("span", { class: "command", title: command }, command.replace(/^\S*\//, "")),
    reset,
    total,
    metrics.element,
    seen.length > 1 && states.element,
    profile.run.timed && range.element,
    ...extras,
  );
  const draw = () => {
    const { state, measure } = context;
    metrics.show(measure.filter.metric);
    states.show(state.state);
    range.show();
    reset.hidden = !context.isNarrowed && state.state === "";
    const call = ["", ...ACTIVITIES].includes(state.state) ? "" : ` of ${state.state}`;
    const basis = measure.metric.exact ? "" : ` in ${counted(measure.total.observations, "sample")}`;
    total.textContent = `${quantity(measure.total.value, measure.metric.unit)}${call}${basis}`;
  };
  return { element, draw };
}
