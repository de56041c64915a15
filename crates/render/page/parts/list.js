// A scrolling list of any length. Only the rows in sight exist as elements.

import { fill, html, sized } from "./dom.js";

/** @import { Child } from "./dom.js" */

/** As `--row` in the style sheet. */
export const ROW_HEIGHT = 24;
const SPARE_ROWS = 2;

/**
 * @template T
 * @typedef {object} Behaviour
 * @property {string} name The list's label. In lower case it is also its class.
 * @property {(item: T) => Child[]} cells
 * @property {(item: T) => string} [look] A row's classes.
 * @property {(item: T, byKey: boolean) => void} [move] A click or an arrow key has reached the item.
 * @property {(item: T, event: MouseEvent | KeyboardEvent) => void} [press] A click or Enter.
 * @property {(item: T) => void} [open] A double click or Enter.
 * @property {string} [empty] What to say without items.
 */

/** @template T */
export class List {
  /** @param {Behaviour<T>} behaviour */
  constructor(behaviour) {
    this.behaviour = behaviour;
    /** @type {T[]} */
    this.items = [];
    this.active = -1;
    this.head = html("div", { class: "row head", role: "row" });
    this.body = html("div", { class: "rows", role: "rowgroup" });
    this.scroller = html("div", { class: "scroller", tabindex: 0 }, this.body);
    const attributes = {
      class: `list ${behaviour.name.toLowerCase()}`,
      role: "grid",
      "aria-label": behaviour.name,
    };
    this.element = html("div", attributes, this.head, this.scroller);
    this.scroller.addEventListener("scroll", () => this.paint());
    this.scroller.addEventListener("keydown", (event) => this.onKey(event));
    this.body.addEventListener("click", (event) => this.onClick(event));
  }

  /** @param {Child[]} headings */
  headings(headings) {
    fill(
      this.head,
      headings.map((heading) => html("div", { role: "columnheader" }, heading)),
    );
  }

  /**
   * @param {T[]} items
   * @param {number} active The item that is marked, or -1. It is scrolled into sight when it changes.
   */
  show(items, active) {
    const moved = active !== this.active;
    [this.items, this.active] = [items, active];
    sized(this.body, { count: items.length });
    if (moved && active >= 0) this.reveal(active);
    this.paint();
  }

  /** @param {number} index */
  reveal(index) {
    const { scrollTop, clientHeight } = this.scroller;
    const top = index * ROW_HEIGHT;
    const beyond = Math.min(top - scrollTop, 0) + Math.max(top + ROW_HEIGHT - scrollTop - clientHeight, 0);
    if (Math.abs(beyond) > ROW_HEIGHT) this.centre(index);
    else this.scroller.scrollTop += beyond;
  }

  /** @param {number} index */
  centre(index) {
    this.scroller.scrollTop = (index - Math.floor(this.scroller.clientHeight / ROW_HEIGHT / 2)) * ROW_HEIGHT;
  }

  paint() {
    const { scrollTop, clientHeight } = this.scroller;
    const first = Math.floor(scrollTop / ROW_HEIGHT);
    const rows = this.items
      .slice(first, first + Math.ceil(clientHeight / ROW_HEIGHT) + SPARE_ROWS)
      .map((item, at) => {
        const attributes = {
          class: `row ${this.behaviour.look?.(item) ?? ""}`,
          role: "row",
          "aria-rowindex": first + at + 1,
          "aria-selected": String(first + at === this.active),
        };
        const cells = this.behaviour.cells(item).map((cell) => html("div", { role: "gridcell" }, cell));
        return sized(html("div", attributes, ...cells), { index: first + at });
      });
    fill(this.body, rows.length > 0 ? rows : [html("p", "empty", this.behaviour.empty)]);
  }

  /** @param {MouseEvent} event */
  onClick(event) {
    const row = /** @type {Element} */ (event.target).closest(".row");
    if (!row) return;
    const index = Number(row.ariaRowIndex) - 1;
    const item = this.items[index];
    if (event.detail === 2 && this.behaviour.open) return this.behaviour.open(item);
    this.show(this.items, index);
    this.behaviour.move?.(item, false);
    this.behaviour.press?.(item, event);
  }

  /** @param {KeyboardEvent} event */
  onKey(event) {
    const page = Math.floor(this.scroller.clientHeight / ROW_HEIGHT);
    /** @type {Record<string, number | undefined>} */
    const steps = {
      ArrowUp: -1,
      ArrowDown: 1,
      PageUp: -page,
      PageDown: page,
      Home: -Infinity,
      End: Infinity,
    };
    const step = steps[event.key];
    if (event.key === "Enter" && this.active >= 0) {
      (this.behaviour.open ?? this.behaviour.press)?.(this.items[this.active], event);
    } else if (step !== undefined && this.items.length > 0) {
      this.moveTo(Math.min(Math.max(this.active + step, 0), this.items.length - 1));
    } else {
      return;
    }
    event.preventDefault();
  }

  /** @param {number} index */
  moveTo(index) {
    this.show(this.items, index);
    this.behaviour.move?.(this.items[index], true);
  }
}
