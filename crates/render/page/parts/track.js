// One thread's row of the timeline.

import { blank, colours, html } from "./dom.js";
import { ROW_HEIGHT } from "./list.js";

/** @import { Profile } from "../data.js" */

/** From the bottom of a row up. */
export const ACTIVITIES = ["running", "runnable", "waiting"];
const MARK_HEIGHT = 3;
const BAND_HEIGHT = ROW_HEIGHT - MARK_HEIGHT - 4;
/** Samples on which the selection appears are summed in one more layer. */
const LAYERS = ACTIVITIES.length + 1;

/**
 * For each column and layer, how much of the column's time the thread spent so.
 * @param {Profile} profile
 * @param {number} thread
 * @param {number} width
 * @param {Uint8Array | null} selected
 */
function fillColumns({ samples, states, span }, thread, width, selected) {
  const { starts, time, lengths, state, stack } = samples;
  const layers = Uint8Array.from(states, ({ activity }) => Math.max(ACTIVITIES.indexOf(activity), 0));
  const columns = new Float64Array((width + 1) * LAYERS);
  const [origin, scale] = [span[0], width / (span[1] - span[0])];
  for (let index = starts[thread], last = starts[thread + 1]; index < last; index++) {
    const start = (time[index] - origin) * scale;
    // Without wall time a sample is an event, and a column shows how many there were.
    const end = lengths ? start + lengths[index] * scale : Math.floor(start) + 1;
    for (let column = start | 0; column < end; column++) {
      const covered = lengths ? Math.min(end, column + 1) - Math.max(start, column) : 1;
      columns[column * LAYERS + layers[state[index]]] += covered;
      if (selected !== null && selected[stack[index]]) columns[column * LAYERS + LAYERS - 1] += covered;
    }
  }
  const most = lengths ? 1 : columns.reduce((most, next) => Math.max(most, next), 1);
  return columns.map((amount) => amount / most);
}

/**
 * @param {Profile} profile
 * @param {number} thread
 * @param {number} width
 * @param {Uint8Array | null} selected The stacks to mark above the band.
 */
export function drawTrack(profile, thread, width, selected) {
  const canvas = html("canvas");
  const pen = blank(canvas, width, ROW_HEIGHT - 1);
  const columns = fillColumns(profile, thread, width, selected);
  const palette = colours(["running", "runnable", "idle", "accent"]);
  const fills = [palette.running, palette.runnable, palette.idle];
  for (let column = 0; column < width; column++) {
    const amounts = columns.subarray(column * LAYERS, (column + 1) * LAYERS);
    const whole = Math.max(amounts[0] + amounts[1] + amounts[2], 1);
    let bottom = ROW_HEIGHT - 2;
    fills.forEach((fill, layer) => {
      const height = (amounts[layer] / whole) * BAND_HEIGHT;
      pen.fillStyle = fill;
      pen.fillRect(column, (bottom -= height), 1, height);
    });
    if (amounts[LAYERS - 1] > 0) {
      pen.globalAlpha = Math.min(0.3 + amounts[LAYERS - 1], 1);
      pen.fillStyle = palette.accent;
      pen.fillRect(column, 1, 1, MARK_HEIGHT);
      pen.globalAlpha = 1;
    }
  }
  return canvas;
}
