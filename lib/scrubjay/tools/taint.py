"""What a turn has read, and so which of its tool calls need a person's approval. No I/O.

A turn that holds a private memory can put it into an address or an argument, or spell it by its choice
among links. A page can ask it to, and so can another member's message or note.
"""

import re
import unicodedata
from collections.abc import Iterator
from urllib.parse import unquote

from pydantic import BaseModel

from scrubjay.core.chat import Message
from scrubjay.memory.facts.audience import Audience
from scrubjay.tools.extensions.added import AddedTool

MAX_ADDRESSES = 2000
_ADDRESS = re.compile(
    r"(?i)(?:https?://|(?<![\w@./-])(?=[a-z\d-]{1,63}(?:\.[a-z\d-]{1,63}){1,8}(?:[/\s.,;!?)]|$)))"
    r"[^\s<>\"`|\\]{1,2000}"
)
_END_OF_SENTENCE = ".,;:!?'*_~]…。"


class Taint(BaseModel):
    """What a turn has read that could steer its tool calls.

    It is saved with each result, for a second attempt.
    """

    asker: str = ""
    feeds: tuple[str, ...] = ()
    """The server's `historyBots`, which pass on what strangers wrote."""
    addresses: dict[str, str] = {}
    """Addresses that the model did not compose, as they were written, by their keys."""
    vouched: dict[str, str] = {}
    """The addresses that the asker typed or the documents hold."""
    read_outside_text: bool = False
    """The conversation holds a page, an attached file, a feed, or a tool's result that strangers wrote."""
    heard_others: bool = False
    """The conversation holds a note, or words of someone other than the asker."""

    def note_addresses(self, text: str, arguments: str = "") -> None:
        """Note the addresses in a text that the model did not write.

        A tool may echo its `arguments`, so an address whose host is in them is skipped.
        """
        given = _letters(arguments)
        for address in addresses_in(text):
            host = _letters(re.split(r"[/?#]", _key(address))[0].rpartition("@")[2].partition(":")[0])
            if not (given and host in given):
                _keep(self.addresses, address)

    def note_message(self, message: Message) -> None:
        """Note the addresses in a message. Its author did not type what it forwards or previews."""
        if not message.is_own:
            self.note_addresses(message.whole_text)
        if message.author.id == self.asker:
            self.vouch_for(message.typed)

    def note_heard(self, message: Message) -> None:
        """Note a message that the model is given, which may hold words that the asker did not type."""
        self.note_message(message)
        self.heard_others |= message.author.id != self.asker or message.typed_lines is not None
        self.read_outside_text |= message.is_from_bot_among(self.feeds)

    def note_outside_text(self) -> None:
        self.read_outside_text = True

    def as_written(self, address: str) -> str | None:
        """Return an address as a person wrote it, or None. The model's own spelling could carry a message."""
        return self.vouched.get(_key(address)) or self.addresses.get(_key(address))

    def may_fetch(self, address: str, audience: Audience) -> bool:
        if not audience.is_public:
            return _key(address) in self.vouched
        return bool(self.as_written(address)) or not self.read_outside_text

    def may_change_memory(self) -> bool:
        """Whether memories, `memory.md` and reminders may be changed without approval."""
        return not self.read_outside_text

    def may_run(self, tool: AddedTool, audience: Audience) -> bool:
        """Whether an added tool runs without approval."""
        if tool.is_trusted or audience.is_public:
            return tool.runs_unasked
        # The operator's own code may be given private words as long as only the asker can have steered them.
        is_alone = audience.is_personal and not (self.read_outside_text or self.heard_others)
        return tool.runs_unasked and tool.is_own and is_alone

    def vouch_for(self, text: str) -> None:
        """Note the addresses in what the asker typed, or in the operator's documents."""
        for address in addresses_in(text):
            _keep(self.vouched, address)


def addresses_in(text: str) -> Iterator[str]:
    """Yield the web addresses, with or without their scheme, less the punctuation that follows them."""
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


def _keep(table: dict[str, str], address: str) -> None:
    if len(table) < MAX_ADDRESSES:
        table.setdefault(_key(address), address)


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", unquote(text)).casefold()))


def _key(address: str) -> str:
    host, _, path = re.sub(r"(?i)^https?://", "", address.strip()).partition("#")[0].partition("/")
    return f"{host.lower()}/{path}".rstrip("/")
