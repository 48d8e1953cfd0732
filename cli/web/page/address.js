// The address after # is the page's whole state, so that Back, Forward and bookmarks work.

export const FILTERS = ["date", "camera", "place", "near", "kind", "under"];
export const METHOD = ["measure", "probes", "box"];
const OF_AN_IMAGE = ["image", "mode", "box", "measure", "probes", "also", "unlike", "open", "why"];

/** One state always gives one text. It has a `view`, as a link to a bare # would scroll to the top. */
export function state() {
  const now = new URLSearchParams(location.hash.slice(1));
  if (!now.has("view")) now.set("view", "photos");
  now.sort();
  return now;
}

/** Only these parts of a state, and not the empty ones. */
export const only = (names, from = state()) =>
  new URLSearchParams([...from].filter(([name, value]) => value && names.includes(name)));

/** The address with some parts changed. An empty value removes its part. */
export function link(changes) {
  const next = state();
  for (const [name, values] of Object.entries(changes)) {
    next.delete(name);
    for (const value of [values].flat()) if (value) next.append(name, value);
  }
  next.sort();
  return `#${next}`;
}

export const go = (changes) => location.assign(link(changes));
/** The same, with no new step for Back. */
export const amend = (changes) => location.replace(link(changes));

export const withoutImage = Object.fromEntries(OF_AN_IMAGE.map((name) => [name, ""]));
export const searchFrom = (image) => ({ ...withoutImage, view: "photos", text: "", image });

/** Keeps each named field below `host` and its part of the address equal. Returns what fills them in. */
export function bind(host) {
  const fields = [...host.querySelectorAll("[name]")];
  for (const field of fields) {
    const isTick = field.type === "checkbox";
    field.onchange = () => go({ [field.name]: isTick ? field.checked && "true" : field.value.trim() });
  }
  return (now) => {
    for (const field of fields) {
      if (field.type === "checkbox") field.checked = now.has(field.name);
      else if (field !== document.activeElement || field.matches("select")) field.value = now.get(field.name) ?? "";
    }
  };
}
