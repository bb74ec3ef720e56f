"""Every collection under `.state/`. The purge, the export and the scheduled clean-up go through this list."""

from scrubjay.app.health import CONNECTIONS, DAMAGED_FILES, RECEIPTS
from scrubjay.app.jobs.agenda import AGENDA
from scrubjay.app.jobs.commands import OBEYED
from scrubjay.app.jobs.digests import DIGESTS
from scrubjay.app.jobs.listen import LISTENING
from scrubjay.app.jobs.memory_commands import OFFERS
from scrubjay.app.jobs.turns import BATCHES
from scrubjay.memory.desk.handovers import HANDOVERS
from scrubjay.memory.desk.kept import KEPT
from scrubjay.memory.desk.questions import QUESTIONS
from scrubjay.memory.facts.access import PREFERENCES
from scrubjay.memory.facts.holds import HOLDS
from scrubjay.memory.facts.mirror import MIRRORED
from scrubjay.memory.facts.store import FACTS, VERSIONS
from scrubjay.memory.facts.unlearned import UNLEARNED
from scrubjay.memory.history.cursor import BACKFILL
from scrubjay.memory.history.revisions import REVISIONS
from scrubjay.memory.knowledge.library import KNOWLEDGE
from scrubjay.memory.knowledge.sources import PROGRESS, SOURCES
from scrubjay.memory.learning.progress import EXCHANGES_READ
from scrubjay.memory.search.corpus import INDEX, VECTORS
from scrubjay.models.outages import OUTAGES
from scrubjay.models.profiles import MODEL
from scrubjay.models.usage import LIMITS, USAGE
from scrubjay.platforms.directory import DIRECTORY
from scrubjay.platforms.kept_cards import CARDS
from scrubjay.platforms.platform import PROFILE
from scrubjay.privacy.forget import FORGETTING
from scrubjay.privacy.leftovers import DRAFT_FILES, EMBEDDED_HOME
from scrubjay.privacy.plan import PURGES
from scrubjay.privacy.retention import RETENTION
from scrubjay.rules.tombstones import TOMBSTONES
from scrubjay.storage.collection import Collection
from scrubjay.storage.formats import FORMAT, UPGRADED
from scrubjay.storage.lease import LEASES
from scrubjay.storage.queues.embedded import FREED_LANES, QUEUE
from scrubjay.storage.queues.failed import FAILED
from scrubjay.storage.records import BLOCKING
from scrubjay.storage.rewrite import UNFLUSHED
from scrubjay.tools.approvals import APPROVALS
from scrubjay.tools.calendar import REMINDERS
from scrubjay.tools.extensions.tool_lists import TOOL_LISTS
from scrubjay.turn.conversation import CONVERSATIONS
from scrubjay.turn.pending import PENDING

COLLECTIONS: tuple[Collection, ...] = (
    ## What people would miss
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
        KEPT,
        QUESTIONS,
        SOURCES,
        EMBEDDED_HOME,
    ),
    ## Counts
    *(USAGE, LIMITS, OBEYED),
    ## Work that is waiting or under way
    *(QUEUE, FREED_LANES, PENDING, FAILED, PURGES, BATCHES, LISTENING, UNFLUSHED, LEASES, HOLDS, RECEIPTS),
    *(OFFERS, FORGETTING, APPROVALS, CARDS, DIGESTS, HANDOVERS),
    ## Cursors and caches
    *(BACKFILL, DIRECTORY, PROFILE, INDEX, VECTORS, RETENTION, MODEL, MIRRORED, FORMAT, UPGRADED),
    *(TOOL_LISTS, AGENDA, EXCHANGES_READ, PROGRESS),
    ## What the health check reports
    *(OUTAGES, CONNECTIONS),
    # Last, because erasing the others may leave one of these.
    ## Damaged and half-written files
    *(BLOCKING, DAMAGED_FILES, DRAFT_FILES),
)
