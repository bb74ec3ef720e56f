"""The jobs that change a person's memory after their turn: a learning pass, and forgetting."""

from collections.abc import Iterator

from pydantic import Field

from scrubjay import policy
from scrubjay.chat import ID_PATTERN, now
from scrubjay.deadlines import ABANDONED_SECONDS
from scrubjay.erasure.forget import Choice, Forget
from scrubjay.errors import Denied
from scrubjay.jobs.kind import Delivery, Payload, valid_settings
from scrubjay.layout import PersonRef
from scrubjay.learning.passes import Pass
from scrubjay.memory.record import TO_FORGET
from scrubjay.memory.store import MemoryFile
from scrubjay.memory.unlearned import UNLEARNED, Unlearned, line_id, queue_pass
from scrubjay.queues.queue import Later
from scrubjay.settings import Settings
from scrubjay.storage.store import Files
from scrubjay.turn.services import Services
from scrubjay.turn.usage import USAGE


class AboutPerson(Payload):
    person: str = Field(pattern=f"{ID_PATTERN[:-1]}/{ID_PATTERN[1:]}")


class Learn(AboutPerson):
    due: float = Field(gt=-1e12, lt=1e12)


def run_pass(delivery: Delivery, payload: Learn) -> Later | None:
    services, person = delivery.services, PersonRef.parse(payload.person)
    settings, record = valid_settings(services.store), UNLEARNED.at(services.store, person)
    if not settings or (due := record.read().due(settings)) is None:
        return None
    # The queue's clock may be ahead of ours.
    reached = max(services.clock.time(), payload.due)
    if due <= reached and isinstance(Pass(services, settings, person).run(reached).fault, Denied):
        return Later(policy.until_tomorrow(now()).total_seconds())
    queue_pass(services.queue, person, record.read(), settings, services.clock.time())
    return None


def run_forget(delivery: Delivery, payload: AboutPerson) -> None:
    person = PersonRef.parse(payload.person)
    memories, facts = delivery.services.memories, MemoryFile.of_facts(person)
    erased = [each for each in memories.with_versions(facts) if each.superseded_by == TO_FORGET]
    # A line that was taken back takes along whatever a tool or a pass has stored from it.
    lines = {each.source for each in erased if each.id_when_current in map(line_id, each.source)}
    files = [facts, *memories.note_files(person.platform)] if lines else [facts]
    choice = Choice(
        lambda memory: memory.superseded_by == TO_FORGET or memory.source in lines,
        takes_along=lambda earlier: earlier.is_by(person.id),
    )
    Forget(delivery.services, person).run(files, choice)


def overdue_passes(services: Services, files: Files) -> Iterator[tuple[PersonRef, Unlearned, Settings]]:
    """Also for the lines that have waited while learning was off, or the settings were broken."""
    store, time = services.store, services.clock.time()
    people = [PersonRef.parse(key) for key in UNLEARNED.keys(files)]
    if not (people and (settings := valid_settings(store))):
        return
    today = USAGE.at(store, now().date()).read()
    for person in people:
        unlearned = UNLEARNED.at(store, person).read()
        # Each pass that the budget has stopped waits for tomorrow by itself.
        is_stopped = all(
            today.is_out_of_tokens(
                settings,
                line.server,
                policy.Asker(person.id, services.is_admin(person.id, settings, line.server)),
            )
            for line in unlearned.lines
        )
        if not is_stopped and (unlearned.due(settings) or time) < time - ABANDONED_SECONDS:
            yield person, unlearned, settings


def queue_overdue_passes(services: Services) -> None:
    time = services.clock.time()
    for person, unlearned, settings in overdue_passes(services, services.store):
        queue_pass(services.queue, person, unlearned, settings, time, copy=f"/{time:.0f}")
