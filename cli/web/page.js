// The address after # is the page's whole state, so that Back, Forward and bookmarks work.
// Text reaches the page only as text nodes.

const PAGE = 120;
const GROUPS = 30;
const $ = (id) => document.getElementById(id);
const state = () => new URLSearchParams(location.hash.slice(1));
let size = { width: 1, height: 1 };
let turn = 0;
let images = null;

function make(tag, attributes = {}, ...children) {
  const svg = ["svg", "polygon"].includes(tag);
  const node = svg ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node[name] = value;
    else node.setAttribute(name, value);
  }
  node.append(...children.filter(Boolean));
  return node;
}

function changed(changes, from = state()) {
  for (const [name, values] of Object.entries(changes)) {
    from.delete(name);
    for (const value of [values].flat()) if (value) from.append(name, value);
  }
  return from;
}
const link = (changes) => `#${changed(changes)}`;
const go = (changes) => { location.hash = link(changes); };
const searchFrom = (image) => ({ view: "search", image, box: "", also: [], unlike: [], other: "", page: "", top: "" });

async function api(path, options) {
  const reply = await fetch(`/api/${path}`, options).catch(() => {
    throw new Error("nearpix is not answering. Is nearpix serve still running?");
  });
  const body = await reply.json().catch(() => ({}));
  if (!reply.ok) throw new Error(typeof body.detail === "string" ? body.detail : reply.statusText);
  return body;
}

function say(text, error = false) {
  $("status").textContent = text;
  $("status").classList.toggle("error", error);
}

function mark(kind, id) {
  const [also, unlike] = ["also", "unlike"].map((list) => {
    const others = state().getAll(list).filter((other) => other !== id);
    return list === kind && !state().getAll(list).includes(id) ? [...others, id] : others;
  });
  go({ also, unlike });
}

function card(entry, ...caption) {
  const side = Math.round((entry.outlines ? 420 : 200) * Math.min(devicePixelRatio, 2));
  const sharp = entry.outlines || devicePixelRatio > 1.5;
  const source = `/api/images/${entry.id}/${sharp ? `preview?side=${side}` : "thumbnail"}`;
  const photo = make("a", { class: "photo", href: link(searchFrom(entry.id)), title: entry.path, "data-key": `photo ${entry.path}` },
    make("img", { src: source, alt: entry.name, loading: "lazy" }));
  if (entry.outlines) {
    const shapes = entry.outlines.map((outline) => make("polygon", { points: outline.join(" ") }));
    photo.append(make("svg", { viewBox: `0 0 ${entry.width} ${entry.height}` }, ...shapes));
  }
  return make("figure", {}, photo, make("figcaption", {}, make("div", { class: "name" }, entry.name), ...caption));
}

function result(entry) {
  const marker = (kind, sign, label) => make("button", {
    class: kind, title: label, "aria-label": `${label}: ${entry.name}`, "data-key": `${kind} ${entry.path}`,
    "aria-pressed": state().getAll(kind).includes(entry.id), onclick: () => mark(kind, entry.id),
  }, sign);
  const copies = entry.copies.length ? ` +${entry.copies.length}` : "";
  return card(entry, make("div", { class: "row" },
    make("span", { title: ["Nearness", ...entry.copies].join("\n") }, entry.nearness.toFixed(2) + copies),
    make("a", { href: link({ view: "pair", other: entry.id }), title: "See which parts matched" }, "why"),
    !entry.outlines && marker("also", "+", "More like this"),
    !entry.outlines && marker("unlike", "−", "Less like this")));
}

function pager(page, pages) {
  const step = (to, text) => to >= 0 && to < pages && make("a", { href: link({ page: to && String(to) }) }, text);
  return pages > 1 && make("nav", { class: "pager", "aria-label": "Pages" },
    step(page - 1, "Previous"), `${page + 1} of ${pages}`, step(page + 1, "Next"));
}

const grid = (cards, kind = "") => make("div", { class: `grid ${kind}` }, ...cards);

