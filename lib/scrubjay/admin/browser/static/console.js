import { $, complain, element, link, post, quiet, tag, typed } from "./base.js";
import { gaps } from "./help_desk.js";
import { actions, bars, button, count, dangerous, facts, filters, get, heading, list, loaded, no, swatch, table, when } from "./parts.js";
import { why } from "./trace.js";

// Turns

const FILTERS = { server: "Server", channel: "Channel", person: "Person" };

function turnCard(turn) {
  const summary = [
    element("span", { className: "typed" }, turn.question),
    facts(when(turn.date), turn.person, turn.place, turn.server, turn.private && tag("private"), turn.fault && tag(turn.fault, "danger")),
  ];
  return element("li", {}, why(summary, () => get("trace", { folder: turn.folder, ts: turn.ts, ending: turn.ending })));
}

async function turnList(query) {
  const [cards, end] = [element("ul", { className: "cards" }), element("div", { className: "end" })];
  const older = async (after) => {
    const page = await get("turns", { ...Object.fromEntries(query), after });
    const added = page.turns.map(turnCard);
    cards.append(...added);
    const last = cards.children.length ? "There are no older turns." : no("turn was found");
    end.replaceChildren(page.more ? button("Look further back", () => older(page.more)) : quiet(last));
    if (after) (added[0]?.querySelector("summary") ?? end.firstChild).focus();
  };
  await older("");
  return [cards, end];
}

function turns(query) {
  const results = loaded(() => turnList(query));
  const change = (name, value) => {
    value ? query.set(name, value) : query.delete(name);
    history.replaceState(null, "", `#turns?${query}`);
    results.fill();
  };
  const selects = Object.entries(FILTERS).map(([name, label]) => {
    const onchange = (event) => change(name, event.target.value);
    return element("select", { name, ariaLabel: label, onchange }, new Option(`Any ${name}`, ""));
  });
  const offer = (choices) =>
    selects.forEach((select) => {
      const [chosen, own] = [query.get(select.name), choices[select.name]];
      if (chosen && !own.some(({ id }) => id === chosen)) own.push({ id: chosen, name: chosen });
      select.append(...own.map(({ id, name }) => new Option(name, id, false, id === chosen)));
    });
  // After the first page, from which the console learns names.
  results.first.then(() => get("choices")).then(offer, (error) => complain(error.message));
  const onchange = (event) => change("failed", event.target.checked ? "true" : "");
  const failed = element("input", { type: "checkbox", checked: query.has("failed"), onchange });
  return [heading("Turns"), filters(selects, element("label", {}, failed, " Failed only")), results];
}

// People and notes

const MAX_LISTED = 200;
const ORIGINS = { learned: "learned", overheard: "learned from a channel", tool: "saved by the agent", operator: "written by the operator", migrated: "" };
const FORGET = "Forget this and its earlier versions? The bot also stops reading the messages that it came from.";

const about = (memory) => facts(when(memory.date), ORIGINS[memory.origin], memory.where, memory.private && tag("private"));

function sources(file, memory) {
  const details = element("details", {}, element("summary", {}, count(memory.sources, "source")));
  const card = ({ place, label, text, note }) => [typed(text), facts(label, place, note)];
  const load = async () => [list((await get("sources", { file, id: memory.id })).sources, card)];
  details.addEventListener("toggle", () => details.append(loaded(load)), { once: true });
  return details;
}

/** Unsaved corrections, which outlast the drawing of their list. */
const drafts = new Map();
const draftOf = (file, memory) => `${file} ${memory.id}`;

function editor(file, memory, reload) {
  const key = draftOf(file, memory);
  const keep = () => drafts.set(key, box.value);
  const box = element("textarea", { value: drafts.get(key) ?? memory.text, dir: "auto", ariaLabel: "The memory's text", oninput: keep });
  keep();
  const close = () => {
    drafts.delete(key);
    return reload();
  };
  const save = button("Save", () => post("reword", { file, id: memory.id, text: box.value }).then(close));
  return element("div", {}, box, actions(save, button("Cancel", close)));
}

function memoryCard(file, memory, reload) {
  const forget = (each) => dangerous("Delete", FORGET, () => post("forget", { file, id: each.id }).then(reload));
  const correct = button("Correct", () => {
    const form = editor(file, memory, reload);
    buttons.replaceWith(form);
    form.firstChild.focus();
  });
  const buttons = actions(correct, forget(memory));
  const version = (old) => [typed(old.text), about(old), actions(forget(old))];
  const summary = element("summary", {}, count(memory.earlier.length, "earlier version"));
  return [
    typed(memory.text),
    about(memory),
    memory.sources > 0 && sources(file, memory),
    memory.earlier.length > 0 && element("details", {}, summary, list(memory.earlier, version)),
    drafts.has(draftOf(file, memory)) ? editor(file, memory, reload) : buttons,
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
      list(page.memories, (memory) => memoryCard(file, memory, reload), "Nothing to show."),
      actions(...pages),
    ];
  });
  return [heading(name), filters(words), results];
}

const fileList = (title, path, whenEmpty) => (query) => {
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
  return [heading(title), filters(words), results];
};

const people = fileList("People", "people", "Nobody was found.");
const notes = fileList("Notes", "books", "No notes were found. Those of private places are hidden until you ask for them.");

