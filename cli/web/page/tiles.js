// One photo in a grid. Its stored thumbnail shows at once, and a sharp one follows from the file.

import { link, searchFrom, state } from "./address.js";
import { picture } from "./api.js";
import { icon, make, spot } from "./dom.js";
import { mark } from "./query.js";
import { isSelected } from "./selection.js";

const THUMBNAIL_SIDE = 144;
const LARGEST_SIDE = 800;
const AT_ONCE = { thumbnail: 4, sharp: 2 };
const waiting = { thumbnail: new Set(), sharp: new Set() };
let loading = 0;

function distanceOffScreen({ holder }) {
  const { top, bottom } = holder.getBoundingClientRect();
  return Math.max(0, top - innerHeight, -bottom);
}

// Few load at once, and the nearest first, so a fast scroll leaves no queue of unseen tiles behind it.
function loadNext() {
  for (const jobs of Object.values(waiting)) for (const job of jobs) if (!job.holder.isConnected) jobs.delete(job);
  const kind = waiting.thumbnail.size ? "thumbnail" : "sharp";
  const nearest = [...waiting[kind]].map((job) => [distanceOffScreen(job), job]).toSorted((a, b) => a[0] - b[0]);
  for (const [, job] of nearest.slice(0, Math.max(0, AT_ONCE[kind] - loading))) load(job, kind);
}

function load(job, kind) {
  const image = make("img", { src: picture(job.key, kind === "sharp" && job.side), alt: "", draggable: "false" });
  waiting[kind].delete(job);
  loading += 1;
  image.onload = image.onerror = ({ type }) => {
    loading -= 1;
    if (type === "load") job.holder.replaceChildren(image);
    if (kind === "thumbnail" && job.side > THUMBNAIL_SIDE) waiting.sharp.add(job);
    loadNext();
  };
}

let isDue = false;

/** An element that comes to show a picture, sharp when its longer side is `pixels` on the screen. */
function sharpening(key, pixels) {
  const side = Math.min(LARGEST_SIDE, 100 * Math.ceil((pixels * devicePixelRatio) / 100));
  const holder = make("span", { class: "holder" });
  waiting.thumbnail.add({ key, side, holder });
  if (!isDue) {
    isDue = true;
    setTimeout(() => {
      isDue = false;
      loadNext();
    });
  }
  return holder;
}

export const outlined = ({ outlines, width, height }) =>
  outlines && make("svg", { viewBox: `0 0 ${width} ${height}`, class: "outlines", "aria-hidden": true },
    ...outlines.map((outline) => make("polygon", { points: outline.join(" ") })));

function caption(entry) {
  const marker = (kind, sign, label) => make("button", {
    class: `icon ${kind}`,
    title: label,
    "aria-label": `${label}: ${entry.name}`,
    "aria-pressed": state().getAll(kind).includes(entry.id),
    onclick: () => mark(kind, entry.id),
  }, icon(sign));
  const copies = entry.copies.length ? ` +${entry.copies.length}` : "";
  const explains = state().has("image") && !entry.outlines;
  return make("figcaption", {},
    make("span", { class: "score", title: ["Score", ...entry.copies].join("\n") }, entry.score.toFixed(3) + copies),
    explains && make("a", { class: "why", href: link({ open: entry.key, why: "1" }), "aria-label": `why: ${entry.name}` }, "why"),
    !entry.outlines && marker("also", "plus", "More like this"),
    !entry.outlines && marker("unlike", "minus", "Less like this"));
}

export function tile(entry, side) {
  const { key, name, width, height } = entry;
  const isWhole = Boolean(entry.outlines); // Otherwise it is cropped to a square.
  const pixels = isWhole ? side : (side * Math.max(width, height)) / Math.min(width, height);
  const badge = spot(entry);
  return make("figure", { class: isWhole ? "tile whole" : "tile", "data-key": key },
    make("a", { class: "photo", href: link({ open: key, why: "" }), "aria-label": name, title: entry.path },
      sharpening(key, pixels), outlined(entry)),
    badge && make("span", { class: "badge" }, entry.kind === "video" ? `▶ ${badge}` : badge),
    make("button", { class: "icon select", "aria-label": `Select ${name}`, "aria-pressed": isSelected(key) }, icon("check")),
    make("a", { class: "icon similar", href: link(searchFrom(key)), "aria-label": `Find similar: ${name}`, title: "Find similar" }, icon("search")),
    entry.score !== undefined && caption(entry));
}
