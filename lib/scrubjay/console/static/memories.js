import { element, quiet } from "../static/dom.js";
import { button, count, dangerous, facts, get, heading, list, loaded, post, tag, typed, when } from "./parts.js";

const MAX_LISTED = 200;
const ORIGINS = { learned: "learned", tool: "saved by the agent", operator: "written by the operator", migrated: "" };
const FORGET = "Forget this and its earlier versions? The bot also stops reading the messages that it came from.";

const about = (memory) => facts(when(memory.date), ORIGINS[memory.origin], memory.where, memory.private && tag("private"));

function sources(file, memory) {
  const details = element("details", {}, element("summary", {}, count(memory.sources, "source")));
  const card = ({ place, label, text, note }) => [typed(text), facts(label, place, note)];
  const load = async () => [list((await get("sources", { file, id: memory.id })).sources, card)];
  details.addEventListener("toggle", () => details.append(loaded(load)), { once: true });
  return details;
}

function editor(file, memory, reload) {
  const box = element("textarea", { value: memory.text, dir: "auto", ariaLabel: "The memory's text" });
  const save = button("Save", () => post("reword", { file, id: memory.id, text: box.value }).then(reload));
  return element("div", {}, box, element("div", { className: "actions" }, save, button("Cancel", reload)));
}

function card(file, memory, reload) {
  const forget = (each) => dangerous("Delete", FORGET, () => post("forget", { file, id: each.id }).then(reload));
  const correct = button("Correct", () => {
    const form = editor(file, memory, reload);
    actions.replaceWith(form);
    form.firstChild.focus();
  });
  const actions = element("div", { className: "actions" }, correct, forget(memory));
  const version = (old) => [typed(old.text), about(old), element("div", { className: "actions" }, forget(old))];
  const summary = element("summary", {}, count(memory.earlier.length, "earlier version"));
  return [
    typed(memory.text),
    about(memory),
    memory.sources > 0 && sources(file, memory),
    memory.earlier.length > 0 && element("details", {}, summary, list(memory.earlier, version)),
    actions,
  ];
}

function search(label, onsearch) {
  return element("input", { type: "search", ariaLabel: label, placeholder: label, dir: "auto", oninput: onsearch });
}

function memoriesIn(file, name) {
  let start = 0;
  const words = search("Find words", () => turnTo(0));
  const turnTo = (first) => {
    start = first;
    return results.fill();
  };
  const results = loaded(async (reload) => {
    const page = await get("memories", { file, start, text: words.value });
    const pages = [start > 0 && button("Newest", () => turnTo(0)), page.next && button("Older", () => turnTo(page.next))];
    return [
      list(page.memories, (memory) => card(file, memory, reload), "Nothing to show."),
      element("div", { className: "actions" }, pages),
    ];
  });
  return [heading(name), element("div", { className: "filters" }, words), results];
}

const index = (title, path, whenEmpty) => (query) => {
  if (query.has("file")) return memoriesIn(query.get("file"), query.get("name") ?? title);
  const all = get(path);
  const words = search("Find a name or an id", () => results.fill());
  const results = loaded(async () => {
    const matches = ({ name, about }) => `${name} ${about}`.toLowerCase().includes(words.value.trim().toLowerCase());
    const files = (await all).files.filter(matches);
    const row = ({ file, name, about }) => {
      const href = `#${title.toLowerCase()}?${new URLSearchParams({ file, name })}`;
      return [element("a", { href }, element("bdi", {}, name)), facts(about)];
    };
    const rest = files.length > MAX_LISTED && quiet(`${count(files.length - MAX_LISTED, "more name")}. Type one.`);
    return [list(files.slice(0, MAX_LISTED), row, whenEmpty), rest];
  });
  return [heading(title), element("div", { className: "filters" }, words), results];
};

export const people = index("People", "people", "Nobody was found.");
export const notes = index("Notes", "books", "No notes were found. Those of private places are hidden until you ask for them.");