// Each view returns its status line, and then its content.
const views = {
  async browse(now) {
    const page = Number(now.get("page"));
    const { total, images } = await api(`images?offset=${page * PAGE}&limit=${PAGE}`);
    const hint = total ? "Click a photo to search from it, or drop or paste any image." : "The index is empty. Run: nearpix ingest FOLDER";
    return [hint, grid(images.map((entry) => card(entry))), pager(page, Math.ceil(total / PAGE))];
  },
  async search(now) {
    const top = Number(now.get("top") ?? 60);
    const { results } = await api(`search?${changed({ top: String(top) }, now)}`);
    const more = results.length === top && top < 480 && make("nav", { class: "pager" }, make("a", { href: link({ top: String(2 * top) }) }, "More"));
    return ["Nearest first. Mark results with + or − to steer.", grid(results.map(result)), more];
  },
  async locate(now) {
    const { results } = await api(`locate?${now}`);
    return [results.length ? `Found in ${results.length}.` : "Not found in any other image.", grid(results.map(result), "large")];
  },
  async pair(now) {
    const pair = changed({ a: now.get("image"), b: now.get("other"), probes: now.get("probes") }, new URLSearchParams());
    const { nearness } = await api(`compare?${pair}`);
    const rows = Object.entries(nearness).map(([name, value]) => make("tr", {},
      make("th", { scope: "row" }, name), make("td", {}, value.toFixed(3)), make("td", {}, make("meter", { value }))));
    return ["Parts in one colour matched. Dimmed parts did not.",
      make("img", { id: "matched", src: `/api/compare/picture?${pair}`, alt: "The two images, with their shared parts in colour" }),
      make("table", {}, ...rows)];
  },
  async duplicates(now, isCurrent) {
    const page = Number(now.get("page"));
    if (!page) await api("duplicates", { method: "POST" });
    for (;;) {
      const { groups, total, progress } = await api(`duplicates?offset=${page * GROUPS}&limit=${GROUPS}`);
      if (!isCurrent()) return [];
      if (groups) {
        const member = (entry) => card(entry, make("b", {}, entry.role), make("p", { class: "path" }, entry.path));
        const sections = groups.map((group) => make("section", {}, grid(group.map(member))));
        return [total ? `Groups of copies: ${total}. nearpix deletes nothing.` : "No copies found.", ...sections, pager(page, Math.ceil(total / GROUPS))];
      }
      say(`Looking for copies… ${Math.round(100 * progress)}%`);
      await api("duplicates", { method: "POST" });
      await new Promise((resolve) => setTimeout(resolve, 300));
    }
  },
};

function drawFrame(box) {
  $("frame").hidden = !box;
  if (!box) return;
  const [left, top, width, height] = box.map((value, i) => `${100 * value / (i % 2 ? size.height : size.width)}%`);
  Object.assign($("frame").style, { left, top, width, height });
}

async function showPanel(now, view, isCurrent) {
  const id = encodeURIComponent(now.get("image"));
  const facts = await api(`images/${id}`);
  if (!isCurrent()) return;
  size = facts;
  const source = `/api/images/${id}/preview`;
  if ($("query").getAttribute("src") !== source) $("query").src = source;
  $("query-path").textContent = facts.path ?? "Your image";
  for (const name of ["box", "measure", "probes"]) $(name).value = now.get(name) ?? "";
  $("fold").checked = now.has("fold");
  $("similar").hidden = view === "locate";
  drawFrame(now.get("box")?.split(",").map(Number));
  for (const tab of $("modes").children) tab.href = link({ view: tab.dataset.view, other: "" });
  $("marks").replaceChildren(...["also", "unlike"].flatMap((kind) => now.getAll(kind).map((marked) =>
    make("button", { class: kind, title: "Remove this mark", onclick: () => mark(kind, marked) },
      make("img", { src: `/api/images/${encodeURIComponent(marked)}/thumbnail`, alt: `Marked ${kind === "also" ? "good" : "bad"}` })))));
  $("reset").href = link({ box: "", also: [], unlike: [] });
  $("reset").hidden = !["box", "also", "unlike"].some((name) => now.has(name));
}

