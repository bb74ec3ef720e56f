// What the console's views are made of.

import { $, complain, element, get as getRoute, quiet } from "./base.js";

export const get = (path, query) => getRoute(path, { ...query, private: $("#private").checked });

/** Says that a list is empty, which is known only of its public part while the rest is hidden. */
export const no = (words) => `No ${$("#private").checked ? "" : "public "}${words}.`;

export const heading = (text) => element("h2", { tabIndex: -1 }, element("bdi", {}, text));
export const actions = (...buttons) => element("div", { className: "actions" }, buttons);
export const filters = (...controls) => element("div", { className: "filters" }, ...controls);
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

/** A button that shows its action's failure. It ignores clicks while that runs, and the second of a double click, which may have been aimed at another button. */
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

/** A button that asks first, for what cannot be undone. */
export const dangerous = (label, question, action) => button(label, () => confirm(question) && action(), "danger");

/** Fills `box` with what `load` gives. An answer that a later call has overtaken is dropped. */
function filler(box, load) {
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

const COLOURS = 6;

export const swatch = (index) => element("i", { className: `colour-${Math.min(index, COLOURS - 1)}` });

export function table(headings, rows) {
  const line = (tag, cells) => element("tr", {}, cells.map((cell) => element(tag, {}, cell)));
  const whole = element("table", {}, line("th", headings), rows.map((cells) => line("td", cells)));
  return element("div", { className: "wide", tabIndex: 0 }, whole);
}

/** A chart with a bar for each date, in which each of the series has a part. */
export function bars(dates, series, noun, title) {
  const most = Math.max(1, ...dates.map((_, at) => series.reduce((sum, { values }) => sum + values[at], 0)));
  const stacks = dates.map((date, at) => {
    const stack = series.map(({ name, values }, index) => {
      const part = Object.assign(swatch(index), { title: `${date}, ${name}: ${count(values[at], noun)}` });
      part.style.height = `${(100 * values[at]) / most}%`;
      return part;
    });
    return element("div", {}, stack);
  });
  return [
    quiet(`${title} The highest bar is ${most.toLocaleString()}.`),
    element("div", { className: "chart", role: "img", ariaLabel: `${title} The tables below have the figures.` }, stacks),
    element("p", { className: "axis quiet" }, element("span", {}, dates[0]), element("span", {}, `${dates.at(-1)} (UTC)`)),
  ];
}
