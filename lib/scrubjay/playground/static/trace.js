import { element } from "./dom.js";

const STAGES = {
  composed: "Memory and context",
  first_words: "Until the first words",
  answered: "Rest of the answer",
  delivered: "Delivery",
};

const note = (text) => element("p", { className: "quiet" }, text);
const part = (title, ...children) =>
  element("section", {}, element("h3", {}, title), element("div", {}, ...children));
const duration = (seconds) => (seconds < 1 ? `${Math.round(seconds * 1000)} ms` : `${seconds.toFixed(1)} s`);

function memory({ name, entries }) {
  const known = element("ul", {}, entries.map((entry) => element("li", {}, entry)));
  return element(
    "div",
    { className: "known" },
    element("b", {}, name),
    entries.length ? known : note("Nothing that may be used here."),
  );
}

function rows(items, tag, whenEmpty) {
  const row = ({ name, text }) =>
    element("p", { className: "row" }, element("b", {}, name), " ", element(tag, {}, text));
  return items.length ? element("div", { className: "rows" }, items.map(row)) : note(whenEmpty);
}

function timings(stages) {
  const total = stages.at(-1)[1];
  const row = ([stage, reached], index) => {
    const start = index ? stages[index - 1][1] : 0;
    const bar = element("i");
    Object.assign(bar.style, {
      marginLeft: `${(99 * start) / total}%`,
      width: `${(99 * (reached - start)) / total}%`,
    });
    const cells = [STAGES[stage] ?? stage, bar, duration(reached - start)];
    return cells.map((cell) => element("span", {}, cell));
  };
  return element("div", { className: "timings" }, stages.flatMap(row));
}

export function explain(trace) {
  if (!trace) return [note("Nothing is kept about this turn.")];
  const { tokens } = trace;
  return [
    !trace.whole &&
      note("This is what context.jsonl has. Memory, times and tokens are kept only for recent turns of this run."),
    trace.error && part("Ended by", element("p", { className: "fault" }, trace.error)),
    trace.type && part("Type", element("span", { className: "tag" }, trace.type)),
    trace.people && part("Memory given", trace.people.map(memory)),
    part("Context given", rows(trace.earlier, "span", "Nothing new since its last turn here.")),
    part("Tool calls", rows(trace.steps, "code", "None.")),
    trace.seconds && part("Time", timings(trace.seconds)),
    tokens && part("Tokens", `${tokens.prompt.toLocaleString()} in, ${tokens.completion.toLocaleString()} out`),
    trace.prompt &&
      part(
        "Prompt",
        element("details", {}, element("summary", {}, "What this turn added"), element("pre", {}, trace.prompt)),
      ),
  ].filter(Boolean);
}
