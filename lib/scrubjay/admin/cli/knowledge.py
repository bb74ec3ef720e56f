"""`scrubjay knowledge`"""

import re
from collections import Counter
from pathlib import Path

import click

from scrubjay.admin.cli.display import one_line, server_named, table, with_progress
from scrubjay.admin.cli.environment import open_services
from scrubjay.app.migration import screen_knowledge
from scrubjay.core.errors import Malformed
from scrubjay.memory.knowledge import folder
from scrubjay.memory.knowledge.library import KNOWLEDGE, Library, StoredPassage
from scrubjay.memory.knowledge.own_files import OwnFiles
from scrubjay.memory.search import FOR_EVER
from scrubjay.turn.services import Services

_SERVER_HELP = "The Discord server or Slack workspace. The playground's is `sandbox`."


@click.group()
def knowledge() -> None:
    """Give a server documents to answer from. The bot can keep running."""


@knowledge.command()
@click.argument("path", type=click.Path(exists=True, path_type=Path, resolve_path=True))
@click.option("--server", metavar="ID", required=True, help=_SERVER_HELP)
@click.option("--base-url", metavar="URL", default="", help="Where PATH is published. Answers link there.")
@click.option("--drop-extension", is_flag=True, help="Link to guide/setup, and not to guide/setup.md.")
def add(path: Path, server: str, base_url: str, drop_extension: bool) -> None:
    """Add a file or a folder of Markdown, text, HTML, PDF and DOCX.

    Run it again to update what has changed, and to drop what is gone. The workspace is never read.
    """
    server, source = server_named(server), folder.Source(path, _checked_url(base_url), drop_extension)
    with open_services(needs_workspace=False) as services:
        files = source.files(own := OwnFiles(services.config))
        documents = list(filter(source.is_document, files))
        library = Library(services.store, services.search, server)
        outcome = folder.add(library, source, with_progress(documents, "Reading"), own)
        # Screened for secrets now, so that no worker has to read every document at its start.
        screen_knowledge(services)
        for file, trouble in outcome.troubles.items():
            click.echo(one_line(f"{file}: {trouble}."), err=True)
        counts = outcome.counts + Counter({"of other kinds passed over": len(files) - len(documents)})
        if not any(counts[name] for name in ("added", "updated", "unchanged", "dropped")):
            raise Malformed(
                f"Nothing was added: no text was found in files that end in {', '.join(folder.SUFFIXES)}."
            )
        click.echo(f"Files: {', '.join(f'{count:,} {name}' for name, count in counts.items())}.")
        if not library.prepare(FOR_EVER):
            click.echo("Some passages are found by words alone until the embeddings model answers.", err=True)


@knowledge.command("list")
@click.option("--server", metavar="ID", help="Only this server's.")
def list_documents(server: str | None) -> None:
    """List the documents of each server."""
    rows = []
    with open_services() as services:
        for name, library in _libraries(services, server).items():
            passages = library.passages()
            counts = Counter(each.file for each in passages)
            firsts = {each.file: each for each in reversed(passages)}
            rows += [(name, file, count, firsts[file].page) for file, count in counts.items()]
    empty = "No server has documents here. Add some with `scrubjay knowledge add`."
    click.echo(table(["Server", "File", "Passages", "Link"], rows, right=[2]) if rows else empty)


@knowledge.command()
@click.argument("path", required=False)
@click.option("--server", metavar="ID", help="Needed when several servers have PATH.")
@click.option("--all", "everything", is_flag=True, help="Remove all of the server's documents.")
def remove(path: str | None, server: str | None, everything: bool) -> None:
    """Remove a file or a folder, by the path or the link that `list` shows. It need not exist any more."""
    if bool(path) == everything or (everything and not server):
        raise click.UsageError("Give a PATH, or --all with --server ID.")
    full = Path(path or "/").expanduser().resolve()

    def is_chosen(passage: StoredPassage) -> bool:
        return everything or folder.is_under(passage, full) or path == passage.page

    with open_services() as services:
        libraries = _libraries(services, server)
        files = {name: {p.file for p in each.passages() if is_chosen(p)} for name, each in libraries.items()}
        match [name for name in files if files[name]]:
            case []:
                raise Malformed(
                    "No such document was added. `scrubjay knowledge list` shows those that were."
                )
            case [name]:
                libraries[name].remove(files[name])
                click.echo(f"Files removed from {name}: {len(files[name]):,}.")
            case several:
                raise Malformed(f"Several servers have that: {', '.join(several)}. Choose one with --server.")


def _libraries(services: Services, server: str | None) -> dict[str, Library]:
    names = KNOWLEDGE.keys(services.store) if server is None else [server_named(server)]
    return {name: Library(services.store, services.search, name) for name in names}


def _checked_url(given: str) -> str:
    url = given.strip().strip("\"'<>")
    if url and not re.fullmatch(r"(?i)https?://[^\s/@#?]+[^\s#?]*", url):
        raise Malformed(
            "--base-url needs an https:// or http:// address with no space, ?, # or password in it."
        )
    return url