function claims() {
  const card = (claim, reload) => [
    typed(claim.text),
    facts(claim.person),
    about(claim),
    claim.sources > 0 && sources(claim.file, claim),
    actions(
      button("Confirm", () => post("confirm", { file: claim.file, id: claim.id, text: claim.text }).then(reload)),
      dangerous("Reject", FORGET, () => post("forget", { file: claim.file, id: claim.id }).then(reload)),
    ),
  ];
  const load = async (reload) => {
    const { rows, more } = await get("claims");
    return [list(rows, (claim) => card(claim, reload), "No claim waits."), more > 0 && quiet(`${count(more, "older claim")} will follow.`)];
  };
  return [heading("Claims"), quiet("Until you confirm a member's note, the bot gives it only as that member's claim."), loaded(load)];
}

// Knowledge, waiting work, use and health

const listing = (path, card, whenEmpty) =>
  loaded(async (reload) => {
    const found = await get(path);
    return [list(found.rows, (row) => card(row, reload), whenEmpty)];
  });

function documents() {
  const card = (row) => [link(row.link), facts(row.server, count(row.passages, "passage"), row.file)];
  return [heading("Knowledge"), listing("documents", card, "No server has documents. Add some with scrubjay knowledge add.")];
}

function waiting() {
  const reminder = (row, reload) => [
    typed(row.text),
    facts(when(row.date), row.repeats, row.person, row.place, row.private && tag("private")),
    actions(dangerous("Cancel", "Cancel this reminder?", () => post("cancel", { file: row.folder, id: row.id }).then(reload))),
  ];
  const approval = (row) => [
    element("p", { className: "typed" }, element("b", {}, row.tool), " ", element("code", {}, row.arguments)),
    facts(when(row.date), row.person, row.place, row.needsAdmin && "needs an admin", row.private && tag("private")),
  ];
  const job = (row, reload) => [
    typed(row.reason),
    facts(when(row.date), row.name),
    actions(
      button("Run again", () => post("retry", { id: row.id }).then(reload)),
      dangerous("Discard", "Delete this job for good?", () => post("discard", { id: row.id }).then(reload)),
    ),
  ];
  return [
    heading("Failed jobs"),
    listing("jobs", job, no("job is set aside")),
    heading("Approvals"),
    quiet("Each is decided on its card in the chat."),
    listing("approvals", approval, no("call waits for approval")),
    heading("Reminders"),
    listing("reminders", reminder, no("reminder is set")),
  ];
}

const FIGURES = { turns: "Turns", errors: "Errors", tokens: "Tokens", cost: "Cost", input_tokens: "Input", cached_tokens: "Cached", output_tokens: "Output" };

function chart({ dates, servers, total, leftOut }) {
  const sums = (row) => Object.keys(FIGURES).map((name) => row[name].toLocaleString());
  const used = dates.map((date, day) => [date, day]).filter(([, day]) => servers.some(({ days }) => days[day] > 0));
  const figures = used.map(([date, day]) => [date, ...servers.map(({ days, costs }) => `${days[day].toLocaleString()} (${costs[day]})`)]);
  return [
    ...bars(dates, servers.map(({ name, days }) => ({ name, values: days })), "token", "Tokens a day, learning included."),
    table(
      ["Server", ...Object.values(FIGURES)],
      [...servers.map((server, index) => [[swatch(index), element("bdi", {}, server.name)], ...sums(server)]), ["Total", ...sums(total)]],
    ),
    quiet(["Costs are at list prices.", ...leftOut].join(" ")),
    element("details", {}, element("summary", {}, "By day"), table(["Day", ...servers.map(({ name }) => name)], figures)),
  ];
}

function use() {
  const load = async () => {
    const found = await get("use");
    return found.servers.length ? chart(found) : [quiet(no(`turns in the last ${found.dates.length} days`))];
  };
  return [heading("Use"), loaded(load)];
}

function health() {
  const card = ([name, { ok, detail }]) => [facts(ok ? tag("ok") : tag("fault", "danger"), name), typed(detail)];
  const load = async (reload) => [list(Object.entries((await get("health")).checks), card), actions(button("Check again", reload))];
  return [heading("Health"), quiet("As seen from this machine. scrubjay doctor checks more."), loaded(load)];
}

// Choosing a view

const VIEWS = { Turns: turns, Gaps: gaps, People: people, Notes: notes, Claims: claims, Knowledge: documents, Waiting: waiting, Use: use, Health: health };

/** The view and its filters are in the address, so that Back and reloading keep them. */
function show() {
  const [name, query] = location.hash.slice(1).split("?");
  const title = Object.keys(VIEWS).find((each) => each.toLowerCase() === name) ?? "Turns";
  for (const link of $("#views").children) link.ariaCurrent = link.textContent === title ? "page" : null;
  complain("");
  $("#hiding").hidden = $("#private").checked;
  $("#view").replaceChildren(...VIEWS[title](new URLSearchParams(query)));
}

$("#views").append(...Object.keys(VIEWS).map((title) => element("a", { href: `#${title.toLowerCase()}` }, title)));
$("#private").onchange = show;
onhashchange = () => {
  show();
  $("#view h2").focus();
};
show();
get("workspace").then(
  ({ name }) => ($("#workspace").textContent = name),
  (error) => complain(error.message),
);
