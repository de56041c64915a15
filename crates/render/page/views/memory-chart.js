// Memory over time as stacked areas, with the resident size as a line.

import { quantity } from "../format.js";
import { html, sized, svg } from "../parts/dom.js";
import { ticks } from "../parts/timeline.js";

/** @import { Child } from "../parts/dom.js" */
/** @import { Series } from "../sums/holdings.js" */

/** The drawing is stretched to its box from a square of this size. */
const SIDE = 1000;
const MOST_GRID_LINES = 5;
const HEADROOM = 1.04;

/**
 * The first and the last time of a series.
 * @param {Series} series
 * @returns {[number, number]}
 */
export function spanOf({ profile, snapshots }) {
  const [start, end] = [snapshots[0], snapshots[snapshots.length - 1]].map((at) => profile.memory.time[at]);
  return [start, Math.max(end, start + 1)];
}

/**
 * The lines beside the heap that the profile has data for, each with its class, its name and its values.
 * @param {Series} series
 */
export function linesOf({ profile: { memory }, snapshots }) {
  const lines = [
    { look: "resident", name: "resident", values: snapshots.map((at) => memory.resident[at]) },
    { look: "mapped", name: "mapped", values: snapshots.map((at) => memory.mapped[at]) },
  ];
  return lines.filter(({ values }) => values.some(Boolean));
}

/**
 * The class that colours a site.
 * @param {Series} series
 * @param {number} id A function.
 */
export const siteLook = ({ sites }, id) => (sites.includes(id) ? `site${sites.indexOf(id)}` : "other-sites");

/**
 * What goes into the chart's box, which is `width` pixels wide.
 * @param {Series} series
 * @param {number} width
 * @returns {Child[]}
 */
export function drawChart(series, width) {
  const { profile, snapshots, layers, totals, sites } = series;
  const [[start, end], lines] = [spanOf(series), linesOf(series)];
  const most = [totals, ...lines.map(({ values }) => values)].flat().reduce((a, b) => Math.max(a, b), 1);
  const top = most * HEADROOM;
  const across = snapshots.map((at) => ((profile.memory.time[at] - start) / (end - start)) * SIDE);
  /** A single snapshot is drawn across the whole width. @param {number[]} values */
  const points = (values) =>
    (values.length > 1 ? across : [0, SIDE]).map(
      (x, at) => `${x.toFixed(1)},${(SIDE - ((values[at] ?? values[0]) / top) * SIDE).toFixed(1)}`,
    );
  let floor = totals.map(() => 0);
  const areas = [...sites, -1].map((id, layer) => {
    const below = floor;
    floor = below.map((bytes, at) => bytes + layers[at][layer]);
    const outline = [...points(floor), ...points(below).reverse()].join(" ");
    const title = svg("title", "", profile.functions[id]?.name ?? "other sites");
    return svg("polygon", { class: siteLook(series, id), points: outline }, title);
  });
  const strokes = lines.map(({ look, values }) =>
    svg("polyline", { class: look, points: points(values).join(" ") }),
  );
  const step = 2 ** Math.max(Math.ceil(Math.log2(top / MOST_GRID_LINES)), 0);
  const grid = Array.from({ length: Math.floor(top / step) }, (_, at) => (at + 1) * step).map((bytes) =>
    sized(html("span", "grid", html("span", "", quantity(bytes, "bytes"))), { at: bytes / top }),
  );
  return [
    ...grid,
    svg("svg", { viewBox: `0 0 ${SIDE} ${SIDE}`, preserveAspectRatio: "none" }, ...areas, ...strokes),
    html("div", "axis", ...ticks([start, end], width)),
  ];
}
