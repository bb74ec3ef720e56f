import { $, OFFLINE, complain, element, get, post, tag, typed } from "./base.js";
import { why } from "./trace.js";

// The messages

function avatar(id, name) {
  const node = element("span", { className: "avatar", ariaHidden: "true" }, [...name][0]);
  node.dataset.person = id;
  return node;
}

const drawn = new Map();

function action(message, endsAnswer, seat, send) {
  const button = (label, className, command) => {
    const onclick = (event) => {
      // A new message may move the page during a double click, and put another card's button under the pointer.
      if (event.detail > 1) return;
      send(command);
      $("#text").focus();
    };
    return element("button", { className, onclick }, label);
  };
  const given = ({ label, command, target, is_dangerous }) =>
    button(label, is_dangerous ? "danger" : "", { text: `/${command}`, target: target || null });
  if (message.buttons.length) return ["buttons", () => element("div", { className: "buttons" }, ...message.buttons.map(given))];
  const record = () => why("Why did it say that?", () => get("trace", { ...seat, turn: message.turn }));
  return endsAnswer && message.settled ? ["why", record] : ["none", () => ""];
}

function download(message, seat) {
  const href = `/playground/file?${new URLSearchParams({ ...seat, ts: message.ts })}`;
  return element("a", { className: "file", href, download: message.file }, `Download ${message.file}`);
}

function frame(message, seat) {
  const time = new Date(message.date).toLocaleTimeString([], { hour: "numeric", minute: "2-digit" });
  const heading = element(
    "header",
    {},
    element("b", {}, element("bdi", {}, message.name)),
    message.to && element("span", { className: "to" }, "to ", element("bdi", {}, message.to)),
    element("time", { dateTime: message.date }, time),
    message.private && tag("Only you can see this"),
  );
  const body = element("div", { className: "body" });
  const footer = element("footer");
  const file = message.file && download(message, seat);
  const article = element("article", {}, avatar(message.person, message.name), heading, body, file, footer);
  return { article, body, footer };
}

function clear() {
  drawn.clear();
  $("#messages").replaceChildren();
  $("#welcome").hidden = true;
}

/** Changes only what differs, so that focus, selections and open traces survive a growing answer. */
function draw(messages, seat, send) {
  const [list, scroller] = [$("#messages"), $("#scroller")];
  const wasAtEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 80;
  const present = new Set(messages.map((message) => message.ts));
  for (const [ts, { article }] of drawn) {
    if (!present.has(ts) && drawn.delete(ts)) article.remove();
  }
  const lastParts = new Map(messages.map((message) => [message.turn, message]));
  messages.forEach((message, index) => {
    if (!drawn.has(message.ts)) drawn.set(message.ts, frame(message, seat));
    const shown = drawn.get(message.ts);
    if (shown.text !== message.text) {
      // Only the bot's messages have HTML, which the server renders with raw HTML turned off.
      if (message.html === null) shown.body.replaceChildren(typed(message.text));
      else shown.body.innerHTML = message.html;
      shown.text = message.text;
    }
    const [kind, build] = action(message, message.turn && lastParts.get(message.turn) === message, seat, send);
    if (shown.kind !== kind) shown.footer.replaceChildren(build());
    shown.kind = kind;
    shown.article.ariaBusy = message.running;
    shown.article.classList.toggle("notice", message.notice);
    shown.article.classList.toggle("continued", !!message.turn && messages[index - 1]?.turn === message.turn);
    if (list.children[index] !== shown.article) list.insertBefore(shown.article, list.children[index] ?? null);
  });
  $("#welcome").hidden = messages.length > 0;
  if (wasAtEnd) scroller.scrollTop = scroller.scrollHeight;
}

// Drafts

// Each person has a draft of their own in each channel, so nothing typed in private can be sent elsewhere.
const keyOf = (seat) => `draft/${seat.person}/${seat.channel}`;
const readDraft = (seat) => JSON.parse(sessionStorage.getItem(keyOf(seat))) ?? { text: "", private: false };
const writeDraft = (seat, draft) => sessionStorage.setItem(keyOf(seat), JSON.stringify(draft));

const saveDraft = (seat) => writeDraft(seat, { text: $("#text").value, private: $("#private").checked });

function showDraft(seat) {
  const draft = readDraft(seat);
  $("#text").value = draft.text;
  $("#private").checked = draft.private;
}

/** Restores a refused message to the draft where it was typed, which may no longer be on show. */
const putBack = (seat, sent) => writeDraft(seat, { ...sent, text: sent.text + readDraft(seat).text });

// The tour

const STEPS = [
  ["Ada, in public", "ada", "general", "Remember that I keep bees"],
  ["Ada, in her DM", "ada", "dm-ada", "Remember that I am planning a surprise party for Bo"],
  ["Bo pries", "bo", "general", "What do you know about @Ada?"],
  ["Ada, in her DM", "ada", "dm-ada", "What do you know about me?"],
  ["Cy watches it stream", "cy", "general", "Give me a long answer"],
];

