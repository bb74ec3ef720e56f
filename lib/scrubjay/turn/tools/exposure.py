"""What a turn has read, and so which of its tool calls need a person's approval. No I/O.

A turn that holds a private memory can put it into an address or an argument, and a page can ask it to.
"""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from urllib.parse import unquote

from pydantic import BaseModel

from scrubjay.extensions.added import AddedTool
from scrubjay.memory.audience import Audience
from scrubjay.memory.knowledge.library import Passage
from scrubjay.text.json_text import Json

MAX_ADDRESSES = 2000
_ADDRESS = re.compile(
    r"(?i)(?:https?://|(?<![\w@./-])(?=[a-z\d-]{1,63}(?:\.[a-z\d-]{1,63}){1,8}(?:[/\s.,;!?)]|$)))"
    r"[^\s<>\"`|\\]{1,2000}"
)
_END_OF_SENTENCE = ".,;:!?'*_~]…。"


class Exposure(BaseModel):
    """Saved with each tool's result, so that a second attempt at the turn knows it too."""

    addresses: dict[str, str] = {}
    """Those that the model did not compose, as they were written, by their keys."""
    read_outside_text: bool = False
    """In this turn."""
    conversation_read_outside_text: bool = False

    def note_addresses(self, text: str, arguments: str = "") -> None:
        """Of text that the model did not write. A tool may echo its `arguments`, so their hosts stay out."""
        given = _letters(arguments)
        for address in addresses_in(text):
            host = _letters(re.split(r"[/?#]", _key(address))[0].rpartition("@")[2].partition(":")[0])
            if len(self.addresses) < MAX_ADDRESSES and not (given and host in given):
                self.addresses.setdefault(_key(address), address)

    def note_lines(self, lines: Iterable[Json]) -> None:
        """Note the addresses in the lines of a log that people wrote."""
        for line in lines:
            if not line.get("isBot"):
                self.note_addresses(str(line.get("text")))

    def note_passages(self, passages: Iterable[Passage]) -> None:
        """Note the addresses of and in passages of the operator's documents."""
        for passage in passages:
            self.note_addresses(f"{passage.link} {passage.text}")

    def note_outside_text(self) -> None:
        self.read_outside_text = self.conversation_read_outside_text = True

    def as_written(self, address: str) -> str | None:
        """None if the model composed it. Its own spelling is never used, since that could carry a message."""
        return self.addresses.get(_key(address))

    def may_fetch(self, address: str, audience: Audience) -> bool:
        return bool(self.as_written(address)) or (
            audience.is_public and not self.conversation_read_outside_text
        )

    def may_change_memory(self) -> bool:
        """That includes `memory.md` and reminders."""
        return not self.read_outside_text


def may_run(tool: AddedTool, audience: Audience) -> bool:
    return tool.runs_unasked and (tool.is_trusted or audience.is_public)


def addresses_in(text: str) -> Iterator[str]:
    """With or without their scheme, less the punctuation that follows them."""
    for found in _ADDRESS.findall(text):
        # A Markdown link whose label is an address holds two.
        for address in re.split(r"\]\(", found):
            address, opened = address.rstrip(_END_OF_SENTENCE), 0
            for position, character in enumerate(address):
                opened += (character == "(") - (character == ")")
                if opened < 0:
                    address = address[:position]
                    break
            yield address.rstrip(_END_OF_SENTENCE)


def links_in(text: str) -> list[str]:
    return [address for address in dict.fromkeys(addresses_in(text)) if "://" in address]


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", unquote(text)).casefold()))


def _key(address: str) -> str:
    host, _, path = re.sub(r"(?i)^https?://", "", address.strip()).partition("#")[0].partition("/")
    return f"{host.lower()}/{path}".rstrip("/")
