"""Which files there are, asked once. A bucket bills each listing as it does a write."""

from concurrent.futures import ThreadPoolExecutor

from scrubjay.storage.store import Stat, Store, listed


class Listing:
    """The whole workspace as it is now. It is fetched in the background, and a failure meets each reader."""

    def __init__(self, store: Store) -> None:
        pool = ThreadPoolExecutor(1, "listing")
        self._stats = pool.submit(store.find, "**")
        pool.shutdown(wait=False)

    def stat(self, path: str) -> Stat | None:
        return self._stats.result().get(path)

    def list(self, folder: str) -> list[str]:
        start = f"{folder}/" if folder else ""
        return listed(folder, (path for path in self._stats.result() if path.startswith(start)))
