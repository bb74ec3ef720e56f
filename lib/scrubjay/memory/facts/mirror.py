"""People's facts, mirrored in Letta's blocks where the server has those, for operators to read and edit.

The workspace holds the truth. To tell an operator's edit from a change of ours, the mirror keeps the ids of
the facts that it has put in each block. A line that it never put there was typed, and becomes a fact. A
line that it put there and that is gone was deleted, and its fact goes too.
"""

import logging
import threading
from collections.abc import Callable, Collection, Mapping, Sequence, Set
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import partial
from typing import TypeVar

from pydantic import BaseModel
from tenacity import retry, retry_if_exception_type, stop_after_attempt, wait_fixed

from scrubjay.core.chat import now
from scrubjay.core.errors import ScrubjayError
from scrubjay.core.layout import PersonRef
from scrubjay.memory.facts.audience import Audience
from scrubjay.memory.facts.blocks import BlockRef, blocks_for
from scrubjay.memory.facts.holds import Holds
from scrubjay.memory.facts.record import Memory, Origin, fact_id
from scrubjay.memory.facts.store import Changes, Contents, Memories, MemoryFile
from scrubjay.models.agent import BLOCK_LIMIT, Agent, AgentUnavailable, Block, Blocks
from scrubjay.storage.collection import Erasure, copied
from scrubjay.storage.lease import Lease
from scrubjay.storage.records import Records
from scrubjay.storage.store import Store, StoreError

logger = logging.getLogger(__name__)

ATTACH_WAIT_SECONDS = 2
"""The most that a turn waits to learn of any line that an operator has typed into its people's blocks."""
HEAD_START_SECONDS = 0.6
"""How long attaching is put off. It keeps Letta busy and no prompt needs it, so the question goes first."""
RESPONSIVE_SECONDS = 5
DETACH_WAIT_SECONDS = 30

Result = TypeVar("Result")

_with_one_retry = retry(
    retry=retry_if_exception_type((AgentUnavailable, StoreError)),
    stop=stop_after_attempt(2),
    wait=wait_fixed(0.5),
    reraise=True,
)


class _WrittenIds(BaseModel):
    surely: set[str] = set()
    maybe: set[str] = set()
    """The ids that a write is adding or removing.

    They are saved first, since a crash leaves it unknown whether the write arrived.
    """


class _Mirrored(BaseModel):
    blocks: dict[str, _WrittenIds] = {}
    """By the block's id."""


MIRRORED = Records("mirrored", copied, _Mirrored, guards_privacy=True)
"""The ids of the facts that were written into each Letta block. If it is lost, a line in a block counts as
typed by you.

A purge drops them only when it deletes the block. If a block that it could not reach turns up again, its
lines are then known to be ours and are removed, instead of being taken for an operator's.
"""


