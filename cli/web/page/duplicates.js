// Reviewing copies. It ends in a plan for the command line; the page itself changes no photo.

import { go, link } from "./address.js";
import { api, media, picture, posting } from "./api.js";
import { $, copy, counted, guarded, make, moment, refill, size } from "./dom.js";

const GROUPS = 20;
const SHOWN_OF_A_GROUP = 60;
const PLAN = "nearpix-plan.json";
const POLL_MS = 300;
// By the key of each group's first keeper: {keep, move: {key: boolean}}.
const choices = JSON.parse(sessionStorage.getItem("choices") ?? "{}");

function choose(first, choice) {
  choices[first] = choice;
  sessionStorage.setItem("choices", JSON.stringify(choices));
}

function difference({ box, width, height }) {
  const [x, y, across, down] = box.map((share, i) => share * (i % 2 ? height : width));
  return make("svg", { viewBox: `0 0 ${width} ${height}`, class: "outlines", role: "img", "aria-label": "Where it differs" },
    make("rect", { x, y, width: across, height: down }));
}

function member(file, first, changed) {
  const choice = choices[first] ?? { move: {} };
  const canMove = ["identical", "copy", "edit"].includes(file.role) && !file.stays;
  const tick = make("input", {
    type: "checkbox",
    checked: choice.move[file.key] ?? file.role !== "edit",
    "aria-label": `Move away: ${file.path}`,
    "data-focus": `move ${file.key}`,
    onchange: guarded(() => changed({ ...choice, move: { ...choice.move, [file.key]: tick.checked } })),
  });
  const keep = make("button", {
    "aria-label": `Keep this one: ${file.path}`,
    "data-focus": `keep ${file.key}`,
    "aria-pressed": file.role === "keep",
    onclick: guarded(() => changed({ keep: file.key, move: {} })),
  }, "Keep this one");
  const role = file.on_disk ? file.role : "missing";
  return make("figure", { class: `member ${role}` },
    make("a", { class: "photo", href: link({ open: file.key }), "aria-label": file.name, "data-focus": file.key },
      make("img", { src: picture(file.key, 600), alt: "", loading: "lazy" }), file.box && difference(file)),
    make("figcaption", {},
      make("p", {}, make("b", { class: "role" }, role), file.how && ` ${file.how}`),
      make("p", {}, [`${file.width} × ${file.height}`, size(file.bytes), file.taken && moment(file.taken)].filter(Boolean).join(" · ")),
      make("p", { class: "path" }, file.path),
      file.on_disk && file.stays && make("p", {}, `It stays: ${file.stays}.`),
      make("div", { class: "row" }, file.on_disk && keep, canMove && make("label", {}, tick, " Move away"))));
}

async function group(original, variants, onChange) {
  const [first, section] = [original.members[0].key, make("section", { class: "group" })];
  async function fill() {
    const keep = choices[first]?.keep;
    const isOther = original.members.slice(1).some((file) => file.key === keep);
    const { why, members } = isOther ? await api(`duplicates/${first}?keep=${keep}&variants=${variants}`) : original;
    const unseen = members.length - SHOWN_OF_A_GROUP;
    refill(section, [
      members[0].on_disk
        ? make("h2", {}, why)
        : make("h2", { class: "warning" }, "The keeper is no longer on the disk, so nothing here will move. Choose another."),
      make("div", { class: "members" }, ...members.slice(0, SHOWN_OF_A_GROUP).map((file) => member(file, first, changed))),
      unseen > 0 && make("p", {}, `And ${counted(unseen, "more file")}, which nearpix duplicates lists.`),
    ]);
  }
  async function changed(choice) {
    choose(first, choice);
    await Promise.all([fill(), onChange()]);
  }
  await fill();
  return section;
}

function planner(variants, command) {
  const line = command.replace("ingest FOLDER", `duplicates --plan ${PLAN} --move-to FOLDER`);
  const total = make("b", { id: "plan-total", role: "status" });
  const made = () => api(`plans?variants=${variants}`, posting(choices));
  const download = guarded(async () => make("a", { href: media(`plans/${(await made()).id}`), download: PLAN }).click());
  const element = make("section", { id: "plan", "aria-label": "The plan" },
    total,
    make("p", {}, "Download the plan, and carry it out with this command. nearpix restore FOLDER undoes it."),
    make("code", {}, line),
    make("div", { class: "row" },
      make("button", { class: "primary", "data-focus": "download", onclick: download }, "Download the plan"),
      make("button", { "data-focus": "command", onclick: guarded(() => copy(line, "Copied the command.")) }, "Copy the command")));
  async function update() {
    const { files, bytes } = await made();
    total.textContent = `The plan moves ${counted(files, "file")}, and saves ${size(bytes)}.`;
  }
  return { element, update };
}

function pager(page, pages) {
  const step = (to, text) => to >= 0 && to < pages && make("a", { class: "button", href: link({ page: String(to) }) }, text);
  return pages > 1 && make("nav", { class: "row pager", "aria-label": "Pages" },
    step(page - 1, "Previous"), `${page + 1} of ${pages}`, step(page + 1, "Next"));
}

/** Gives the view's status line and its content, once the groups are found. */
export async function reviewed(now, isCurrent, { command }) {
  const [page, variants] = [Math.max(0, Number.parseInt(now.get("page"), 10) || 0), now.has("variants")];
  const found = await api(`duplicates?offset=${page * GROUPS}&limit=${GROUPS}&variants=${variants}`);
  if (!isCurrent()) return {};
  if (!found.groups) {
    $("status").textContent = `Looking for copies… ${Math.round(100 * found.progress)}%`;
    if (!$("content").querySelector(".group")) $("content").replaceChildren();
    await new Promise((resolve) => setTimeout(resolve, POLL_MS));
    return reviewed(now, isCurrent, { command });
  }
  if (page && !found.groups.length) return reviewed(new URLSearchParams(variants ? { variants } : {}), isCurrent, { command });
  const plan = planner(variants, command);
  const groups = await Promise.all(found.groups.map((members, i) => group({ members, why: found.whys[i] }, variants, plan.update)));
  await plan.update();
  const tick = make("input", { type: "checkbox", checked: variants, "data-focus": "variants", onchange: () => go({ variants: tick.checked && "1", page: "" }) });
  const leftOut = found.variants_left_out ? ` (${found.variants_left_out.toLocaleString()})` : "";
  return {
    status: found.total ? `${counted(found.total, "group")} of copies. This page changes no photo.` : "No copies found.",
    content: [
      make("label", {}, tick, ` Also show variants, such as the shots of a burst${leftOut}`),
      ...groups,
      pager(page, Math.ceil(found.total / GROUPS)),
      found.total > 0 && plan.element,
    ],
  };
}
