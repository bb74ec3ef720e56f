"""What every kind of job shares: what it is given, and how background work reports a fault."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from scrubjay.core.errors import Malformed
from scrubjay.platforms.platform import Maintenance, Platform, PlatformError, Unavailable
from scrubjay.rules.settings import Settings, load_settings
from scrubjay.storage.queues.queue import Job, Later
from scrubjay.storage.store import Store
from scrubjay.turn.services import Services

logger = logging.getLogger(__name__)

Given = TypeVar("Given", bound=BaseModel)


class Payload(BaseModel):
    """The base of every job's payload.

    A job may wait in Cloud Tasks across an upgrade, so a payload only ever gains optional fields.
    """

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


def valid_settings(store: Store) -> Settings | None:
    """Load the settings, or None if the file is broken, since the defaults might open a closed channel."""
    settings = load_settings(store)
    return settings if settings.is_valid else None


def log_fault(platform: Platform, work: str, fault: PlatformError, is_new: bool = True) -> None:
    """Log a fault as an error if the operator has to act, which raises an alert, or else as a warning."""
    needs_operator = is_new and not isinstance(fault, Unavailable) and _token_works(platform)
    logger.log(logging.ERROR if needs_operator else logging.WARNING, "%s is held up. %s", work, fault)


def _token_works(platform: Platform) -> bool:
    """Whether the platform accepts the token. The health check reports a bad one, so that no job has to."""
    try:
        if isinstance(platform, Maintenance):
            platform.check_token()
    except PlatformError as fault:
        return isinstance(fault, Unavailable)
    return True
