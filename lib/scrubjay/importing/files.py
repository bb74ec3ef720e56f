"""The files of an export, whether it is a zip, a folder or one file. Nothing is unpacked to disk."""

import unicodedata
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from io import FileIO
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

from scrubjay.errors import ScrubjayError

MAX_UNPACKED_BYTES = 32 * 2**30
MAX_RATIO = 300
"""How many times its own size a zip may unpack to. Deflate can reach about 1,000."""
ANY_RATIO_BYTES = 64 * 2**20
_UNPACK = "Unpack it yourself, and give the folder."
_DAMAGED = "Download or copy it again."


class BadExport(ScrubjayError):
    """The export cannot be read, so nothing of it is imported."""


class File(NamedTuple):
    path: PurePosixPath
    """Within the export. It is only compared and shown, and never names anything that is written."""
    size: int
    opener: Callable[[], IO[bytes]]

    @property
    def is_json(self) -> bool:
        return self.path.suffix.lower() == ".json"

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        try:
            with self.opener() as stream:
                yield stream
        except (BadZipFile, zlib.error, EOFError):
            raise BadExport(f"The zip is damaged at {self.path}. {_DAMAGED}") from None
        except OSError as error:
            raise BadExport(f"{self.path} cannot be read ({error.strerror}).") from None


def composed(name: str) -> str:
    """macOS spells an accented letter in a file's name as two characters."""
    return unicodedata.normalize("NFC", name)


@contextmanager
def open_export(path: Path) -> Iterator[list[File]]:
    try:
        archive = _zip_at(path) if path.is_file() else None
        files = _members(archive, path) if archive else _on_disk(path)
    except OSError as error:
        raise BadExport(f"{error.filename or path} cannot be read ({error.strerror}).") from None
    try:
        yield sorted((file for file in files if not _is_litter(file.path)), key=lambda file: file.path)
    finally:
        if archive:
            archive.close()


def _is_litter(path: PurePosixPath) -> bool:
    return "__MACOSX" in path.parts or path.name.startswith(("._", ".DS_Store"))


def _on_disk(path: Path) -> list[File]:
    if not (path.is_dir() or path.is_file()):
        raise BadExport(f"{path} is not a file or a folder. Save the export first, and give its path.")
    top, found = (path, path.rglob("*")) if path.is_dir() else (path.parent, iter([path]))
    return [
        File(_named(each.relative_to(top).as_posix()), each.stat().st_size, partial(FileIO, each))
        for each in found
        if each.is_file()
    ]


def _zip_at(path: Path) -> ZipFile | None:
    with path.open("rb") as stream:
        if stream.read(2) != b"PK":
            return None
    try:
        # Slack writes names in UTF-8 without setting the flag that says so.
        return ZipFile(path, metadata_encoding="utf-8")
    except UnicodeDecodeError:
        raise BadExport(f"The names in {path.name} are not in UTF-8. {_UNPACK}") from None
    except (BadZipFile, NotImplementedError):
        raise BadExport(f"{path.name} is a zip that is cut short or damaged. {_DAMAGED}") from None


def _members(archive: ZipFile, path: Path) -> list[File]:
    members = [member for member in archive.infolist() if not member.is_dir()]
    for member in members:
        _require_readable(member, path.name)
    files = [File(_named(each.filename), each.file_size, partial(_open, archive, each)) for each in members]
    # zipfile reads no further than the size that a member declares.
    unpacked = sum(file.size for file in files if file.is_json)
    if unpacked > min(MAX_UNPACKED_BYTES, max(ANY_RATIO_BYTES, MAX_RATIO * path.stat().st_size)):
        raise BadExport(
            f"{path.name} would unpack to {unpacked // 2**20:,} MiB of JSON. The limit is "
            f"{MAX_UNPACKED_BYTES // 2**30} GiB, and {MAX_RATIO} times the zip's own size. "
            "If you trust it, unpack it yourself and give the folder."
        )
    return files


def _open(archive: ZipFile, member: ZipInfo) -> IO[bytes]:
    try:
        return archive.open(member)
    except (NotImplementedError, ValueError) as error:
        # What a damaged header raises, in its flags or its name.
        raise BadZipFile from error


def _require_readable(member: ZipInfo, name: str) -> None:
    if member.flag_bits & 1:
        raise BadExport(f"{name} is encrypted. Unpack it with its password, and give the folder.")
    # With the other methods, one read may inflate without bound.
    if member.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
        raise BadExport(f"{name} is compressed by another method than Deflate. {_UNPACK}")


def _named(name: str) -> PurePosixPath:
    # Windows PowerShell zips with backslashes.
    return PurePosixPath(composed(name).replace("\\", "/"))
