// A function's source beside its instructions. Choosing in one marks the other.

import { dim, heat, label, notes, shareFigure } from "../parts/cells.js";
import { fill, html } from "../parts/dom.js";
import { List } from "../parts/list.js";
import { fileName } from "../sums/groupings.js";
import { instructionPane } from "./instructions.js";

/** @import { Context, View } from "../context.js" */
/** @import { Cost } from "../sums/tally.js" */

/** @typedef {{file: number, line: number, text?: string, cost?: Cost}} Line A line of 0 is a gap. */

/** The lines that are shown after the last with a cost. */
const TRAILING_LINES = 5;

/**
 * The lines of a function that the page holds or that have a cost.
 * @param {Context} context
 * @param {number} id
 */
function linesOf(context, id) {
  const { sums, measure, profile } = context;
  const defined = profile.functions[id];
  /** @type {Map<number, Map<number, Cost>>} */
  const files = new Map();
  for (const cost of sums.within(measure, { by: "function", key: id }, "line")) {
    const { file, line } = context.subject({ by: "line", key: cost.key });
    if (cost.key >= profile.functions.length) files.set(file, (files.get(file) ?? new Map()).set(line, cost));
  }
  return [...files].flatMap(([file, costs], section) => {
    const costly = [...costs.keys()].sort((a, b) => a - b);
    const first = Math.min(costly[0], defined.file === file && defined.line > 0 ? defined.line : Infinity);
    const last = costly[costly.length - 1] + TRAILING_LINES;
    const held = (profile.source.files[file] ?? []).flatMap(([start, lines]) =>
      lines.map((_, at) => start + at),
    );
    const numbers = [...new Set([...costly, ...held.filter((line) => line >= first && line <= last)])].sort(
      (a, b) => a - b,
    );
    return numbers.flatMap((line, at) => {
      /** @type {Line} */
      const row = { file, line, text: context.sourceLine(file, line), cost: costs.get(line) };
      if (at === 0)
        return section > 0 || files.size > 1
          ? [{ file, line: 0, text: fileName(profile.files[file]) }, row]
          : [row];
      return line > numbers[at - 1] + 1 && row.text !== undefined
        ? [{ file, line: 0, text: "⋯" }, row]
        : [row];
    });
  });
}

class Source {
  /** @param {Context} context */
  constructor(context) {
    this.context = context;
    this.function = -1;
    this.most = 1;
    /** What the panes last scrolled to. They seek again only when it changes from outside. */
    this.shown = "";
    /** The pane in which the reader has just chosen a line. */
    this.origin = "";
    this.marked = { file: -1, line: 0 };
    /** @type {List<Line>} */
    this.list = new List({
      name: "Source",
      empty: "There is no line data for this function on these samples.",
      look: ({ line }) => (line === 0 ? "faded" : ""),
      cells: ({ line, text, cost }) => [
        heat(context.measure, cost?.inclusive.value ?? 0, this.most),
        shareFigure(context.measure, cost?.own.value ?? 0),
        html("code", "figure dim", line > 0 && String(line)),
        html("code", { title: text?.trim() }, text),
      ],
      move: ({ file, line }) => this.choose(file, line, "source"),
    });
    this.instructions = instructionPane(context, (file, line) => this.choose(file, line, "instructions"));
    this.title = html("div", "tools");
    this.gaps = html("div", "gaps");
    this.element = html(
      "div",
      "code",
      this.title,
      this.gaps,
      html("div", "panes", this.list.element, this.instructions.element),
    );
  }

  /**
   * A line without samples can be marked, but only its function can be selected.
   * @param {number} file
   * @param {number} line
   * @param {string} origin
   */
  choose(file, line, origin) {
    if (line === 0) return;
    const key = this.list.items.find((row) => row.file === file && row.line === line)?.cost?.key;
    [this.marked, this.origin] = [{ file, line }, origin];
    this.context.store.adjust({
      selection: key === undefined ? { by: "function", key: this.function } : { by: "line", key },
    });
  }

  draw() {
    const { context, list, origin } = this;
    const { focus, profile, sums, measure } = context;
    const subject = context.subject(focus);
    const isNew = this.shown !== JSON.stringify(focus) && origin === "";
    [this.shown, this.origin] = [JSON.stringify(focus), ""];
    if (isNew)
      this.function =
        subject.function >= 0
          ? subject.function
          : context.hottest(sums.within(measure, focus, "function")).key;
    const lines = linesOf(context, this.function);
    /** @type {(line: Line) => number} */
    const value = ({ cost }) => cost?.inclusive.value ?? 0;
    this.most = lines.reduce((most, line) => Math.max(most, value(line)), 1);
    if (isNew)
      this.marked =
        focus.by === "line"
          ? subject
          : (lines.find((line) => value(line) === this.most) ?? { file: -1, line: 0 });

    const host = context.subject({ by: "function", key: this.function });
    fill(this.title, [
      html("h2", "", label(host)),
      dim([host.module, profile.files[host.file]].filter(Boolean).join(" · ")),
    ]);
    fill(this.gaps, lines.some(({ text }) => text === undefined) ? notes(profile.source.gaps) : []);
    list.headings(["Total", "Self", "Line", "Source"]);
    list.show(
      lines,
      lines.findIndex(({ file, line }) => file === this.marked.file && line === this.marked.line),
    );
    if (isNew) list.centre(list.active);
    this.instructions.show(this.function, this.marked, isNew || origin === "source");
  }
}

/** @type {View} */
export const source = {
  id: "source",
  title: "Source",
  fits: ({ listings, files }) => listings.length > 0 || files.length > 0,
  create: (context) => new Source(context),
};