async function render() {
  const now = state(), mine = ++turn, isCurrent = () => mine === turn;
  const view = Object.hasOwn(views, now.get("view")) ? now.get("view") : "browse";
  const asks = ["search", "locate", "pair"].includes(view);
  for (const tab of document.querySelectorAll("[data-view]")) tab.ariaCurrent = tab.dataset.view === view ? "page" : null;
  $("panel").hidden = !asks;
  $("content").ariaBusy = true;
  let status, content = [], failed = false;
  try {
    [[status, ...content]] = await Promise.all([views[view](now, isCurrent), asks && showPanel(now, view, isCurrent)]);
  } catch (error) {
    [status, failed] = [error.message, true];
  }
  if (!isCurrent()) return;
  const focused = document.activeElement.dataset.key;
  say(status, failed);
  $("content").replaceChildren(...content.filter(Boolean));
  $("content").ariaBusy = false;
  const place = ["view", "image", "page"].map((name) => now.get(name)).join();
  if (place !== $("content").dataset.place) scrollTo(0, history.state?.scroll ?? 0);
  $("content").dataset.place = place;
  const keyed = [...document.querySelectorAll("[data-key]")];
  if (focused) (keyed.find((node) => node.dataset.key === focused) ?? keyed[0])?.focus({ preventScroll: true });
}

async function upload(file) {
  if (!file) return;
  try {
    if (file.size > 100 * 2 ** 20) throw new Error("That file is over the limit of 100 MiB.");
    say("Reading your image…");
    const { id } = await api(`uploads?name=${encodeURIComponent(file.name)}`, { method: "POST", body: file });
    if (link(searchFrom(id)) === location.hash) render();
    else go(searchFrom(id));
  } catch (error) {
    say(error.message, true);
  }
}

async function watchIndex() {
  const info = await api("info").catch(() => null);
  if (!info) return;
  if (images === null) {
    for (const [id, names] of [["measure", info.measures], ["probes", info.probes]]) {
      $(id).append(...names.map((name) => make("option", {}, name)));
      $(id).value = state().get(id) ?? "";
    }
  } else if (info.images !== images && [null, "search"].includes(state().get("view"))) render();
  images = info.images;
  $("count").textContent = `${images.toLocaleString()} images`;
}

$("stage").onpointerdown = (down) => {
  const area = $("query").getBoundingClientRect();
  const span = (from, to, start, length, pixels) => {
    const ends = [from, to].map((at) => Math.round(Math.min(Math.max((at - start) / length, 0), 1) * pixels));
    return [Math.min(...ends), Math.abs(ends[0] - ends[1])];
  };
  const boxTo = (event) => {
    const [x, width] = span(down.clientX, event.clientX, area.left, area.width, size.width);
    const [y, height] = span(down.clientY, event.clientY, area.top, area.height, size.height);
    return width > size.width / 40 && height > size.height / 40 ? [x, y, width, height] : null;
  };
  $("stage").setPointerCapture(down.pointerId);
  $("stage").onpointermove = (event) => drawFrame(boxTo(event));
  $("stage").onpointerup = (event) => {
    $("stage").onpointermove = $("stage").onpointerup = null;
    go({ box: boxTo(event)?.join() });
  };
};
for (const name of ["box", "measure", "probes"]) $(name).onchange = () => go({ [name]: $(name).value.trim() });
$("fold").onchange = () => go({ fold: $("fold").checked && "true" });
$("pick").onclick = () => $("file").click();
$("file").onchange = () => { upload($("file").files[0]); $("file").value = ""; };
document.onpaste = (event) => upload(event.clipboardData.files[0]);
document.ondragover = (event) => { event.preventDefault(); document.body.classList.add("dropping"); };
document.ondragleave = () => document.body.classList.remove("dropping");
document.ondrop = (event) => { event.preventDefault(); document.ondragleave(); upload(event.dataTransfer.files[0]); };

document.onkeydown = (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input, select")) return;
  const photos = [...document.querySelectorAll(".photo")], figure = event.target.closest("figure");
  const at = photos.indexOf(figure?.firstChild);
  const across = figure ? getComputedStyle(figure.parentNode).gridTemplateColumns.split(" ").length : 0;
  const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -across, ArrowDown: across }[event.key];
  if (step) photos[at + step]?.focus();
  else if (event.key === "/") $("file").click();
  else if (figure && "+=-".includes(event.key)) figure.querySelector(event.key === "-" ? ".unlike" : ".also")?.click();
  else return;
  event.preventDefault();
};
document.onscrollend = () => history.replaceState({ scroll: scrollY }, "");

history.scrollRestoration = "manual";
onhashchange = render;
render();
watchIndex();
setInterval(watchIndex, 2000);
