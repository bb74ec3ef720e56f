import * as api from "../static/api.js";
import { $, element, quiet } from "../static/dom.js";

export const complain = (text) => ($("#problem").textContent = text);
export const get = (path, query) => api.get(path, { ...query, private: $("#private").checked });
export const post = api.post;

export const heading = (text) => element("h2", { tabIndex: -1 }, element("bdi", {}, text));
export const typed = (text) => element("p", { className: "typed" }, text);
export const tag = (text, kind = "") => element("span", { className: `tag ${kind}` }, text);
export const count = (number, noun) => `${number.toLocaleString()} ${noun}${number === 1 ? "" : "s"}`;
export const when = (date) => date && new Date(date).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });

/** A line of short facts. Each is kept apart from its neighbours' direction. */
export function facts(...items) {
  const each = items.filter(Boolean).map((item) => (typeof item === "string" ? element("bdi", {}, item) : item));
  return element("span", { className: "facts" }, each);
}

export function list(rows, card, whenEmpty) {
  const items = rows.map((row) => element("li", {}, card(row)));
  return rows.length ? element("ul", { className: "cards" }, items) : quiet(whenEmpty);
}

/** Shows its action's failure. It ignores clicks while that runs, and the second of a double click, which may have been aimed at another button. */
export function button(label, action, className = "") {
  const node = element("button", { type: "button", className }, label);
  node.onclick = async (event) => {
    if (node.ariaBusy === "true" || event.detail > 1) return;
    node.ariaBusy = true;
    complain("");
    try {
      await action();
    } catch (error) {
      complain(error.message);
    }
    node.ariaBusy = false;
  };
  return node;
}

/** For what cannot be undone. */
export const dangerous = (label, question, action) => button(label, () => confirm(question) && action(), "danger");

/** Fills `box` with what `load` gives. An answer that a later call has overtaken is dropped. */
export function filler(box, load) {
  let latest = 0;
  return async () => {
    const mine = ++latest;
    box.ariaBusy = true;
    const children = await load().catch((error) => [element("p", { className: "danger" }, error.message)]);
    if (mine !== latest) return;
    const hadFocus = box.contains(document.activeElement);
    box.replaceChildren(...children.filter(Boolean));
    box.ariaBusy = false;
    if (hadFocus) $("main").focus({ preventScroll: true });
  };
}

/** A part of a view that loads by itself. `load` is given the function that loads it again. */
export function loaded(load) {
  const box = element("div");
  box.fill = filler(box, () => load(box.fill));
  box.first = box.fill();
  return box;
}
