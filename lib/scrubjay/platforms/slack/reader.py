"""Slack's messages as Messages, with the names that they refer to looked up."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from scrubjay.chat import Message, Person
from scrubjay.platforms.directory import Directory
from scrubjay.platforms.platform import read_each
from scrubjay.platforms.slack.cards import is_extra
from scrubjay.platforms.slack.messages import Names, message_of, read_markup
from scrubjay.platforms.slack.people import People
from scrubjay.text.json_text import Json


class Reader:
    def __init__(self, people: People, directory: Directory, identity: Callable[[], Json]) -> None:
        self._names = Names(people.person, directory.channel_name)
        self._people, self._identity = people, identity

    def text(self, markup: str) -> tuple[str, tuple[Person, ...]]:
        return read_markup(markup, self._people.bot().id, self._names)

    def messages(self, raws: list[Json]) -> list[Message]:
        """Oldest first, and each once: every page of a thread repeats its root."""
        ids = {user for raw in raws if isinstance(user := raw.get("user"), str)}
        with ThreadPoolExecutor(8) as pool:
            authors = {user: pool.submit(self._names.person, user) for user in ids}
        names = self._names._replace(
            person=lambda user: authors[user].result() if user in authors else self._names.person(user)
        )
        bot, bot_id = self._people.bot(), self._identity().get("bot_id", "")

        def read(raw: Json) -> Message | None:
            message = message_of(raw, bot, bot_id, names)
            # A file is logged by its turn, where a purge can trace it, and a card is not logged.
            return None if message and message.is_own and is_extra(raw) else message

        messages = read_each(read, raws)
        return sorted({m.ts: m for m in messages}.values(), key=lambda message: message.order)
