// @ts-check
// Zoom and search for the flame graph that picture.rs draws.
"use strict";

/**
 * @typedef {object} Frame
 * @property {SVGGElement} element
 * @property {string} name
 * @property {string} detail
 * @property {string} label The name as it was shortened for the unzoomed picture.
 * @property {number} start Its left edge, as a fraction of the root.
 * @property {number} size Its width, as a fraction of the root.
 * @property {number} depth
 */

(() => {
  /** Positions are rounded when they are written, so edges that meet can differ by this much. */
  const ROUNDING = 3e-7;
  const SEARCH_HINT = "Search (/) · click a frame to zoom · Esc resets";

  /**
   * @param {ParentNode} parent
   * @param {string} selector
   */
  const find = (parent, selector) => /** @type {SVGGElement} */ (parent.querySelector(selector));

  const container = find(document, "#frames");
  const status = find(document, "#status");
  const searchControl = find(document, "#search");
  const [left, span, padding, advance, fewest] = ["left", "span", "padding", "advance", "fewest"].map((key) =>
    Number(container.dataset[key]),
  );

  /** @type {Frame[]} Each frame is followed by those that rest on it. */
  const frames = [...container.querySelectorAll("g")].map((element) => {
    const [start, size, depth] = (element.dataset.at ?? "").split(" ").map(Number);
    const [name, detail] = (find(element, "title").textContent ?? "").split("\n");
    return { element, name, detail, label: find(element, "text").textContent ?? "", start, size, depth };
  });
  let pattern = "";

  /**
   * @param {string} name
   * @param {number} width
   */
  function fit(name, width) {
    const columns = Math.floor((width - 2 * padding) / advance);
    if (columns < fewest) return "";
    return name.length <= columns ? name : `${name.slice(0, columns - 1)}…`;
  }

  /** @param {Frame} target The frame that is to fill the width. */
  function zoom(target) {
    for (const frame of frames) {
      const from = Math.max(frame.start, target.start);
      const overlap = Math.min(frame.start + frame.size, target.start + target.size) - from;
      const outside = overlap <= ROUNDING && frame !== target;
      frame.element.classList.toggle("outside", outside);
      frame.element.classList.toggle("ancestor", frame.depth < target.depth);
      if (outside) continue;
      const width = (overlap / target.size) * span;
      const shift = frame.element.transform.baseVal.getItem(0);
      shift.setTranslate(left + ((from - target.start) / target.size) * span, shift.matrix.f);
      for (const rect of frame.element.querySelectorAll("rect")) {
        const part = Number(rect.dataset.part ?? 1);
        rect.setAttribute("x", String(width * (1 - part)));
        rect.setAttribute("width", String(width * part));
      }
      find(frame.element, "text").textContent = target === frames[0] ? frame.label : fit(frame.name, width);
    }
  }

  /** @param {string} text A part of a name, or else a regular expression. */
  function search(text) {
    pattern = text;
    /** @type {(name: string) => boolean} */
    let matches = (name) => text !== "" && name.includes(text);
    if (text !== "" && !frames.some((frame) => matches(frame.name))) {
      try {
        const expression = new RegExp(text, "i");
        matches = (name) => expression.test(name);
      } catch {
        // What is not an expression stays a literal that matches nothing.
      }
    }
    let covered = 0;
    let coveredUntil = 0;
    for (const frame of frames) {
      const match = frame.depth > 0 && matches(frame.name);
      frame.element.classList.toggle("match", match);
      // A match that rests on another is counted already.
      if (match && frame.start >= coveredUntil - ROUNDING) {
        covered += frame.size;
        coveredUntil = frame.start + frame.size;
      }
    }
    searchControl.textContent = text === "" ? SEARCH_HINT : `${text.slice(0, 30)}: ${(covered * 100).toFixed(1)}%`;
  }

  function ask() {
    search(prompt("Highlight the functions that match", pattern) ?? pattern);
  }

  for (const frame of frames) {
    frame.element.addEventListener("click", () => zoom(frame));
    frame.element.addEventListener("mouseenter", () => {
      status.textContent = fit(`${frame.detail} · ${frame.name}`, span);
    });
  }
  searchControl.addEventListener("click", ask);
  document.addEventListener("keydown", (event) => {
    if (event.key === "/" || (event.key === "f" && (event.ctrlKey || event.metaKey))) {
      event.preventDefault();
      ask();
    } else if (event.key === "Escape") {
      zoom(frames[0]);
      search("");
    }
  });
  search("");
  // A few thin towers can make the picture taller than the window, and the root is where to begin.
  frames[0].element.scrollIntoView({ block: "center" });
})();
