"""The table of platforms. An ack reads it, so each row comes from a package that imports almost nothing."""

import re
from importlib import import_module

from scrubjay.platforms.webhook import PlatformSpec

PLATFORMS: dict[str, PlatformSpec] = {
    name: import_module(f"scrubjay.platforms.{name}").SPEC for name in ("discord", "slack")
}


def platform_of(text: str) -> str | None:
    """Return the platform whose ids of people, groups and servers have this shape."""
    return next((spec.name for spec in PLATFORMS.values() if re.fullmatch(spec.any_id, text.upper())), None)


def is_person_id(text: str) -> bool:
    return any(re.fullmatch(spec.person_id, text.upper()) for spec in PLATFORMS.values())


def is_channel_id(text: str) -> bool:
    return any(re.fullmatch(spec.channel_id, text.upper()) for spec in PLATFORMS.values())
