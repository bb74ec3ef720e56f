"""Brings an older workspace to this release's format. It may be killed at any write, and run again.

Format 1 kept people's facts as lines of text: under `.state/blocks/` with an App Server, and in Letta on
the REST API. Each line becomes a record, whose id follows from its words, so none is added twice.

Formats 1 and 2 kept a Letta conversation for each of ours. Their history is in `context.jsonl` too, so those
are deleted. Every other file is read as it is, through storage/older.py.

An earlier release also let `knowledge add` read the workspace itself. Those passages are removed here.
"""

import logging
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from typing import NamedTuple
from urllib.parse import unquote

from cachetools import LRUCache, cached

from scrubjay.core.errors import ConfigError, Malformed
from scrubjay.core.json_text import SHAPE_ERRORS, decode_object
from scrubjay.core.layout import STATE, Folder, channel_id_of
from scrubjay.memory.facts.blocks import BlockRef
from scrubjay.memory.facts.record import Memory, personal_book
from scrubjay.memory.facts.store import Changes, Contents, MemoryFile
from scrubjay.memory.history.cursor import BACKFILL, cursor_record
from scrubjay.memory.knowledge.library import KNOWLEDGE, Library
from scrubjay.memory.knowledge.own_files import OwnFiles
from scrubjay.memory.workspace import Workspace
from scrubjay.models.agent import AgentError
from scrubjay.rules.tombstones import TOMBSTONES
from scrubjay.storage import older
from scrubjay.storage.formats import (
    FORMAT,
    FORMAT_TEXT,
    FORMAT_VERSION,
    UPGRADED,
    Upgraded,
    installed_at,
    require_known_format,
)
from scrubjay.storage.lease import Lease
from scrubjay.storage.store import Files, Store, fits
from scrubjay.turn.conversation import CONVERSATIONS

logger = logging.getLogger(__name__)

OLD_BLOCKS = f"{STATE}/blocks"
OBSOLETE = (
    "conversations/private/*/learning/**",
    "conversations/private/*/catchup/**",
    "conversations/private/doctor/**",
    "backfill/**/resting-*",
    "backfill/**/unjoined",
    "last-run.json",
)
"""What older releases kept under `.state/`, and nothing reads any more."""
WAIT_SECONDS = 10 * 60
FIRST_SECONDS, CHORE_SECONDS = 5, 5 * 60
"""How long a job, and a scheduled run, may spend on deleting old conversations."""


class OldBlock(NamedTuple):
    path: str
    agent: str
    modified: float
    ref: BlockRef | None
    facts: dict[str, Memory]


def upgrade(services: Workspace) -> bool:
    """Bring the workspace to this release's format. True if it had an older one."""
    was_older = _to_this_format(services)
    _screen_knowledge_once(services)
    return was_older


def screen_knowledge(services: Workspace) -> None:
    """Remove the bot's own files from each server's knowledge that has changed since the last look."""
    store, record = services.store, UPGRADED.at(services.store)
    servers = KNOWLEDGE.keys(store)
    screened, own = record.read().screened if servers else {}, OwnFiles(services.config)
    for server in servers:
        library = Library(store, services.search, server)
        while (stat := store.stat(KNOWLEDGE.path(server))) and stat.version != screened.get(server):
            if files := own.among(library.each_passage()):
                library.replace(files)
                logger.warning(
                    "Files from a workspace, or with a secret, were removed from the knowledge of %s: %d. "
                    "Members may have been shown them, so replace any key or token that they held.",
                    server,
                    len(files),
                )
            else:
                screened[server] = stat.version
                record.update(lambda saved: saved.screened.update(screened))


# Every call to /health upgrades, and a bucket bills each listing.
_screen_knowledge_once = cached(LRUCache(16), lambda services: services.store, threading.Lock())(
    screen_knowledge
)