class Mirror:
    """Keeps people's Letta blocks in step with their stored facts.

    Does nothing on a server that has no blocks for people. Raises AgentError when Letta fails.
    """

    def __init__(self, store: Store, memories: Memories, agent: Agent, lease_seconds: float) -> None:
        self.store = store
        self.agent = agent
        self._memories = memories
        self._lease_seconds = lease_seconds

    @_with_one_retry
    def sync(
        self,
        person: PersonRef,
        *,
        create: Collection[BlockRef] = (),
        origin: Origin = "operator",
        ours: Collection[Memory] = (),
    ) -> None:
        """Take in what an operator has changed in the person's blocks, and make them show their facts.

        `ours` holds facts that they had until just now, whose lines nobody has typed.
        """
        if (blocks := self.agent.blocks) is None:
            return
        with self._lease(person):
            found, record = (
                self._under(blocks, BlockRef(person).label(self.agent.id)),
                MIRRORED.at(self.store, person),
            )
            put = record.read().blocks
            lines = {block.id: ref.facts_in(block.value, origin, now()) for block, ref in found.items()}
            untyped = {fact_id(person, each.scope, each.text) for each in ours}
            self._memories.change(MemoryFile.of_facts(person), partial(_edits, person, lines, put, untyped))

            facts = self._memories.facts(person)
            for ref in {*create, *(BlockRef.showing(person, f.scope) for f in facts)} - set(found.values()):
                found[blocks.create(ref.label(self.agent.id))] = ref
            texts = {block: ref.lines_of(facts, block.limit) for block, ref in found.items()}
            old = {block: set(lines.get(block.id, ())) for block in found}
            new = {block: _ids(found[block], text) for block, text in texts.items()}
            if stale := [block for block in found if old[block] != new[block]]:
                unsure = {b.id: _WrittenIds(surely=old[b] & new[b], maybe=old[b] ^ new[b]) for b in found}
                record.update(lambda saved: _note(saved, unsure))
                for block in stale:
                    blocks.write(block, texts[block])
            record.update(lambda saved: _note(saved, {b.id: _WrittenIds(surely=new[b]) for b in found}))

    def sync_everyone(self, origin: Origin = "operator") -> None:
        """Sync everyone whose blocks differ from their facts, or from the record of what was put there."""
        people: dict[PersonRef, dict[Block, BlockRef]] = {}
        for block, ref in self.all_blocks().items():
            people.setdefault(ref.person, {})[block] = ref

        def sync(person: PersonRef) -> None:
            facts, put = self._memories.facts(person), MIRRORED.at(self.store, person).read().blocks
            if not all(
                _shows(block, ref, facts)
                and _ids(ref, block.value) == put.get(block.id, _WrittenIds()).surely
                for block, ref in people[person].items()
            ):
                self.sync(person, origin=origin)

        with ThreadPoolExecutor(4) as pool:
            list(pool.map(sync, people))

    def all_blocks(self) -> dict[Block, BlockRef]:
        blocks = self.agent.blocks
        return self._under(blocks, f"/{self.agent.id}") if blocks else {}

    def erase(self, erasure: Erasure, erase_memories: Callable[[], object]) -> None:
        """Erase a purge's blocks and memories.

        The order of the steps keeps a crash from leaving a line that would later be taken for an operator's.
        """
        self._delete(erasure)
        self.sync_everyone()
        erase_memories()
        # Syncing a person makes their missing blocks again.
        self._delete(erasure)
        self.sync_everyone()

    def detach_abandoned(self) -> None:
        if blocks := self.agent.blocks:
            Holds(self.store, blocks).sweep()

    def _delete(self, erasure: Erasure) -> None:
        for block, ref in self.all_blocks().items():
            if (blocks := self.agent.blocks) and is_erased_whole(ref, erasure):
                with self._lease(ref.person):
                    blocks.delete(block)
                    MIRRORED.at(self.store, ref.person).update(partial(_note, put={block.id: _WrittenIds()}))

    def _under(self, blocks: Blocks, label: str) -> dict[Block, BlockRef]:
        return {block: ref for block in blocks.find_under(label) if (ref := BlockRef.parse(block.label))}

    def _lease(self, person: PersonRef) -> Lease:
        seconds = self._lease_seconds
        return Lease(self.store, f"people/{person}", seconds, wait_seconds=seconds + 30)


