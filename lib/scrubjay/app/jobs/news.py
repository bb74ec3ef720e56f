"""What happened across a server in a period, for `/catchup everywhere` and for a digest.

Code lists what was decided, solved and left open, and the model only sums up the talk. All of it is read
through one `Archive`, which decides what its viewer may be given.
"""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from scrubjay.app.jobs.summing import MAX_MESSAGES
from scrubjay.core.chat import Channel, Message
from scrubjay.memory.archive import Archive, Found, Wanted
from scrubjay.memory.desk.kept import Kept
from scrubjay.memory.desk.questions import questions_of
from scrubjay.memory.desk.subjects import summed_up
from scrubjay.memory.workspace import Workspace
from scrubjay.platforms.platform import Unavailable
from scrubjay.text.split import clipped
from scrubjay.turn.digest import Digest, sources
from scrubjay.turn.endings import inline_code

USUAL_PERIOD = timedelta(days=7)
MAX_LISTED = 10
"""Limit (Catch-ups and digests): Each list of a digest or of `/catchup everywhere` has {} lines of
{MAX_LINE_CHARACTERS} characters. Past it, it says how many more there are.
"""
MAX_LOOKED_UP = 30
"""How many solved questions, and how many open ones, are looked up in the logs."""
MAX_LINE_CHARACTERS = 400
LONG_SOLVED = timedelta(days=30)
"""Discord does not say when a post was tagged, so one whose answer is older than this is no news."""


class News(NamedTuple):
    lists: list[str]
    """In Markdown: the decisions, the solved questions and the open ones, where there are any."""
    said: list[Found]
    """Channel by channel, the busiest first, since a summary leaves out the first messages."""

    @property
    def is_empty(self) -> bool:
        return not (self.lists or self.said)

    def in_words(self, sum_up: Callable[[Sequence[Message]], Digest | None]) -> str:
        """Write it all as Markdown. `sum_up` gives None if the model cannot be asked."""
        return "\n\n".join([*self.lists, *([self._talk(sum_up)] if self.said else [])])

    def _talk(self, sum_up: Callable[[Sequence[Message]], Digest | None]) -> str:
        count, links = len(self.said), {(m.message.ts, m.message.date): m.link for m in self.said}
        amount = f"{count:,} {'message' if count == 1 else 'messages'}"
        amount = f"the latest {amount}" if count == MAX_MESSAGES else amount
        if not (summary := sum_up([each.message for each in self.said])):
            return f"**What was said**\nI could not sum up {amount} this time."
        if len(summary.messages) < count:
            amount = f"{len(summary.messages):,} of {amount}, without the oldest of the busiest channels"
        found = zip(summary.points, sources(summary.points, summary.messages), strict=True)
        lines = (_item(_as_text(point), links[each.ts, each.date] if each else "") for point, each in found)
        return "\n".join([f"**What was said**, in {amount}", *lines])


def gather(workspace: Workspace, archive: Archive, here: Channel, since: datetime, until: datetime) -> News:
    """Find what happened after `since` and up to `until`, as far as the archive's viewer may read it."""
    if archive.is_blind():
        raise Unavailable(
            "The platform has not listed the server's channels, so the news would be incomplete."
        )

    def is_within(date: datetime) -> bool:
        return since < date <= until

    decided = [
        _item(f"{_as_text(each.note.text)} ({inline_code(each.author.name)})", each.link)
        for each in reversed(archive.decisions(since, until))
        if is_within(each.date)
    ]
    kept = [each for each in workspace.kept_answers.of(here.server).values() if is_within(_news_at(each))]
    asked = questions_of(workspace.store, workspace.kept_answers, here.server, since)
    waiting = [each.question for each in reversed(asked) if each.outcome.is_open]
    unanswered = [each.said for each in waiting if is_within(each.said.date) and not each.is_personal]

    readable = archive.may_read(each.ref.folder for each in (*(k.question for k in kept), *unanswered))
    kept = sorted((k for k in kept if k.question.ref.folder in readable), key=_news_at, reverse=True)
    unanswered = [each for each in unanswered if each.ref.folder in readable]
    wanted = [said for each in kept[:MAX_LOOKED_UP] for said in (each.question, *each.answers)]
    current = archive.look_up([*wanted, *unanswered[:MAX_LOOKED_UP]])

    solved = []
    for each in kept[:MAX_LOOKED_UP]:
        answers = [current[said.ref] for said in each.answers if said.ref in current]
        if (question := current.get(each.question.ref)) and (answers or not each.answers):
            solved.append(_item(inline_code(summed_up(question.message)), [*answers, question][0].link))
    still_open = [
        _item(inline_code(summed_up(question.message)), question.link)
        for said in unanswered[:MAX_LOOKED_UP]
        if (question := current.get(said.ref))
    ]
    lists = [
        _list("Decided", decided, 0),
        _list("Solved", solved, len(kept[MAX_LOOKED_UP:])),
        _list("Still open", still_open, len(unanswered[MAX_LOOKED_UP:])),
    ]

    bot = workspace.platforms[here.platform].bot().id
    said = [
        each
        for each in archive.read_everywhere(Wanted(since=since, until=until), 2 * MAX_MESSAGES)
        if is_within(each.message.date) and each.message.author.id != bot and not each.message.is_blank
    ][-MAX_MESSAGES:]
    sizes = Counter(each.folder for each in said)
    return News(list(filter(None, lists)), sorted(said, key=lambda each: (-sizes[each.folder], each.folder)))


def _news_at(kept: Kept) -> datetime:
    first = min(kept.marks, key=lambda mark: mark.date)
    last_said = max(each.date for each in first.messages)
    return last_said if first.how == "tagged" and last_said < first.date - LONG_SOLVED else first.date


def _list(title: str, items: Sequence[str], unread: int) -> str:
    more = len(items[MAX_LISTED:]) + unread
    lines = [f"**{title}**", *items[:MAX_LISTED], *([f"- and {more:,} more"] if more else [])]
    return "\n".join(lines) if items else ""


def _item(markdown: str, link: str) -> str:
    return f"- {markdown} [↗]({link})" if link else f"- {markdown}"


def _as_text(words: str) -> str:
    """Keep words to one line, in which they can neither disguise a link nor swallow the next one."""
    return re.sub(r"[\\`\[\]<]", r"\\\g<0>", clipped(" ".join(words.split()), MAX_LINE_CHARACTERS))
