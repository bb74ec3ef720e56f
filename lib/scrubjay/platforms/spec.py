"""The table of platforms. On the way to an ack, so a row imports its platform's code only when it is used."""

import re
from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any, NamedTuple

from scrubjay.config import Config
from scrubjay.platforms.webhook import Ack


class PlatformSpec(NamedTuple):
    name: str
    """Also its route, its package under `platforms/` and its part of every path and label."""
    secret: Callable[[Config], str]
    """What verifies its webhook."""
    token: Callable[[Config], str]
    platform: str
    """The class in its `platform.py`, built from the config, the store and the clock."""
    backlog: str
    """The class in its `backlog.py`, built from the platform."""
    socket_token: Callable[[Config], str] = lambda config: ""
    """What opens the socket of its `connection.py`."""
    has_relay: bool = False
    """Its route also takes events from `scrubjay relay`, guarded by the key."""
    person_id: str = "(?!)"
    channel_id: str = "(?!)"
    """Patterns for ids that show their kind. They are in upper case, however an operator types them."""
    any_id: str = "(?!)"
    """The pattern of its people's and servers' ids."""
    link: str = "(?!)"
    """The pattern of a message's address, with the groups `channel` and `ts`, and any `server` or `micro`."""

    def read_request(self, config: Config, headers: Mapping[str, str], body: bytes) -> Ack:
        ack: Ack = self.part("webhook", "read_request")(self.secret(config), headers, body)
        return ack

    def part(self, module: str, name: str) -> Any:
        return getattr(import_module(f"scrubjay.platforms.{self.name}.{module}"), name)


PLATFORMS = {
    spec.name: spec
    for spec in (
        PlatformSpec(
            "discord",
            secret=lambda config: config.discord_public_key,
            token=lambda config: config.discord_token,
            platform="Discord",
            backlog="DiscordBacklog",
            socket_token=lambda config: config.discord_token,
            has_relay=True,
            any_id=r"\d{1,20}",
            link=r"(\w+\.)?discord(app)?\.com/channels/(@me|(?P<server>\d+))/(?P<channel>\d+)/(?P<ts>\d+)",
        ),
        PlatformSpec(
            "slack",
            secret=lambda config: config.slack_signing_secret,
            token=lambda config: config.slack_bot_token,
            platform="Slack",
            backlog="SlackBacklog",
            socket_token=lambda config: config.slack_app_token,
            person_id=r"[UW](?=[A-Z]*\d)[A-Z0-9]{8,}",
            channel_id=r"[CDG](?=[A-Z]*\d)[A-Z0-9]{8,}",
            any_id=r"[TEUW](?=[A-Z]*\d)[A-Z0-9]+",
            link=r"[\w.:-]+/archives/(?P<channel>[A-Z\d]+)/p(?P<ts>\d+)(?P<micro>\d{6})",
        ),
    )
}


def platform_of(text: str) -> str | None:
    """Whose id of a person or a server this is, by its shape."""
    return next((spec.name for spec in PLATFORMS.values() if re.fullmatch(spec.any_id, text.upper())), None)


def is_person_id(text: str) -> bool:
    return any(re.fullmatch(spec.person_id, text.upper()) for spec in PLATFORMS.values())


def is_channel_id(text: str) -> bool:
    return any(re.fullmatch(spec.channel_id, text.upper()) for spec in PLATFORMS.values())
