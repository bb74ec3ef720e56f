"""What every kind of job is given, and what it gives back."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from scrubjay.errors import Malformed
from scrubjay.queues.queue import Job, Later
from scrubjay.turn.services import Services

Given = TypeVar("Given", bound=BaseModel)


class Payload(BaseModel):
    """A job may wait in Cloud Tasks across an upgrade, so a payload only ever gains optional fields."""

    model_config = ConfigDict(frozen=True)


class Delivery(NamedTuple):
    services: Services
    job: Job
    let_next_start: Callable[[], None]
    """Lets the channel's next job start before this one ends, in a queue that keeps their order."""


@dataclass(frozen=True)
class Kind(Generic[Given]):
    payload: type[Given]
    handle: Callable[[Delivery, Given], Later | None]

    def run(self, delivery: Delivery) -> Later | None:
        try:
            payload = self.payload.model_validate(delivery.job.payload)
        except ValidationError as error:
            # The error's own text quotes the payload, token and all.
            fields = {str(fault["loc"][0]) for fault in error.errors() if fault["loc"]}
            raise Malformed(
                f"The {delivery.job.kind} job lacks or garbles: {', '.join(sorted(fields))}."
            ) from None
        return self.handle(delivery, payload)
