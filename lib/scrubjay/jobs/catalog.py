"""Every collection under `.state/`. The purge, the export and the scheduled clean-up go through this list."""

from scrubjay import layout
from scrubjay.erasure.forget import FORGETTING
from scrubjay.erasure.leftovers import DRAFT_FILES, EMBEDDED_HOME
from scrubjay.erasure.purge import PURGES
from scrubjay.erasure.retention import RETENTION
from scrubjay.erasure.rewrite import UNFLUSHED
from scrubjay.extensions.tool_lists import TOOL_LISTS
from scrubjay.health import CONNECTIONS, DAMAGED_FILES, RECEIPTS
from scrubjay.history.cursor import BACKFILL
from scrubjay.history.revisions import REVISIONS
from scrubjay.jobs.agenda import AGENDA
from scrubjay.jobs.commands import OBEYED
from scrubjay.jobs.listen import LISTENING
from scrubjay.jobs.memory_commands import OFFERS
from scrubjay.jobs.turns import BATCHES
from scrubjay.memory import workspace_memory
from scrubjay.memory.holds import HOLDS
from scrubjay.memory.knowledge.library import KNOWLEDGE
from scrubjay.memory.mirror import MIRRORED
from scrubjay.memory.preferences import PREFERENCES
from scrubjay.memory.search.corpus import INDEX, VECTORS
from scrubjay.memory.store import FACTS, VERSIONS
from scrubjay.memory.unlearned import UNLEARNED
from scrubjay.platforms.directory import DIRECTORY
from scrubjay.platforms.kept_cards import CARDS
from scrubjay.platforms.platform import PROFILE
from scrubjay.queues.embedded import FREED_LANES, QUEUE
from scrubjay.queues.failed import FAILED
from scrubjay.settings import PATH as SETTINGS_PATH
from scrubjay.storage.collection import Collection
from scrubjay.storage.format import FORMAT, UPGRADED
from scrubjay.storage.lease import LEASES
from scrubjay.storage.records import BLOCKING
from scrubjay.storage.store import fits
from scrubjay.tombstones import TOMBSTONES
from scrubjay.turn.approvals import APPROVALS
from scrubjay.turn.conversation import CONVERSATIONS
from scrubjay.turn.model_limits import MODEL
from scrubjay.turn.outages import OUTAGES
from scrubjay.turn.pending import PENDING
from scrubjay.turn.reminders import REMINDERS
from scrubjay.turn.usage import LIMITS, USAGE

COLLECTIONS: tuple[Collection, ...] = (
    # What people would miss.
    *(
        FACTS,
        VERSIONS,
        UNLEARNED,
        PREFERENCES,
        REMINDERS,
        REVISIONS,
        TOMBSTONES,
        CONVERSATIONS,
        KNOWLEDGE,
        EMBEDDED_HOME,
    ),
    # Counts.
    *(USAGE, LIMITS, OBEYED),
    # Work that is waiting or under way.
    *(QUEUE, FREED_LANES, PENDING, FAILED, PURGES, BATCHES, LISTENING, UNFLUSHED, LEASES, HOLDS, RECEIPTS),
    *(OFFERS, FORGETTING, APPROVALS, CARDS),
    # Cursors and caches.
    *(BACKFILL, DIRECTORY, PROFILE, INDEX, VECTORS, RETENTION, MODEL, MIRRORED, FORMAT, UPGRADED),
    *(TOOL_LISTS, AGENDA),
    # What the health check reports.
    *(OUTAGES, CONNECTIONS),
    # Last, because erasing the others may leave one of these.
    *(BLOCKING, DAMAGED_FILES, DRAFT_FILES),
)


def is_claimed(path: str) -> bool:
    """Whether a purge knows what to do with this file of the workspace."""
    is_public = path in (SETTINGS_PATH, workspace_memory.PATH) or path.startswith(f"{layout.NOTES}/")
    is_public |= fits(path, workspace_memory.path_of("*"))
    return is_public or bool(layout.folder_of(path)) or any(each.claims(path) for each in COLLECTIONS)
