"""The agenda: when each channel and each repeating chore is next due.

A task is due once its time has come, or sooner if something that it depends on has changed. A task that is
not in the agenda is due, so a new or lost agenda costs one busy run and nothing else.
"""

import hashlib

from pydantic import BaseModel

from scrubjay.core.json_text import encode
from scrubjay.storage.collection import nothing_personal
from scrubjay.storage.records import Records
from scrubjay.storage.store import Store


class Appointment(BaseModel):
    made: float
    due: float
    inputs: str
    """A digest of what the task depended on when this was made."""


class Appointments(BaseModel):
    by_task: dict[str, Appointment] = {}
    """A channel's task is named by its folder, and another by its kind and name, as `chore/NAME`."""


AGENDA = Records("agenda", nothing_personal, Appointments)
"""When each channel and chore is next due. If it is lost, it is made again."""


class Agenda:
    """One scheduled run's copy of the agenda. Only those runs write it."""

    def __init__(self, store: Store, now: float) -> None:
        self._record = AGENDA.at(store)
        self._now = now
        self._before = self._record.read().by_task
        self._after: dict[str, Appointment] = {}

    def time_has_come(self, task: str) -> bool:
        appointment = self._before.get(task)
        # An appointment that was made in the future shows that the clock has been set back.
        return appointment is None or not appointment.made <= self._now < appointment.due

    def is_due(self, task: str, inputs: object) -> bool:
        """Whether the task is due. `inputs` is any JSON value that changes when the task has new work."""
        if self.time_has_come(task) or self._before[task].inputs != _digest(inputs):
            return True
        self._after[task] = self._before[task]
        return False

    def postpone(self, task: str, inputs: object, seconds: float) -> None:
        self._after[task] = Appointment(made=self._now, due=self._now + seconds, inputs=_digest(inputs))

    def take(self, task: str, inputs: object, every_seconds: float) -> bool:
        """Return whether a repeating task is due, and if so note its next time."""
        if is_due := self.is_due(task, inputs):
            self.postpone(task, inputs, every_seconds)
        return is_due

    def save(self) -> None:
        """Write the agenda if it has changed. Tasks that this run did not ask about are dropped."""
        if self._after != self._before:
            self._record.update(lambda saved: setattr(saved, "by_task", self._after))


def postponed(store: Store) -> set[str]:
    """The tasks that a scheduled run may pass over."""
    return set(AGENDA.at(store).read().by_task)


def _digest(inputs: object) -> str:
    return hashlib.sha256(encode(inputs)).hexdigest()[:12]
