"""Brings a format 1 workspace to format 2. It may be killed at any write, and run again.

Format 1 kept people's facts as lines of text: under `.state/blocks/` with an App Server, and in Letta on
the REST API. Each line becomes a record, whose id follows from its words, so none is added twice. Every
other file is read as it is.

An earlier release also let `knowledge add` read the workspace itself. Those passages are removed here.
"""

import logging
import threading
from datetime import UTC, datetime
from functools import partial
from typing import NamedTuple
from urllib.parse import unquote

from cachetools import LRUCache, cached

from scrubjay.agents.agent import AgentError
from scrubjay.errors import ConfigError
from scrubjay.layout import STATE, channel_id_of
from scrubjay.memory.blocks import BlockRef
from scrubjay.memory.knowledge.library import KNOWLEDGE, Library
from scrubjay.memory.knowledge.own_files import OwnFiles
from scrubjay.memory.record import Memory, personal_book
from scrubjay.memory.store import Changes, Contents, MemoryFile
from scrubjay.storage.format import (
    FORMAT,
    FORMAT_TEXT,
    FORMAT_VERSION,
    UPGRADED,
    installed_at,
    require_known_format,
)
from scrubjay.storage.lease import Lease
from scrubjay.storage.store import Files, Store
from scrubjay.tombstones import TOMBSTONES
from scrubjay.turn.services import Services

logger = logging.getLogger(__name__)

OLD_BLOCKS = f"{STATE}/blocks"
WAIT_SECONDS = 10 * 60


class OldBlock(NamedTuple):
    path: str
    agent: str
    modified: float
    ref: BlockRef | None
    facts: dict[str, Memory]


def upgrade(services: Services) -> bool:
    """Returns once the workspace has this release's format. True if it had an older one."""
    was_older = _to_format_2(services)
    _screen_knowledge_once(services)
    return was_older


def screen_knowledge(services: Services) -> None:
    """Removes the bot's own files from each server's knowledge that has changed since the last look."""
    store, record = services.store, UPGRADED.at(services.store)
    servers = KNOWLEDGE.keys(store)
    screened, own = record.read().screened if servers else {}, OwnFiles(services.config)
    for server in servers:
        library = Library(store, services.search, server)
        while (stat := store.stat(KNOWLEDGE.path(server))) and stat.version != screened.get(server):
            if files := own.among(library.each_passage()):
                library.remove(files)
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


def _to_format_2(services: Services) -> bool:
    store = services.store
    if require_known_format(store) == FORMAT_VERSION:
        return False
    with Lease(store, "migration", services.config.lease_seconds, wait_seconds=WAIT_SECONDS) as lease:
        if require_known_format(store) == FORMAT_VERSION:
            return True
        installed = installed_at(store)
        UPGRADED.at(store).update(lambda saved: vars(saved).update(installed=installed, awaits_letta=True))
        blocks = old_blocks(services)
        for block in blocks:
            lease.check()
            if block.ref:
                services.memories.change(
                    MemoryFile.of_facts(block.ref.person), partial(_lacking, block.facts)
                )
        for block in blocks:
            store.delete(block.path)
        import_from_letta(services)
        lease.check()
        store.write(FORMAT.path(), FORMAT_TEXT)
    logger.info("The workspace was moved to format %d.", FORMAT_VERSION)
    return True


def awaits_letta(services: Services, files: Files) -> bool:
    return bool(files.stat(UPGRADED.path())) and UPGRADED.at(services.store).read().awaits_letta


def import_from_letta(services: Services) -> None:
    """While Letta is away, each scheduled run tries again, and a person's own turn brings in theirs."""
    record = UPGRADED.at(services.store)
    if not record.read().awaits_letta:
        return
    try:
        # With none set, a command runs beside the embedded server, which has no blocks.
        if services.config.letta_agent_id:
            services.mirror.sync_everyone(origin="migrated")
    except (AgentError, ConfigError) as error:
        return logger.warning("The facts in Letta's blocks are not yet in the workspace. %s", error)
    record.update(lambda saved: setattr(saved, "awaits_letta", False))


def old_blocks(services: Services) -> list[OldBlock]:
    """The current agent's come last, and are deleted last, so a second run tells them apart in the same way.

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
