// What both pages share: building elements, and calling the server.

export const $ = (selector) => document.querySelector(selector);

/** Strings among the children become text, never markup. */
export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.flat().filter(Boolean));
  return node;
}

export const quiet = (text) => element("p", { className: "quiet" }, text);
/** What a person typed is no Markdown: `__init__.py` and `*args` must stay as they are. */
export const typed = (text) => element("p", { className: "typed", dir: "auto" }, text);
export const tag = (text, kind = "") => element("span", { className: `tag ${kind}` }, text);
export const complain = (text) => ($("#problem").textContent = text);

/** Only a web address becomes a link. */
export function link(address, words = address) {
  if (!/^https?:\/\//i.test(address)) return element("code", {}, address);
  return element("a", { href: address, target: "_blank", rel: "noopener noreferrer" }, words);
}

export const OFFLINE = "Scrubjay is not answering. Is its command still running?";

/** The routes are beside the folder that this file is served from. */
async function call(path, options) {
  const response = await fetch(new URL(`../${path}`, import.meta.url), options).catch(() => {
    throw new Error(OFFLINE);
  });
  const body = await response.json().catch(() => ({}));
  if (!response.ok) throw new Error(body.error ?? `That was refused: ${response.statusText}.`);
  return body;
}

export const get = (path, query, signal) => call(`${path}?${new URLSearchParams(query)}`, { signal });

export const post = (path, body) =>
  call(path, { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) });
