// A function's instructions, with their heat and their jumps.

import { compact, count } from "../format.js";
import { dim, heat } from "../parts/cells.js";
import { html, sized, svg } from "../parts/dom.js";
import { List, ROW_HEIGHT } from "../parts/list.js";

/** @import { Context } from "../context.js" */
/** @import { Listing } from "../data.js" */
/** @import { Cost } from "../sums/tally.js" */

/**
 * @typedef {object} Instruction
 * @property {Listing} listing
 * @property {number} index Its position in the listing.
 * @property {number} key Its position among the instructions of all listings.
 * @property {number[]} offsets Those of the whole listing.
 * @property {Listing["frames"][number]} frames From the shown function inwards. None in its host's code.
 * @property {Cost | undefined} cost
 */

const LANE = 8;
/** The box-drawing characters that reach each side of their cell. */
const REACHES = { up: "│╯┤╰├┴┼", down: "│╮┤╭├┬┼", left: "─╯╮┤┴┬┼▸", right: "─╰╭├┴┬┼" };

/**
 * Draws a gutter as lines, since fonts leave gaps between such characters.
 * @param {string} gutter
 */
function arrows(gutter) {
  const y = ROW_HEIGHT / 2;
  const strokes = [...gutter].map((joint, lane) => {
    const x = (lane + 0.5) * LANE;
    const arms = { up: `v${-y}`, down: `v${y}`, left: `h${-LANE / 2}`, right: `h${LANE / 2}` };
    const sides = /** @type {(keyof typeof REACHES)[]} */ (Object.keys(REACHES)).filter((side) =>
      REACHES[side].includes(joint),
    );
    return (
      sides.map((side) => `M${x} ${y}${arms[side]}`).join("") +
      (joint === "▸" ? `M${x - 1} ${y - 3}l4 3l-4 3v-6` : "")
    );
  });
  return svg(
    "svg",
    { class: "arrows", width: gutter.length * LANE, height: ROW_HEIGHT },
    svg("path", { d: strokes.join("") }),
  );
}

/**
 * The instructions of each listing in which the function has a cost.
 * @param {Context} context
 * @param {number} id
 * @returns {Instruction[]}
 */
function instructionsOf({ profile, sums, measure }, id) {
  const costs = new Map(sums.instructions(measure, id).map((cost) => [cost.key, cost]));
  let first = 0;
  return profile.listings.flatMap((listing) => {
    const start = first;
    first += listing.lengths.length;
    if (!listing.lengths.some((_, index) => costs.has(start + index))) return [];
    let offset = 0;
    const offsets = listing.lengths.map((length) => (offset += length) - length);
    return listing.frames.map((chain, index) => {
      const depth = chain.findIndex(([other]) => other === id);
      return {
        listing,
        index,
        key: start + index,
        offsets,
        frames: depth < 0 ? [] : chain.slice(depth),
        cost: costs.get(start + index),
      };
    });
  });
}

/**
 * A whole percentage, in which 0 and 100 mean never and always.
 * @param {number} share
 */
function takenShare(share) {
  if (share > 0 && share < 0.01) return "<1%";
  return share > 0.99 && share < 1 ? ">99%" : `${(share * 100).toFixed(0)}%`;
}

/**
 * The columns that a counted profile adds.
 * @param {Context} context
 * @returns {{title: string, cell: (instruction: Instruction) => HTMLElement}[]}
 */
