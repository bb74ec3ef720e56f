"""What a workspace needs from the place that keeps its files."""

from collections.abc import Iterable
from typing import BinaryIO, NamedTuple, Protocol

from scrubjay.core.errors import Malformed, ScrubjayError

ABSENT = "0"
"""The version of a file that does not exist."""
DRAFTS = ".state/drafts"
"""The folder of writes in progress. A killed process may leave one behind."""
MAX_NAME_BYTES = 255
MAX_PATH_BYTES = 800
"""This leaves room for a prefix within the 1,024 bytes of an object's name.

Limit (Jobs and storage): A path in the workspace may have {} bytes, and each name in it {MAX_NAME_BYTES}.
Past it, it is refused.
"""


class StoreError(ScrubjayError):
    """The store could not be reached, or refused. A write may still have happened."""


class Conflict(Exception):
    """The file is not at the expected version."""


class Stored(NamedTuple):
    data: bytes
    version: str


class Stat(NamedTuple):
    size: int
    version: str
    modified: float
    """Unix time, by the store's clock."""


class Files(Protocol):
    """The part of a Store that one listing can stand in for."""

    def stat(self, path: str) -> Stat | None: ...

    def list(self, folder: str) -> list[str]: ...


class Store(Protocol):
    """Files by relative path. Each call is atomic, and every process sees it at once."""

    @property
    def write_interval(self) -> float:
        """The seconds that must pass between two writes to one file."""

    def read(self, path: str) -> Stored | None: ...

    def read_range(self, path: str, start: int, end: int) -> bytes:
        """The bytes from `start` up to `end`, or as many of them as exist."""

    def stat(self, path: str) -> Stat | None: ...

    def write(self, path: str, data: bytes, *, expect: str | None = None) -> str:
        """Replace the file, waiting out `write_interval` if need be, and return its new version.

        A store that can lose a reply may report success when the file already holds exactly `data`.
        A writer that needs to be the only winner puts something unique in `data`.
        """

    def upload(self, path: str, source: BinaryIO, *, expect: str | None = None) -> None:
        """Replace the file with the whole of a seekable `source`, without holding it in memory.

        With `expect`, a lost reply may raise Conflict although the file was replaced.
        """

    def append(self, path: str, data: bytes, *, expect: str) -> None:
        """Add to the end of the file, without waiting.

        Raises Conflict if the version differs, if the file was written too recently, or if the
        outcome is unknown. The caller looks at the file's end before it tries again.
        """

    def delete(self, path: str, *, expect: str | None = None) -> None:
        """Remove the file. One that is already gone is no error."""

    def find(self, pattern: str) -> dict[str, Stat]:
        """The files whose paths fit the pattern, in one call.

        Its one `*` stands for part of one name. In its place, a leading `**` stands for any folders.
        """

    def list(self, folder: str) -> list[str]:
        """The sorted paths of all files below `folder`, or in the whole store when it is empty.

        Drafts are left out unless `folder` is DRAFTS itself.
        """


def checked(path: str) -> str:
    """Refuse a path that could name something outside the workspace."""
    if "\\" in path or not path.isprintable() or {"", ".", ".."} & set(path.split("/")):
        raise Malformed(f"{path!r} is not a path within the workspace.")
    if len(path.encode()) > MAX_PATH_BYTES or max(map(len, path.encode().split(b"/"))) > MAX_NAME_BYTES:
        raise Malformed(
            f"{path[:40]!r}... is too long: a name may have {MAX_NAME_BYTES} bytes, a path {MAX_PATH_BYTES}."
        )
    return path


def listed(folder: str, paths: Iterable[str]) -> list[str]:
    return sorted(path for path in paths if folder == DRAFTS or not path.startswith(f"{DRAFTS}/"))


def fits(path: str, pattern: str) -> bool:
    if pattern.startswith("**"):
        return path.endswith(pattern.removeprefix("**"))
    start, _, end = pattern.partition("*")
    is_within = len(path) > len(start + end) and path.startswith(start) and path.endswith(end)
    return is_within and "/" not in path[len(start) : len(path) - len(end)]
