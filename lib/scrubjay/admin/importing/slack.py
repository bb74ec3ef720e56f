"""Slack's export: lists of people and channels, and a folder for each channel with a file for each day."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath

from scrubjay.admin.importing.files import BadExport, Export, File, Part, composed, items_of
from scrubjay.core.chat import Channel, Message, Person, Place
from scrubjay.core.json_text import SHAPE_ERRORS, Json
from scrubjay.platforms.slack.messages import CHANNEL_ID, Names, message_of, person_of
from scrubjay.platforms.slack.webhook import TS

_PUBLIC, _DMS, _GROUP_DMS = "channels.json", "dms.json", "mpims.json"
CHANNEL_LISTS = {_PUBLIC, "groups.json", _DMS, _GROUP_DMS}
PEOPLE_LISTS = {"users.json", "org_users.json"}
DAY = re.compile(r"\d{4}-\d\d-\d\d.*\.json", re.IGNORECASE)
_NAMED_LINK = re.compile(rf'<#({CHANNEL_ID})\|(?:[^<>"\\]|\\u)*>')


def read_slack(files: Sequence[File], bot_id: str | None) -> Export:
    """A list names the folders beside it, at any depth. So a wrapping folder needs no rule of its own."""
    reader = _Reader(bot_id)
    for file in (file for file in files if file.path.name in PEOPLE_LISTS):
        reader.add_people(file)
    lists = [file for file in files if file.path.name in CHANNEL_LISTS]
    places: dict[PurePosixPath, Place] = {}
    for file in lists:
        for folder, place in reader.add_channels(file):
            if places.setdefault(folder, place).channel.id != place.channel.id:
                raise BadExport(
                    f"Two channels claim the folder {folder}, and one may be private. "
                    f"Remove the wrong one from {file.path}, or from the list beside it."
                )
    export, tops = Export([], []), {file.path.parent for file in lists}
    for file in files:
        if DAY.fullmatch(file.path.name) and file.path.parent in places:
            export.parts.append(reader.part(places[file.path.parent], file))
        elif file.is_json and file.path.parent not in tops:
            export.unread.append(file)
    return export


class _Reader:
    def __init__(self, bot_id: str | None) -> None:
        self._given_bot = bot_id
        self._bot = Person(id=bot_id or "0", name="scrubjay")
        self._app_bot_id = ""
        self._people: dict[str, Person] = {}
        self._teams: defaultdict[PurePosixPath, Counter[str]] = defaultdict(Counter)
        self._public: dict[str, str] = {}
        self._private: set[str] = set()
        self._direct: dict[str, bool | None] = {}
        """Whether the bot is a member of each DM and group DM, where the export says."""

    def add_people(self, file: File) -> None:
        for number, user in enumerate(items_of(file), 1):
            try:
                person = person_of(user)
            except SHAPE_ERRORS:
                raise _bad_entry(file, number, "a person") from None
            self._people[person.id] = person
            if isinstance(team := user.get("team_id"), str):
                self._teams[file.path.parent][team] += 1
            is_named_so = user.get("is_bot") and person.name.lower() == "scrubjay"
            if person.id == self._given_bot or (is_named_so and not self._given_bot):
                self._bot = Person(id=person.id, name=person.name)
                self._app_bot_id = (user.get("profile") or {}).get("bot_id") or ""

    def add_channels(self, file: File) -> Iterator[tuple[PurePosixPath, Place]]:
        # The export does not name its workspace. It is the one that most of its people belong to.
        team = next((team for team, _ in self._teams[file.path.parent].most_common(1)), None)
        for number, entry in enumerate(items_of(file), 1):
            try:
                if not re.fullmatch(CHANNEL_ID, entry["id"]):
                    raise ValueError
                is_dm = file.path.name == _DMS
                channel = Channel(platform="slack", id=entry["id"], server=team or None, is_dm=is_dm)
                name = composed(channel.id if is_dm else str(entry["name"] or channel.id))
            except SHAPE_ERRORS:
                raise _bad_entry(file, number, "a channel") from None
            if file.path.name == _PUBLIC and not entry.get("is_private"):
                self._public[channel.id] = name
            else:
                self._private.add(channel.id)
            if file.path.name in (_DMS, _GROUP_DMS):
                members = entry.get("members")
                self._direct[channel.id] = self._bot.id in members if isinstance(members, list) else None
            yield file.path.parent / name, Place.private(channel, name)

    def part(self, place: Place, file: File) -> Part:
        is_private, is_direct = place.channel.id in self._private, place.channel.id in self._direct
        return Part(place, file, "", self.message, is_private, is_direct, self._direct.get(place.channel.id))

    def message(self, raw: Json) -> Message | None:
        if not re.fullmatch(TS, raw["ts"], re.ASCII):
            raise ValueError
        if (user := raw.get("user")) not in self._people and user and raw.get("user_profile"):
            # People from another company are in no list.
            profile = raw["user_profile"]
            self._people[user] = person_of({"id": user, "name": profile.get("name"), "profile": profile})
        names = Names(self._person, self._public.get)
        return message_of(self._without_private_names(raw), self._bot, self._app_bot_id, names)

    def _person(self, user_id: str) -> Person:
        return self._people.get(user_id) or Person(id=user_id, name=user_id)

    def _without_private_names(self, raw: Json) -> Json:
        """A link may carry its channel's name, wherever in the message it is."""
        if not self._private or "<#" not in (text := json.dumps(raw)):
            return raw
        unnamed = _NAMED_LINK.sub(lambda link: f"<#{link[1]}>" if link[1] in self._private else link[0], text)
        return dict(json.loads(unnamed))


def _bad_entry(file: File, number: int, kind: str) -> BadExport:
    return BadExport(
        f"Entry {number} of {file.path} lacks the id or the name that Slack gives {kind}. "
        "Use the export as Slack made it."
    )
