"""A server's questions as they stand now, and which of them anyone in the server may read."""

from collections.abc import Collection, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from itertools import compress, groupby
from typing import NamedTuple

from scrubjay.core.chat import Channel, Message, Viewer
from scrubjay.core.errors import ConfigError
from scrubjay.core.layout import Folder, MessageRef, channel_folder, channel_id_of
from scrubjay.memory.desk.kept import Said
from scrubjay.memory.desk.questions import Outcome, Question, questions_of
from scrubjay.memory.history.history import History
from scrubjay.memory.workspace import Workspace
from scrubjay.platforms.access import LOOKUPS_AT_ONCE, MAX_LOOKUPS, Access
from scrubjay.platforms.directory import Directory
from scrubjay.platforms.platform import Platform

_LOGS_AT_ONCE = 16


class Current(NamedTuple):
    question: Question
    outcome: Outcome
    message: Message
    """As it stands now."""


class ServerQuestions:
    """Reads a server's questions for one report. A deleted, forgotten or erased one is left out."""

    def __init__(
        self, workspace: Workspace, platform: Platform, anyone: Viewer, since: datetime | None = None
    ) -> None:
        """`anyone` is the operator, in the server. Raises ConfigError if no channel can be looked up."""
        self.workspace, self.platform, self._anyone = workspace, platform, anyone
        self.server = str(anyone.channel.server)
        self._history = History(workspace.store, edit_bytes=None)
        self._history.rule.settings.require_valid()
        self._directory = Directory(workspace.store, anyone.channel.platform)
        self._is_public: dict[str, bool] = {}

        asked = questions_of(workspace.store, workspace.kept_answers, self.server, since)
        every_kept = workspace.kept_answers.of(self.server).values() if asked else ()
        self.kept = [k for k in every_kept if any(m.date >= asked[0].question.said.date for m in k.marks)]
        """The answers that have been marked since the first question."""
        of_kept = (said for kept in self.kept for said in (kept.question, *kept.answers))
        self.messages = messages = self._read([*(each.question.said for each in asked), *of_kept])
        """The questions and those answers, public or not. Reading them together reads each log once."""
        every = [
            Current(q, outcome, messages[q.said.ref]) for q, outcome, _ in asked if q.said.ref in messages
        ]
        # A thread that was public stays so while its channel does, which saves a call for each post.
        channels = {each.question.channel.folder for each in every if each.question.is_public}
        homes = {folder: self.parent_of(folder) or folder for folder in channels}
        public = self.public_among(homes.values())
        # Unknown counts as private, so an outage would otherwise pass for a server with no gaps.
        if homes and not public and not self._access(anyone.channel).channels():
            raise ConfigError(
                f"{anyone.channel.platform.capitalize()} lists no public channel. "
                "Check the bot's token, or try again later."
            )
        self.public: list[Current] = []
        self.private: list[Current] = []
        """Asked in private, or in a channel that is not public now. `public` is oldest first."""
        for each in every:
            is_public = each.question.is_public and homes[each.question.channel.folder] in public
            (self.public if is_public else self.private).append(each)

    def _read(self, wanted: Iterable[Said]) -> dict[MessageRef, Message]:
        """Return those of the messages that still exist."""

        def read_log(folder: Folder, own: list[Said]) -> dict[MessageRef, Message]:
            since = min(each.date for each in own).timestamp()
            found = self._history.find({each.ref.ts for each in own}, folder, since=since).values()
            messages = [each.message for each in found if each.message]
            # The message that a thread was opened on is edited and deleted in the thread's channel.
            if parent := self.parent_of(folder):
                messages = self._history.current(messages, parent)
            return {MessageRef(folder, each.ts): each for each in messages}

        in_order = sorted(wanted, key=lambda each: each.ref.folder)
        logs = [(folder, list(own)) for folder, own in groupby(in_order, lambda each: each.ref.folder)]
        with ThreadPoolExecutor(_LOGS_AT_ONCE) as pool:
            found = (pool.map if self.workspace.store.write_interval else map)(
                lambda log: read_log(*log), logs
            )
            return {ref: message for each in found for ref, message in each.items()}

    def parent_of(self, folder: Folder) -> Folder | None:
        parent = self._directory.parent_of(channel_id_of(folder))
        return channel_folder(self._anyone.channel.platform, self.server, parent) if parent else None

    def public_among(self, folders: Collection[Folder]) -> set[Folder]:
        """Ask the platform which channels and threads are public now. Each thread costs a call."""
        unknown = sorted(set(map(channel_id_of, folders)) - self._is_public.keys())
        for start in range(0, len(unknown), MAX_LOOKUPS):
            places = self._access(self._anyone.channel).readable(unknown[start : start + MAX_LOOKUPS])
            self._is_public |= {name: bool(place) for name, place in places.items()}
        return {folder for folder in folders if self._is_public.get(channel_id_of(folder))}

    def confirm(self, wanted: Sequence[Current]) -> list[Current]:
        """Ask about these questions' own threads, correct both lists, and return those that stay public."""
        channels = {each.question.channel for each in wanted}
        public = self.public_among({each.folder for each in channels})
        hidden = {each for each in channels if each.folder not in public}
        with ThreadPoolExecutor(LOOKUPS_AT_ONCE) as pool:
            undeleted = set(compress(hidden, pool.map(lambda each: self._access(each).has_bot(), hidden)))
        self.private += [each for each in self.public if each.question.channel in undeleted]
        self.public = [each for each in self.public if each.question.channel not in hidden]
        return [each for each in wanted if each.question.channel not in hidden]

    def _access(self, channel: Channel) -> Access:
        viewer = self._anyone.model_copy(update={"channel": channel})
        return self.platform.access(viewer, self._history.rule.settings)
