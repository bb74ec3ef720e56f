"""Which models failed at their last call, kept so that a health check in any process can say so for free."""

import hashlib
import logging
from collections.abc import Callable
from datetime import UTC, datetime

from pydantic import BaseModel

from scrubjay.core.config import Config
from scrubjay.core.json_text import Json, encode
from scrubjay.models.agent import AgentError
from scrubjay.rules.settings import Settings
from scrubjay.storage.collection import HOUR_SECONDS, Collection, Erasure, Personal
from scrubjay.storage.records import Records
from scrubjay.storage.store import Store, StoreError

logger = logging.getLogger(__name__)

PASSING_SECONDS = HOUR_SECONDS
"""How long a fault that may pass is reported while nobody asks the model again."""


class Outage(BaseModel):
    cause: str
    time: float
    may_pass: bool
    is_certain: bool
    """Whether the model is surely at fault. It is False while one person's questions may be the cause."""
    asker: str = ""
    """The id of that person."""
    setup: str = ""
    """A digest of the Letta settings that it was met with."""


class Outages(BaseModel):
    by_model: dict[str, Outage] = {}
    """The outages by a server's `model` setting. The agent's own model has the empty name."""


def _erase(store: Store, collection: Collection, erasure: Erasure) -> None:
    def erase(saved: Outages) -> None:
        saved.by_model = {name: each for name, each in saved.by_model.items() if each.asker != erasure.person}

    OUTAGES.at(store).update(erase)


def _export(store: Store, collection: Collection, person: str) -> Json:
    outages = OUTAGES.at(store).read().by_model.items()
    return {model or "the model": each.cause for model, each in outages if each.asker == person}


OUTAGES: Records[Outages] = Records("outages", Personal(_erase, _export), Outages)
"""Each model's last fault. If it is lost, health passes until the fault is met again."""


def note_call(
    store: Store, config: Config, now: float, model: str, fault: AgentError | None, asker: str = ""
) -> None:
    """Record that a model failed, or with no fault that it answered."""

    def note(saved: Outages) -> None:
        if fault is None:
            saved.by_model.pop(model, None)
            return
        is_certain = fault.is_server_error or not fault.may_be_the_prompt
        if (earlier := saved.by_model.get(model)) and _is_current(earlier, config, now):
            # Anyone can have their own questions refused, so one person's refusals prove nothing.
            is_certain |= earlier.is_certain or earlier.asker != asker
        saved.by_model[model] = Outage(
            cause=fault.outage,
            time=now,
            may_pass=fault.may_pass,
            is_certain=is_certain,
            asker="" if is_certain else asker,
            setup=_setup_of(config),
        )

    _save(store, note)


def forget_outages(store: Store) -> None:
    """Clear them all when the bot starts, since the operator may have mended anything before that."""
    _save(store, lambda saved: saved.by_model.clear())


def _save(store: Store, change: Callable[[Outages], None]) -> None:
    try:
        OUTAGES.at(store).update(change)
    except StoreError as error:
        logger.warning("The model's state was not saved for the health check. %s", error)


def check_models(store: Store, config: Config, now: float, settings: Settings) -> str:
    """Raise AgentError if a model that is in use failed at its last call."""
    outages = OUTAGES.at(store).read().by_model
    for model in ["", *(server.model for server in settings.servers.values())]:
        if (outage := outages.get(model)) and outage.is_certain and _is_current(outage, config, now):
            call = f"The last call to {model or 'the model'}"
            when = f"{datetime.fromtimestamp(outage.time, UTC):%Y-%m-%d %H:%M} UTC"
            raise AgentError(f"{outage.cause} {call} failed at {when}. Its next answer clears this.")
    return "No outage of the model is known. This check does not call it."


def _is_current(outage: Outage, config: Config, now: float) -> bool:
    # The console may run without Letta's settings, and then cannot tell whether they have changed.
    if config.letta_agent_id and outage.setup != _setup_of(config):
        return False
    return not outage.may_pass or now < outage.time + PASSING_SECONDS


def _setup_of(config: Config) -> str:
    letta = [config.letta_base_url, config.letta_api_key, config.letta_agent_id]
    return hashlib.sha256(encode(letta)).hexdigest()[:8]
