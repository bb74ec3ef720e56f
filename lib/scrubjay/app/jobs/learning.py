"""The jobs that change a person's memory after their turn: a learning pass, and forgetting."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from pydantic import Field

from scrubjay.app.jobs.kind import Delivery, Payload, valid_settings
from scrubjay.core.chat import ID_PATTERN, now
from scrubjay.core.clock import ABANDONED_SECONDS
from scrubjay.core.errors import Denied
from scrubjay.core.layout import PersonRef
from scrubjay.memory.facts.record import TO_FORGET
from scrubjay.memory.facts.store import MemoryFile
from scrubjay.memory.facts.unlearned import UNLEARNED, Unlearned, line_id, queue_pass
from scrubjay.memory.learning.passes import Pass
from scrubjay.models.usage import USAGE
from scrubjay.privacy.forget import FORGETTING, Choice, Forget
from scrubjay.rules import policy
from scrubjay.rules.settings import Settings, load_settings
from scrubjay.storage.lease import Busy
from scrubjay.storage.queues.queue import Later
from scrubjay.storage.store import Files
from scrubjay.turn.services import Services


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


class Marked(AboutPerson):
    by: str = ""
    """Who had the memories marked, if that was not the person."""
    server: str | None = None


def run_forget(delivery: Delivery, payload: Marked) -> None:
    """Forget the person's memories that a tool or a pass has marked with TO_FORGET."""
    services, person = delivery.services, PersonRef.parse(payload.person)
    facts = MemoryFile.of_facts(person)
    marked = [each for each in services.memories.with_versions(facts) if each.superseded_by == TO_FORGET]
    # When a line is retracted, whatever a tool or a pass has stored from it is forgotten too.
    lines = {each.source for each in marked if each.id_when_current in map(line_id, each.source)}
    authority = services.authority(load_settings(services.store), payload.server)
    choice = Choice(
        lambda memory: (
            (memory.superseded_by == TO_FORGET and memory.is_by(person.id)) or memory.source in lines
        ),
        takes_along=partial(authority.may_change, payload.by or person.id),
    )
    Forget(services, person).run([facts, *services.memories.note_files(person.platform)], choice)


def unfinished_forgetting(services: Services, files: Files) -> list[PersonRef]:
    old = FORGETTING.unchanged_since(files, services.clock.time() - services.config.lease_seconds)
    return [PersonRef.parse(FORGETTING.key_of(path)) for path, _ in old]


def finish_forgetting(services: Services) -> None:
    """Finish what a killed command or a job that was set aside has begun, and tell whoever asked for it."""
    for person in unfinished_forgetting(services, services.store):
        with suppress(Busy):
            Forget(services, person).resume()


def overdue_passes(services: Services, files: Files) -> Iterator[tuple[PersonRef, Unlearned, Settings]]:
    """Yield the people whose learning pass is long overdue.

    Its job may be lost, or its lines may have waited while learning was off or the settings were broken.
    """
    store, time = services.store, services.clock.time()
    people = [PersonRef.parse(key) for key in UNLEARNED.keys(files)]
    if not (people and (settings := valid_settings(store))):
        return
    today = USAGE.at(store, now().date()).read()
    for person in people:
        unlearned = UNLEARNED.at(store, person).read()
        # Each pass that the budget has stopped waits for tomorrow by itself.
        is_stopped = all(
            today.spent_limit(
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
