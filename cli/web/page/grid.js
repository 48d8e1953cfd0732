// A grid of any length. Only the tiles near the screen exist, and one of them is in the Tab order.

import { make, notify } from "./dom.js";

const GAP = 4;
const HEADING = 48;
const STRETCH = 200; // How many entries one request brings.
const MARGIN = 400; // Pixels above and below the screen that are filled too.

export class Grid {
  #stretches = new Map();
  #entries = [];
  #nodes = new Map();
  #runs = [];
  #columns = 1;
  #side = 0;
  #pitch = 0;
  #width = 0;

  /**
   * `sections` are runs of `count` tiles, each under its `title`, if it has one. `fetch(offset, limit)`
   * gives entries, and `tile(entry, side)` an element, whose caption is `caption` pixels high.
   */
  constructor({ sections, fetch, tile, caption = 0, wanted = 200 }) {
    Object.assign(this, { sections, fetch, tile, caption, wanted, active: 0 });
    this.total = sections.reduce((sum, { count }) => sum + count, 0);
    this.element = make("div", { class: "grid", onkeydown: (event) => this.#onKey(event) });
    this.element.addEventListener("focusin", (event) => this.#activate(this.indexAt(event.target)));
  }

  async at(index) {
    const start = index - (index % STRETCH);
    if (!this.#stretches.has(start)) {
      const filling = this.fetch(start, STRETCH).then((found) => found.forEach((one, i) => (this.#entries[start + i] = one)));
      this.#stretches.set(start, filling);
      filling.catch(() => this.#stretches.delete(start));
    }
    await this.#stretches.get(start);
    return this.#entries[index];
  }

  indexOf = (key) => this.#entries.findIndex((entry) => entry?.key === key);
  indexAt = (node) => Number(node.closest(".tile").dataset.index);
  entryAt = (node) => this.#entries[this.indexAt(node)];

  /** Brings the tiles in line with the size of the window and how far it has scrolled. */
  async draw() {
    this.layOut();
    const top = -this.element.getBoundingClientRect().top;
    const wanted = this.#between(top - MARGIN, top + innerHeight + MARGIN);
    const indices = [...wanted.keys()].filter((name) => typeof name === "number");
    if (this.total) wanted.set(this.active, this.#placeOf(this.active));
    const lacking = [indices[0], indices.at(-1), this.active].filter((i) => i < this.total && !this.#entries[i]);
    for (const [name, node] of this.#nodes) {
      if (!wanted.has(name)) {
        node.remove();
        this.#nodes.delete(name);
      }
    }
    for (const [name, place] of wanted) if (!this.#nodes.has(name)) this.#add(name, place);
    if (!lacking.length) return;
    try {
      const found = await Promise.all(lacking.map((index) => this.at(index)));
      if (found.every(Boolean) && this.element.isConnected) await this.draw();
    } catch (error) {
      notify(error.message, true);
    }
  }

  /** Makes a tile the active one, and focuses its control that matches `selector`. */
  async focus(index, selector = ".photo", scroll = true) {
    this.#activate(Math.max(0, Math.min(index, this.total - 1)));
    await this.draw();
    const node = this.#nodes.get(this.active);
    node?.querySelector(selector)?.focus({ preventScroll: true });
    if (scroll) node?.scrollIntoView({ block: "nearest" });
  }

  layOut() {
    const width = this.element.clientWidth;
    if (width === this.#width) return;
    const hadFocus = this.element.contains(document.activeElement);
    this.#width = width;
    this.#columns = Math.max(this.caption ? 2 : 3, Math.round(width / this.wanted));
    this.#side = (width + GAP) / this.#columns - GAP;
    this.#pitch = this.#side + this.caption + GAP;
    let [first, bottom] = [0, 0];
    this.#runs = this.sections.map(({ title, count }) => {
      const run = { title, count, first, top: bottom + (title ? HEADING : 0) };
      [first, bottom] = [first + count, run.top + Math.ceil(count / this.#columns) * this.#pitch];
      return { ...run, bottom };
    });
    this.element.style.height = `${bottom}px`;
    this.element.replaceChildren();
    this.#nodes.clear();
    if (hadFocus) this.focus(this.active, ".photo", false);
  }

  #between(top, bottom) {
    const found = new Map();
    for (const run of this.#runs.filter((one) => one.bottom > top && one.top - HEADING < bottom)) {
      if (run.title) found.set(`title ${run.first}`, { left: 0, top: run.top - HEADING, title: run.title });
      const start = Math.max(0, Math.floor((top - run.top) / this.#pitch)) * this.#columns;
      const end = Math.min(run.count, Math.ceil((bottom - run.top) / this.#pitch) * this.#columns);
      for (let index = run.first + start; index < run.first + end; index++) found.set(index, this.#placeOf(index, run));
    }
    return found;
  }

  #runOf = (index) => this.#runs.findLast((run) => run.first <= index);

  #placeOf(index, run = this.#runOf(index)) {
    const [row, column] = [Math.floor((index - run.first) / this.#columns), (index - run.first) % this.#columns];
    return { left: column * (this.#side + GAP), top: run.top + row * this.#pitch };
  }

  #add(name, { left, top, title }) {
    if (!title && !this.#entries[name]) return;
    const node = title ? make("h2", {}, title) : this.tile(this.#entries[name], this.#side);
    Object.assign(node.style, { left: `${left}px`, top: `${top}px`, width: title ? "100%" : `${this.#side}px` });
    this.#nodes.set(name, node);
    this.element.append(node);
    if (title) return;
    node.dataset.index = name;
    this.#setTabbable(name, name === this.active);
  }

  #setTabbable(index, isTabbable) {
    for (const control of this.#nodes.get(index)?.querySelectorAll("a, button") ?? []) control.tabIndex = isTabbable ? 0 : -1;
  }

  #activate(index) {
    this.#setTabbable(this.active, false);
    this.#setTabbable((this.active = index), true);
  }

  #onKey(event) {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const [at, run, across] = [this.active, this.#runOf(this.active), this.#columns];
    const [column, end] = [(at - run.first) % across, run.first + run.count];
    const isInLastRow = at - column + across >= end;
    const to = {
      ArrowLeft: at - 1,
      ArrowRight: at + 1,
      ArrowUp: Math.max(at - across, run.first - 1),
      ArrowDown: isInLastRow ? end : Math.min(at + across, end - 1),
      Home: 0,
      End: this.total,
    }[event.key];
    const control = { " ": ".select", "+": ".also", "=": ".also", "-": ".unlike", s: ".similar" }[event.key];
    if (to !== undefined) this.focus(to);
    else if (control && !(event.key === " " && event.target.matches("button"))) {
      event.target.closest(".tile").querySelector(control)?.click();
    } else return;
    event.preventDefault();
  }
}
