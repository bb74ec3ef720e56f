"""Changes to `settings.json` by dotted key, which leave the rest of the file's content alone."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import reduce
from typing import Any

import click

from scrubjay.cli import mistakes
from scrubjay.cli.display import one_line
from scrubjay.errors import ConfigError
from scrubjay.installation import manual_page
from scrubjay.settings import (
    EVERY_PLACE,
    PATH,
    Server,
    Settings,
    access_list_meant_by,
    parse_settings,
    read_document,
)
from scrubjay.storage.records import retry_conflicts
from scrubjay.storage.store import ABSENT, Store
from scrubjay.text import commented_json
from scrubjay.text.json_text import Json
from scrubjay.text.spelling import closest, plain_key

KeyPath = tuple[str, ...]
_INSTRUCTIONS, _SERVERS = "instructions", "servers"
_ID = re.compile(r"\d+|[A-Z][A-Z\d]+")


def values_of(settings: Settings | Server, *, only_set: bool = False) -> Json:
    def plain_number(text: str) -> float:
        return int(number) if (number := float(text)).is_integer() else number

    dumped = settings.model_dump_json(by_alias=True, exclude_unset=only_set)
    return dict(json.loads(dumped, parse_float=plain_number))


def names_in_place_of_ids(settings: Settings) -> list[str]:
    """A warning for each key with an entry that cannot match. Only the playground's ids are words."""
    values, warnings = values_of(settings), []
    for path in *key_paths(), *((_SERVERS, server, "admins") for server in settings.servers):
        entries = value_at(values, path)
        if path == (_INSTRUCTIONS,):
            entries.pop(EVERY_PLACE, None)
        is_list_of_ids = isinstance(entries, list) and path not in (("memberRole",), ("fetchHosts",))
        holds_ids = is_list_of_ids or path in ((_INSTRUCTIONS,), (_SERVERS,))
        if holds_ids and (names := [each for each in entries if not _ID.fullmatch(each)]):
            entry = mistakes.described(names[0]) or repr(names[0][:60])
            warnings.append(
                f"{'.'.join(path)} has {entry}, which matches nothing on Discord or Slack. "
                f"Use an id, not a name: {manual_page('settings')} says where to find it."
            )
    return warnings


def key_paths() -> Iterator[KeyPath]:
    for key, default in values_of(Settings()).items():
        yield (key,)
        if isinstance(default, dict):
            yield from ((key, inner) for inner in default)


def resolve(key: str) -> KeyPath:
    """The file's spelling of a key as someone typed it."""
    head, _, place = key.partition(".")
    if plain_key(head) == _INSTRUCTIONS and place.strip():
        return _INSTRUCTIONS, _place(place)
    paths = list(key_paths())
    if plain_key(head) == _SERVERS and place.strip():
        place, _, own = place.partition(".")
        server = _SERVERS, _place(place)
        key, paths = (
            ".".join(filter(None, [*server, own])),
            [server, *((*server, k) for k in values_of(Server()))],
        )
    known = {plain_key(".".join(path)): path for path in paths}
    if path := known.get(plain_key(key)):
        return path
    meant = access_list_meant_by(key) or closest(key, map(".".join, paths))
    advice = f"Did you mean {meant}?" if meant else "`scrubjay settings` shows them all."
    raise ConfigError(f"There is no setting {key[:60]!r}. {advice}")


def _place(typed: str) -> str:
    [place] = parse_settings(json.dumps({_INSTRUCTIONS: {typed.strip("\"'"): ""}}).encode())[0].instructions
    return place


def default_at(path: KeyPath) -> Any:
    if path[0] == _SERVERS and path[1:]:
        return value_at(values_of(Server()), path[2:])
    return value_at(values_of(Settings()), path)


def value_at(values: Json, path: KeyPath) -> Any:
    if path[:1] == (_SERVERS,) and path[1:] and path[1] not in values[_SERVERS]:
        return default_at(path)
    return reduce(lambda section, key: section.get(key, ""), path, values)


def read_value(path: KeyPath, words: Sequence[str]) -> Any:
    """What was typed, checked and in the form that the file should hold."""
    default = default_at(path)
    value: Any = " ".join(words)
    if not isinstance(default, str):
        value = list(words) if len(words) > 1 else _typed(words[0].strip(), isinstance(default, list))
    elif value.startswith('"'):
        value = _typed(value, False)
    try:
        settings, warnings = _parsed_alone(path, value)
        if warnings:
            raise ConfigError(warnings[0])
    except ConfigError as error:
        fault = str(error).removeprefix(f"{PATH} has ").removesuffix(" Correct it or remove it.")
        raise ConfigError(f"Nothing was changed, because of {fault}") from None
    return value_at(values_of(settings, only_set=value is not None), path)


def admins_in(path: KeyPath, value: Any) -> list[str]:
    settings, _ = _parsed_alone(path, value)
    return [*settings.admins, *(each for own in settings.servers.values() for each in own.admins)]


def _parsed_alone(path: KeyPath, value: Any) -> tuple[Settings, list[str]]:
    return parse_settings(json.dumps(reduce(lambda inner, key: {key: inner}, reversed(path), value)).encode())


def _typed(text: str, is_list: bool) -> Any:
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    if text.startswith(("[", "{")):
        raise ConfigError(
            "Nothing was changed, because the value is not valid JSON. "
            """Put it in single quotes, as in '["a", "b"]'."""
        )
    return [] if is_list and not text else text


def put(document: Json, path: KeyPath, value: Any) -> None:
    key, *spares = _spellings(document, path[0]) or path[:1]
    if len(path) == 1:
        document[key] = value
        for spare in spares:
            del document[spare]
        return
    if document.get(key) is None:
        document[key] = {}
    if not isinstance(document[key], dict):
        raise ConfigError(f"{path[0]} in {PATH} is not an object. Run `scrubjay settings unset {path[0]}`.")
    put(document[key], path[1:], value)


def remove(document: Json, key: str) -> bool:
    """Also takes a key that means nothing, so that a misspelt one can go."""
    head, _, rest = key.partition(".")
    found = _spellings(document, key)
    for spelling in found:
        del document[spelling]
    sections = [document[spelling] for spelling in _spellings(document, head)] if rest else []
    return bool(found) or any(remove(section, rest) for section in sections if isinstance(section, dict))


@retry_conflicts
def edit_settings(store: Store, change: Callable[[Json], object]) -> bytes:
    """Returns the file as it is afterwards. `change` runs again if another writer gets in between."""
    data, version = store.read(PATH) or (b"", ABSENT)
    change(document := read_document(data))
    if json.dumps(document) != json.dumps(read_document(data)):
        before = commented_json.text_of(data)
        after = commented_json.rewritten(before, document)
        store.write(PATH, data := after.encode(errors="backslashreplace"), expect=version)
        for comment in Counter(commented_json.comments(before)) - Counter(commented_json.comments(after)):
            click.echo(f"Warning: This comment went with the old value: {one_line(comment)}", err=True)
    return data


def _spellings(document: Json, key: str) -> list[str]:
    return [each for each in document if plain_key(each) == plain_key(key)]
