"""Reads JSON of any size, one value at a time."""

import io
import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import ijson

from scrubjay.importing.files import BadExport, File
from scrubjay.text.json_text import MAX_NESTING

MAX_VALUE_BYTES = 32 * 2**20
_STEPS = {"start_map": 1, "start_array": 1, "end_map": -1, "end_array": -1}
_AGAIN = "Export it again, or use the file as it was exported."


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
    """Its first characters, to tell what kind of file it is."""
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
