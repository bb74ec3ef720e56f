"""Ids as an operator types them."""

from scrubjay.errors import Malformed
from scrubjay.platforms.spec import platform_of
from scrubjay.playground import world


def server_named(given: str) -> str:
    name = given.strip().strip("\"'")
    if name.lower() == world.SERVER:
        return world.SERVER
    if not platform_of(name):
        raise Malformed(f"{given[:60]!r} is not the id of a Discord server or a Slack workspace.")
    return name.upper()
