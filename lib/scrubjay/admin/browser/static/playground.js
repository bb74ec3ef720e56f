import { $, OFFLINE, complain, element, get, post, tag, typed } from "./base.js";
import { why } from "./trace.js";

// The messages

function avatar(id, name) {
  const node = element("span", { className: "avatar", ariaHidden: "true" }, [...name][0]);
  node.dataset.person = id;
  return node;
}

const drawn = new Map();

/** A new message may move the page during a double click, and put another button under the pointer. */
const once = (act) => (event) => event.detail > 1 || act();

/** The buttons that the bot has put on a message. */
function buttonsOf(message) {
  const given = ({ label, command, target, is_dangerous }) => {
    const onclick = once(() => click(message, command, target));
    return element("button", { className: is_dangerous ? "danger" : "", onclick }, label);
  };
  return element("div", { className: "buttons" }, message.buttons.map(given));
}

/** What a chat has in a message's menu. */
function menuOf(message, seat) {
  const entry = (label, act) => element("button", { onclick: once(act) }, label);
  const isOwn = message.person === seat.person;
  const inDm = seat.channel.startsWith("dm-");
  const remove = () => confirm("Delete this message?") && send({ on: message.ts, text: null }, "revisions");
  return element(
    "div",
    { className: "menu" },
    !inDm && entry("Reply", () => aim({ on: message.ts, name: message.name })),
    !inDm && message.reply && message.html === null && entry("Mark as the answer", () => click(message, "mark", message.ts)),
    isOwn && entry("Edit", () => aim({ on: message.ts, edits: true }, message.text)),
    isOwn && entry("Delete", remove),
  );
}

/** Each part is drawn again only when its key changes. */
function partsOf(message, endsAnswer, seat) {
  const record = () => why("Why did it say that?", () => get("trace", { ...seat, turn: message.turn }));
  return [
    [message.buttons.length && JSON.stringify(message.buttons), () => buttonsOf(message)],
    [endsAnswer && message.settled, record],
    [message.stored && !message.private && `menu ${message.text}`, () => menuOf(message, seat)],
  ];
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
    world.people.filter(({ id }) => message.pings.includes(id)).map(({ name }) => tag(`Notifies @${name}`, "ping")),
  );
  const body = element("div", { className: "body" });
  const footer = element("footer", {}, element("div"), element("div"), element("div"));
  const file = message.file && download(message, seat);
  const article = element("article", {}, avatar(message.person, message.name), heading, body, file, footer);
  article.classList.toggle("in-post", !!message.thread);
  return { article, body, footer, keys: [] };
}

function clear() {
  drawn.clear();
  $("#messages").replaceChildren();
  $("#welcome").hidden = true;
}

/** Changes only what differs, so that focus, selections and open traces survive a growing answer. */
function draw(messages, seat) {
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
    partsOf(message, message.turn && lastParts.get(message.turn) === message, seat).forEach(([key, build], part) => {
      if (shown.keys[part] !== key) shown.footer.children[part].replaceChildren(key ? build() : "");
      shown.keys[part] = key;
    });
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

const saveDraft = (seat) => writeDraft(seat, { ...readDraft(seat), text: $("#text").value, private: $("#private").checked });

function showDraft(seat) {
  const draft = readDraft(seat);
  $("#text").value = draft.text;
  $("#private").checked = draft.private;
  $("#private").disabled = !!draft.aim?.edits;
  $("#aim").hidden = !draft.aim;
  $("#aim span").textContent = draft.aim?.edits ? "Editing your message" : `Replying to ${draft.aim?.name}`;
}

/** Makes the draft a reply or an edit, or with no aim a new message. An edit sets aside what was being typed. */
function aim(wanted, text) {
  const { aim: old, aside, ...rest } = readDraft(seat);
  const draft = old?.edits ? aside : rest;
  writeDraft(seat, wanted?.edits ? { text, private: false, aim: wanted, aside: draft } : { ...draft, aim: wanted });
  showDraft(seat);
  $("#text").focus();
}

/** Restores a message to the draft where it was typed, which may no longer be on show. */
function putBack(from, sent) {
  const since = readDraft(from);
  writeDraft(from, sent.aim?.edits ? { ...sent, aside: since } : { ...sent, text: sent.text + since.text });
  showDraft(seat);
}

// The tour

const POST = "Why does the exporter crash on startup?";
const STEPS = [
  { who: "Bo asks something new", person: "bo", channel: "help", text: POST },
  { who: "Ada is called, and replies", person: "ada", channel: "help", text: "Delete the stale lock file in the cache folder.", replies: true },
  { who: "Cy asks in other words", person: "cy", channel: "help", text: "My exporter keeps crashing, what can I do?" },
  { who: "The gap is closed, as this shows", text: "scrubjay gaps --server sandbox" },
  { who: "Ada, in public", person: "ada", channel: "general", text: "Remember that I keep bees" },
  { who: "Ada, in her DM", person: "ada", channel: "dm-ada", text: "Remember that I am planning a surprise party for Bo" },
  { who: "Bo pries", person: "bo", channel: "general", text: "What do you know about @Ada?" },
  { who: "Ada, in her DM", person: "ada", channel: "dm-ada", text: "What do you know about me?" },
  { who: "Cy watches it stream", person: "cy", channel: "general", text: "Give me a long answer" },
];
const DESK_STEPS = 4;

/** Finds Bo's post once the bot is done with it, since a helper's reply is kept only after the call. */
async function answeredPost(from) {
  for (let tries = 0; tries < 120; tries++) {
    const { messages } = await get("messages", from);
    const post = messages.findLast(({ text, thread }) => text === POST && !thread);
    if (!post) throw new Error("Send step 1 first: Ada replies to that post.");
    if (messages.some(({ thread, pings, buttons }) => thread === post.ts && pings.length + buttons.length)) return post.ts;
    await pause(RETRY_MILLISECONDS / 2);
  }
  throw new Error("Nobody has been called to Bo's post. Use Reply on it, and then Mark as the answer.");
}

/** Returns whether the step was taken. */
async function take({ person, channel, text, replies }) {
  if (!person) return true;
  const from = { person, channel };
  const isTicked = () => $("#private").checked && !channel.startsWith("dm-");
  if (!isTicked()) sit(from);
  if (isTicked()) throw new Error("This step is said in public. Untick “Private question” to send it.");
  return send({ ...from, text, on: replies ? await answeredPost(from) : undefined });
}

function showTour() {
  const sent = new Set(JSON.parse(sessionStorage.getItem("tour/taken")));
  const mark = () => {
    const next = STEPS.findIndex((_, index) => !sent.has(index));
    items.forEach((item, index) => (item.className = sent.has(index) ? "done" : index === next ? "next" : ""));
  };
  const items = STEPS.map((step, index) => {
    const onclick = once(async () => {
      if (button.ariaBusy === "true") return;
      button.ariaBusy = true;
      const isTaken = await take(step).catch((error) => void complain(error.message));
      button.ariaBusy = false;
      if (isTaken) sessionStorage.setItem("tour/taken", JSON.stringify([...sent.add(index)]));
      mark();
    });
    const number = element("span", { className: "number", ariaHidden: "true" }, `${index + 1}`);
    const words = element("span", {}, element("small", {}, step.who), step.person ? step.text : element("code", {}, step.text));
    const button = element("button", { onclick }, number, words);
    return element("li", {}, button);
  });
  mark();
  $("#desk-steps").replaceChildren(...items.slice(0, DESK_STEPS));
  $("#memory-steps").replaceChildren(...items.slice(DESK_STEPS));
}

// Choosing a person and a channel, and sending

const RETRY_MILLISECONDS = 1000;
const LATE_MILLISECONDS = 4000;
const LATE = "Scrubjay has not taken that yet. It is still being sent.";
const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));
let world, seat, watching, erasures;

