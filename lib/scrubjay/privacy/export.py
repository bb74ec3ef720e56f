"""All that is kept about one person, as a zip. It looks wherever a purge of them would.

`index.json` describes each part. The zip leaves out other people's messages, notes that others made where the
person cannot read, tools' results, and a shared channel's summaries and reasoning.
"""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from json import dumps
from typing import NamedTuple
from zipfile import ZipFile

from scrubjay.core.chat import now
from scrubjay.core.errors import Malformed
from scrubjay.core.json_text import Json
from scrubjay.core.layout import (
    Folder,
    PersonRef,
    asker_of,
    attachments_path,
    context_path,
    folders_among,
    log_path,
)
from scrubjay.core.threads import side_by_side
from scrubjay.memory.facts.access import OwnMemories
from scrubjay.memory.history.revisions import REVISIONS
from scrubjay.memory.workspace import Workspace
from scrubjay.privacy.leftovers import work_to_erase
from scrubjay.privacy.plan import Plan, Subject
from scrubjay.privacy.retention import files_of
from scrubjay.rules.settings import load_settings
from scrubjay.storage.collection import Collection
from scrubjay.storage.rewrite import Journals
from scrubjay.storage.store import Store

ABOUT = {
    "memories.json": "Your facts, and the notes about you or from your words that you may read.",
    "earlier_versions.json": "What those said before they were corrected.",
    "messages.json": "Your messages, each with the folder of its channel.",
    "edits.json": "Your edits and deletions.",
    "answers.json": "What the bot said and did when you asked it something.",
    "waiting.json": "Your questions that wait for an answer, or were given up.",
    "records.json": "Reminders, preferences, names, usage and lines not yet learned from, by collection.",
    "attachments/": "The files that you sent, and those that came with the answers to you.",
}
_OWN_PART_OF_RECORD = "trigger", "model", "fault", "inputTokens", "outputTokens", "seconds"
LEFT_OUT = (
    "Other people's messages, the notes that they made in private places, and the copies of those in "
    "search results and in a channel's summaries. Letta's blocks and the search index only repeat the above."
)


def export_person(
    services: Workspace, subject: Subject, collections: Sequence[Collection], archive: ZipFile
) -> dict[str, int]:
    """Write the archive, and return how many items each part has."""
    store, person, plan = services.store, subject.id, Plan(subject=subject)
    journals = Journals(store)
    plan.find_persons_lines(store, journals, folders_among(store.list("")))
    folders = sorted(plan.folders | plan.whole_folders)

    found = list(side_by_side(partial(_gather, journals, plan), folders))
    messages = [line for each in found for line in each.messages]
    platforms = {file.platform for file in services.memories.files()}
    settings = load_settings(store)
    own = [
        OwnMemories(services.memories, PersonRef(name, person), services.platforms.get(name), settings)
        for name in sorted(platforms)
    ]
    waiting = (each for each in work_to_erase(services, plan).values() if each and each.sender.id == person)
    records = {each.name: each.personal.export(store, each, person) for each in collections}
    parts: dict[str, list[Json] | Json] = {
        "memories.json": [memory.summary() for each in own for memory in each.current()],
        "earlier_versions.json": [memory.summary() for each in own for memory in each.earlier()],
        "messages.json": messages,
        "edits.json": [line for each in found for line in each.edits],
        "answers.json": [line for each in found for line in each.answers],
        "waiting.json": [
            each.message.model_dump(mode="json", include={"date", "title", "text"}, exclude_defaults=True)
            for each in waiting
        ],
        "records.json": {name: part for name, part in records.items() if part},
    }
    counts = {name: len(part) for name, part in parts.items()}
    replies = [line for each in found for line in each.replies]
    counts["attachments/"] = _add_attachments(store, messages + replies, archive)
    index = {
        "person": person,
        "date": now().isoformat(timespec="seconds"),
        "files": {name: {"items": counts[name], "holds": about} for name, about in ABOUT.items()},
        "leftOut": LEFT_OUT,
    }
    for name, part in {"index.json": index, **parts}.items():
        archive.writestr(name, dumps(part, ensure_ascii=False, indent=1).encode(errors="replace"))
    return counts


class _Gathered(NamedTuple):
    messages: list[Json]
    edits: list[Json]
    answers: list[Json]
    """The bot's side of their turns."""
    replies: list[Json]
    """The log's lines that answer them."""


def _gather(journals: Journals, plan: Plan, folder: Folder) -> _Gathered:
    """Read the person's part of a folder. The context may have a message that the log lacks."""
    is_own_place = folder in plan.whole_folders
    # In a shared place, reasoning may dwell on others.
    kinds = ["message", "error", "end"]
    if is_own_place:
        # The summary of private questions also covers what others said in those channels.
        kinds += ["reasoning", "tool_call"] if asker_of(folder) else ["reasoning", "tool_call", "compaction"]
    messages, answers, replies, reply_ids = dict[str, Json](), list[Json](), list[Json](), set[str]()
    for line in journals.lines(context_path(folder)):
        is_their_turn = plan.has_message(str(line.get("turn")), folder)
        if plan.subject.is_person(line.get("user")):
            messages[str(line.get("ts"))] = line
        if (is_own_place or is_their_turn) and line.get("type") in kinds and "ts" not in line:
            answers.append(line)
        if is_their_turn:
            reply_ids.update(map(str, line.get("replies") or ()))
    for line in journals.lines(log_path(folder), holding="" if reply_ids else plan.subject.name):
        if plan.subject.is_person(line.get("user")):
            messages[str(line.get("ts"))] = line
        if str(line.get("ts")) in reply_ids:
            replies.append(line)
    revisions = journals.lines(REVISIONS.path(folder))
    return _Gathered(
        [{"folder": folder, **_without_ids(line)} for line in messages.values()],
        [{"folder": folder, **line} for line in revisions if plan.has_message(str(line.get("ts")), folder)],
        [{"folder": folder, **_without_ids(line)} for line in answers],
        [{**line, "folder": folder} for line in replies],
    )


def _add_attachments(store: Store, messages: list[Json], archive: ZipFile) -> int:
    # A line that was copied in from elsewhere could name any file.
    paths = {p for m in messages for p in files_of(m) if p.startswith(f"{attachments_path(m['folder'])}/")}
    count = 0
    for path in sorted(paths):
        with suppress(Malformed):
            if stored := store.read(path):
                archive.writestr(f"attachments/{path}", stored.data)
                count += 1
    return count


def _without_ids(line: Json) -> Json:
    """Leave out the ids of other people's memories, and Scrubjay's own bookkeeping."""
    kept = {name: value for name, value in line.items() if name not in ("recalled", "id", "loggedAt")}
    if isinstance(record := line.get("record"), dict):
        kept["record"] = {name: record[name] for name in _OWN_PART_OF_RECORD if name in record}
    return kept
