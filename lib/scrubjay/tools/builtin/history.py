"""The tools that look further than the prompt: back in time, into other channels, and into the documents."""

import re
from bisect import bisect_right
from datetime import UTC, datetime, timedelta
from itertools import chain

from pydantic import Field

from scrubjay.core.errors import ToolError
from scrubjay.core.json_text import Json, encode
from scrubjay.memory.archive import Found, Period, Wanted
from scrubjay.memory.history.log import line_of
from scrubjay.memory.knowledge.library import by_section
from scrubjay.storage.journal import timestamp
from scrubjay.text.split import clipped
from scrubjay.tools.tool import Arguments, ToolContext

MAX_LINES = 50
"""Limit (Built-in tools): `search_history` gives {} matches, which share {MAX_RESULT_BYTES} bytes. Past it,
each line is cut to its share. Once there are {MAX_LINES_IN_ALL} lines, the other matches come without their
exchanges.
"""
MAX_LINES_IN_ALL = 80
"""Once a search has this many lines, later matches come without their exchanges."""
MAX_READ_LINES = 400
"""Limit (Built-in tools): `read_history` gives {} lines of {MAX_READ_LINE_CHARACTERS} characters, in
{MAX_RESULT_BYTES} bytes. Past it, the model is told where to go on.
"""
MAX_READ_LINE_CHARACTERS = 2000
MAX_PASSAGES = 20
"""Limit (Built-in tools): `search_knowledge` gives {} passages. Past it, the rest are left out."""
MAX_RESULT_BYTES = 31_000
"""An App Server leaves out the middle of a result of over 32,000 characters."""
NOT_SEARCHED = "This channel's log begins at {}. Earlier messages were not searched. Try read_history."
MAY_LACK_EARLIER = "Messages from before {} may be missing, as only the log was read for that time."
MAY_LACK_REPLIES = "Replies in threads may be missing."
MAY_LACK_POSTS = "Only what has been logged of the posts is given."
_FIELDS = ("date", "ts", "user", "userName", "title", "text", "attachments", "isBot", "threadTs", "replyTo")
_FRAME_BYTES = 400
"""The bytes allowed for a line's fields besides its text."""


class Query(Arguments):
    query: str = Field(min_length=1, max_length=2000)


class Search(Arguments):
    query: str = Field(min_length=1, max_length=2000)
    limit: int = Field(default=10, ge=1)
    channel: str = Field(default="", max_length=200)
    since: str = ""
    until: str = ""


class Read(Arguments):
    since: str = Field(min_length=1)
    until: str = ""
    channel: str = Field(default="", max_length=200)


def search_history(context: ToolContext, arguments: Search) -> list[Json]:
    """Search past messages. Cite their links.

    It gives matches, best first. Each is a log line with `channel` (an id), `channelName` and `link`. Its
    `exchange` has the question, the replies or the thread, written as by `read_history`. A last entry with
    `incomplete` says where a log begins that lacks its past. `channel` takes an id or a name.
    """
    wanted = _wanted(context, arguments)
    archive = context.request.archive()
    found = archive.search(
        context.request.search_for(arguments.query), min(arguments.limit, MAX_LINES), wanted
    )
    shown, others = {each.ref for each in found}, list[list[Found]]()
    for match in found:
        others.append(
            [each for each in match.exchange if each.ref not in shown and len(shown) < MAX_LINES_IN_ALL]
        )
        shown.update(each.ref for each in others[-1])
    every = [*found, *chain.from_iterable(others)]
    _show(context, every)
    texts = [each.message.text for each in every]
    room = MAX_RESULT_BYTES - _FRAME_BYTES * (len(found) + 1) - _FRAME_BYTES // 4 * (len(every) - len(found))
    # The highest limit at which all fit, so that short lines leave their share to long ones.
    most = bisect_right(range(1, room), room, key=lambda most: sum(len(text[:most]) for text in texts))
    lines = [
        {name: value for name, value in line_of(match.message).items() if name in _FIELDS}
        | {"text": clipped(match.message.text, most)}
        | match.where
        | ({"exchange": [_in_short(each, most) for each in exchange]} if exchange else {})
        for match, exchange in zip(found, others, strict=True)
    ]
    if begins := archive.log_begins(wanted):
        lines.append({"incomplete": True, "text": NOT_SEARCHED.format(timestamp(begins))})
    return lines