def _to_this_format(services: Workspace) -> bool:
    store = services.store
    if require_known_format(store) == FORMAT_VERSION:
        return False
    with Lease(store, "migration", services.config.lease_seconds, wait_seconds=WAIT_SECONDS) as lease:
        if (version := require_known_format(store)) == FORMAT_VERSION:
            return True
        installed, conversations = installed_at(store), old_conversations(store)

        def note(saved: Upgraded) -> None:
            saved.installed, saved.awaits_letta = installed, saved.awaits_letta or version == 1
            saved.conversations = sorted({*saved.conversations, *conversations})

        UPGRADED.at(store).update(note)
        blocks = old_blocks(services)
        for block in blocks:
            lease.check()
            if block.ref:
                services.memories.change(
                    MemoryFile.of_facts(block.ref.person), partial(_lacking, block.facts)
                )
        paths = store.list(STATE)
        for mark in (path for path in paths if BACKFILL.claims(path) and path.endswith("/unjoined")):
            folder = Folder(BACKFILL.key_of(mark).removesuffix("/unjoined"))
            cursor_record(store, folder).update(lambda cursor: setattr(cursor, "is_outsider", True))
        for path in *(block.path for block in blocks), *filter(_is_obsolete, paths):
            store.delete(path)
        finish_in_letta(services, seconds=FIRST_SECONDS)
        lease.check()
        store.write(FORMAT.path(), FORMAT_TEXT)
    logger.info("The workspace was moved to format %d.", FORMAT_VERSION)
    return True


def _is_obsolete(path: str) -> bool:
    return any(fits(path, f"{STATE}/{pattern}") for pattern in OBSOLETE)


def old_conversations(store: Store) -> list[str]:
    """List the Letta conversations that an older release has kept."""
    found = []
    with ThreadPoolExecutor(16) as pool:
        for stored in filter(None, pool.map(store.read, store.list(CONVERSATIONS.folder))):
            with suppress(Malformed, *SHAPE_ERRORS):
                found += older.letta_conversations(decode_object(stored.data))
    return found


def awaits_letta(services: Workspace, files: Files) -> bool:
    return bool(files.stat(UPGRADED.path())) and UPGRADED.at(services.store).read().has_work_in_letta


def finish_in_letta(services: Workspace, seconds: float = CHORE_SECONDS, must: bool = False) -> None:
    """Take in the facts of format 1's blocks, and delete the older conversations, for about `seconds`.

    What is left is for the next scheduled run. With `must`, all is done or AgentError is raised.
    """
    record, deadline = UPGRADED.at(services.store), time.monotonic() + seconds
    left, deleted = record.read(), set()
    # With no agent set, this is a command of an install with the embedded server, which has no blocks.
    has_agent = bool(services.config.letta_agent_id)
    try:
        if left.awaits_letta:
            if has_agent:
                services.mirror.sync_everyone(origin="migrated")
            record.update(lambda saved: setattr(saved, "awaits_letta", False))
        for conversation in left.conversations if has_agent else ():
            if not must and time.monotonic() > deadline:
                break
            services.models.agent.delete_conversation(conversation)
            deleted.add(conversation)
    except (AgentError, ConfigError) as error:
        if must:
            raise
        logger.warning("The upgrade has yet to finish in Letta. %s", error)
    finally:
        if deleted:
            record.update(
                lambda saved: setattr(saved, "conversations", sorted({*saved.conversations} - deleted))
            )


def old_blocks(services: Workspace) -> list[OldBlock]:
    """Read format 1's blocks. The current agent's come last, so that a second run finds the same order.

    An earlier agent's are taken too, since an install may have moved to another server. Format 1 no longer
    read those, and neither `memory forget` nor a purge reached them. What it would have erased is left out.
    """
    store, purged = services.store, TOMBSTONES.at(services.store).read()
    blocks = sorted(
        filter(None, (_read(store, path) for path in store.list(OLD_BLOCKS))), key=lambda b: b.modified
    )
    current = services.config.letta_agent_id or (blocks[-1].agent if blocks else "")
    own = [block for block in blocks if block.agent == current]
    known = {block.ref.person for block in own if block.ref}
    channels = {channel_id_of(folder) for folder in purged.folders}

    def still_true(block: OldBlock) -> OldBlock:
        if not block.ref or block.ref.person in known or block.ref.person.id in purged.people:
            return block._replace(facts={})
        books = channels | {personal_book(channel, block.ref.person.id) for channel in channels}
        return block._replace(facts={name: f for name, f in block.facts.items() if f.scope.book not in books})

    return [still_true(block) for block in blocks if block.agent != current] + own


def _read(store: Store, path: str) -> OldBlock | None:
    label, stored, stat = unquote(path.rpartition("/")[2]), store.read(path), store.stat(path)
    if not (stored and stat):
        return None
    ref, date = BlockRef.parse(label), datetime.fromtimestamp(stat.modified, UTC)
    facts = ref.facts_in(stored.data.decode("utf-8-sig", "replace"), "migrated", date) if ref else {}
    return OldBlock(path, label.removeprefix("/").partition("/")[0], stat.modified, ref, facts)


def _lacking(facts: dict[str, Memory], contents: Contents) -> Changes:
    return {name: fact for name, fact in facts.items() if not contents.get(name)}
