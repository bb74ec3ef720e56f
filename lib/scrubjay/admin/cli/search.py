"""`scrubjay search`"""

import difflib
import json
import sys
from collections.abc import Callable
from functools import partial

import click

from scrubjay.admin.cli.display import one_line
from scrubjay.admin.cli.environment import open_runtime
from scrubjay.core.chat import Viewer
from scrubjay.core.errors import ConfigError
from scrubjay.core.json_text import Json
from scrubjay.core.layout import (
    Folder,
    asker_of,
    channel_id_of,
    folder_of,
    folders_with_log,
    log_path,
    server_folders,
)
from scrubjay.memory.archive import Archive, Wanted, message_in
from scrubjay.memory.history.history import History
from scrubjay.memory.history.revisions import Revisions
from scrubjay.memory.search import FOR_EVER, MAX_LIMIT
from scrubjay.memory.search.query import Query
from scrubjay.platforms.spec import platform_of
from scrubjay.rules.settings import load_settings
from scrubjay.storage.formats import require_known_format
from scrubjay.storage.store import Store
from scrubjay.turn.services import Services

Search = Callable[[str], list[Json]]


@click.command()
@click.argument("channel")
@click.argument("query", required=False)
@click.option(
    "--limit",
    type=click.IntRange(1, MAX_LIMIT),
    default=10,
    show_default=True,
    help="How many results to give.",
)
@click.option("--json", "as_json", is_flag=True, help="Print an array of log lines for each query.")
def command(channel: str, query: str | None, limit: int, as_json: bool) -> None:
    """Search a channel's history, or that of all the public channels of a server. Best match first.

    CHANNEL is its id, or its path in the workspace, such as discord/SERVER_ID/CHANNEL_ID.
    Give the id of a Discord server or a Slack workspace in its place to search across channels. That asks the
    platform which are public, and adds each line's channel and link.

    Without QUERY, each line of standard input is one.
    """
    with open_runtime() as runtime:
        require_known_format(runtime.store)
        search = _across_server(runtime.services, channel, limit) or _in_channel(
            runtime.services, channel, limit
        )
        if query is None and sys.stdin.isatty():
            click.echo("Type one query a line. Ctrl-D leaves.", err=True)
        queries = click.open_file("-", encoding="utf-8-sig", errors="replace") if query is None else [query]
        for text in map(str.strip, queries):
            lines = search(text)
            if as_json:
                click.echo(json.dumps(lines))
            else:
                heading = [f"> {one_line(text)}"] if query is None else []
                click.echo("\n".join(heading + (list(map(_shown, lines)) or ["Nothing matches."])))


def _in_channel(services: Services, channel: str, limit: int) -> Search:
    store, folder = services.store, _folder(services.store, channel)
    history = History(store)
    overlay = history.overlays([folder], {folder: Revisions(store, folder).overlay()})[folder]

    def stands(line: Json) -> bool:
        return not (message := message_in(line)) or history.allows(message, folder)

    return lambda query: list(
        filter(stands, services.search.search(folder, query, limit=limit, overlay=overlay))
    )


def _across_server(services: Services, given: str, limit: int) -> Search | None:
    """None unless that is a server with logs."""
    server = given.strip().strip("/").removeprefix("./").removeprefix("discord/").upper()
    name = platform_of(server)
    if not (name and services.store.find(log_path(Folder(server_folders(name, server))))):
        return None
    if name not in services.backlogs:
        raise ConfigError(f"Only {name.capitalize()} knows which channels are public. Set the bot's token.")
    (settings := load_settings(services.store)).require_valid()
    archive = partial(
        Archive, services, History(services.store, settings), Viewer.in_server(name, server), server
    )
    return lambda query: [
        each.line | each.where
        for each in archive().search(Query(query), limit, Wanted(embed_seconds=FOR_EVER))
    ]


def _folder(store: Store, channel: str) -> Folder:
    given = channel.strip().removeprefix("./")
    folder = Folder((folder_of(given) or given).strip("/"))
    if folder and store.stat(log_path(folder)):
        return folder
    known = folders_with_log(store.list(""))
    if len(named := [each for each in known if channel_id_of(each) == folder and not asker_of(each)]) == 1:
        return named[0]
    close = [each for each in known if folder.lower() in each.lower()] or difflib.get_close_matches(
        folder, known, n=5, cutoff=0
    )
    advice = (
        f"Give its id, or its path in the workspace, such as {', '.join(close[:5])}."
        if known
        else "It has no logs at all: check SCRUBJAY_WORKSPACE."
    )
    raise ConfigError(one_line(f"The workspace has no channel {folder!r}. {advice}"))


def _shown(line: Json) -> str:
    speaker = line.get("userName") or line.get("user") or "?"
    said = f"{one_line(speaker)}: {one_line(line.get('text', ''))}"
    return "  ".join(
        filter(
            None,
            [
                *(one_line(line.get(name, "")) for name in ("date", "channelName")),
                said,
                one_line(line.get("link", "")),
            ],
        )
    )