const channelsOf = (person) => world.channels.filter((channel) => channel.members.includes(person));
const titleOf = (channel) => (channel.kind === "dm" ? "Direct message" : `#${channel.id}`);

function choice(name, value, onchange, ...label) {
  return element("label", {}, element("input", { type: "radio", name, value, onchange }), ...label);
}

function audienceOf(channel, person) {
  if (channel.kind === "forum") return "A public help forum. Each message opens a post, and Reply adds to one.";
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
  $("#text").placeholder = `${channel.kind === "forum" ? "Post" : "Message Scrubjay"} as ${person.name}`;
  $("#private-label").hidden = channel.kind === "dm";
  $("#stop").hidden = true;
  showDraft(seat);
  watching?.abort();
  watching = new AbortController();
  clear();
  watch(seat, watching.signal);
}

function show({ messages, ...news }) {
  draw(messages, seat);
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
      await pause(RETRY_MILLISECONDS);
    }
  }
}

/** Returns whether the server took it. A slow request is not given up, since it may still arrive. */
async function send(message, path = "messages", whenLate = () => {}) {
  complain("");
  // A button or a reply is answered where it stands, so the page stays still under the pointer.
  if (!("target" in message || message.on)) $("#scroller").scrollTop = $("#scroller").scrollHeight;
  const timer = setTimeout(() => (complain(LATE), whenLate()), LATE_MILLISECONDS);
  try {
    await post(path, { ...seat, ...message });
    if ($("#problem").textContent === LATE) complain("");
    return true;
  } catch (error) {
    complain(error.message);
    return false;
  } finally {
    clearTimeout(timer);
  }
}

function click(message, command, target) {
  send({ text: `/${command}`, target: target || null, on: message.ts });
  $("#text").focus();
}

/** The drafts that are back in their box while they are still being sent. */
const late = new Set();

$("#composer").onsubmit = async (event) => {
  event.preventDefault();
  saveDraft(seat);
  const [from, draft] = [seat, readDraft(seat)];
  const key = `${keyOf(from)}/${draft.text}`;
  if (!draft.text.trim() || late.has(key)) return;
  const empty = draft.aside ?? { text: "", private: draft.private };
  writeDraft(from, empty);
  showDraft(from);
  $("#tour").classList.add("passed-over");
  $("#text").focus();
  const message = { text: draft.text, private: draft.private, on: draft.aim?.on };
  const isSent = await send(message, draft.aim?.edits ? "revisions" : "messages", () => (late.add(key), putBack(from, draft)));
  const wasLate = late.delete(key);
  if (!isSent && !wasLate) putBack(from, draft);
  if (isSent && wasLate && readDraft(from).text === draft.text) {
    writeDraft(from, empty);
    showDraft(seat);
  }
};

$("#aim button").onclick = () => aim();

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
showTour();
