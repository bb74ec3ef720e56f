"""Finds what a purge must erase. It changes nothing but the plan."""

from collections.abc import Iterator

from scrubjay.erasure.history import files_of
from scrubjay.erasure.leftovers import work_to_erase
from scrubjay.erasure.plan import Findings, Plan
from scrubjay.erasure.retention import RETENTION
from scrubjay.erasure.rewrite import read_lines
from scrubjay.erasure.turns import TurnFinder
from scrubjay.history.attachments import possible_messages
from scrubjay.layout import (
    ConversationRef,
    Folder,
    MessageRef,
    asked_in,
    asker_of,
    attachments_path,
    context_path,
    folders_among,
    log_path,
)
from scrubjay.memory.mirror import is_erased_whole
from scrubjay.platforms.directory import DIRECTORY
from scrubjay.storage.store import Store
from scrubjay.turn.conversation import CONVERSATIONS
from scrubjay.turn.pending import PENDING
from scrubjay.turn.reminders import REMINDERS
from scrubjay.turn.services import Services


def scan(services: Services, plan: Plan) -> Findings:
    """Adds to the plan, so that a resumed purge keeps what the first attempt found."""
    store, findings = services.store, Findings()
    paths = store.list("")
    folders = folders_among(paths)
    if plan.subject.kind == "user":
        names = find_persons_lines(store, plan, folders)
    else:
        names = set()
        _find_channels_lines(store, plan, folders)
    _find_memories(services, plan, findings)
    for folder in folders:
        if folder not in plan.whole_folders:
            TurnFinder(store, plan, folder, names).find()
    for path, trigger in work_to_erase(services, plan).items():
        findings.counts["waiting or set-aside jobs"] += 1
        if trigger:
            plan.add_message(trigger.ref)
        if trigger and PENDING.claims(path):
            plan.add_conversation(str(trigger.conversation), trigger.message.date.timestamp())
    _find_conversations(store, plan, folders)

    for folder in folders:
        _count_lines(store, plan, folder, paths, findings)
    for state in (CONVERSATIONS.at(store, name).read() for name in plan.conversations):
        current = sum(bool(each.id) for each in state.by_audience.values())
        findings.counts["Letta conversations"] += len(state.retired) + current
    return findings


def files_to_erase(plan: Plan, folder: Folder, paths: list[str]) -> Iterator[str]:
    """By name, which also finds a file whose message never reached the log."""
    for path in paths:
        if path.startswith(f"{attachments_path(folder)}/") and (
            folder in plan.whole_folders
            or any(plan.has_message(folder, ts) for ts in possible_messages(folder, path))
        ):
            yield path


def _find_memories(services: Services, plan: Plan, findings: Findings) -> None:
    store, erasure = services.store, plan.erasure
    for file in services.memories.files():
        for memory in filter(plan.erases_memory, services.memories.with_versions(file)):
            plan.records.add(memory.id)
            kind = "facts" if memory.owner else "notes"
            findings.counts["earlier versions" if memory.superseded_by else kind] += 1
    for folder in REMINDERS.keys(store):
        for event in REMINDERS.at(store, folder).read().events.values():
            if event.is_erased(folder, erasure):
                plan.records.add(event.id)
                findings.counts["events"] += 1
    findings.counts["memory blocks"] = sum(
        is_erased_whole(ref, erasure) for ref in services.mirror.everyones().values()
    )


def find_persons_lines(store: Store, plan: Plan, folders: list[Folder]) -> set[str]:
    """Returns the names by which others may have mentioned them."""
    person = plan.subject.name
    names = {person}
    for platform in DIRECTORY.keys(store):
        names.update(DIRECTORY.at(store, platform).read().people.get(person, ())[:1])
    for folder in folders:
        is_dm, has_others = False, False
        for path in log_path(folder), context_path(folder):
            for line in read_lines(store, path):
                if plan.subject.is_person(line.get("user")):
                    if "ts" in line:
                        plan.add_message(MessageRef(folder, str(line["ts"])))
                    plan.folders.add(folder)
                    names.add(str(line.get("userName") or person))
                    is_dm |= line.get("messageType") == "DM"
                elif "user" in line and not line.get("isBot"):
                    has_others = True
        if (is_dm and not has_others) or asker_of(folder) == person:
            plan.whole_folders.add(folder)
    return names


def _find_channels_lines(store: Store, plan: Plan, folders: list[Folder]) -> None:
    """Private questions are filed under their book, and keep copies of the messages around them."""
    channel, private = Folder(plan.subject.name), list(filter(asker_of, folders))
    plan.whole_folders |= {channel, *(folder for folder in private if asked_in(folder) == plan.subject.id)}
    copied = {str(line["ts"]) for f in private for line in read_lines(store, context_path(f)) if "ts" in line}
    for path in log_path(channel), context_path(channel):
        for line in read_lines(store, path):
            if str(line.get("ts")) in copied:
                plan.add_message(MessageRef(channel, str(line["ts"])))
            if line.get("messageType") == "DM":
                plan.dm_people.add(str(line.get("user")))
    for folder in plan.whole_folders:
        for line in read_lines(store, context_path(folder)):
            if isinstance(line.get("conversation"), str):
                plan.add_conversation(line["conversation"])


def _find_conversations(store: Store, plan: Plan, folders: list[Folder]) -> None:
    """Those that the context does not show: their turn died, or retention has taken the lines."""
    trimmed = {
        folder
        for folder in folders
        if any(map(plan.subject.is_person, RETENTION.at(store, folder).read().speakers))
    }
    plan.folders |= trimmed
    askers = set(filter(None, map(asker_of, trimmed)))
    for name in CONVERSATIONS.keys(store):
        folder, asker = (ref := ConversationRef.parse(name)).folder, ref.private_to
        if (
            folder in plan.whole_folders
            or folder in trimmed
            or asker in askers
            or plan.subject.is_person(asker)
        ):
            plan.add_conversation(name)
        elif name not in plan.conversations and (asker or folder in plan.folders):
            current = CONVERSATIONS.at(store, name).read().by_audience.values()
            if any(plan.has_message(folder, ts) for conversation in current for ts in conversation.holds):
                plan.add_conversation(name)


def _count_lines(store: Store, plan: Plan, folder: Folder, paths: list[str], findings: Findings) -> None:
    is_whole = folder in plan.whole_folders
    # A private question may hold the bot's answers to the person, and nothing of their own.
    if not (is_whole or folder in plan.folders or asker_of(folder)):
        return
    files = set(files_to_erase(plan, folder, paths))
    for kind, path in ("log lines", log_path(folder)), ("context lines", context_path(folder)):
        for line in read_lines(store, path):
            if "lettaConversation" in line and (name := str(line.get("conversation"))) in plan.conversations:
                plan.letta_ids.setdefault(name, set()).add(str(line["lettaConversation"]))
            if is_whole or plan.erases_line(folder, line):
                findings.counts[kind] += 1
                files.update(files_of(line))
                plan.folders.add(folder)
                if "ts" in line and isinstance(line.get("conversation"), str):
                    plan.conversations.setdefault(line["conversation"], 0)
            elif not line and folder in plan.folders:
                findings.unreadable[path] += 1
    findings.counts["attachments"] += len(files)
