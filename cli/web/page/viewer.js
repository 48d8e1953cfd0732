// One picture, large, over the search that found it: its facts, its neighbours, and why it is near.

import { METHOD, amend, link, only, searchFrom, state } from "./address.js";
import { api, media, picture } from "./api.js";
import { $, copy, focused, guarded, icon, make, moment, refill, size, spot } from "./dom.js";
import { isSelected, toggle } from "./selection.js";
import { outlined } from "./tiles.js";

const LONGEST_SIDE = 4096;
const MOST_ZOOM = 8;
const VERIFIED_SCORE = 0.9;
let grid = null;
let index = -1;
let zoom = 1;
let shown = null; // The facts of the picture on view, or null for a video or an explanation.
let turn = 0;

function setZoom(wanted, x = $("view").clientWidth / 2, y = $("view").clientHeight / 2) {
  const [view, frame] = [$("view"), $("view").querySelector(".frame")];
  if (!shown || !frame) return;
  const before = frame.getBoundingClientRect();
  const { left, top, width, height } = view.getBoundingClientRect();
  const [across, down] = [(left + x - before.left) / before.width, (top + y - before.top) / before.height];
  zoom = Math.min(Math.max(wanted, 1), MOST_ZOOM);
  const scale = zoom * Math.min(width / shown.width, height / shown.height, 2);
  Object.assign(frame.style, { width: `${Math.floor(scale * shown.width)}px`, height: `${Math.floor(scale * shown.height)}px` });
  view.classList.toggle("zoomed", zoom > 1);
  view.scrollTo(across * frame.offsetWidth - x, down * frame.offsetHeight - y);
  const pixels = zoom > 1 ? LONGEST_SIDE : Math.max(frame.offsetWidth, frame.offsetHeight) * devicePixelRatio;
  const side = Math.min(LONGEST_SIDE, 512 * Math.ceil(pixels / 512));
  if (side <= Number(frame.dataset.side ?? 0)) return;
  frame.dataset.side = side;
  const sharp = make("img", { src: picture(shown.id, side), alt: shown.file.name, draggable: "false" });
  sharp.onload = () => Number(frame.dataset.side) === side && frame.firstChild.replaceWith(sharp);
}

function showStill(facts, entry) {
  const first = make("img", { src: picture(facts.id), alt: facts.file.name, draggable: "false" });
  $("view").replaceChildren(make("div", { class: "frame" }, first, entry?.key === facts.id && outlined(entry)));
  shown = facts;
  setZoom(1);
}

function showVideo(facts) {
  const source = `${media(`images/${facts.id}/file`)}#t=${facts.file.seconds}`;
  const video = make("video", { src: source, poster: picture(facts.id, 800), controls: "", preload: "auto", playsinline: "" });
  // A browser plays only some formats, and of others only the sound. The frame that matched can still be shown.
  video.onerror = () => video.isConnected && showStill(facts);
  video.onloadedmetadata = () => video.videoWidth || video.onerror();
  $("view").replaceChildren(video);
}

async function explained(now, entry) {
  const pair = new URLSearchParams([["a", now.get("image")], ["b", now.get("open")], ...only(METHOD, now)]);
  const { measure, probes, nearness, has_picture: hasPicture } = await api(`why?${pair}`);
  const isSteered = ["text", "without", "also", "unlike"].some((name) => now.has(name));
  const reasons = [
    [entry?.score === 1 || nearness === 1, "This is the very same picture."],
    [now.has("measure") && !isSteered, "The measure that you chose sets the order."],
    [isSteered, "Its score also counts your words and marks."],
    [entry?.score > VERIFIED_SCORE && entry.score !== nearness, "Small details line up in both, so it shows the same object or place, and comes first."],
    [entry?.score === nearness, "Their nearness sets the order."],
    [true, "Its score also counts how alike their subjects are, judged by each one's neighbours in your archive."],
  ];
  const lines = [
    entry && `Score ${entry.score.toFixed(3)}. ${reasons.find(([applies]) => applies)[1]}`,
    `Their nearness is ${nearness.toFixed(3)} out of 1, by the measure ${measure} on ${probes} probes${now.has("box") ? ", for your box" : ""}.`,
    hasPicture && "The parts that are most alike share a colour, and the rest are dimmed.",
  ];
  const image = hasPicture && make("img", { id: "matched", src: media("compare/picture", pair), alt: "Both images, with their like parts in colour" });
  return [image, make("div", { id: "why" }, make("h3", {}, "Why this is near"), ...lines.map((line) => line && make("p", {}, line)))];
}

function parts({ parts: all, file }) {
  const at = all.findIndex((part) => part.key === file.key);
  const step = (to, name, label) => make("button", {
    class: "icon", "aria-label": label, "data-focus": name, "aria-disabled": !all[to], onclick: () => all[to] && amend({ open: all[to].key }),
  }, icon(name));
  return all.length > 1 && make("div", { class: "row" },
    step(at - 1, "left", "Earlier in this file"), spot(file), step(at + 1, "right", "Later in this file"));
}

