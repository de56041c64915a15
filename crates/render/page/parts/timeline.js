// A row for each thread. Its names choose threads, and a drag across it chooses a range of time.

import { duration } from "../format.js";
import { Recent } from "../sums/sums.js";
import { colours, fill, html, sized } from "./dom.js";
import { List } from "./list.js";
import { drawTrack } from "./track.js";

/** @import { Context, Part } from "../context.js" */

/** A shorter drag is a click, which lifts the range. */
const LEAST_DRAG = 3;
const TICK_SPACING = 90;
const KEPT_TRACKS = 64;

/**
 * The marks of a ruler of time.
 * @param {[number, number]} span
 * @param {number} width
 */
export function ticks([start, end], width) {
  const least = Math.max(((end - start) * TICK_SPACING) / width, 1);
  const power = 10 ** Math.floor(Math.log10(least));
  const step = power * ([1, 2, 5].find((factor) => factor * power >= least) ?? 10);
  const [unit, size] = step >= 1e8 ? ["s", 1e9] : ["ms", 1e6];
  const first = Math.ceil(start / step);
  return Array.from({ length: Math.min(Math.ceil((end - step / 2) / step) - first, width) }, (_, at) => {
    const time = (first + at) * step;
    return sized(html("span", "tick", `${time / size} ${unit}`), { at: (time - start) / (end - start) });
  });
}

/**
 * Lets a drag on `surface` choose the range.
 * @param {Context} context
 * @param {HTMLElement} surface
 * @param {HTMLElement} ruler It spans the profile's time.
 */
function dragRange({ store, profile }, surface, ruler) {
  const [start, end] = profile.span;
  /** @type {{x: number, began: boolean} | null} */
  let drag = null;
  /** @param {number} x */
  const timeAt = (x) => {
    const { left, width } = ruler.getBoundingClientRect();
    return Math.round(start + Math.min(Math.max((x - left) / width, 0), 1) * (end - start));
  };
  surface.addEventListener("pointerdown", ({ button, clientX, pointerId }) => {
    const { left, right } = ruler.getBoundingClientRect();
    if (button !== 0 || clientX < left || clientX > right) return;
    drag = { x: clientX, began: false };
    surface.setPointerCapture(pointerId);
  });
  surface.addEventListener("pointermove", ({ clientX }) => {
    if (!drag || Math.abs(clientX - drag.x) < LEAST_DRAG) return;
    const [from, to] = [Math.min(drag.x, clientX), Math.max(drag.x, clientX)].map(timeAt);
    if (from === to) return;
    store[drag.began ? "adjust" : "go"]({ from, to });
    drag.began = true;
  });
  surface.addEventListener("lostpointercapture", () => {
    if (drag && !drag.began) store.go({ from: 0, to: Infinity });
    drag = null;
  });
}

/**
 * @param {Context} context
 * @returns {Part}
 */
export function timeline(context) {
  const { profile, store, sums } = context;
  const { threads, processes, span, samples } = profile;
  const order = threads
    .map((_, thread) => thread)
    .filter((thread) => samples.starts[thread + 1] > samples.starts[thread]);
  order.sort((a, b) => threads[b].busy - threads[a].busy);
  const tracks = new Recent(KEPT_TRACKS);
  const ruler = html("div", "ruler");
  const range = html("div", "range");
  let [width, theme] = [0, ""];

  /** @param {number} thread */
  const track = (thread) => {
    const { selection } = context.state;
    const selected = () => selection && tracks.get(selection, () => sums.holding(selection).stacks());
    return tracks.get([thread, width, theme, selection], () => drawTrack(profile, thread, width, selected()));
  };
  /** @type {List<number>} */
  const list = new List({
    name: "Threads",
    cells: (thread) => {
      const { name, id, process } = threads[thread];
      const title = `Thread ${id} of ${processes[process].name} (${processes[process].id}). Click for it alone, Ctrl-click to add it.`;
      const heading = html(
        "span",
        { class: "thread", title },
        html("span", "name", name),
        html("span", "dim", `${id}`),
      );
      return [heading, profile.run.timed && width > 0 && track(thread)];
    },
    look: (thread) =>
      context.state.threads.length === 0 ? "" : context.state.threads.includes(thread) ? "chosen" : "faded",
    press: (thread, event) => {
      const chosen = context.state.threads;
      const others =
        event.ctrlKey || event.metaKey || event.shiftKey ? chosen.filter((other) => other !== thread) : [];
      const lifts = chosen.includes(thread) && others.length === chosen.length - 1;
      store.go({ threads: lifts ? others : [...others, thread].sort((a, b) => a - b) });
    },
  });
  list.headings([order.length > 1 ? `${order.length} threads` : "Thread", ruler]);
  const element = html("section", { class: "timeline", "aria-label": "Timeline" }, list.element, range);
  sized(element, { count: order.length });
  element.hidden = !profile.run.timed && order.length < 2;
  if (profile.run.timed) dragRange(context, element, ruler);

  const draw = () => {
    const { from, to } = context.state;
    [width, theme] = [ruler.clientWidth, colours(["accent"]).accent];
    if (profile.run.timed && width > 0) fill(ruler, ticks(span, width));
    list.show(order, list.active);
    const [start, end] = [from, to].map((time) => Math.min(Math.max(time, span[0]), span[1]));
    range.hidden = from === 0 && to === Infinity;
    fill(range, [html("span", "", duration(end - start))]);
    const pixels = width / (span[1] - span[0]);
    sized(range, {
      left: (start - span[0]) * pixels,
      width: (end - start) * pixels,
      rest: (span[1] - end) * pixels,
    });
  };
  return { element, draw };
}
