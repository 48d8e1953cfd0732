// Choosing files, and taking them away as paths or a ZIP. A selection outlasts the search that made it.

import { api, media, posting, request } from "./api.js";
import { $, copy, counted, guarded, make, notify } from "./dom.js";

const MOST = 10_000;
const chosen = new Set();
let lastIndex = null;

export const isSelected = (key) => chosen.has(key);

function show() {
  $("chosen").hidden = !chosen.size;
  $("chosen-count").textContent = `${chosen.size.toLocaleString()} selected`;
  for (const tile of document.querySelectorAll(".tile")) {
    tile.querySelector(".select").ariaPressed = chosen.has(tile.dataset.key);
  }
}

function add(key) {
  if (chosen.size < MOST) chosen.add(key);
  else notify(`A selection holds at most ${MOST.toLocaleString()} files.`);
}

export function toggle(key) {
  if (!chosen.delete(key)) add(key);
  show();
}

async function addRange(grid, first, last) {
  const length = Math.min(last - first, MOST) + 1;
  for (const entry of await Promise.all(Array.from({ length }, (_, i) => grid.at(first + i)))) if (entry) add(entry.key);
  show();
}

async function saved() {
  return `selections/${(await api("selections", posting([...chosen]))).id}`;
}

/** `current` gives the grid that is shown, if any. */
export function setUpSelection(current) {
  $("content").addEventListener("click", guarded(async (event) => {
    if (!event.target.closest(".select")) return;
    const grid = current();
    const [index, from] = [grid.indexAt(event.target), lastIndex];
    lastIndex = index;
    if (event.shiftKey && from !== null) await addRange(grid, Math.min(from, index), Math.max(from, index));
    else toggle(grid.entryAt(event.target).key);
  }));
  $("select-all").onclick = guarded(() => current() && addRange(current(), 0, current().total - 1));
  $("unselect").onclick = () => {
    chosen.clear();
    show();
    current()?.focus(current().active, ".photo", false);
  };
  $("copy-paths").onclick = guarded(async () => {
    await copy(await (await request(`${await saved()}/paths`)).text(), `Copied ${counted(chosen.size, "path")}.`);
  });
  $("zip").onclick = guarded(async () => make("a", { href: media(`${await saved()}/zip`), download: "" }).click());
}
