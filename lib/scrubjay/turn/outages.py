"""Which models failed at their last call, kept so that a health check in any process can say so for free."""

import logging
from datetime import UTC, datetime

from pydantic import BaseModel

from scrubjay.agents.agent import AgentError
from scrubjay.clock import Clock
from scrubjay.settings import Settings
from scrubjay.storage.collection import HOUR_SECONDS, nothing_personal
from scrubjay.storage.records import Records
from scrubjay.storage.store import Store, StoreError
from scrubjay.turn.report import Report

logger = logging.getLogger(__name__)

PASSING_SECONDS = HOUR_SECONDS
"""How long a fault that may pass is reported while nobody asks the model again."""


class Outage(BaseModel):
    cause: str
    time: float
    may_pass: bool
    is_certain: bool
    """False after one refusal that the question itself may have caused."""


class Outages(BaseModel):
    by_model: dict[str, Outage] = {}
    """By a server's `model`. The agent's own has the empty name."""


OUTAGES = Records("outages", nothing_personal, Outages)


def note_turn(store: Store, clock: Clock, report: Report) -> None:
    model, fault = report.settings.of(report.trigger.channel.server).model, report.fault
    if isinstance(fault, AgentError) and fault.outage:
        note_call(store, clock, model, fault)
    elif report.transcript.steps:
        note_call(store, clock, model, None)


def note_call(store: Store, clock: Clock, model: str, fault: AgentError | None) -> None:
    """Records that a model failed, or with no fault that it answered."""

    def note(saved: Outages) -> None:
        if fault is None:
            saved.by_model.pop(model, None)
            return
        earlier = saved.by_model.get(model)
        is_repeated = earlier is not None and _is_current(earlier, clock)
        saved.by_model[model] = Outage(
            cause=fault.outage,
            time=clock.time(),
            may_pass=fault.may_pass,
            is_certain=is_repeated or not fault.may_be_the_prompt,
        )

    try:
        OUTAGES.at(store).update(note)
    except StoreError as error:
        logger.warning("The model's state was not saved for the health check. %s", error)


def check_models(store: Store, clock: Clock, settings: Settings) -> str:
    """Raises AgentError if a model that is in use failed at its last call."""
    outages = OUTAGES.at(store).read().by_model
    for model in ["", *(server.model for server in settings.servers.values())]:
        if (outage := outages.get(model)) and outage.is_certain and _is_current(outage, clock):
            call = f"The last call to {model or 'the model'}"
            when = f"{datetime.fromtimestamp(outage.time, UTC):%Y-%m-%d %H:%M} UTC"
            raise AgentError(f"{outage.cause} {call} failed at {when}. Its next answer clears this.")
    return "No outage of the model is known. This check does not call it."


def _is_current(outage: Outage, clock: Clock) -> bool:
    return not outage.may_pass or clock.time() < outage.time + PASSING_SECONDS
