"""What any search of a server reads first, whoever asks: its logs, their edits and its kept answers."""

import time
from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import Self

from scrubjay.core.chat import Channel
from scrubjay.core.layout import Folder, log_path, server_folders
from scrubjay.core.threads import in_thread
from scrubjay.memory.desk.kept import ByMessage
from scrubjay.memory.history.revisions import Overlay
from scrubjay.memory.search.corpus import Corpus
from scrubjay.memory.workspace import Workspace


class ServerLogs:
    """Reads each of them once, so make one for each use. With no `server`, it lists no logs."""

    def __init__(self, workspace: Workspace, here: Channel, server: str | None) -> None:
        self._workspace, self._here = workspace, here.folder
        self._pattern = server_folders(here.platform, server) if server else ""
        self.corpus: Callable[[], Corpus] = cache(self._list)
        self.revised: Callable[[], Mapping[Folder, Overlay]] = cache(
            partial(workspace.overlays.of, self._pattern)
        )
        self.kept: Callable[[], ByMessage] = cache(partial(workspace.kept_answers.by_message, here.server))

    def prefetch(self) -> Self:
        """Begin the reads and update the index, side by side, since each takes several calls in a row."""

        def update_index() -> None:
            is_alone = (self.corpus().listing or {}).keys() <= {log_path(self._here)}
            self._workspace.search.index(self.corpus_of(self._here) if is_alone else self.corpus()).update()

        self.corpus, self.revised = in_thread(self.corpus).result, in_thread(self.revised).result
        self.kept = in_thread(self.kept).result
        in_thread(update_index)
        return self

    def corpus_of(self, folder: Folder) -> Corpus:
        """Name one channel's log, with its size if the server's listing has that."""
        corpus, server = Corpus.of_channel(folder), self.corpus()
        stat = (server.listing or {}).get(corpus.pattern)
        return corpus._replace(listing={corpus.pattern: stat}, listed_at=server.listed_at) if stat else corpus

    def _list(self) -> Corpus:
        corpus, began = Corpus.of_server(self._pattern), time.monotonic()
        listing = self._workspace.store.find(corpus.pattern) if self._pattern else {}
        return corpus._replace(listing=listing, listed_at=began)
