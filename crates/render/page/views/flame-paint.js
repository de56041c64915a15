// Places and paints the frames of a flame graph, from the root down.

import { colours } from "../parts/dom.js";

/** @import { Context } from "../context.js" */
/** @import { Branch } from "../sums/branches.js" */

/** @typedef {{branch: Branch, x: number, width: number}} Box */

/** The pixels from one row of frames to the next. */
export const FRAME_HEIGHT = 20;
const NARROWEST_BOX = 0.75;
const NARROWEST_LABEL = 28;
const PADDING = 4;
const SHADES = 4;
const FADED = 0.28;

/**
 * The boxes of each row, down to `depth`. The rows above `zoomed` hold its callers at full width.
 * @param {Branch} zoomed
 * @param {number} width
 * @param {number} depth
 */
export function placeFrames(zoomed, width, depth) {
  /** @type {Box[][]} */
  const rows = [];
  for (let branch = /** @type {Branch | null} */ (zoomed); branch; branch = branch.parent) {
    rows.push([{ branch, x: 0, width }]);
  }
  rows.reverse();
  const scale = width / zoomed.extent;
  while (rows.length < depth) {
    const row = [];
    for (const box of rows[rows.length - 1]) {
      let { x } = box;
      for (const branch of box.branch.children()) {
        if (branch.extent * scale < NARROWEST_BOX) break;
        row.push({ branch, x, width: branch.extent * scale });
        x += branch.extent * scale;
      }
    }
    if (row.length === 0) break;
    rows.push(row);
  }
  return rows;
}

/**
 * @param {Context} context
 * @param {Branch} branch
 */
export function nameOf({ profile }, branch) {
  const name = branch.name ?? "all";
  return profile.functions[branch.function] ?? { name, label: name, module: -1, file: -1, line: 0 };
}

/**
 * The colour of a module's frames.
 * @param {string} module
 */
const kindOf = (module) =>
  module === "[kernel]" ? "frame-kernel" : /\.so(\.|$)/.test(module) ? "frame-library" : "frame";

/**
 * @param {CanvasRenderingContext2D} pen
 * @param {string} text
 * @param {number} room
 */
function fit(pen, text, room) {
  const { width } = pen.measureText(text);
  return width <= room
    ? text
    : `${text.slice(0, Math.max(Math.floor((text.length * room) / width) - 2, 1))}…`;
}

/**
 * @param {Context} context
 * @param {CanvasRenderingContext2D} pen
 * @param {Box[][]} rows
 * @param {{top: number, height: number, zoomDepth: number, cursor: Branch | undefined}} sight
 */
export function paintFrames(context, pen, rows, { top, height, zoomDepth, cursor }) {
  const palette = colours([
    "frame",
    "frame-library",
    "frame-kernel",
    "frame-waiting",
    "frame-plain",
    "more",
    "less",
    "selected",
    "text",
    "page",
  ]);
  const matches = context.state.search ? context.matcher() : null;
  const selected = context.selectedFunction;
  pen.font = `12px ${getComputedStyle(document.body).fontFamily}`;
  pen.textBaseline = "middle";
  for (
    let depth = Math.floor(top / FRAME_HEIGHT);
    depth < rows.length && depth * FRAME_HEIGHT < top + height;
    depth++
  ) {
    const y = depth * FRAME_HEIGHT - top;
    for (const { branch, x, width } of rows[depth]) {
      const { name, label, module } = nameOf(context, branch);
      const [left, inner] = [Math.round(x), Math.max(Math.round(x + width) - Math.round(x) - 1, 0.6)];
      const strength = (matches ? matches(name) : depth >= zoomDepth) ? 1 : matches ? FADED : 2 * FADED;
      /** @type {(colour: string, alpha: number, from: number) => void} */
      const block = (colour, alpha, from) => {
        [pen.fillStyle, pen.globalAlpha] = [colour, alpha * strength];
        pen.fillRect(left + from * inner, y, (1 - from) * inner, FRAME_HEIGHT - 1);
      };
      const isSelected = selected >= 0 && branch.function === selected;
      if (branch.change) {
        const [before, after, verdict] = branch.change;
        const size = Math.abs(after - before) / Math.max(before, after);
        if (verdict === "same") block(palette["frame-plain"], 1, 0);
        else block(after > before ? palette.more : palette.less, 0.45 + 0.55 * size, 0);
      } else if (isSelected) {
        block(palette.selected, 1, 0);
      } else {
        // A function has one shade wherever it appears, and neighbours mostly differ.
        const shade = 1 - (0.18 * (branch.function % SHADES)) / SHADES;
        const isPlain = branch.function < 0 || name.startsWith("[");
        block(palette[isPlain ? "frame-plain" : kindOf(context.profile.modules[module] ?? "")], shade, 0);
        if (branch.weight.waiting > 0 && branch.function >= 0) {
          block(palette["frame-waiting"], 1, 1 - branch.weight.waiting / branch.weight.value);
        }
      }
      [pen.fillStyle, pen.globalAlpha] = [palette.text, Math.min(strength + FADED, 1)];
      if (width >= NARROWEST_LABEL) {
        const room = inner - 2 * PADDING;
        pen.fillText(fit(pen, label, room), left + PADDING, y + FRAME_HEIGHT / 2, room);
      }
      // Not every reader can tell the selection from the waits by its hue.
      if (isSelected && inner > 2) {
        [pen.strokeStyle, pen.lineWidth] = [palette.text, branch === cursor ? 2 : 1];
        pen.strokeRect(left + 0.75, y + 0.75, inner - 1.5, FRAME_HEIGHT - 2.5);
      }
    }
  }
}
