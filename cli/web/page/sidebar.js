// The views, the counts that narrow them, and the filters that are in force.

import { FILTERS, bind, link } from "./address.js";
import { $, icon, make, refill } from "./dom.js";

const FACETS = { under: "Folder", date: "Year", place: "Place", camera: "Camera" };
const SHOWN_AT_FIRST = 6;
const fillFields = bind($("filters"));
const expanded = new Set();

function readable(name, value) {
  try {
    return name === "under" ? decodeURIComponent(value) : value;
  } catch {
    return value; // The folder's name is not UTF-8.
  }
}

export function showChips(now, view) {
  fillFields(now);
  $("filters").hidden = view === "duplicates";
  for (const tab of document.querySelectorAll("[data-view]")) tab.ariaCurrent = tab.dataset.view === view ? "page" : null;
  const inForce = view === "duplicates" ? [] : FILTERS.filter((name) => now.get(name));
  refill($("chips"), inForce.map((name) => {
    const text = readable(name, now.get(name));
    return make("a", { class: "chip", href: link({ [name]: "" }), "aria-label": `Remove the filter ${text}` },
      make("span", {}, text), icon("close"));
  }));
}

function facet(name, counts, now, redraw) {
  const row = ({ value, title, count }) => {
    const isOn = now.get(name) === value;
    const href = link({ [name]: isOn ? "" : value, open: "" });
    return make("a", { href, title, "data-focus": `${name} ${value}`, "aria-current": isOn },
      make("span", {}, name === "under" ? title.split(/[\\/]/).at(-1) : title), make("small", {}, count.toLocaleString()));
  };
  const isAll = expanded.has(name);
  const above = name === "under" && now.get(name)?.replace(/(\/|%5C)[^/]*$/, "");
  const more = counts.length > SHOWN_AT_FIRST && make("button", {
    "data-focus": name,
    onclick: () => redraw(isAll ? expanded.delete(name) : expanded.add(name)),
  }, isAll ? "Show fewer" : `Show ${counts.length - SHOWN_AT_FIRST} more`);
  return (counts.length > 0 || above) && make("nav", { "aria-label": FACETS[name] },
    make("h2", {}, FACETS[name]),
    above && make("a", { href: link({ under: above }), "data-focus": "up" }, make("span", {}, "↑ Up one folder")),
    ...(isAll ? counts : counts.slice(0, SHOWN_AT_FIRST)).map(row), more);
}

export function showCounts(counts, now) {
  const redraw = () => showCounts(counts, now);
  refill($("facets"), Object.keys(FACETS).map((name) => facet(name, counts[name], now, redraw)));
}

export function setUpSidebar() {
  const setOpen = (isOpen) => {
    $("menu").ariaExpanded = isOpen;
    $("side").classList.toggle("open", isOpen);
  };
  $("menu").onclick = () => setOpen($("menu").ariaExpanded !== "true");
  $("side").addEventListener("click", (event) => event.target.closest("a") && setOpen(false));
  $("side").onkeydown = ({ key }) => key === "Escape" && (setOpen(false), $("menu").focus());
}
