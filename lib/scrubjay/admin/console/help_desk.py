"""The console's view of the help desk: each server's outcomes by week, and its gaps."""

from collections import Counter
from collections.abc import Iterable
from datetime import UTC, date, datetime, time, timedelta

from scrubjay.admin.console.names import Names
from scrubjay.admin.playground import world
from scrubjay.admin.playground.platform import Playground
from scrubjay.app.review.gaps import find_gaps
from scrubjay.app.review.questions import Current, ServerQuestions
from scrubjay.core.chat import Viewer, now
from scrubjay.core.errors import ConfigError
from scrubjay.core.json_text import Json
from scrubjay.memory.desk.questions import QUESTIONS, Outcome, questions_of
from scrubjay.memory.workspace import Workspace
from scrubjay.models.usage import NO_SERVER
from scrubjay.platforms.spec import platform_of
from scrubjay.text.split import clipped

WEEKS = 12
MAX_GROUPS, MAX_QUESTIONS, MAX_CHARACTERS = 100, 20, 500
"""Limit (The help desk): The console shows {WEEKS} weeks of gaps, in {MAX_GROUPS} groups of
{MAX_QUESTIONS} questions, each of {MAX_CHARACTERS} characters. Past it, you need `scrubjay gaps --json`,
which has them all.
"""
STILL_OPEN = "Still open"
BARS = {
    Outcome.ANSWERED: "Answered",
    Outcome.HELPFUL: "Helpful",
    Outcome.HANDED_OVER: "Handed over",
    Outcome.SOLVED: "Solved",
}
"""Any other outcome is STILL_OPEN."""


def questions_in(workspace: Workspace, server: str, since: datetime | None) -> ServerQuestions:
    """Read a server's questions. Raises ConfigError without its platform's token."""
    if not (name := platform_of(server)):
        return ServerQuestions(workspace, Playground(), Viewer.in_server(world.PLATFORM, server), since)
    if name not in workspace.backlogs:
        raise ConfigError(f"Only {name.capitalize()} knows which channels are public. Set the bot's token.")
    return ServerQuestions(workspace, workspace.platforms[name], Viewer.in_server(name, server), since)


def help_desk(workspace: Workspace, names: Names, with_private: bool) -> Json:
    """Describe each server that has had questions. Without `with_private`, a private one changes nothing."""
    weeks = [_monday(now()) - timedelta(weeks=ago) for ago in reversed(range(WEEKS))]
    since, rows = datetime.combine(weeks[0], time(), UTC), list[Json]()
    for server in sorted({key.partition("/")[0] for key in QUESTIONS.keys(workspace.store)} - {NO_SERVER}):
        try:
            questions = questions_in(workspace, server, since)
        except ConfigError as error:
            asked = questions_of(workspace.store, workspace.kept_answers, server, since)
            if any(with_private or each.question.is_public for each in asked):
                rows.append({"name": names.server(server), "problem": str(error)})
            continue
        groups, private = find_gaps(questions)
        if counted := questions.public + questions.private * with_private:
            rows.append(
                {
                    "name": names.server(server),
                    "outcomes": _by_week(counted, weeks),
                    "gaps": list(map(_shortened, groups[:MAX_GROUPS])),
                    "more": len(groups[MAX_GROUPS:]),
                    "private": private * with_private,
                }
            )
    return {"weeks": list(map(str, weeks)), "servers": rows}


def _by_week(questions: Iterable[Current], weeks: list[date]) -> dict[str, list[int]]:
    counts = Counter((BARS.get(each.outcome, STILL_OPEN), _monday(each.message.date)) for each in questions)
    return {bar: [counts[bar, week] for week in weeks] for bar in (*BARS.values(), STILL_OPEN)}


def _monday(moment: datetime) -> date:
    day = moment.astimezone(UTC).date()
    return day - timedelta(days=day.weekday())


def _shortened(group: Json) -> Json:
    rows = [
        each | {"text": clipped(each["text"], MAX_CHARACTERS)} for each in group["questions"][:MAX_QUESTIONS]
    ]
    return group | {"subject": clipped(group["subject"], MAX_CHARACTERS), "questions": rows}
