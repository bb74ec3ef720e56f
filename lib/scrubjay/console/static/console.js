import { $, element } from "../static/dom.js";
import { notes, people } from "./memories.js";
import { documents, health, use, waiting } from "./overview.js";
import { complain, get } from "./parts.js";
import { turns } from "./turns.js";

const VIEWS = { Turns: turns, People: people, Notes: notes, Knowledge: documents, Waiting: waiting, Use: use, Health: health };

/** The view and its filters are in the address, so that Back and reloading keep them. */
function show() {
  const [name, query] = location.hash.slice(1).split("?");
  const title = Object.keys(VIEWS).find((each) => each.toLowerCase() === name) ?? "Turns";
  for (const link of $("nav").children) link.ariaCurrent = link.textContent === title ? "page" : null;
  complain("");
  $("#hiding").hidden = $("#private").checked;
  $("#view").replaceChildren(...VIEWS[title](new URLSearchParams(query)));
}

$("nav").append(...Object.keys(VIEWS).map((title) => element("a", { href: `#${title.toLowerCase()}` }, title)));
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