def read_history(context: ToolContext, arguments: Read) -> Json:
    """Read a channel's messages between ISO 8601 times.

    It gives one channel's `lines`, oldest first, each as `TS DATE NAME: TEXT`, and the first one's `link`. If
    they were cut, `more` has the `since` to go on from. `incomplete` says what may be missing.
    """
    # One more line than is given, whose date says where to go on.
    period = context.request.archive().read(_wanted(context, arguments), MAX_READ_LINES + 1)
    found, notes = period.found, _what_is_missing(period)
    lines, room = list[str](), min(context.result_bytes, MAX_RESULT_BYTES) - 2 * _FRAME_BYTES
    room -= len(encode(notes))
    for number, each in enumerate(found[:MAX_READ_LINES]):
        line = _in_short(each)
        if period.forum and not (number and found[number - 1].folder == each.folder):
            line = f"In the post {each.channel} ({each.link}): {line}"
        room -= len(encode(line)) + 1
        if room < 0 and lines:
            break
        lines.append(line)
    _show(context, found[: len(lines)])
    where = found[0].where if found else {}
    if forum := period.forum:
        where = {"channel": forum.channel.id, "channelName": f"#{forum.name}"}
    result: Json = {**where, "lines": lines, **notes}
    if found and (period.may_have_more or len(lines) < len(found)):
        dates = [each.message.date for each in found]
        # The next `since` is always later than this one, even if many lines share one date.
        since = max(dates[min(len(lines), len(dates) - 1)], dates[0] + timedelta(milliseconds=1))
        result["more"] = {"call again with since": timestamp(since)}
    return result


def list_channels(context: ToolContext, arguments: Arguments) -> list[Json]:
    """List readable channels.

    It lists what the asker may read, threads aside. Each has `id` and `name`, and a forum has `forum`.
    """
    request = context.request
    return [
        {"id": place.channel.id, "name": request.history.name_of(place) or "this conversation"}
        | ({"forum": True} if place.is_forum else {})
        for place in request.archive().channels()
    ]


def search_knowledge(context: ToolContext, arguments: Query) -> list[Json]:
    """Search this server's documents. Cite their links.

    It gives passages, each with `title`, `link` and `text`. It is offered only where there are documents to
    read.
    """
    request = context.request
    query, effort = request.search_for(arguments.query), request.effort(Wanted.embed_seconds)
    found = request.library.search(query, MAX_PASSAGES, effort) if request.library else []
    context.record(*(each.reference for each in found))
    for each in (passages := by_section(found)):
        context.taint.vouch_for(f"{each.link} {each.text}")
    return [{"title": each.title, "link": each.link, "text": each.text} for each in passages]


def _show(context: ToolContext, found: list[Found]) -> None:
    for each in found:
        context.record(each.reference)
        context.taint.note_heard(each.message)


def _what_is_missing(period: Period) -> Json:
    missing = []
    if period.whole_from:
        missing.append(MAY_LACK_EARLIER.format(timestamp(period.whole_from)))
    if period.may_lack_replies:
        missing.append(MAY_LACK_REPLIES)
    if period.forum:
        missing.append(MAY_LACK_POSTS)
    return {"incomplete": " ".join(missing)} if missing else {}


def _in_short(found: Found, most: int = MAX_READ_LINE_CHARACTERS) -> str:
    """Write a message as one string. As objects, 200 messages would not fit a result."""
    message = found.message
    notes = " (in a thread)" if message.thread else ""
    if message.attachments:
        notes += " (with a file)"
    when, text = (
        f"{message.date.astimezone(UTC):%Y-%m-%dT%H:%MZ}",
        clipped(message.whole_text, most),
    )
    return f"{message.ts} {when} {message.author.name}{notes}: {text}"


def _wanted(context: ToolContext, arguments: Search | Read) -> Wanted:
    since, until = (_time(context, name, getattr(arguments, name)) for name in ("since", "until"))
    if until and re.fullmatch(r"[\d-]+", arguments.until.strip()):
        until += timedelta(days=1, milliseconds=-1)
    if since and until and since > until:
        raise ToolError("since is after until. Swap them.")
    return Wanted(arguments.channel, since, until)


def _time(context: ToolContext, name: str, text: str) -> datetime | None:
    if not text.strip():
        return None
    try:
        time = datetime.fromisoformat(text.strip().upper())
    except ValueError:
        raise ToolError(f"Give {name} in ISO 8601, such as 2027-03-02 or 2027-03-02T09:15:00Z.") from None
    time = (
        time.replace(year=min(max(time.year, 1900), 9000), day=1) if not 1900 <= time.year <= 9000 else time
    )
    return time if time.tzinfo else time.replace(tzinfo=context.request.zone() or UTC)
