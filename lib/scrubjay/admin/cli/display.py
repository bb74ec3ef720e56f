"""Text in and out of a terminal: safe lines, tables, counts, progress bars and typed ids."""

import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import TypeVar

import click

from scrubjay.admin.playground import world
from scrubjay.admin.playground.terminal import harmless
from scrubjay.core.errors import Malformed
from scrubjay.platforms.backlog import Backlog
from scrubjay.platforms.platform import PlatformError
from scrubjay.platforms.spec import platform_of

Item = TypeVar("Item")


def one_line(text: object) -> str:
    """Return text from a chat or a server on one line, with nothing that a terminal would obey."""
    return " ".join(harmless(str(text)).split()).encode(errors="replace").decode()


def warn(text: object) -> None:
    click.echo(f"Warning: {one_line(text)}", err=True)


def counted(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def with_progress(items: Sequence[Item], label: str) -> Iterator[Item]:
    hidden = not sys.stderr.isatty()
    with click.progressbar(items, label=label, show_pos=True, file=sys.stderr, hidden=hidden) as bar:
        yield from bar


def table(heading: Sequence[str], rows: Iterable[Sequence[object]], *, right: Sequence[int] = ()) -> str:
    """Lay out rows under a heading. `right` holds the columns that are aligned to the right."""
    lines = [list(map(one_line, row)) for row in (heading, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join(
        "  ".join(
            cell.rjust(widths[index]) if index in right else cell.ljust(widths[index])
            for index, cell in enumerate(line)
        ).rstrip()
        for line in lines
    )


def server_named(given: str) -> str:
    """Return a server's id as it is stored, from what an operator typed."""
    name = given.strip().strip("\"'")
    if name.lower() == world.SERVER:
        return world.SERVER
    if not platform_of(name):
        raise Malformed(f"{given[:60]!r} is not the id of a Discord server or a Slack workspace.")
    return name.upper()


def warn_if_not_joined(backlogs: Mapping[str, Backlog], server: str) -> None:
    """Warn of a server that the bot is not in, since the id of a channel or a person looks the same.

    It is no error, as an operator may prepare a server before inviting the bot.
    """
    if backlog := backlogs.get(platform_of(server) or ""):
        with suppress(PlatformError):
            if server not in (joined := backlog.servers()):
                warn(f"The bot is not in the server {server}. {where_joined(joined)}")


def where_joined(names: Mapping[str, str]) -> str:
    """Say which servers the bot is in, given their names by id."""
    listed = ", ".join(f"{server} ({name})" for server, name in names.items())
    return f"The bot is in: {listed}." if names else "The bot is in none yet."
