"""The steps that a purge and forgetting share: waiting out running turns, and deleting conversations."""

from collections.abc import Iterable

from scrubjay.erasure.leftovers import erase_from_old_home
from scrubjay.erasure.rewrite import WAIT_SECONDS
from scrubjay.history.cursor import BACKFILL
from scrubjay.storage.lease import LEASES, Lease
from scrubjay.storage.records import Record
from scrubjay.turn.conversation import CONVERSATIONS, ConversationState
from scrubjay.turn.services import Services


def wait_for_writers(services: Services, kinds: Iterable[str] = (CONVERSATIONS.name, BACKFILL.name)) -> None:
    """Whatever began before new tombstones were saved has not seen them, and may write what they forbid."""
    for name in (name for kind in kinds for name in LEASES.keys(services.store, kind)):
        with Lease(services.store, name, services.config.lease_seconds, wait_seconds=WAIT_SECONDS):
            pass


def delete_retired(
    services: Services, record: Record[ConversationState], lease: Lease, also: Iterable[str] = ()
) -> None:
    """Delete a conversation's earlier Letta conversations, and those in `also`."""
    letta_ids = sorted({*record.read().retired, *also})
    for letta_id in letta_ids:
        services.agent.delete_conversation(letta_id)
    if not services.config.letta_is_embedded:
        erase_from_old_home(services.store, letta_ids)
    lease.check()
    record.update(lambda state: setattr(state, "retired", [c for c in state.retired if c not in letta_ids]))
