import { element, link, quiet } from "../static/dom.js";
import { button, count, dangerous, facts, get, heading, list, loaded, post, tag, typed, when } from "./parts.js";

const COLOURS = 6;

const actions = (...buttons) => element("div", { className: "actions" }, buttons);
const listing = (path, card, whenEmpty) =>
  loaded(async (reload) => {
    const found = await get(path);
    return [list(found.rows, (row) => card(row, reload), whenEmpty)];
  });

export function documents() {
  const card = (row) => [link(row.link), facts(row.server, count(row.passages, "passage"), row.file)];
  return [heading("Knowledge"), listing("documents", card, "No server has documents. Add some with scrubjay knowledge add.")];
}

export function waiting() {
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
    listing("jobs", job, "No job is set aside."),
    heading("Approvals"),
    quiet("Each is decided on its card in the chat."),
    listing("approvals", approval, "No call waits for approval."),
    heading("Reminders"),
    listing("reminders", reminder, "No reminder is set."),
  ];
}

const swatch = (index) => element("i", { className: `colour-${Math.min(index, COLOURS - 1)}` });

function table(headings, rows) {
  const line = (tag, cells) => element("tr", {}, cells.map((cell) => element(tag, {}, cell)));
  const whole = element("table", {}, line("th", headings), rows.map((cells) => line("td", cells)));
  return element("div", { className: "wide", tabIndex: 0 }, whole);
}

function chart({ dates, servers }) {
  const totals = dates.map((_, day) => servers.reduce((sum, { days }) => sum + days[day], 0));
  const most = Math.max(1, ...totals);
  const bars = dates.map((date, day) => {
    const stack = servers.map(({ name, days }, index) => {
      const part = Object.assign(swatch(index), { title: `${date}, ${name}: ${count(days[day], "token")}` });
      part.style.height = `${(100 * days[day]) / most}%`;
      return part;
    });
    return element("div", {}, stack);
  });
  const used = dates.map((date, day) => [date, day]).filter(([, day]) => totals[day] > 0);
  const figures = used.map(([date, day]) => [date, ...servers.map(({ days }) => days[day].toLocaleString())]);
  return [
    quiet(`Tokens a day, learning included. The highest bar is ${most.toLocaleString()}.`),
    element("div", { className: "chart", role: "img", ariaLabel: "Tokens by day and server. The tables below have the figures." }, bars),
    element("p", { className: "axis quiet" }, element("span", {}, dates[0]), element("span", {}, `${dates.at(-1)} (UTC)`)),
    table(
      ["Server", "Turns", "Errors", "Tokens", "Input", "Output"],
      servers.map((server, index) => [
        [swatch(index), element("bdi", {}, server.name)],
        ...["turns", "errors", "tokens", "input_tokens", "output_tokens"].map((name) => server[name].toLocaleString()),
      ]),
    ),
    element("details", {}, element("summary", {}, "By day"), table(["Day", ...servers.map(({ name }) => name)], figures)),
  ];
}

export function use() {
  const load = async () => {
    const found = await get("use");
    return found.servers.length ? chart(found) : [quiet(`No turns in the last ${found.dates.length} days.`)];
  };
  return [heading("Use"), loaded(load)];
}

export function health() {
  const card = ([name, { ok, detail }]) => [facts(ok ? tag("ok") : tag("fault", "danger"), name), typed(detail)];
  const load = async (reload) => [list(Object.entries((await get("health")).checks), card), actions(button("Check again", reload))];
  return [heading("Health"), quiet("As seen from this machine. scrubjay doctor checks more."), loaded(load)];
}
