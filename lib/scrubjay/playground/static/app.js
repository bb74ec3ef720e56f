import { OFFLINE, get, post } from "./api.js";
import { $, avatar, element } from "./dom.js";
import { putBack, saveDraft, showDraft } from "./drafts.js";
import { clear, draw } from "./messages.js";
import { showTour } from "./tour.js";

const RETRY_MILLISECONDS = 1000;
let world, seat, watching, erasures;

const complain = (text) => ($("#problem").textContent = text);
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

async function send(typed) {
  complain("");
  // A button answers where it stands, so the page stays still under the pointer.
  if (!("target" in typed)) $("#scroller").scrollTop = $("#scroller").scrollHeight;
  try {
    return await post("messages", { ...seat, ...typed });
  } catch (error) {
    complain(error.message);
  }
}

$("#composer").onsubmit = async (event) => {
  event.preventDefault();
  const box = $("#text");
  const [from, typed] = [seat, { text: box.value, private: $("#private").checked }];
  if (!typed.text.trim()) return;
  box.value = "";
  saveDraft(from);
  $("#tour").classList.add("passed-over");
  box.focus();
  if (await send(typed)) return;
  putBack(from, typed);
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
