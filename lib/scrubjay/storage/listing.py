"""One listing that answers many questions about files. A bucket bills each listing as it does a write."""

from concurrent.futures import ThreadPoolExecutor

from scrubjay.storage.store import Stat, Store, listed


class Listing:
    """The whole workspace, listed in the background. If that fails, every method raises the error."""

    def __init__(self, store: Store) -> None:
        pool = ThreadPoolExecutor(1, "listing")
        self._stats = pool.submit(store.find, "**")
        pool.shutdown(wait=False)

    def stat(self, path: str) -> Stat | None:
        return self._stats.result().get(path)

    def list(self, folder: str) -> list[str]:
        start = f"{folder}/" if folder else ""
        return listed(folder, (path for path in self._stats.result() if path.startswith(start)))
