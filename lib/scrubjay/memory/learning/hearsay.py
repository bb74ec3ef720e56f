"""Keeps what is said about a member out of the notes, which everyone reads and its subject has no say in."""

import re
from collections.abc import Iterable
from functools import cached_property

import regex

from scrubjay.core.chat import Channel, Person
from scrubjay.memory.history.log import ChannelLog
from scrubjay.memory.learning import questions
from scrubjay.memory.learning.questions import Ask
from scrubjay.platforms.directory import DIRECTORY
from scrubjay.storage.store import Store
from scrubjay.text.languages import function_words, language_of
from scrubjay.text.subjects import names_in
from scrubjay.text.terms import STOP_WORDS

MAX_NAMES_ASKED = 3


class Members:
    """The people whom the directory lists, and those who have lately spoken in one channel."""

    def __init__(self, store: Store, channel: Channel) -> None:
        self._store, self._channel = store, channel

    def are_named_in(self, text: str, present: Iterable[Person], ask: Ask) -> bool:
        """Whether a text is about one of them, or about one of those `present`.

        A name may be an ordinary word, such as "May" or "docs", so the model can clear it.
        """
        if re.search(r"(?<!\w)@(?!everyone|here|channel)\w|^(?:He|She|His|Her) ", text):
            return True
        words = names_in(text, self._names | _names_of((each.name, each.display_name) for each in present))
        return len(words) > MAX_NAMES_ASKED or any(
            questions.is_person(ask(questions.naming(text, word))) for word in words
        )

    @cached_property
    def _names(self) -> set[str]:
        listed = DIRECTORY.at(self._store, self._channel.platform).read().people.values()
        speakers = {
            each.author for each in ChannelLog(self._store, self._channel.folder).recent() if not each.is_bot
        }
        return _names_of([*listed, *((each.name, each.display_name) for each in speakers)])


def _names_of(people: Iterable[tuple[str, str]]) -> set[str]:
    """Each name whole and in its parts, since "will.smith" is called Will. "Bob the Builder" is not The."""
    names = {name for person in people for name in person}
    parts = (each for name in names for each in enumerate(re.findall(r"[^\W\d_]{3,}", name.lower())))
    return names | {part for place, part in parts if part not in STOP_WORDS or (not place and part != "the")}


def opens_with_a_person(text: str, ask: Ask) -> bool:
    """Whether a text starts with the name of someone whom `Members` may not know.

    Discord lists a server's members only with an intent that is off by default.
    """
    first = regex.match(r"\p{Lu}\p{Ll}+\b", text)
    if not first or first[0].lower() in STOP_WORDS | function_words(language_of(text)):
        return False
    # Most sentences start with an ordinary word, so here doubt clears it.
    return questions.is_person({"stands_for": "other"} | ask(questions.naming(text, first[0])))
