// A few whole stacks, drawn at random by weight from those that the selection is on.

import { hasStacks } from "../context.js";
import { counted, duration } from "../format.js";
import { dim, label, placeOf, swatch } from "../parts/cells.js";
import { button, fill, html } from "../parts/dom.js";

/** @import { Context, View } from "../context.js" */

const SAMPLES = 6;
/** Of a deeper stack, this many frames are shown at each end and around the selection. */
const END_FRAMES = 24;

/**
 * Numbers from 0 to 1 that the seed repeats, so that a link shows the same samples.
 * @param {number} seed
 */
function randomPoints(seed) {
  return Array.from({ length: SAMPLES }, (_, at) => {
    let bits = Math.imul(seed * SAMPLES + at + 1, 0x9e3779b9);
    bits = Math.imul(bits ^ (bits >>> 16), 0x85ebca6b);
    bits = Math.imul(bits ^ (bits >>> 13), 0xc2b2ae35);
    return ((bits ^ (bits >>> 16)) >>> 0) / 2 ** 32;
  }).sort((a, b) => a - b);
}

/**
 * @param {Context} context
 * @param {number} frame
 * @param {boolean} isSelected
 */
function frameRow(context, frame, isSelected) {
  const { frames, functions } = context.profile;
  const place = { file: frames.file[frame], line: frames.line[frame] };
  const text = context.sourceLine(place.file, place.line)?.trim();
  const open = () =>
    context.store.go({
      view: "source",
      selection: { by: "line", key: context.sums.grouping("line").keys[frame] },
    });
  return button(
    `entry frame ${isSelected ? "chosen" : ""}`,
    open,
    html(
      "span",
      "spaced",
      label(functions[frames.function[frame]]),
      frames.inlined[frame] === 1 && dim("inlined"),
    ),
    dim(placeOf(context, place) || (context.profile.modules[frames.module[frame]] ?? "")),
    html("code", "", text),
  );
}

/**
 * @param {Context} context
 * @param {{index: number, thread: number}} sample
 */
function sampleCard(context, { index, thread }) {
  const { profile, state, sums } = context;
  const { tree, samples } = profile;
  const stack = [];
  for (let node = tree.leaves[samples.stack[index]]; node >= 0; node = tree.parent[node])
    stack.push(tree.frame[node]);
  const keys = state.selection && sums.grouping(state.selection.by).keys;
  /** @type {(frame: number) => boolean} */
  const isSelected = (frame) => keys !== null && keys[frame] === state.selection?.key;
  const anchors = [0, stack.findIndex(isSelected), stack.length - 1];
  let skipped = 0;
  const rows = stack.flatMap((frame, at) => {
    if (anchors.every((anchor) => Math.abs(at - anchor) >= END_FRAMES)) {
      skipped++;
      return [];
    }
    const gap = skipped > 0 && html("p", "dim", `⋯ ${counted(skipped, "frame")}`);
    skipped = 0;
    return [gap, frameRow(context, frame, isSelected(frame))];
  });
  const [{ name, activity }, who] = [profile.states[samples.state[index]], profile.threads[thread]];
  const when = profile.run.timed ? `At ${duration(samples.time[index])}` : "Sample";
  const heading = html(
    "h2",
    "",
    when,
    dim(`${who.name} (${who.id})`),
    activity !== "unknown" && swatch(activity, name),
  );
  return html("section", "card", heading, ...rows);
}

/** @type {View} */
export const samples = {
  id: "samples",
  title: "Samples",
  needsStacks: true,
  fits: hasStacks,
  create(context) {
    const { store, sums, profile } = context;
    const remark = html("span", "dim");
    const again = button(
      { title: "Draw others (s)" },
      () => store.go({ seed: store.state.seed + 1 }),
      "Draw others",
    );
    const cards = html("div", { class: "scroller", tabindex: 0 });
    const draw = () => {
      const { measure, state } = context;
      const tally = state.selection && sums.holding(state.selection);
      const whole = tally ? (tally.sum(measure)[0]?.inclusive.value ?? 0) : measure.total.value;
      const picked = measure.pick(
        randomPoints(state.seed).map((point) => point * whole),
        tally && tally.stacks(),
      );
      picked.sort((a, b) => profile.samples.time[a.index] - profile.samples.time[b.index]);
      const among = state.selection
        ? `the samples with ${context.subject(state.selection).label}`
        : "all samples";
      remark.textContent = `Drawn at random by weight from ${among}. The innermost frame comes first.`;
      fill(
        cards,
        whole > 0
          ? picked.map((sample) => sampleCard(context, sample))
          : [html("p", "empty", "The selection is on none of these samples.")],
      );
    };
    return { element: html("div", "samples", html("div", "tools", again, remark), cards), draw };
  },
};