function countColumns({ profile, sums, measure }) {
  const counts = sums.counts(measure);
  if (!counts) return [];
  /** @type {(text: string, title: string) => HTMLElement} */
  const cell = (text, title) => html("span", { class: "figure dim", title: text && title }, text);
  /** @type {(title: string, name: string, values: Float64Array) => ReturnType<typeof countColumns>[number]} */
  const column = (title, name, values) => ({
    title,
    cell: ({ key }) => cell(values[key] > 0 ? compact(values[key]) : "", `${count(values[key])} ${name}`),
  });
  const taken = {
    title: "Taken",
    cell: (/** @type {Instruction} */ { listing, index, key }) => {
      const [runs, jumps] = [counts.executions[key], counts.taken[key]];
      const text = listing.branches[index] && runs > 0 ? takenShare(Math.min(jumps / runs, 1)) : "";
      return cell(text, `taken ${count(jumps)} times of ${count(runs)}`);
    },
  };
  return [
    column("Runs", "executions", counts.executions),
    ...(profile.hasJumps ? [taken] : []),
    ...profile.misses.map(([name, short], kind) => column(short, name, counts.misses[kind])),
  ];
}

/**
 * @param {Context} context
 * @param {(file: number, line: number) => void} choose It is told the line of the instruction moved to.
 */
export function instructionPane(context, choose) {
  const { functions } = context.profile;
  let columns = countColumns(context);
  let [most, marked] = [1, { file: -1, line: 0 }];
  /** @param {Instruction} instruction */
  const isMarked = ({ frames }) =>
    frames.length > 0 && frames[0][1] === marked.file && frames[0][2] === marked.line;
  /** @type {List<Instruction>} */
  const list = new List({
    name: "Instructions",
    empty: "A profile keeps the instructions of hot functions only. For others, try dwell annotate.",
    look: (instruction) => (isMarked(instruction) ? "chosen" : instruction.frames.length > 0 ? "" : "faded"),
    cells: (instruction) => {
      const { listing, index, offsets, frames, cost } = instruction;
      const jump = listing.jumps[index];
      const operands = jump === null ? listing.operands[index] : `+${offsets[jump].toString(16)}`;
      const text = `${listing.mnemonics[index].padEnd(7)} ${operands}`;
      const inlined = frames.length > 1 ? functions[frames[frames.length - 1][0]].label : "";
      const hosted =
        frames.length > 0 && frames[0][0] !== listing.host ? `in ${functions[listing.host].label}` : "";
      return [
        heat(context.measure, cost?.inclusive.value ?? 0, most),
        html("span", "counts", ...columns.map(({ cell }) => cell(instruction))),
        html("code", "figure dim", `+${offsets[index].toString(16)}`),
        arrows(listing.arrows[index]),
        html(
          "code",
          { class: jump === null ? "" : "jump", title: jump === null ? text : "Double-click to follow" },
          text,
        ),
        dim([frames[0]?.[2] || "", inlined || hosted].join(" ").trim()),
      ];
    },
    move: ({ frames }) => frames.length > 0 && choose(frames[0][1], frames[0][2]),
    open: (instruction) => {
      const jump = instruction.listing.jumps[instruction.index];
      if (jump !== null) list.moveTo(list.items.indexOf(instruction) - instruction.index + jump);
    },
  });
  const titles = html("span", "counts", ...columns.map(({ title }) => html("span", "figure", title)));
  list.headings(["Total", titles, "Offset", "", "Instruction", "Line"]);
  sized(list.element, { counts: columns.length });

  /**
   * @param {number} id The function.
   * @param {{file: number, line: number}} line Its instructions are marked.
   * @param {boolean} seek Whether to scroll to the costliest of them.
   */
  const show = (id, line, seek) => {
    const items = instructionsOf(context, id);
    columns = countColumns(context);
    /** @type {(instruction: Instruction) => number} */
    const value = ({ cost }) => cost?.inclusive.value ?? 0;
    [most, marked] = [items.reduce((most, next) => Math.max(most, value(next)), 1), line];
    list.show(items, seek || list.active >= items.length ? -1 : list.active);
    const ofLine = items.filter(isMarked);
    const candidates = ofLine.length > 0 ? ofLine : items;
    if (!seek || candidates.length === 0) return;
    list.active = items.indexOf(candidates.reduce((best, next) => (value(next) > value(best) ? next : best)));
    list.centre(list.active);
    list.paint();
  };
  return { element: list.element, show };
}
