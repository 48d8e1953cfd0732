// What is searched for: words, an image that is picked, dropped or pasted, a box in it, and marks.

import { amend, bind, go, link, searchFrom, state, withoutImage } from "./address.js";
import { api, picture } from "./api.js";
import { $, guarded, make, notify, refill } from "./dom.js";

const MOST_MARKS = 50;
const MOST_UPLOAD_BYTES = 100 * 2 ** 20;
const LEAST_BOX = 1 / 40; // As a share of each side. Anything smaller was a click.
const KINDS = { also: "good", unlike: "bad" };
const fillFields = bind($("options"));
let size = { width: 1, height: 1 };

/** Gives an image this mark, or takes the mark away if it has it. */
export function mark(kind, id) {
  const now = state();
  const [also, unlike] = Object.keys(KINDS).map((list) => {
    const others = now.getAll(list).filter((other) => other !== id);
    return list === kind && !now.getAll(list).includes(id) ? [...others, id] : others;
  });
  if (also.length + unlike.length <= MOST_MARKS) go({ also, unlike });
  else notify(`A search takes at most ${MOST_MARKS} marks. Remove one first.`, true);
}

export function dropMarks(gone) {
  const kept = (kind) => state().getAll(kind).filter((id) => !gone.includes(id));
  amend({ also: kept("also"), unlike: kept("unlike") });
  notify(`${gone.length === 1 ? "A marked photo is" : "Some marked photos are"} no longer in the index, and left out.`);
}

function drawFrame(box) {
  $("frame").hidden = !box;
  const [left, top, width, height] = (box ?? []).map((value, i) => `${(100 * value) / (i % 2 ? size.height : size.width)}%`);
  Object.assign($("frame").style, { left, top, width, height });
}

/** Shows the query. `facts` are its image's, if it has one. */
export function showQuery(now, facts) {
  const isLocating = now.get("mode") === "locate";
  if (document.activeElement !== $("words")) $("words").value = now.get("text") ?? "";
  $("panel").hidden = !(facts || now.get("text"));
  $("panel").className = [facts ? "" : "no-image", isLocating ? "locating" : ""].join(" ");
  fillFields(now);
  refill($("marks"), Object.entries(KINDS).flatMap(([kind, word]) => now.getAll(kind).map((id) =>
    make("button", { class: kind, title: "Remove this mark", "data-focus": id, onclick: () => mark(kind, id) },
      make("img", { src: picture(id), alt: `Remove this ${word} example` })))));
  if (!facts) return;
  size = facts;
  const source = picture(now.get("image"), 500);
  if ($("query").getAttribute("src") !== source) $("query").src = source;
  $("query-path").textContent = facts.path ?? "Your image";
  $("draw").textContent = now.has("box") ? "Whole image" : "Select a part";
  drawFrame(now.get("box")?.split(",").map(Number));
  for (const tab of document.querySelectorAll("[data-mode]")) {
    tab.href = link({ mode: tab.dataset.mode });
    tab.ariaCurrent = Boolean(tab.dataset.mode) === isLocating ? "page" : null;
  }
}

function setDrawing(isDrawing) {
  $("draw").ariaPressed = isDrawing;
  $("stage").classList.toggle("drawing", isDrawing);
}

function startBox(down) {
  // A finger scrolls, unless a box was asked for.
  if (down.button || (down.pointerType === "touch" && $("draw").ariaPressed !== "true")) return;
  const area = $("query").getBoundingClientRect();
  const span = (from, to, start, length, pixels) => {
    const ends = [from, to].map((at) => Math.round(Math.min(Math.max((at - start) / length, 0), 1) * pixels));
    return [Math.min(...ends), Math.abs(ends[0] - ends[1])];
  };
  const boxTo = (event) => {
    const [x, width] = span(down.clientX, event.clientX, area.left, area.width, size.width);
    const [y, height] = span(down.clientY, event.clientY, area.top, area.height, size.height);
    return width > LEAST_BOX * size.width && height > LEAST_BOX * size.height ? [x, y, width, height] : null;
  };
  const stage = $("stage");
  stage.setPointerCapture(down.pointerId);
  stage.onpointermove = (event) => boxTo(event) && drawFrame(boxTo(event));
  stage.onpointerup = stage.onpointercancel = (event) => {
    stage.onpointermove = stage.onpointerup = stage.onpointercancel = null;
    const box = event.type === "pointerup" && boxTo(event);
    drawFrame(box || state().get("box")?.split(",").map(Number));
    if (!box) return;
    setDrawing(false);
    go({ box: box.join() });
  };
}

/** `refresh` shows the present address again. */
export function setUpQuery(refresh) {
  const upload = guarded(async (file) => {
    if (!file) return;
    if (file.size > MOST_UPLOAD_BYTES) throw new Error("That file is over the limit of 100 MiB.");
    notify("Reading your image…");
    const { id } = await api(`uploads?name=${encodeURIComponent(file.name)}`, { method: "POST", body: file });
    notify("");
    if (link(searchFrom(id)) === location.hash) refresh();
    else go(searchFrom(id));
  });
  $("ask").onsubmit = (event) => {
    event.preventDefault();
    const view = state().get("view") === "folders" ? "folders" : "photos";
    const changes = { text: $("words").value.trim(), view, mode: "", measure: "", probes: "" };
    if (!changes.text && !state().has("image")) Object.assign(changes, withoutImage, { without: "" });
    if (link(changes) === location.hash) refresh();
    else go(changes);
  };
  $("pick").onclick = () => $("file").click();
  $("file").onchange = () => {
    upload($("file").files[0]);
    $("file").value = "";
  };
  $("drop-image").onclick = () => go(withoutImage);
  $("draw").onclick = ({ detail: clicks }) => {
    if (state().has("box")) go({ box: "" });
    else if (clicks) setDrawing($("draw").ariaPressed !== "true");
    else {
      $("options").open = true; // From the keyboard, a box is typed.
      $("options").querySelector("[name=box]").focus();
    }
  };
  $("stage").onpointerdown = startBox;
  document.onpaste = (event) => upload(event.clipboardData.files[0]);
  document.ondragover = (event) => {
    event.preventDefault();
    document.body.classList.add("dropping");
  };
  document.ondragleave = () => document.body.classList.remove("dropping");
  document.ondrop = (event) => {
    event.preventDefault();
    document.ondragleave();
    upload(event.dataTransfer.files[0]);
  };
}

/** Offers what this index can be searched with. */
export function offer({ measures, probes, words }) {
  for (const [name, choices] of [["measure", measures], ["probes", probes]]) {
    const select = $("options").querySelector(`[name=${name}]`);
    select.replaceChildren(select.firstChild, ...choices.map((choice) => make("option", {}, choice)));
  }
  fillFields(state());
  document.body.classList.toggle("no-words", !words);
}
