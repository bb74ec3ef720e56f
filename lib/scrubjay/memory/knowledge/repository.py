"""Reads the documents of a git repository's newest commit, a step at a time."""

from collections.abc import Callable, Collection
from functools import partial
from posixpath import normpath
from urllib.parse import quote, urlsplit

from scrubjay.core.layout import STATE
from scrubjay.documents import PUBLISHED, read_document
from scrubjay.documents.pages.git import MAX_DOWNLOAD_BYTES, Repository
from scrubjay.documents.pages.visitor import Unavailable
from scrubjay.memory.knowledge.changes import Changes, digest_of
from scrubjay.memory.knowledge.sources import FORGES, Progress, is_document

FILES_A_REQUEST = 100
"""Limit (Knowledge): One download asks for {} files, but a host that cannot filter sends the whole commit at
once. Past it, another download follows.
"""


def read_repository(
    changes: Changes, progress: Progress, allowed_hosts: Collection[str], is_over: Callable[[], bool]
) -> None:
    """Read the files that have changed, until the step `is_over`. Raises Unavailable."""
    source = changes.source
    url, _, choice = source.address.removeprefix("git+").partition("#")
    branch, _, folder = choice.partition(":")
    with Repository(url, branch, allowed_hosts) as repository:
        commit, branch = repository.newest()
        if (
            commit == progress.commit
            and not progress.waiting
            and len(changes.held) == progress.documents_before
        ):
            changes.outcome.counts["unchanged"] += len(changes.held)
            return
        everything, start = repository.files(commit), f"{folder.strip('/')}/".lstrip("/")
        # Someone may have committed a workspace, which holds private words.
        workspaces = tuple(
            each.partition(STATE)[0] for each in everything if each.endswith(f"{STATE}/format")
        )
        ids = {
            path.removeprefix(start): each
            for path, each in everything.items()
            if path.startswith(start) and not path.startswith(workspaces)
        }
        names = {path: f"{source.address}/{path}" for path in ids if is_document(path)}
        names = {p: name for p, name in names.items() if not (source.leaves_out(p) or name in source.removed)}
        if not names:
            raise Unavailable("The repository has no documents there.")
        if not source.base_url and (before_branch := FORGES.get(urlsplit(url).hostname or "")):
            base_url = f"{url.rstrip('/').removesuffix('.git')}/{before_branch}/{quote(f'{branch}/{start}')}"
            source = source.model_copy(update={"base_url": base_url})
        generator = source.generator(lambda name: normpath(start + name) in everything)

        def identity(path: str) -> tuple[str, str, str]:
            return names[path], source.link(path, generator), digest_of(ids[path].encode(), generator)

        if commit != progress.commit or not progress.waiting:
            progress.commit = commit
            progress.waiting = [path for path in names if not changes.has(*identity(path))]
            changes.outcome.counts["unchanged"] += len(names) - len(progress.waiting)
        # What is fetched stays in memory until the step ends.
        room = MAX_DOWNLOAD_BYTES
        progress.waiting = [path for path in progress.waiting if path in names]
        while batch := progress.waiting[:FILES_A_REQUEST]:
            for path, data in zip(batch, repository.contents([ids[path] for path in batch]), strict=True):
                read = partial(read_document, data, path, PUBLISHED)
                changes.update(*identity(path), read, generator=generator)
                progress.waiting.remove(path)
                room -= len(data)
                if progress.waiting and (room < 0 or is_over()):
                    return
        changes.drop(changes.held - set(names.values()))
        progress.documents_before = len(changes.held)
