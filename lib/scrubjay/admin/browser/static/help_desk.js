// The console's view of the help desk: outcomes by week, and the gaps.

import { element, link, quiet, tag, typed } from "./base.js";
import { bars, count, facts, get, heading, list, loaded, no, swatch, table, when } from "./parts.js";

function outcomes(weeks, byName) {
  const series = Object.entries(byName).map(([name, values]) => ({ name, values }));
  const figures = weeks.map((week, index) => [week, ...series.map(({ values }) => values[index].toLocaleString())]);
  const sums = series.map(({ name, values }, index) => [[swatch(index), name], values.reduce((sum, each) => sum + each).toLocaleString()]);
  return [
    ...bars(weeks, series, "question", "Questions a week, by their outcome now."),
    table(["Outcome", "Questions"], sums),
    element("details", {}, element("summary", {}, "By week"), table(["Week from", ...Object.keys(byName)], figures)),
  ];
}

function gap({ subject, count: asked, questions }) {
  const question = (each) => [typed(each.text), facts(when(each.date), tag(each.outcome.replace("_", " ")), each.link && link(each.link, "Open"))];
  const older = asked > questions.length && quiet(`${count(asked - questions.length, "older question")} not shown.`);
  return [typed(subject), element("details", {}, element("summary", {}, count(asked, "question")), list(questions, question), older)];
}

function server(weeks, { name, problem, outcomes: byName, gaps, more, private: hidden }) {
  if (problem) return [heading(name), element("p", { className: "danger" }, problem)];
  return [
    heading(name),
    ...outcomes(weeks, byName),
    element("h3", {}, "Gaps"),
    quiet("What the bot did not know, got wrong or handed over. The most asked are first."),
    list(gaps, gap, no("question lacks an answer")),
    more > 0 && quiet(`scrubjay gaps lists ${count(more, "more subject")}.`),
    hidden > 0 && quiet(`Not shown: ${count(hidden, "question")} from places that are not public.`),
  ];
}

export function gaps() {
  const load = async () => {
    const { weeks, servers } = await get("gaps");
    return servers.length ? servers.flatMap((each) => server(weeks, each)) : [quiet(no(`questions in the last ${weeks.length} weeks`))];
  };
  return [heading("Outcomes and gaps"), loaded(load)];
}
