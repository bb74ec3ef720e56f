"""What reading a document costs, and a full worker's memory when every job has a large or hostile file."""

import os
import resource
import tempfile
import threading
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

import psutil

import scrubjay.app.runtime  # noqa: F401  # So that this process weighs what a worker does.
from benchmarks.rounds import report_limit
from scrubjay.core.chat import Attachment, Message, Person, now
from scrubjay.documents import ATTACHED, KNOWLEDGE, Unreadable, isolation, read_document
from scrubjay.memory.history.attachments import read_for_model, save_attachments
from scrubjay.storage.folder import FolderStore
from tests.documents.samples import docx, docx_bomb, paragraph, pdf, pdf_bomb, written

MIB = 2**20
JOBS = 16
LINE = "the quick brown fox jumps over the lazy dog again and again today"
CASES = {
    "10 pages.pdf": (ATTACHED, lambda: pdf(*[written(*[LINE] * 50)] * 10)),
    "500 pages.docx": (ATTACHED, lambda: docx(*[paragraph(LINE)] * 25_000)),
    "5 MB.html": (ATTACHED, lambda: f"<p>{LINE}".encode() * 73_000),
    "25 MB.log": (ATTACHED, lambda: "👍".encode() + f"{LINE}\n".encode() * 380_000),
    "1 GiB bomb.pdf": (ATTACHED, lambda: pdf_bomb(1024)),
    "1 GiB bomb.docx": (ATTACHED, lambda: docx_bomb(1024)),
    "100,000 deep.html": (ATTACHED, lambda: b"<div>" * 100_000),
    "slow.pdf": (ATTACHED, lambda: pdf(*[zlib.compress(b"q Q " * 10**7)] * 100, packed=True)),
    "2,000 pages.pdf": (KNOWLEDGE, lambda: pdf(*[written(*[LINE] * 50)] * 2000)),
    "20 MB.md": (KNOWLEDGE, lambda: f"{LINE}\n".encode() * 303_000),
}


@contextmanager
def peaks(temporary):
    """The most memory of a reader, and of this process with its readers and its temporary files."""
    peak, done, worker = SimpleNamespace(reader=0, whole=0), threading.Event(), psutil.Process()

    def watch():
        while not done.wait(0.005):
            with suppress(psutil.Error, OSError):
                reader = sum(c.memory_info().rss for c in worker.children() if "-P" in c.cmdline())
                files = sum(
                    f.stat().st_size for f in Path("/proc/self/fd").iterdir() if temporary in str(f.resolve())
                )
                peak.reader = max(peak.reader, reader)
                peak.whole = max(peak.whole, reader + files + worker.memory_info().rss)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield peak
    finally:
        done.set()
        watcher.join()


def download(file):
    with Path(file.url).open("rb") as source:
        yield from iter(lambda: source.read(65_536), b"")


def job(store, number, path):
    file = Attachment(name=path.name, url=str(path), size=path.stat().st_size)
    message = Message(
        ts=str(number), date=now(), author=Person(id="U1", name="a"), text="", attachments=[file]
    )
    saved = save_attachments(store, SimpleNamespace(download=download), "C1", message)
    read_for_model(store, saved.attachments[0])


def main():
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as tempfile.tempdir:
        for name, (_, make) in CASES.items():
            Path(folder, name).write_bytes(make())
        store, paths = FolderStore(Path(folder, "workspace")), ["25 MB.log"] * 3 + ["1 GiB bomb.pdf"]
        resource.setrlimit(resource.RLIMIT_DATA, (512 * MIB, resource.RLIM_INFINITY))
        with peaks(tempfile.tempdir) as peak, ThreadPoolExecutor(JOBS) as pool:
            list(pool.map(lambda n: job(store, n, Path(folder, paths[n % 4])), range(JOBS)))
        report_limit(f"{JOBS} jobs at once, with readers and temporary files", peak.whole / MIB, "MiB", 512)
        for name, (limits, _) in CASES.items():
            started, processor = time.monotonic(), sum(os.times()[2:4])
            with peaks(tempfile.tempdir) as peak:
                try:
                    result = (
                        "cut"
                        if read_document(Path(folder, name).read_bytes(), name, limits).is_cut
                        else "whole"
                    )
                except Unreadable as reason:
                    result = reason
                isolation.end_idle_child()
            seconds = (
                f"{time.monotonic() - started:.1f} s, {sum(os.times()[2:4]) - processor:.1f} s of processor"
            )
            print(f"{name}: {seconds}, {peak.reader // MIB} MiB, {result}")


if __name__ == "__main__":
    main()
