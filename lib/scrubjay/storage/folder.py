"""A workspace in a local folder, which several processes may share."""

import fcntl
import io
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from stat import S_ISREG
from typing import BinaryIO

from scrubjay.storage.store import ABSENT, DRAFTS, Conflict, Stat, Stored, StoreError, checked, fits, listed

_NO_SUCH_FILE = (FileNotFoundError, IsADirectoryError, NotADirectoryError)


class FolderStore:
    write_interval = 0.0

    def __init__(self, root: str | Path) -> None:
        self.root = Path(root).expanduser().absolute()

    def read(self, path: str) -> Stored | None:
        with self._locked(), suppress(*_NO_SUCH_FILE), self._file(path).open("rb") as file:
            return Stored(file.read(), _version(os.fstat(file.fileno())))
        return None

    def read_range(self, path: str, start: int, end: int) -> bytes:
        with self._explained(), suppress(*_NO_SUCH_FILE), self._file(path).open("rb") as file:
            file.seek(start)
            return file.read(max(0, end - start))
        return b""

    def stat(self, path: str) -> Stat | None:
        with self._locked():
            return self._stat(path)

    def write(self, path: str, data: bytes, *, expect: str | None = None) -> str:
        return self._replace(path, io.BytesIO(data), expect)

    def upload(self, path: str, source: BinaryIO, *, expect: str | None = None) -> None:
        source.seek(0)
        self._replace(path, source, expect)

    def append(self, path: str, data: bytes, *, expect: str) -> None:
        target = self._file(path)
        with self._explained(), ExitStack() as stack:
            with self._locked():
                self._require(path, expect)
                target.parent.mkdir(parents=True, exist_ok=True)
                file = stack.enter_context(target.open("ab"))
                file.write(data)
                file.flush()
                _stamp(target)
            os.fsync(file.fileno())

    def delete(self, path: str, *, expect: str | None = None) -> None:
        with self._locked():
            if self._stat(path) is None:
                return
            self._require(path, expect)
            self._file(path).unlink()
            with suppress(OSError):
                for parent in Path(path).parents[:-1]:
                    (self.root / parent).rmdir()

    def find(self, pattern: str) -> dict[str, Stat]:
        if pattern.startswith("**"):
            with self._explained():
                every = *self.list(""), *self.list(DRAFTS)
                return {p: stat for p in every if fits(p, pattern) and (stat := self._stat(p))}
        start, _, end = checked(pattern).partition("*")
        parent, below = start[: start.rfind("/") + 1], "".join(end.partition("/")[1:])
        with self._locked(), suppress(*_NO_SUCH_FILE):
            paths = (f"{parent}{name}{below}" for name in os.listdir(f"{self.root}/{parent}"))  # noqa: PTH208
            stats = {path: _stat(f"{self.root}/{path}") for path in sorted(paths) if fits(path, pattern)}
            return {path: stat for path, stat in stats.items() if stat}
        return {}

    def list(self, folder: str) -> list[str]:
        top = self._file(folder) if folder else self.root
        paths = (
            f"{parent}/{name}".removeprefix(f"{self.root}/")
            for parent, _, names in os.walk(top, onerror=_raise_unless_gone)
            for name in names
        )
        with self._explained():
            return listed(folder, paths)

    def _replace(self, path: str, source: BinaryIO, expect: str | None) -> str:
        target = self._file(path)
        with self._explained(), self._draft(source) as draft, self._locked():
            self._require(path, expect)
            target.parent.mkdir(parents=True, exist_ok=True)
            _stamp(draft)
            draft.replace(target)
            return _version(target.stat())

    def _file(self, path: str) -> Path:
        return self.root / checked(path)

    def _stat(self, path: str) -> Stat | None:
        return _stat(str(self._file(path)))

    def _require(self, path: str, expect: str | None) -> None:
        stat = self._stat(path)
        if expect not in (None, stat.version if stat else ABSENT):
            raise Conflict(path)

    @contextmanager
    def _draft(self, source: BinaryIO) -> Iterator[Path]:
        draft = self.root / DRAFTS / os.urandom(12).hex()
        # Under the lock, because `delete` removes folders that it finds empty.
        with self._locked():
            draft.parent.mkdir(parents=True, exist_ok=True)
            draft.touch()
        try:
            with draft.open("wb") as file:
                shutil.copyfileobj(source, file)
                file.flush()
                os.fsync(file.fileno())
            yield draft
        finally:
            draft.unlink(missing_ok=True)

    @contextmanager
    def _locked(self) -> Iterator[None]:
        with self._explained():
            self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
            descriptor = os.open(self.root, os.O_RDONLY)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX)
                yield
            finally:
                os.close(descriptor)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StoreError(
                f"The workspace cannot be used ({error.strerror}). "
                "Point SCRUBJAY_WORKSPACE at a writable folder with free space."
            ) from error


def _stat(file: str) -> Stat | None:
    # Not through pathlib, which would take most of the time of a search over hundreds of logs.
    try:
        status = os.stat(file)  # noqa: PTH116
    except _NO_SUCH_FILE:
        return None
    return Stat(status.st_size, _version(status), status.st_mtime) if S_ISREG(status.st_mode) else None


def _raise_unless_gone(error: OSError) -> None:
    if not isinstance(error, _NO_SUCH_FILE):
        raise error


def _stamp(file: Path) -> None:
    """Set an exact modification time, or two writes could share a version, as inodes are reused."""
    os.utime(file, ns=(time.time_ns(),) * 2)


def _version(status: os.stat_result) -> str:
    return f"{status.st_ino}-{status.st_mtime_ns}-{status.st_size}"
