import { get } from "./api.js";
import { $, avatar, element } from "./dom.js";
import { why } from "./trace.js";

const drawn = new Map();

function action(message, endsAnswer, seat, send) {
  const button = (label, className, typed) => {
    const onclick = (event) => {
      // A new message may move the page during a double click, and put another card's button under the pointer.
      if (event.detail > 1) return;
      send(typed);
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
    message.private && element("span", { className: "tag" }, "Only you can see this"),
  );
  const body = element("div", { className: "body" });
  const footer = element("footer");
  const file = message.file && download(message, seat);
  const article = element("article", {}, avatar(message.person, message.name), heading, body, file, footer);
  return { article, body, footer };
}

export function clear() {
  drawn.clear();
  $("#messages").replaceChildren();
  $("#welcome").hidden = true;
}

/** Changes only what differs, so that focus, selections and open traces survive a growing answer. */
export function draw(messages, seat, send) {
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
    // The server renders the Markdown with raw HTML turned off.
    if (shown.html !== message.html) shown.body.innerHTML = shown.html = message.html;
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
