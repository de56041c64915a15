// Loads the profile, and puts the parts of the page together.

import { Context } from "./context.js";
import { unpack } from "./data.js";
import { notes } from "./parts/cells.js";
import { button, fill, html } from "./parts/dom.js";
import { footer } from "./parts/footer.js";
import { keySheet, listenForKeys } from "./parts/keys.js";
import { timeline } from "./parts/timeline.js";
import { toolbar } from "./parts/toolbar.js";
import { butterfly } from "./views/butterfly.js";
import { flame } from "./views/flame.js";
import { graph } from "./views/graph.js";
import { memory } from "./views/memory.js";
import { overview } from "./views/overview.js";
import { samples } from "./views/samples.js";
import { source } from "./views/source.js";
import { table } from "./views/table.js";
import { tree } from "./views/tree.js";

/** @import { Part, View } from "./context.js" */
/** @import { Profile } from "./data.js" */

const VIEWS = [overview, flame, table, tree, graph, butterfly, source, samples, memory];
const PREFERS_DARK = matchMedia("(prefers-color-scheme: dark)");

class Shell {
  /** @param {Profile} profile */
  constructor(profile) {
    const context = (this.context = new Context(profile, () => this.draw()));
    const views = (this.views = VIEWS.filter((view) => view.fits(profile)));
    /** A view is made when it is first opened, and then keeps its scroll position. @type {Map<View, Part>} */
    this.opened = new Map();
    this.tabs = views.map(({ id, title }, at) =>
      button({ role: "tab", title: `${title} (${at + 1})` }, () => context.store.go({ view: id }), title),
    );
    this.search = html("input", {
      type: "search",
      placeholder: "Search  /",
      "aria-label": "Search",
      spellcheck: "false",
    });
    this.search.addEventListener("input", () => context.store.adjust({ search: this.search.value }));
    this.search.addEventListener("keydown", ({ key }) => {
      if (key === "Escape") context.store.adjust({ search: "" });
      if (key === "Escape" || key === "Enter") this.focusView();
    });
    this.nothing = html("p", "empty");
    this.standIn = html("div", "gaps");
    this.main = html("main", { role: "tabpanel" }, this.standIn, this.nothing);
    const sheet = keySheet();
    const extras = [
      button({ "aria-label": "Light or dark", title: "Light or dark (t)" }, () => this.switchTheme(), "◐"),
      button({ "aria-label": "Keys", title: "Keys (?)" }, () => sheet.showModal(), "?"),
    ];
    this.parts = [toolbar(context, extras), timeline(context), footer(context, views)];
    const [top, threads, bottom] = this.parts.map(({ element }) => element);
    const nav = html("nav", "", html("div", { role: "tablist" }, ...this.tabs), this.search);
    document.body.replaceChildren(top, threads, nav, this.main, bottom, sheet);
    document.title = `${profile.run.command.replace(/^\S*\//, "") || "profile"} – dwell`;
    listenForKeys(context, views, {
      t: () => this.switchTheme(),
      "?": () => sheet.showModal(),
      "/": () => this.startSearch(),
    });
    addEventListener("resize", () => this.draw());
    PREFERS_DARK.addEventListener("change", () => this.draw());
  }

  get view() {
    return this.views.find(({ id }) => id === this.context.state.view) ?? this.views[0];
  }

  switchTheme() {
    const { dataset } = document.documentElement;
    const isDark = dataset.theme ? dataset.theme === "dark" : PREFERS_DARK.matches;
    dataset.theme = isDark ? "light" : "dark";
    this.draw();
  }

  startSearch() {
    if (!this.view.searches) this.context.store.go({ view: table.id });
    this.search.focus();
    this.search.select();
  }

  focusView() {
    const element = this.opened.get(this.view)?.element;
    const targets = element ? [element, ...element.querySelectorAll("div")] : [];
    targets.find((target) => target.tabIndex === 0 && target.offsetParent)?.focus({ preventScroll: true });
  }

  draw() {
    const { context, view, opened } = this;
    context.needsStacks = Boolean(view.needsStacks);
    const { state, measure, profile } = context;
    const standsIn = measure.metric.hasStacks && profile.metrics.some(({ hasStacks }) => !hasStacks);
    this.standIn.hidden = !standsIn || view === overview;
    fill(this.standIn, notes(measure.metric.gaps.filter(({ marker }) => marker === null)));
    const isEmpty = measure.total.value === 0;
    const hadFocus = document.activeElement;
    this.tabs.forEach((tab, at) => (tab.ariaSelected = String(this.views[at] === view)));
    this.search.hidden = !view.searches;
    if (this.search.value !== state.search) this.search.value = state.search;
    document.body.dataset.unit = ["ns", "bytes"].includes(measure.metric.unit) ? "scaled" : "whole";
    this.parts.forEach((part) => part.draw());
    const part = opened.get(view) ?? view.create(context);
    if (!opened.has(view)) this.main.append(part.element);
    opened.set(view, part);
    const shows = !isEmpty || view === overview || view === memory;
    for (const other of opened.values()) other.element.hidden = other !== part || !shows;
    this.nothing.hidden = shows;
    this.nothing.textContent = `There are no ${measure.metric.name} samples here. Clear the filters or choose another metric.`;
    if (shows) part.draw();
    // The arrow keys must go on working when the element that had them is gone.
    const isLost =
      !(hadFocus instanceof HTMLElement) || !hadFocus.isConnected || hadFocus.offsetParent === null;
    if (isLost || hadFocus.role === "tab") this.focusView();
  }
}

async function start() {
  const [tables, columns] = ["tables", "columns"].map((id) => document.getElementById(id)?.textContent ?? "");
  document.body.append(html("p", "empty", "Loading…"));
  try {
    new Shell(await unpack(tables, columns)).draw();
  } catch (error) {
    document.body.replaceChildren(
      html("p", "empty", `This page is damaged, or the browser is too old for it: ${error}`),
    );
    throw error;
  }
}

start();
