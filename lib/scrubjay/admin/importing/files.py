"""Reads an export's files, from a zip or a folder, one JSON value at a time. Nothing is unpacked to disk."""

import io
import json
import unicodedata
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from io import FileIO
from pathlib import Path, PurePosixPath
from typing import IO, Any, NamedTuple
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

import ijson

from scrubjay.core.chat import Message, Place
from scrubjay.core.errors import ScrubjayError
from scrubjay.core.json_text import MAX_NESTING, Json

MAX_UNPACKED_BYTES = 32 * 2**30
"""Limit (Imports): The JSON in a zip may unpack to {} GiB, and beyond {ANY_RATIO_BYTES} MiB to at most
{MAX_RATIO} times the zip's size. A folder has no limit. Past it, the zip is refused before any of it is read.
"""
MAX_RATIO = 300
"""How many times its own size a zip may unpack to. Deflate can reach about 1,000."""
ANY_RATIO_BYTES = 64 * 2**20
MAX_VALUE_BYTES = 32 * 2**20
"""Limit (Imports): One imported message may have {} MiB. Past it, the import is refused, with the reason."""
_STEPS = {"start_map": 1, "start_array": 1, "end_map": -1, "end_array": -1}
_AGAIN = "Export it again, or use the file as it was exported."
_UNPACK = "Unpack it yourself, and give the folder."
_DAMAGED = "Download or copy it again."


class BadExport(ScrubjayError):
    """The export cannot be read, so nothing of it is imported."""


class MayNamePrivateChannel(Exception):
    """A message is left out, since the exporter may have written a private channel's name into it."""


class File(NamedTuple):
    path: PurePosixPath
    """The path within the export. It is only compared and shown, and never names anything that is written."""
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


class Part(NamedTuple):
    """One file of a channel's messages."""

    place: Place
    file: File
    key: str
    """Where in the file they are listed. Empty if the file is the list."""
    read: Callable[[Json], Message | None]
    """Gives None for a notice, and raises one of SHAPE_ERRORS for what is malformed."""
    is_private: bool
    """The export says that only those who were let in can read it."""
    is_direct: bool
    """It is a DM or a group DM."""
    has_bot: bool | None = None
    """Whether the bot is a member, where the export lists the members."""


class Export(NamedTuple):
    parts: list[Part]
    unread: list[File]
    """Files that may hold messages, but of no channel that could be told."""


def composed(name: str) -> str:
    """Normalise a file's name, in which macOS spells an accented letter as two characters."""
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


class _Utf8:
    """What the parser reads from. It holds a whole value in memory, so this limits a value's size."""

    def __init__(self, text: io.TextIOBase, file: File) -> None:
        self._text = text
        self._file = file
        self.since_value = 0

    def read(self, size: int) -> bytes:
        data = self._text.read(size).encode()
        self.since_value += len(data)
        if self.since_value > MAX_VALUE_BYTES:
            raise BadExport(
                f"{self._file.path} has an entry of over {MAX_VALUE_BYTES // 2**20} MiB, "
                f"which is the limit for one message. {_AGAIN}"
            )
        return data


def start_of(file: File) -> str:
    """The file's first characters, to tell what kind of file it is."""
    with _text_of(file, errors="replace") as text:
        return text.read(4096).lstrip()


def value_at(file: File, key: str) -> Any:
    """The value of a key of the outermost object, or None. The file is read only that far."""
    return next(_values(file, key), None)


def items_of(file: File, key: str = "") -> Iterator[Any]:
    """The items of the list under `key`, or of the list that the whole file is."""
    is_empty = True
    for item in _values(file, f"{key}.item".lstrip(".")):
        is_empty = False
        yield item
    if is_empty and value_at(file, key) != []:
        raise BadExport(f"{file.path} does not hold the list of {key or 'entries'} that it should. {_AGAIN}")


def _values(file: File, prefix: str) -> Iterator[Any]:
    try:
        with _text_of(file) as text:
            source = _Utf8(text, file)
            # Without `use_float`, a number with thousands of digits crashes the parser.
            events = _shallow(ijson.basic_parse(source, use_float=True), file)
            for value in ijson.items(ijson.parse(events), prefix):
                source.since_value = 0
                yield value
    except UnicodeError:
        raise BadExport(f"{file.path} is not Unicode text. Save it as UTF-8, or export it again.") from None
    except ijson.JSONError as error:
        # Its later lines quote the file, and it is bytes if that quotation cuts a character.
        words = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else str(error)
        cause = words.partition("\n")[0].rstrip(".")
        fault = f"is not valid JSON ({cause})"
        if "premature EOF" in cause:
            fault = "is cut short" if file.size else "is empty"
        raise BadExport(f"{file.path} {fault}. {_AGAIN}") from None


def _shallow(events: Iterator[tuple[str, Any]], file: File) -> Iterator[tuple[str, Any]]:
    """The parser's memory grows with the square of the depth."""
    depth = 0
    for event in events:
        if (depth := depth + _STEPS.get(event[0], 0)) > MAX_NESTING:
            raise BadExport(f"{file.path} is nested more than {MAX_NESTING} levels deep. {_AGAIN}")
        yield event


@contextmanager
def _text_of(file: File, errors: str = "strict") -> Iterator[io.TextIOBase]:
    with file.open() as stream:
        encoding = json.detect_encoding(stream.read(4))
        stream.seek(0)
        yield io.TextIOWrapper(stream, encoding, errors)