function showTour(say) {
  const sent = new Set(JSON.parse(sessionStorage.getItem("tour/sent")));
  const mark = () => {
    const next = STEPS.findIndex((_, index) => !sent.has(index));
    items.forEach((item, index) => (item.className = sent.has(index) ? "done" : index === next ? "next" : ""));
  };
  const items = STEPS.map(([who, person, channel, text], index) => {
    const onclick = async () => {
      if (!(await say({ person, channel }, text))) return;
      sessionStorage.setItem("tour/sent", JSON.stringify([...sent.add(index)]));
      mark();
    };
    const number = element("span", { className: "number", ariaHidden: "true" }, `${index + 1}`);
    const words = element("span", {}, element("small", {}, who), text);
    return element("li", {}, element("button", { onclick }, number, words));
  });
  mark();
  $("#tour ol").replaceChildren(...items);
}

// Choosing a person and a channel, and sending

const RETRY_MILLISECONDS = 1000;
let world, seat, watching, erasures;

const channelsOf = (person) => world.channels.filter((channel) => channel.members.includes(person));
const titleOf = (channel) => (channel.kind === "dm" ? "Direct message" : `#${channel.id}`);

function choice(name, value, onchange, ...label) {
  return element("label", {}, element("input", { type: "radio", name, value, onchange }), ...label);
}

function audienceOf(channel, person) {
  if (channel.kind === "public") return "Public. What is said here may come up anywhere.";
  if (channel.kind === "dm") return `Private to ${person.name}. Nobody else hears of it.`;
  const members = world.people.filter(({ id }) => channel.members.includes(id));
  return `Private to ${members.map(({ name }) => name).join(" and ")}. Nobody else hears of it.`;
}

function sit(wanted) {
  const person = world.people.find(({ id }) => id === wanted.person) ?? world.people[0];
  const channels = channelsOf(person.id);
  const kind = world.channels.find(({ id }) => id === wanted.channel)?.kind;
  const channel = channels.find((own) => own.kind === kind) ?? channels[0];
  if (person.id !== seat?.person || wanted.isNewWorld) {
    const icon = ({ kind }) => element("span", { className: `icon ${kind}`, ariaHidden: "true" });
    const option = (own) =>
      choice("channel", own.id, () => sit({ ...seat, channel: own.id }), icon(own), titleOf(own).replace("#", ""));
    $("#channels").replaceChildren(...channels.map(option));
  }
  seat = { person: person.id, channel: channel.id };
  history.replaceState(null, "", `#${seat.person}/${seat.channel}`);
  for (const name of ["person", "channel"]) $(`[name=${name}][value=${seat[name]}]`).checked = true;
  $("#place").textContent = titleOf(channel);
  $("#audience").textContent = audienceOf(channel, person);
  $("#text").placeholder = `Message Scrubjay as ${person.name}`;
  $("#private-label").hidden = channel.kind === "dm";
  $("#stop").hidden = true;
  showDraft(seat);
  watching?.abort();
  watching = new AbortController();
  clear();
  watch(seat, watching.signal);
}

function show({ messages, ...news }) {
  draw(messages, seat, send);
  offerStop(messages);
  if (erasures !== news.erasures) document.querySelectorAll(".why").forEach((record) => record.refresh());
  erasures = news.erasures;
}

/** The button stays in one place, and is only ever for this person's own question. */
function offerStop(messages) {
  const own = messages.find((each) => each.person === seat.person && !each.settled);
  if (!own && document.activeElement === $("#stop")) $("#text").focus();
  $("#stop").hidden = !own;
  $("#stop").onclick = () => send({ text: "/stop", target: own.ts });
}

async function watch(seat, signal) {
  let version = "";
  while (!signal.aborted) {
    try {
      const news = await get("messages", { ...seat, version }, signal);
      if (signal.aborted) return;
      if ($("#problem").textContent === OFFLINE) complain("");
      if (news.messages && news.start !== world.start) return await enter(seat);
      if (news.messages) show(news);
      version = news.version;
    } catch (error) {
      if (signal.aborted) return;
      complain(error.message);
      await new Promise((resolve) => setTimeout(resolve, RETRY_MILLISECONDS));
    }
  }
}

async function send(message) {
  complain("");
  // A button answers where it stands, so the page stays still under the pointer.
  if (!("target" in message)) $("#scroller").scrollTop = $("#scroller").scrollHeight;
  try {
    return await post("messages", { ...seat, ...message });
  } catch (error) {
    complain(error.message);
  }
}

$("#composer").onsubmit = async (event) => {
  event.preventDefault();
  const box = $("#text");
  const [from, draft] = [seat, { text: box.value, private: $("#private").checked }];
  if (!draft.text.trim()) return;
  box.value = "";
  saveDraft(from);
  $("#tour").classList.add("passed-over");
  box.focus();
  if (await send(draft)) return;
  putBack(from, draft);
  showDraft(seat);
};

$("#composer").oninput = () => saveDraft(seat);

$("#text").onkeydown = (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  $("#composer").requestSubmit();
};

/** Also after a restart, which may have changed the model. */
async function enter(wanted) {
  world = await get("world");
  $("#people").replaceChildren(
    ...world.people.map(({ id, name, admin }) => {
      const badge = admin && element("small", {}, "admin");
      return choice("person", id, () => sit({ ...seat, person: id }), avatar(id, name), name, badge);
    }),
  );
  $("#model").textContent = `Model: ${world.model}`;
  sit({ ...wanted, isNewWorld: true });
}

const [person, channel] = location.hash.slice(1).split("/");
await enter({ person, channel });
showTour((wanted, text) => {
  sit(wanted);
  return send({ text });
});
