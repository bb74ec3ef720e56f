"""What it costs to append a channel's past, page by page, and what a turn then reads of the log."""

import tempfile
import time
from datetime import UTC, datetime, timedelta
from itertools import islice
from typing import Any

from scrubjay.core.layout import Folder, log_path
from scrubjay.memory.history.backfill import BATCH_SIZE
from scrubjay.memory.history.log import ChannelLog
from scrubjay.storage.folder import FolderStore
from scrubjay.storage.journal import timestamp

SIZES = (10_000, 100_000, 400_000)
CONTEXT_LINES = 120
CHANNEL = Folder("C1")
NOW = datetime.now(UTC)


class CountingStore(FolderStore):
    bytes_read = 0

    def read_range(self, path: str, start: int, end: int) -> bytes:
        self.bytes_read += end - start
        return super().read_range(path, start, end)


def line(number: int) -> dict[str, Any]:
    said = {"date": timestamp(NOW - timedelta(minutes=2 * number)), "ts": str(number), "user": "U1"}
    return said | {"userName": "ada", "text": "some ordinary words about a database " * 2, "attachments": []}


def main() -> None:
    print("| Lines | Log, MiB | CPU to append them, s | A turn reads, KiB |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as workspace:
        store, started = CountingStore(workspace), time.process_time()
        for end in range(BATCH_SIZE, SIZES[-1] + 1, BATCH_SIZE):
            with ChannelLog(store, CHANNEL) as log:
                log.add(log.lacking([line(end - back) for back in range(BATCH_SIZE)]))
            if end in SIZES:
                seconds, store.bytes_read = time.process_time() - started, 0
                latest = list(islice(ChannelLog(store, CHANNEL).recent(), CONTEXT_LINES))
                assert latest[0].ts == "1"
                size = store.stat(log_path(CHANNEL)).size
                print(f"| {end:,} | {size >> 20} | {seconds:.1f} | {store.bytes_read >> 10} |")


if __name__ == "__main__":
    main()
