"""A Discord server with a year behind it, written straight to files and kept for the day's later runs."""

import json
import os
import random
import shutil
from collections import defaultdict
from datetime import UTC, datetime, timedelta
from itertools import count
from pathlib import Path
from typing import NamedTuple

from benchmarks.generated import Chatter, as_log
from scrubjay.core.chat import Channel, Person
from scrubjay.core.layout import MessageRef, PersonRef
from scrubjay.memory.desk import questions
from scrubjay.memory.desk.kept import KEPT, Mark, Said
from scrubjay.memory.facts.record import Scope, fact
from scrubjay.memory.facts.store import MemoryFile
from scrubjay.memory.history.record import digest_of
from scrubjay.models import usage
from scrubjay.models.agent import Usage
from scrubjay.platforms.directory import Directory
from scrubjay.storage.folder import FolderStore
from scrubjay.storage.journal import timestamp
from tests.standins.discord import Discord
from tests.standins.discord_world import EPOCH_MS

YEAR = timedelta(days=365)
LINES_A_TURN, TURNS_A_FACT, TURNS_A_QUESTION, TURNS_A_KEPT_ANSWER = 10, 10, 5, 50


class Size(NamedTuple):
    lines: int
    channels: int
    people: int
    notes: int
    documents: int


SIZES = {"small": Size(1000, 3, 20, 10, 10), "large": Size(1_000_000, 300, 2000, 10_000, 1000)}


class Server(Discord):
    """Discord with the same people and channels in every run. The first channel has a third of the chat."""

    def __init__(self, size):
        ids = count(10**17)
        self.snowflake = lambda: str(next(ids))
        super().__init__()
        self.people = [self.user(f"person{number}") for number in range(size.people)]
        self.rooms = [self.channel(f"room{number}") for number in range(size.channels)]
        del self.snowflake

    def show(self, workspace):
        """Have the logged messages that the bot checks, which it would otherwise take to be deleted."""
        marks = map(
            Mark.model_validate_json, (workspace / KEPT.path(self.guild_id)).read_bytes().splitlines()
        )
        kept = {each.ref.ts.encode() for mark in marks for each in mark.messages}
        for log in workspace.glob("discord/*/*/log.jsonl"):
            raws = log.read_bytes().splitlines()
            older = (raw for raw in raws[:-100] if raw.split(b'"', 8)[7] in kept)
            for line in map(json.loads, (*older, *raws[-100:])):
                self.say(log.parent.name, line["user"], line["text"], id=line["ts"])


def kept_folder(name):
    return Path.home() / f".cache/scrubjay-workspaces/{datetime.now(UTC):%F}" / name


def write_workspace(folder, size, server, turn):
    """Write `workspace` and `documents` into the folder. `turn` is the lines of a real turn, to copy."""
    for earlier in set(folder.parent.parent.glob("*")) - {folder.parent} | {folder}:
        shutil.rmtree(earlier, ignore_errors=True)
    store, chatter, guild = FolderStore(folder / "workspace"), Chatter(), server.guild_id
    files, days, changed = _year(size, server, turn, chatter)
    files[f"notes/discord/{guild}.jsonl"].append(as_log(chatter.notes(size.notes)))
    for path, parts in (
        files | {path: [day.model_dump_json().encode()] for path, day in days.items()}
    ).items():
        store.write(path, b"".join(parts))
    for path, date in changed.items():
        os.utime(folder / "workspace" / path, (date.timestamp(),) * 2)
    people = [Person(id=each, name=server.users[each]["username"]) for each in server.people]
    rooms = {each: server.channels[each]["name"] for each in server.rooms}
    Directory(store, "discord").add(people, rooms, dict.fromkeys(rooms, guild), {guild: "Aviary"})
    (folder / "documents").mkdir()
    for number in range(size.documents):
        sections = (f"## {chatter.text(4)}\n\n{chatter.text(150)}.\n" for _ in range(5))
        (folder / f"documents/{number}.md").write_text("\n".join([f"# {chatter.text(4)}\n", *sections]))


