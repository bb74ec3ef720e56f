"""The tool that looks further back than the context."""

from pydantic import Field

from scrubjay.text.json_text import Json
from scrubjay.turn.tools.tool import Arguments, Reach

MAX_LINES = 50
MAX_RESULT_CHARACTERS = 30_000
_FIELDS = ("date", "ts", "user", "userName", "text", "attachments", "isBot", "threadTs")


class Search(Arguments):
    query: str = Field(min_length=1, max_length=2000, description="Words, names or dates to look for.")
    limit: int = Field(default=10, ge=1)


def search_history(reach: Reach, arguments: Search) -> list[Json]:
    """Search all that was ever said in this channel. Gives lines with speaker and date, best first."""
    lines = reach.search_history(arguments.query, min(arguments.limit, MAX_LINES))
    return [
        {name: line[name] for name in _FIELDS if name in line}
        | {"text": str(line.get("text", ""))[: MAX_RESULT_CHARACTERS // len(lines)]}
        for line in lines
    ]
