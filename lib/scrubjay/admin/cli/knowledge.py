"""`scrubjay knowledge`"""

import re
import sys
from datetime import UTC, datetime
from itertools import repeat
from pathlib import Path
from urllib.parse import quote

import click

from scrubjay.admin.cli.display import one_line, server_named, table, warn_if_not_joined
from scrubjay.admin.cli.environment import open_services
from scrubjay.app.migration import screen_knowledge
from scrubjay.core.errors import Malformed
from scrubjay.memory.knowledge.folder import as_text
from scrubjay.memory.knowledge.library import KNOWLEDGE
from scrubjay.memory.knowledge.sources import SOURCES, SUFFIXES, Source, is_address, is_document, is_under
from scrubjay.memory.knowledge.sync import Sync
from scrubjay.memory.search import FOR_EVER
from scrubjay.turn.services import Services

_SERVER_HELP = "The Discord server or Slack workspace. The playground's is `sandbox`."
_LINK_OPTIONS = ("base_url", "drops_extension", "page_suffix")


@click.group()
def knowledge() -> None:
    """Give a server documents to answer from. The bot can keep running."""


@knowledge.command()
@click.argument("given", metavar="PATH_OR_URL")
@click.option("--server", metavar="ID", required=True, help=_SERVER_HELP)
@click.option("--exclude", metavar="GLOB", multiple=True, help="Leave out these paths. It may be repeated.")
@click.option(
    "--base-url", metavar="URL", default="", help="Where the files are published. Answers link there."
)
@click.option(
    "--drop-extension", is_flag=True, help="Link to guide/setup for .md, and guide/setup.html for .rst."
)
@click.option("--page-suffix", type=click.Choice([".html", "/"]), help="Put this in the extension's place.")
def add(
    given: str,
    server: str,
    exclude: tuple[str, ...],
    base_url: str,
    drop_extension: bool,
    page_suffix: str | None,
) -> None:
    """Add a file, a folder, a site or a git repository.

    A site or a repository is then read again every day. Run it again to update a folder, or to change the
    options. The workspace is never read.

    A folder gives its .md, .markdown, .mdx, .html, .htm, .txt, .text, .rst, .ipynb, .pdf, .docx, .xlsx and
    .pptx files, at any depth.
    """
    address, path = _located(given)
    if path and not path.exists():
        raise click.BadParameter(f"{one_line(given)!r} does not exist. An address starts with https://.")
    source = Source(
        server=server_named(server),
        address=address,
        base_url=_checked_url(base_url),
        drops_extension=drop_extension or bool(page_suffix),
        page_suffix=page_suffix,
        exclude=exclude,
    )
    if source.kind == "site" and (source.base_url or source.drops_extension):
        raise click.UsageError("A site's pages are linked where they are, so it takes no option for links.")
    with open_services(needs_workspace=False) as services:
        warn_if_not_joined(services.backlogs, source.server)
        sync = Sync(services, source.server)
        earlier = sync.sources()
        source = _read(services, sync, _with_earlier_options(source, earlier, path), path)
        if not any(sync.outcome.counts[name] for name in ("added", "updated", "unchanged", "dropped")):
            if source.fault and all(each.key != source.key for each in earlier):
                sync.remove(source)
            no_text = f"no text was found in files that end in {', '.join(SUFFIXES)}."
            raise Malformed(f"Nothing was added: {source.fault or no_text}")
        _report(sync, source)
        if source.fault:
            raise Malformed(_not_in_step(source))


@knowledge.command("sync")
@click.option("--server", metavar="ID", help="Only this server's.")
def sync_all(server: str | None) -> None:
    """Read every site, repository and folder again, now."""
    faults, count = [], 0
    with open_services() as services:
        for name in _servers(services, server):
            for source in Sync(services, name).sources():
                count += 1
                click.echo(one_line(f"{source.address}, for {name}"))
                if source.kind == "folder" and not Path(source.address).exists():
                    click.echo("It is not on this machine, so its documents stay as they are.")
                    continue
                try:
                    source = _read(services, sync := Sync(services, name), source)
                    _report(sync, source, prepares=sync.has_changed)
                except Malformed as error:
                    source = source.model_copy(update={"fault": str(error)})
                faults += [_not_in_step(source)] if source.fault else []
    if not count:
        click.echo("There is nothing to read. Add documents with `scrubjay knowledge add`.")
    if faults:
        raise Malformed(" ".join(faults))


@knowledge.command("list")
@click.option("--server", metavar="ID", help="Only this server's.")
def list_documents(server: str | None) -> None:
    """List the documents of each server, and when each site and repository was last read."""
    rows, kept = [], []
    with open_services() as services:
        for name in _servers(services, server):
            sync = Sync(services, name)
            rows += [
                (name, file, count, first.page) for file, (first, count) in sync.library.documents().items()
            ]
            kept += [each for each in sync.sources() if each.kind != "folder"]
    empty = "No server has documents here. Add some with `scrubjay knowledge add`."
    click.echo(table(["Server", "File", "Passages", "Link"], rows, right=[2]) if rows else empty)
    if kept:
        states = [
            (e.server, e.address, _time(e.synced), f"Failed. {e.fault}" if e.fault else "OK") for e in kept
        ]
        click.echo("\n" + table(["Server", "Source", "Last in step", "State"], states))


