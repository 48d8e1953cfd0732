// The views that are grids: the archive by time or by folder, and the results of a search.

import { FILTERS, METHOD, only } from "./address.js";
import { api } from "./api.js";
import { counted, month } from "./dom.js";
import { Grid } from "./grid.js";
import { dropMarks } from "./query.js";
import { tile } from "./tiles.js";

export const FIRST_RESULTS = 120;
const MOST_RESULTS = 2000;
const CAPTION = 34;

export function browsed(now, order, { sections }) {
  const asked = `${only(FILTERS, now)}&order=${order}`;
  const grid = new Grid({
    sections: sections.map(({ title, count }) => ({ title: order === "date" ? month(title) : title, count })),
    fetch: async (offset, limit) => (await api(`images?${asked}&offset=${offset}&limit=${limit}`)).images,
    tile,
  });
  const isNarrowed = only(FILTERS, now).size > 0;
  return { grid, status: isNarrowed ? `${counted(grid.total, "file")} found.` : "" };
}

/** `more` in the answer is how many to ask for next, if there may be more. */
export async function searched(now, top) {
  const isLocating = now.get("mode") === "locate" && now.has("image");
  const names = isLocating ? ["image", "box"] : ["image", "text", "without", "also", "unlike", "fold", ...METHOD];
  const { results, fits, gone } = await api(`${isLocating ? "locate" : "search"}?${only([...names, ...FILTERS], now)}&top=${top}`);
  if (gone.length) dropMarks(gone);
  const isFull = results.length === top;
  const statuses = [
    [isLocating, results.length ? `Found in ${results.length}${isFull ? " or more" : ""}.` : "Not found in any other image."],
    [!results.length, "Nothing passes the filters."],
    [fits === false, "Nothing fits these words well. These are only the nearest."],
    [true, "Best first. Mark results with + or − to steer."],
  ];
  return {
    grid: new Grid({
      sections: [{ count: results.length }],
      fetch: async (offset, limit) => results.slice(offset, offset + limit),
      tile,
      caption: CAPTION,
      wanted: isLocating ? 300 : 200,
    }),
    status: statuses.find(([applies]) => applies)[1],
    more: isFull && top < MOST_RESULTS && Math.min(4 * top, MOST_RESULTS),
    end: isFull && top === MOST_RESULTS ? `A search shows at most ${MOST_RESULTS.toLocaleString()}. Narrow it with a filter.` : "",
  };
}
