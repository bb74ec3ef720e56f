import { element, link, quiet } from "./base.js";

const part = (title, child) => element("section", {}, element("h3", {}, title), child);
const duration = (seconds) => (seconds < 1 ? `${Math.round(seconds * 1000)} ms` : `${seconds.toFixed(1)} s`);

function row(item) {
  const parts = [
    item.label && element("b", {}, element("bdi", {}, item.label)),
    item.link && link(item.link),
    item.text && element("span", { className: "typed" }, item.text),
    item.note && element("i", { className: "quiet" }, `(${item.note})`),
  ];
  return element("p", { className: "row" }, parts.filter(Boolean).flatMap((each) => [each, " "]));
}

function timings(stages) {
  const total = stages.reduce((sum, [, seconds]) => sum + seconds, 0);
  let start = 0;
  const cells = stages.flatMap(([stage, seconds]) => {
    const bar = element("i");
    Object.assign(bar.style, { marginLeft: `${(99 * start) / total}%`, width: `${(99 * seconds) / total}%` });
    start += seconds;
    return [stage, bar, duration(seconds)].map((cell) => element("span", {}, cell));
  });
  return element("div", { className: "timings" }, cells);
}

function explain(trace) {
  if (!trace) return [quiet("Nothing is kept about this turn.")];
  const parts = trace.sections.map(({ title, items, empty }) =>
    part(title, items.length ? element("div", { className: "rows" }, items.map(row)) : quiet(empty)),
  );
  return trace.stages.length ? [...parts, part("Time", timings(trace.stages))] : parts;
}

/** Opens to a turn's record, which is read anew each time, since it changes when something is erased. */
export function why(summary, load) {
  const panel = element("div", { className: "trace" });
  const details = element("details", { className: "why" }, element("summary", {}, summary), panel);
  details.refresh = async () => {
    if (!details.open) return panel.replaceChildren();
    try {
      panel.replaceChildren(...explain((await load()).trace));
    } catch (error) {
      panel.replaceChildren(quiet(error.message));
    }
  };
  details.ontoggle = async () => {
    await details.refresh();
    if (details.open) details.scrollIntoView({ block: "nearest" });
  };
  return details;
}