@knowledge.command()
@click.argument("given", metavar="[PATH_OR_URL]", required=False)
@click.option("--server", metavar="ID", help="Needed when several servers have it.")
@click.option("--all", "everything", is_flag=True, help="Remove all of the server's documents.")
def remove(given: str | None, server: str | None, everything: bool) -> None:
    """Remove a source, a folder or a file, by the path or the link that `list` shows.

    It need not exist any more. A sync does not bring it back, but adding its source again does.
    """
    if bool(given) == everything or (everything and not server):
        raise click.UsageError("Give a PATH, or --all with --server ID.")
    address = _located(given)[0] if given else ""

    def chosen_in(sync: Sync) -> dict[Source, set[str] | None]:
        """Return the files that are meant of each source, or None for all of it."""
        chosen: dict[Source, set[str] | None] = {}
        documents = [each.first for each in sync.library.documents().values()]
        sources = sync.sources()
        is_exact = any(each.address == address for each in sources)
        for source in sources:
            # A repository may be named without its #BRANCH:FOLDER, unless it was also added so.
            is_named = (
                not is_exact and source.kind == "repository" and source.address.startswith(f"{address}#")
            )
            own = (each for each in documents if each.source == source.address)
            if everything or is_named or is_under(source.address, address):
                chosen[source] = None
            elif files := {each.file for each in own if is_under(each.file, address) or given == each.page}:
                chosen[source] = files
        return chosen

    with open_services() as services:
        found = {name: chosen_in(Sync(services, name)) for name in _servers(services, server)}
        match [name for name in found if found[name]]:
            case []:
                raise Malformed(
                    "No such document was added. `scrubjay knowledge list` shows those that were."
                )
            case [name]:
                count = sum(Sync(services, name).remove(*each) for each in found[name].items())
                click.echo(f"Files removed from {name}: {count:,}.")
            case several:
                raise Malformed(f"Several servers have that: {', '.join(several)}. Choose one with --server.")


def _with_earlier_options(new: Source, earlier: list[Source], path: Path | None) -> Source:
    """Fill in the options that were not given, from the same source or from the folder that it lies in."""
    same = (each for each in earlier if each.address.rstrip("/") == new.address.rstrip("/"))
    around = (each for each in reversed(earlier) if path and is_under(new.address, each.address))
    if not (old := next(same, None) or next(around, None)):
        return new
    given = new.model_dump(exclude_defaults=True, exclude={"server", "address"})
    if new.base_url:
        given |= new.model_dump(include=set(_LINK_OPTIONS))
    within = new.address.removeprefix(old.address).strip("/")
    is_covered = path and not old.leaves_out(within) and (path.is_dir() or is_document(within))
    if not within or (is_covered and not given):
        removed = tuple(file for file in old.removed if within and not is_under(file, new.address))
        return old.model_copy(update=given | {"removed": removed})
    folder = within if path and path.is_dir() else within.rpartition("/")[0]
    base_url = old.base_url and f"{old.base_url.rstrip('/')}/{quote(folder)}"
    return new.model_copy(update=old.model_dump(include=set(_LINK_OPTIONS)) | {"base_url": base_url} | given)


def _read(services: Services, sync: Sync, source: Source, path: Path | None = None) -> Source:
    hidden = not sys.stderr.isatty()
    with click.progressbar(repeat(0), label="Reading", show_pos=True, file=sys.stderr, hidden=hidden) as bar:
        sync.outcome.on_file = lambda: bar.update(1)
        source = sync.read(source, path)
    # Screened for secrets now, so that no worker has to read every document at its start.
    screen_knowledge(services)
    for file, trouble in sync.outcome.troubles.items():
        click.echo(one_line(f"{file}: {trouble}."), err=True)
    return source


def _report(sync: Sync, source: Source, prepares: bool = True) -> None:
    counts = sorted((+sync.outcome.counts).items(), key=lambda each: each[0].startswith("of "))
    words = ", ".join(f"{count:,} {name}" for name, count in counts) or "none read"
    click.echo(f"{'Pages' if source.kind == 'site' else 'Files'}: {words}.")
    if prepares and not sync.library.prepare(FOR_EVER):
        click.echo("Some passages are found by words alone until the embeddings model answers.", err=True)


def _not_in_step(source: Source) -> str:
    return f"Not all of {source.address} was read, so nothing of it was removed. {source.fault}"


def _time(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M} UTC" if seconds else "never"


def _servers(services: Services, server: str | None) -> list[str]:
    if server is not None:
        return [server_named(server)]
    with_sources = {each.server for each in SOURCES.at(services.store).read().sources}
    return sorted({*KNOWLEDGE.keys(services.store), *with_sources})


def _located(given: str) -> tuple[str, Path | None]:
    """Return a source's address as it is stored, and its path if it is a file or a folder."""
    text = given.strip().strip("\"'<>")
    if re.match(r"git@[\w.-]+:|(git|ssh|git\+ssh)://", text):
        raise Malformed("A repository is read over https. Give that address, or clone it and add the folder.")
    if not is_address(text):
        path = Path(given).expanduser().resolve()
        is_bare_repository = path.suffix == ".git" and (path / "HEAD").is_file()
        return (path.as_uri(), None) if is_bare_repository else (as_text(path), path)
    if not re.fullmatch(
        r"(?i)((git\+)?https?://[^\s/@#?\[]+|(git\+)?https?://\[[\da-f:]+\](:\d+)?|file://)(/\S*)?", text
    ):
        raise Malformed("Give an https:// or http:// address with no space or password in it.")
    if folder := re.fullmatch(r"(https://git(?:hub|lab)\.com/[^/]+/[^/]+)(?:/-)?/tree/([^/]+)/?(.*)", text):
        return "{}#{}:{}".format(*folder.groups()), None
    return text, None


def _checked_url(given: str) -> str:
    url = given.strip().strip("\"'<>")
    if url and not re.fullmatch(r"(?i)https?://[^\s/@#?]+[^\s#?]*", url):
        raise Malformed(
            "--base-url needs an https:// or http:// address with no space, ?, # or password in it."
        )
    return url
