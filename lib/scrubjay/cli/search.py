"""`scrubjay search`"""

import difflib
import json
import sys

import click

from scrubjay.cli.display import one_line
from scrubjay.cli.environment import open_runtime
from scrubjay.errors import ConfigError
from scrubjay.history.lookup import searchable
from scrubjay.layout import Folder, folder_of, folders_with_log, log_path
from scrubjay.memory.search.history import MAX_LIMIT
from scrubjay.storage.format import require_known_format
from scrubjay.storage.store import Store
from scrubjay.text.json_text import Json
from scrubjay.tombstones import TOMBSTONES


@click.command()
@click.argument("channel")
@click.argument("query", required=False)
@click.option("--limit", type=click.IntRange(1, MAX_LIMIT), default=10, show_default=True)
@click.option("--json", "as_json", is_flag=True, help="Print an array of log lines for each query.")
def command(channel: str, query: str | None, limit: int, as_json: bool) -> None:
    """Search a channel's history, best match first.

    CHANNEL is its path in the workspace, such as discord/SERVER_ID/CHANNEL_ID or a Slack channel's id.
    Without QUERY, each line of standard input is one.
    """
    with open_runtime() as runtime:
        folder = _folder(runtime.store, channel)
        require_known_format(runtime.store)
        overlay = searchable(runtime.store, TOMBSTONES.at(runtime.store).read(), folder)
        if query is None and sys.stdin.isatty():
            click.echo("Type one query a line. Ctrl-D leaves.", err=True)
        queries = click.open_file("-", encoding="utf-8-sig", errors="replace") if query is None else [query]
        for text in map(str.strip, queries):
            lines = runtime.services.search.search(folder, text, limit, overlay)
            if as_json:
                click.echo(json.dumps(lines))
            else:
                heading = [f"> {one_line(text)}"] if query is None else []
                click.echo("\n".join(heading + (list(map(_shown, lines)) or ["Nothing matches."])))


def _folder(store: Store, channel: str) -> Folder:
    given = channel.strip().removeprefix("./")
    folder = Folder((folder_of(given) or given).strip("/"))
    if folder and store.stat(log_path(folder)):
        return folder
    known = folders_with_log(store.list(""))
    close = [each for each in known if folder.lower() in each.lower()] or difflib.get_close_matches(
        folder, known, n=5, cutoff=0
    )
    advice = (
        f"Give its path in the workspace, such as {', '.join(close[:5])}."
        if known
        else "It has no logs at all: check SCRUBJAY_WORKSPACE."
    )
    raise ConfigError(one_line(f"The workspace has no channel {folder!r}. {advice}"))


def _shown(line: Json) -> str:
    speaker = line.get("userName") or line.get("user") or "?"
    return f"{one_line(line.get('date', ''))}  {one_line(speaker)}: {one_line(line.get('text', ''))}"