function described(facts, now) {
  const { file } = facts;
  const rows = {
    Taken: file.taken && moment(file.taken),
    Place: file.place,
    Camera: file.camera,
    Size: `${file.width} × ${file.height}${facts.bytes === null ? "" : `, ${size(facts.bytes)}`}`,
    File: facts.bytes === null && "Offline. This is its stored thumbnail.",
  };
  const button = (text, onclick, more = {}) => make("button", { "data-focus": text, onclick: guarded(onclick), ...more }, text);
  const asksWhy = now.has("image") && now.get("mode") !== "locate";
  return [
    parts(facts),
    make("dl", {}, ...Object.entries(rows).flatMap(([name, value]) => (value ? [make("dt", {}, name), make("dd", {}, value)] : []))),
    make("p", { class: "path" }, file.path),
    make("div", { class: "row" },
      make("a", { class: "button primary", href: link(searchFrom(file.key)) }, "Find similar"),
      button("Copy path", () => copy(file.path, "Copied the path.")),
      facts.bytes !== null && make("a", { class: "button", href: media(`images/${file.key}/file`), download: "" }, "Download"),
      button("Select", ({ target }) => {
        toggle(file.key);
        target.ariaPressed = isSelected(file.key);
      }, { "aria-pressed": isSelected(file.key) }),
      asksWhy && button("Why?", () => amend({ why: !now.has("why") && "1" }), { "aria-pressed": now.has("why") })),
  ];
}

/** Opens, changes or closes the viewer, as the address says. `behind` is the grid that it steps through. */
export async function showViewer(now, behind) {
  const [mine, key, dialog] = [++turn, now.get("open"), $("viewer")];
  if (!key) {
    if (!dialog.open) return;
    dialog.close();
    document.body.append($("notice"));
    $("view").replaceChildren();
    if (grid && grid === behind && index >= 0 && index !== grid.active) grid.focus(index);
    else focused()?.focus({ preventScroll: true });
    return;
  }
  const place = behind?.indexOf(key) ?? -1;
  if (place >= 0 || behind !== grid || !dialog.open) index = place; // Another page of one file keeps its place.
  grid = behind;
  const entry = place >= 0 ? await grid.at(place) : null;
  const [facts, [matched, why]] = await Promise.all([
    api(`images/${encodeURIComponent(key)}`),
    now.has("why") && now.has("image") ? explained(now, entry) : [],
  ]);
  if (mine !== turn || !facts.file) return;
  if (!dialog.open) dialog.showModal();
  $("title").textContent = facts.file.name;
  $("previous").ariaDisabled = index <= 0;
  $("next").ariaDisabled = index < 0 || index + 1 >= grid.total;
  refill($("facts"), [why, ...described(facts, now)]);
  shown = null;
  if (matched) $("view").replaceChildren(matched);
  else if (facts.file.kind === "video" && facts.bytes !== null) showVideo(facts);
  else showStill(facts, entry);
}

const step = guarded(async (by) => {
  if (index < 0 || index + by < 0 || index + by >= grid.total) return;
  index += by;
  amend({ open: (await grid.at(index)).key });
});

export function setUpViewer() {
  const [view, shut] = [$("view"), () => amend({ open: "", why: "" })];
  const pointed = ({ clientX, clientY }) => [clientX - view.getBoundingClientRect().left, clientY - view.getBoundingClientRect().top];
  $("shut").onclick = shut;
  $("viewer").oncancel = (event) => {
    event.preventDefault();
    shut();
  };
  $("viewer").onclose = () => !$("viewer").open && state().has("open") && shut();
  $("previous").onclick = () => step(-1);
  $("next").onclick = () => step(1);
  $("zoom-in").onclick = () => setZoom(2 * zoom);
  $("zoom-out").onclick = () => setZoom(zoom / 2);
  view.ondblclick = (event) => setZoom(zoom > 1 ? 1 : 3, ...pointed(event));
  view.onwheel = (event) => {
    event.preventDefault();
    setZoom(zoom * 2 ** (-event.deltaY / 300), ...pointed(event));
  };
  view.onpointermove = (event) => event.pointerType === "mouse" && event.buttons === 1 && view.scrollBy(-event.movementX, -event.movementY);
  $("viewer").onkeydown = (event) => {
    const pans = zoom > 1 && shown && event.target === view && event.key.startsWith("Arrow");
    if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("video") || pans) return;
    const id = { ArrowLeft: "previous", ArrowRight: "next", "+": "zoom-in", "=": "zoom-in", "-": "zoom-out" }[event.key];
    if (!id) return;
    event.preventDefault();
    $(id).click();
    if (id === "zoom-in") view.focus();
  };
  addEventListener("resize", () => setZoom(zoom));
}
