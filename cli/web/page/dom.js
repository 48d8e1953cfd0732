// Making elements, and putting values into words. Text reaches the page only as text nodes.

const SVG_TAGS = ["svg", "path", "polygon", "rect"];
const ICONS = {
  menu: "M4 7h16M4 12h16M4 17h16",
  search: "M17 11a6 6 0 1 1-12 0 6 6 0 0 1 12 0M15.5 15.5 20 20",
  image: "M4 5h16v14H4zM4 16l5-5 5 5 2-2 4 4M15.5 9h.1",
  folder: "M3 6h6l2 2h10v11H3z",
  copies: "M9 9h11v11H9zM15 9V4H4v11h5",
  close: "M6 6l12 12M18 6 6 18",
  left: "M15 5l-7 7 7 7",
  right: "M9 5l7 7-7 7",
  plus: "M12 5v14M5 12h14",
  minus: "M5 12h14",
  check: "M6 12.5l4 4 8-9",
};

export const $ = (id) => document.getElementById(id);

export function make(tag, attributes = {}, ...children) {
  const node = SVG_TAGS.includes(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node[name] = value;
    else if (name.startsWith("aria-") || (value !== false && value !== null)) node.setAttribute(name, value);
  }
  node.append(...children.filter(Boolean));
  return node;
}

export const icon = (name) =>
  make("svg", { viewBox: "0 0 24 24", class: "glyph", "aria-hidden": true }, make("path", { d: ICONS[name] }));

let lastFocused = null;
document.addEventListener("focusin", ({ target }) => !target.closest("dialog") && (lastFocused = target));

/** Following a link within the page drops the focus, so this is the element that last had it. */
export const focused = () => (document.activeElement.matches("body, dialog:not([open]) *") ? lastFocused : document.activeElement);

/** Replaces an element's children. The focus moves to the new one with the old one's `data-focus`. */
export function refill(host, children) {
  const name = host.contains(focused()) && focused().dataset.focus;
  host.replaceChildren(...children.filter(Boolean));
  if (name) host.querySelector(`[data-focus="${CSS.escape(name)}"]`)?.focus({ preventScroll: true });
}

let dismissal;

/** Says something where it is always in sight. An error stays until it is dismissed or outdated. */
export function notify(text, isError = false) {
  const notice = $("notice");
  (document.querySelector("dialog[open]") ?? document.body).append(notice);
  notice.firstChild.textContent = text;
  notice.classList.toggle("error", isError);
  notice.hidden = !text;
  clearTimeout(dismissal);
  if (!isError) dismissal = setTimeout(() => (notice.hidden = true), 8000);
}

export const clearError = () => $("notice").classList.contains("error") && notify("");

/** An event's handler whose failure is shown. */
export const guarded = (action) => async (event) => {
  try {
    await action(event);
  } catch (error) {
    notify(error.message, true);
  }
};

export async function copy(text, done) {
  await navigator.clipboard.writeText(text);
  notify(done);
}

export const counted = (count, noun) => `${count.toLocaleString()} ${noun}${count === 1 ? "" : "s"}`;

export function size(bytes) {
  const step = Math.min(Math.floor(Math.log10(Math.max(bytes, 1)) / 3), 4);
  return `${(bytes / 1000 ** step).toFixed(step > 1 ? 1 : 0)} ${["bytes", "kB", "MB", "GB", "TB"][step]}`;
}

// A date is the camera's own time. Taking it as UTC keeps the browser from shifting it.
const inWords = (iso, style) => new Date(`${iso}Z`).toLocaleString([], { timeZone: "UTC", ...style });
export const moment = (iso) => inWords(iso, { dateStyle: "medium", timeStyle: "short" });
export const month = (text) => (text ? inWords(`${text}-01T00:00`, { month: "long", year: "numeric" }) : "No date");

/** Where in its file a picture lies, if anywhere. */
export function spot({ page, seconds }) {
  if (seconds === null) return page && `page ${page}`;
  return new Date(seconds * 1000).toISOString().slice(seconds < 3600 ? 14 : 12, 19);
}