class AttachedBlocks:
    """One turn's blocks, attached on a thread of their own. No fault of theirs reaches the turn."""

    def __init__(self, mirror: Callable[[], Mirror], holder: str) -> None:
        self._mirror = mirror
        self._holder = holder
        self._thread = ThreadPoolExecutor(1, "mirror")
        self._attaching: Future[None] | None = None
        self._has_ended = threading.Event()
        self._holds: Holds | None = None
        self._held: list[str] = []
        self._facts: Mapping[PersonRef, Future[list[Memory]]] = {}

    def begin(self, audience: Audience, facts: Mapping[PersonRef, Future[list[Memory]]]) -> bool:
        """Start syncing and attaching the blocks.

        Returns True if one differed, so the facts must be read again.
        """
        if self._attaching:
            return False
        self._facts = facts
        finding = self._thread.submit(log_failure, self._find, audience, facts)
        self._attaching = self._thread.submit(log_failure, self._attach)
        return bool(wait([finding], ATTACH_WAIT_SECONDS).done and finding.result())

    def end(self, changed: PersonRef | None) -> None:
        """Detach the blocks.

        `changed` is the person whose facts changed, and their blocks are synced first.
        """
        self._has_ended.set()
        if self._attaching:
            is_responsive = wait([self._attaching], RESPONSIVE_SECONDS).done
            ending = [self._thread.submit(log_failure, self._rewrite, changed)] if changed else []
            ending.append(self._thread.submit(log_failure, self._detach))
            wait(ending, DETACH_WAIT_SECONDS if is_responsive else 0)
        self._thread.shutdown(wait=False)

    def _find(self, audience: Audience, facts: Mapping[PersonRef, Future[list[Memory]]]) -> bool:
        mirror, sender = self._mirror(), audience.sender
        if (blocks := mirror.agent.blocks) is None:
            return False
        refs = {ref.label(mirror.agent.id): ref for person in facts for ref in blocks_for(audience, person)}
        needed = {BlockRef(sender), BlockRef.showing(sender, audience.fact_scope)}
        found = blocks.find(list(refs))
        stale = {
            ref.person
            for label, ref in refs.items()
            if (label not in found and ref in needed)
            or not _shows(found.get(label), ref, facts[ref.person].result())
        }
        for person in stale:
            mirror.sync(person, create=needed if person == sender else ())
        found = blocks.find(list(refs)) if stale else found
        self._holds, self._held = Holds(mirror.store, blocks), [block.id for block in found.values()]
        return bool(stale)

    def _attach(self) -> None:
        if not (self._holds and (blocks := self._mirror().agent.blocks)):
            return
        holds = self._holds

        def attach(block: str) -> None:
            _with_one_retry(holds.take)(block, self._holder)
            self._has_ended.wait(HEAD_START_SECONDS)
            _with_one_retry(blocks.attach)(block)

        with ThreadPoolExecutor(4) as pool:
            list(pool.map(partial(log_failure, attach), self._held))

    def _rewrite(self, person: PersonRef) -> None:
        # The turn reads them a second time if the first read fails and a block differs.
        before = [] if self._facts[person].exception() else self._facts[person].result()
        self._mirror().sync(person, ours=before)

    def _detach(self) -> None:
        if holds := self._holds:
            with ThreadPoolExecutor(4) as pool:
                list(
                    pool.map(
                        lambda block: log_failure(_with_one_retry(holds.release), block, self._holder),
                        self._held,
                    )
                )


def is_erased_whole(ref: BlockRef, erasure: Erasure) -> bool:
    return ref.person.id == erasure.person or ref.place == erasure.channel


def log_failure(work: Callable[..., Result], *arguments: object) -> Result | None:
    try:
        return work(*arguments)
    except Exception as error:
        is_expected = isinstance(error, ScrubjayError)
        logger.warning(
            "Letta's blocks lag behind for now. %s", error if is_expected else "", exc_info=not is_expected
        )
        return None


def _shows(block: Block | None, ref: BlockRef, facts: Sequence[Memory]) -> bool:
    has, wanted = (block.value if block else ""), ref.lines_of(facts, block.limit if block else BLOCK_LIMIT)
    return _ids(ref, has) == _ids(ref, wanted)


def _ids(ref: BlockRef, text: str) -> set[str]:
    return set(ref.facts_in(text, "operator", now()))


def _edits(
    owner: PersonRef,
    lines: Mapping[str, Mapping[str, Memory]],
    put: Mapping[str, _WrittenIds],
    ours: Set[str],
    own: Contents,
) -> Changes:
    """What an operator has typed into these blocks, and deleted from them."""
    changes: dict[str, Memory | None] = {}
    # A fact that `scrubjay memory edit` has reworded keeps an id that no longer follows from its line.
    by_line = {fact_id(owner, each.scope, each.text): each.id for each in own.oldest_first()}
    for block_id, found in lines.items():
        known = put.get(block_id, _WrittenIds())
        untyped = known.surely | known.maybe | ours
        changes |= {by_line[name]: None for name in known.surely - found.keys() if name in by_line}
        changes |= {name: line for name, line in found.items() if name not in untyped and name not in by_line}
    return changes


def _note(saved: _Mirrored, put: Mapping[str, _WrittenIds]) -> None:
    saved.blocks = {block: ids for block, ids in {**saved.blocks, **put}.items() if ids.surely or ids.maybe}
