// Asking the server. The token comes in the printed address, and is then kept out of sight.

const given = new URLSearchParams(location.search).get("token");
if (given) {
  localStorage.setItem("token", given);
  history.replaceState(null, "", `/${location.hash}`);
}
const token = () => localStorage.getItem("token") ?? "";

/** Its `status` is the HTTP one, or 0 if there was no answer. */
export class Refusal extends Error {
  constructor(message, status) {
    super(message.charAt(0).toUpperCase() + message.slice(1));
    this.status = status;
  }
}

export async function request(path, options = {}) {
  const headers = { Authorization: `Bearer ${token()}`, ...options.headers };
  const reply = await fetch(`/api/${path}`, { ...options, headers }).catch(() => {
    throw new Refusal("The server is not answering. Is nearpix serve still running?", 0);
  });
  if (reply.ok) return reply;
  const { detail } = await reply.json().catch(() => ({}));
  throw new Refusal(detail ?? "The server failed; its terminal says why.", reply.status);
}

export const api = async (path, options) => (await request(path, options)).json();

export const posting = (value) => ({
  method: "POST",
  body: JSON.stringify(value),
  headers: { "Content-Type": "application/json" },
});

/** An address for an <img>, a <video> or a download, none of which can send a header. */
export function media(path, parameters = {}) {
  const query = new URLSearchParams(parameters);
  query.set("token", token());
  return `/api/${path}?${query}`;
}

export const picture = (key, side) =>
  media(`images/${encodeURIComponent(key)}/${side ? "preview" : "thumbnail"}`, side ? { side } : {});