def _year(size, server, turn, chatter):
    """Return each file's lines, each day's records, and when each context was last written."""
    files, days, changed, dice, guild = defaultdict(list), {}, {}, random.Random(1), server.guild_id
    start, (*_, question, answer) = datetime.now(UTC) - YEAR - timedelta(minutes=5), turn
    tally = usage.Tally.of_call("anthropic/claude-haiku-4-5", Usage(3000, 200)) + usage.Tally(turns=1)
    for number in range(size.lines // LINES_A_TURN):
        room = dice.choice(server.rooms) if number % 3 else server.rooms[0]
        folder, lines = f"discord/{guild}/{room}", []
        for place in range(number * LINES_A_TURN, (number + 1) * LINES_A_TURN):
            date, user = start + YEAR * (place + 1) / size.lines, dice.choice(server.people)
            line = {"date": timestamp(date), "ts": str(int(date.timestamp() * 1000) - EPOCH_MS << 22)}
            line |= {"user": user, "userName": server.users[user]["username"], "isBot": False}
            line |= {"text": chatter.text(dice.randint(4, 30)), "attachments": [], "loggedAt": line["date"]}
            lines.append((line, date))
        files[f"{folder}/log.jsonl"].append(as_log(line for line, _ in lines))
        ts, channel = line["ts"], Channel(platform="discord", id=room, server=guild, is_dm=False)
        record = answer["record"] | {"date": line["date"], "channel": channel.model_dump(mode="json")}
        record |= {
            "person": {"id": user, "name": line["userName"]},
            "channelName": server.channels[room]["name"],
        }
        record |= {"fault": "AgentError"} if dice.random() < 0.002 else {}
        own = {"turn": ts, "conversation": folder + question["conversation"].partition(server.rooms[0])[2]}
        own |= {"date": line["date"], "loggedAt": line["date"]}
        asked = question | line | own | {"id": f"{ts}:said:{ts}"}
        said = {
            "id": f"{ts}:message:1",
            "text": chatter.text(60),
            "replies": [str(int(ts) + 1)],
            "record": record,
        }
        files[path := f"{folder}/context.jsonl"].append(as_log([asked, answer | own | said]))
        changed[path] = date
        day = days.setdefault(usage.USAGE.path(date.date()), usage.Day())
        day.count(ref := MessageRef(folder, ts), usage.Account(guild, folder, user), tally)
        if number % TURNS_A_FACT == 1:
            owner = PersonRef("discord", user)
            learned = fact(owner, Scope(kind="server", book=guild), line["text"], "learned", date)
            learned = learned.model_copy(update={"author": user, "channel": folder, "source": (ref,)})
            files[MemoryFile.of_facts(owner).path].append(learned.model_dump_json().encode() + b"\n")
        if number % TURNS_A_QUESTION == 0:
            first, reply = (_said(folder, *each) for each in lines[:2])
            result = questions.Outcome.UNKNOWN if dice.random() < 0.3 else questions.Outcome.ANSWERED
            day = days.setdefault(questions.QUESTIONS.path(f"{guild}/{first.date:%Y%m%d}"), questions.Day())
            stored = questions.Question(channel=channel, said=first, is_public=True, result=result)
            day.questions[str(first.ref)] = stored
        if number % TURNS_A_KEPT_ANSWER == 0:
            mark = Mark(question=first, answers=(reply,), how="marked", by=first.author, date=date)
            stored = mark.model_dump(mode="json") | {"id": mark.id, "date": line["date"]}
            files[KEPT.path(guild)].append(as_log([stored]))
    return files, days, changed


def _said(folder, line, date):
    ref = MessageRef(folder, line["ts"])
    return Said(ref=ref, author=line["user"], date=date, version=digest_of(line["text"]))
