// Shows whatever the address says, and again whenever the index changes.

import { FILTERS, METHOD, amend, only, state, withoutImage } from "./address.js";
import { api } from "./api.js";
import { $, clearError, counted, focused, icon, make, notify, refill } from "./dom.js";
import { reviewed } from "./duplicates.js";
import { FIRST_RESULTS, browsed, searched } from "./listings.js";
import { offer, setUpQuery, showQuery } from "./query.js";
import { setUpSelection } from "./selection.js";
import { setUpSidebar, showChips, showCounts } from "./sidebar.js";
import { setUpViewer, showViewer } from "./viewer.js";

const POLL_MS = 1500;
// A change to one of these is another place, which starts at its top. A mark leaves the scroll alone.
const PLACE = ["view", "image", "text", "mode", "page", "variants", ...FILTERS];
const LISTING = [...PLACE, ...METHOD, "also", "unlike", "without", "fold"];
const CONTROLS = [".also", ".unlike", ".select", ".why"];
let info = null;
let shown = { listing: null, place: null, grid: null, top: FIRST_RESULTS, more: false };
let turn = 0;
let isCutOff = false;

function welcome() {
  const text = info.ingest ? "Your photos appear here as they are read." : "Add a folder of photos in a terminal, and they appear here:";
  const command = !info.ingest && make("code", {}, info.command);
  return { content: [make("section", { id: "welcome" }, make("h2", {}, "No photos yet"), make("p", {}, text), command)] };
}

async function factsOfQuery(now) {
  try {
    return now.get("image") ? await api(`images/${encodeURIComponent(now.get("image"))}`) : null;
  } catch (error) {
    if (error.status !== 404) throw error;
    amend(withoutImage);
    const what = now.get("image").startsWith("u") ? "Your uploaded image has expired; drop it again" : "The photo searched for is no longer in the index";
    notify(`${what}. The rest of the search goes on.`);
    return undefined;
  }
}

async function answer(now, top, isCurrent) {
  const view = ["folders", "duplicates"].includes(now.get("view")) ? now.get("view") : "photos";
  showChips(now, view);
  if (!info.images || view === "duplicates") {
    showQuery(new URLSearchParams(), null);
    return info.images ? reviewed(now, isCurrent, info) : welcome();
  }
  const order = view === "folders" ? "folder" : "date";
  const [facts, layout] = await Promise.all([factsOfQuery(now), api(`layout?${only(FILTERS, now)}&order=${order}`)]);
  if (facts === undefined || !isCurrent()) return null;
  showQuery(now, facts);
  showCounts(layout.counts, now);
  return facts || now.get("text") ? searched(now, top) : browsed(now, order, layout);
}

async function present({ grid = null, content = [], status = "", end = "", more = false }, place, top) {
  const [old, active, scroll] = [shown.grid, focused(), scrollY];
  const control = old?.element.contains(active) && (CONTROLS.find((one) => active.matches(one)) ?? ".photo");
  const isSamePlace = place === shown.place;
  Object.assign(shown, { grid, place, top, more });
  $("status").textContent = status;
  $("end").textContent = end;
  refill($("content"), [grid?.element, ...content]);
  grid?.layOut();
  scrollTo(0, isSamePlace ? scroll : (history.state?.scroll ?? 0));
  if (!grid) return;
  await grid.draw();
  if (control) await grid.focus(isSamePlace ? old.active : 0, isSamePlace ? control : ".photo", false);
}

async function render({ afresh = false, top } = {}) {
  const [now, mine] = [state(), ++turn];
  const [listing, place, isCurrent] = [String(only(LISTING, now)), String(only(PLACE, now)), () => mine === turn];
  try {
    if (!info) return;
    if (afresh || listing !== shown.listing) {
      $("content").ariaBusy = true;
      const count = top ?? (place === shown.place ? shown.top : (history.state?.top ?? FIRST_RESULTS));
      const found = await answer(now, count, isCurrent);
      if (!found || !isCurrent()) return;
      shown.listing = listing;
      clearError();
      await present(found, place, count);
    }
    if (!(afresh && $("viewer").open)) await showViewer(now, shown.grid);
  } catch (error) {
    if (!isCurrent()) return;
    isCutOff = !error.status;
    if (listing !== shown.listing && error.status) {
      shown.listing = null;
      await present({ status: error.message }, place, FIRST_RESULTS);
    } else notify(error.message, true);
  } finally {
    if (isCurrent()) $("content").ariaBusy = false;
  }
}

function showInfo({ images, ingest }) {
  $("count").textContent = counted(images, "file");
  $("ingest").hidden = !ingest;
  if (!ingest) return;
  $("ingest").querySelector("span").textContent = `Indexing: ${ingest[0].toLocaleString()} of ${counted(ingest[1], "file")}`;
  Object.assign($("ingest").querySelector("progress"), { max: ingest[1], value: ingest[0] });
}

async function watchIndex() {
  try {
    const [old, wasCutOff] = [info, isCutOff];
    info = await api("info");
    isCutOff = false;
    showInfo(info);
    if (String(info.probes) !== String(old?.probes)) offer(info);
    const hasBegun = !info.images && Boolean(info.ingest) !== Boolean(old?.ingest);
    if (wasCutOff || hasBegun || info.version !== old?.version) render({ afresh: true });
  } catch (error) {
    if (!isCutOff) notify(error.message, true);
    isCutOff = true;
  }
  setTimeout(watchIndex, POLL_MS);
}

function onScroll() {
  shown.grid?.draw();
  if (shown.more && scrollY + 2 * innerHeight > document.documentElement.scrollHeight) {
    const top = shown.more;
    shown.more = false;
    render({ afresh: true, top });
  }
}

for (const node of document.querySelectorAll("[data-icon]")) node.prepend(icon(node.dataset.icon));
setUpQuery(() => render({ afresh: true }));
setUpSidebar();
setUpSelection(() => shown.grid);
setUpViewer();
$("notice").lastChild.onclick = () => notify("");
$("skip").onclick = () => (shown.grid ? shown.grid.focus(shown.grid.active) : document.querySelector("main").focus());
document.onkeydown = (event) => {
  if (event.key !== "/" || event.target.matches("input, select")) return;
  event.preventDefault();
  $("words").focus();
};
history.scrollRestoration = "manual";
document.onscrollend = () => history.replaceState({ scroll: scrollY, top: shown.top }, "");
addEventListener("scroll", onScroll, { passive: true });
addEventListener("resize", onScroll);
addEventListener("hashchange", () => render());
watchIndex();
