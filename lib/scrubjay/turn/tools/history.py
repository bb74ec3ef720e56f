"""The tools that look further than the prompt: back in time, into other channels, and into the documents."""

import re
from bisect import bisect_right
from datetime import UTC, datetime, timedelta

from pydantic import Field

from scrubjay.errors import ToolError
from scrubjay.memory.knowledge.library import by_section
from scrubjay.memory.search.corpus import date_of
from scrubjay.storage.journal import timestamp
from scrubjay.text.json_text import Json, encode
from scrubjay.text.split import clipped
from scrubjay.turn.archive import Found, Period, Wanted
from scrubjay.turn.tools.tool import Arguments, Asking, Reach

MAX_LINES = 50
MAX_READ_LINES = 400
MAX_READ_LINE_CHARACTERS = 2000
MAX_PASSAGES = 20
MAX_RESULT_BYTES = 31_000
"""An App Server leaves out the middle of a result of over 32,000 characters."""
NOT_SEARCHED = "This channel's log begins at {}. Earlier messages were not searched. Try read_history."
MAY_LACK_EARLIER = "Messages from before {} may be missing, as only the log was read for that time."
MAY_LACK_REPLIES = "Replies in threads may be missing."
_FIELDS = ("date", "ts", "user", "userName", "text", "attachments", "isBot", "threadTs")
_FRAME_BYTES = 400
"""Of a line's fields besides its text."""


class Query(Arguments):
    query: str = Field(min_length=1, max_length=2000)


class Search(Arguments):
    query: str = Field(min_length=1, max_length=2000, description="Words, names or dates to look for.")
    limit: int = Field(default=10, ge=1)
    channel: str = Field(default="", max_length=200)
    since: str = ""
    until: str = ""


class Read(Arguments):
    since: str = Field(min_length=1, description="ISO 8601.")
    until: str = ""
    channel: str = Field(default="", max_length=200)


def search_history(reach: Reach, arguments: Search) -> list[Json]:
    """Search what is logged here and in the public channels. Cite the link of a line that you use."""
    wanted = _wanted(reach, arguments)
    found = reach.archive.search(arguments.query, min(arguments.limit, MAX_LINES), wanted)
    reach.exposure.note_lines(each.line for each in found)
    texts = [str(each.line.get("text", "")) for each in found]
    room = MAX_RESULT_BYTES - _FRAME_BYTES * (len(found) + 1)
    # The highest limit at which all fit, so that short lines leave their share to long ones.
    most = bisect_right(range(1, room), room, key=lambda most: sum(len(text[:most]) for text in texts))
    lines = [
        {name: each.line[name] for name in _FIELDS if name in each.line}
        | {"text": clipped(text, most)}
        | each.where
        for each, text in zip(found, texts, strict=True)
    ]
    if begins := reach.archive.log_begins(wanted):
        lines.append({"incomplete": True, "text": NOT_SEARCHED.format(timestamp(begins))})
    return lines


def read_history(reach: Reach, arguments: Read) -> Json:
    """Read a channel's messages of a period, in order."""
    # One more line than is given, whose date says where to go on.
    period = reach.archive.read(_wanted(reach, arguments), MAX_READ_LINES + 1)
    found, notes = period.found, _what_is_missing(period)
    reach.exposure.note_lines(each.line for each in found)
    lines, room = list[str](), min(reach.result_bytes, MAX_RESULT_BYTES) - 2 * _FRAME_BYTES
    # A purge looks for the `ts` of a person's logged lines, and for their id.
    if period.is_ahead_of_log:
        notes["authors"] = sorted({str(each.line.get("user")) for each in found})
    room -= len(encode(notes))
    for line in map(_in_short, found[:MAX_READ_LINES]):
        room -= len(encode(line)) + 1
        if room < 0 and lines:
            break
        lines.append(line)
    result: Json = {**(found[0].where if found else {}), "lines": lines, **notes}
    if found and (period.may_have_more or len(lines) < len(found)):
        dates = [date_of(each.line) for each in found]
        # Always onwards, even from a crowd of lines that have one date.
        since = max(dates[min(len(lines), len(dates) - 1)], dates[0] + timedelta(milliseconds=1))
        result["more"] = {"call again with since": timestamp(since)}
    return result


def search_knowledge(reach: Reach, arguments: Query) -> list[Json]:
    """Search this server's documents. Cite the link of a passage that you use."""
    passages = by_section(reach.search_knowledge(arguments.query, MAX_PASSAGES))
    reach.exposure.note_passages(passages)
    return [{"title": each.title, "link": each.link, "text": each.text} for each in passages]


def has_knowledge(asking: Asking) -> bool:
    return asking.has_knowledge


def _what_is_missing(period: Period) -> Json:
    missing = []
    if period.whole_from:
        missing.append(MAY_LACK_EARLIER.format(timestamp(period.whole_from)))
    if period.may_lack_replies:
        missing.append(MAY_LACK_REPLIES)
    return {"incomplete": " ".join(missing)} if missing else {}


def _in_short(found: Found) -> str:
    """As objects, 200 lines would not fit a result. Erasure finds a line by its `ts`."""
    line = found.line
    text = clipped(str(line.get("text", "")), MAX_READ_LINE_CHARACTERS)
    notes = " (in a thread)" if "threadTs" in line else ""
    if line.get("attachments") or line.get("failedAttachments"):
        notes += " (with a file)"
    who = line.get("userName") or line.get("user")
    return f"{found.ref.ts} {date_of(line).astimezone(UTC):%Y-%m-%dT%H:%MZ} {who}{notes}: {text}"


def _wanted(reach: Reach, arguments: Search | Read) -> Wanted:
    since, until = (_time(reach, name, getattr(arguments, name)) for name in ("since", "until"))
    if until and re.fullmatch(r"[\d-]+", arguments.until.strip()):
        until += timedelta(days=1, milliseconds=-1)
    if since and until and since > until:
        raise ToolError("since is after until. Swap them.")
    return Wanted(arguments.channel, since, until)


def _time(reach: Reach, name: str, text: str) -> datetime | None:
    if not text.strip():
        return None
    try:
        time = datetime.fromisoformat(text.strip().upper())
    except ValueError:
        raise ToolError(f"Give {name} in ISO 8601, such as 2027-03-02 or 2027-03-02T09:15:00Z.") from None
    time = time.replace(year=min(max(time.year, 1900), 9000)) if not 1900 <= time.year <= 9000 else time
    return time if time.tzinfo else time.replace(tzinfo=reach.zone or UTC)
