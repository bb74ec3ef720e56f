"""`scrubjay settings`, and edits to `settings.json` by dotted key that leave the rest of the file alone."""

import json
import re
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import reduce
from typing import Any, BinaryIO

import click

from scrubjay.admin.cli import mistakes
from scrubjay.admin.cli.display import server_named, warn
from scrubjay.admin.cli.environment import has_workspace, open_runtime
from scrubjay.admin.playground.terminal import harmless
from scrubjay.admin.playground.world import PEOPLE
from scrubjay.app.runtime import Runtime
from scrubjay.core.errors import ConfigError
from scrubjay.core.installation import manual_page
from scrubjay.core.json_text import Json
from scrubjay.documents.document import Unreadable
from scrubjay.memory import workspace_memory
from scrubjay.rules.settings import (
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
from scrubjay.text.spelling import closest, plain_key

MAX_FILE_BYTES = 16 * 1024 * 1024
"""Room for an avatar as a data: URI.

Limit (Jobs and storage): A file for `scrubjay settings` may have {} MiB. Past it, it is refused, with the
reason.
"""
_name = click.argument("name", type=click.Choice([PATH, workspace_memory.PATH], case_sensitive=False))
_server = click.option("--server", metavar="ID", help="For memory.md: this server's own.")
KeyPath = tuple[str, ...]
_INSTRUCTIONS, _SERVERS = "instructions", "servers"
_ID = re.compile(r"\d+|[A-Z][A-Z\d]+")
_USER_ID = re.compile(r"\d{1,20}|[UW]((?=[A-Z]*\d)[A-Z\d]+|[A-Z]{8,})", re.ASCII)
_WHERE = (
    "In Discord, turn on Developer Mode, right-click the person and choose Copy User ID. "
    "In Slack, choose Copy member ID in the menu of their profile."
)


@click.group(
    "settings",
    invoke_without_command=True,
    epilog=f"\b\nKeys are described in {manual_page('reference/settings')}.",
)
@click.pass_context
def settings_group(context: click.Context) -> None:
    """Show, check or change the workspace's settings.json. Alone, it shows it.

    Changes apply from the next message. `set` and `unset` keep the other keys, the comments, and a change
    that someone else makes at the same moment. A comment inside a value that they replace goes with it, and
    they print it. `upload` overwrites the file. For a bucket, put SCRUBJAY_WORKSPACE=gs://BUCKET/PREFIX in
    front of the command.
    """
    if not context.invoked_subcommand:
        context.invoke(show)


@settings_group.command()
@click.argument("key", required=False)
def show(key: str | None) -> None:
    """Print the values in effect, defaults included, as JSON."""
    values = values_of(_parsed(_stored(PATH) or b""))
    click.echo(_as_json(value_at(values, resolve(key) if key else ()), indent=2))


@settings_group.command()
@click.argument("file", type=click.File("rb"), required=False)
def check(file: BinaryIO | None) -> None:
    """Check the workspace's settings, or FILE. An unknown key counts as a fault."""
    data = _read(file) if file else _stored(PATH)
    settings, unknown_keys = parse_settings(data or b"")
    _warn(names_in_place_of_ids(settings))
    if unknown_keys:
        raise ConfigError("\n".join(unknown_keys))
    click.echo(f"There is no {PATH}, so the defaults apply." if data is None else "The settings are valid.")


@settings_group.command("set", context_settings={"ignore_unknown_options": True})
@click.argument("key")
@click.argument("value", nargs=-1)
@click.option(
    "--file",
    type=click.File("rb"),
    help="Take a text, as long as memory.md may be, from this file, or with - from a pipe.",
)
def set_value(key: str, value: tuple[str, ...], file: BinaryIO | None) -> None:
    """Set KEY to VALUE, which is plain text or JSON. A list is replaced as a whole.

    \b
    scrubjay settings set showTools true
    scrubjay settings set deny.users U0123ABCD U0456EFGH
    scrubjay settings set instructions.C0123ABCD "Answer in French."
    scrubjay settings set servers.T0123ABCD.persona --file persona.md
    """
    path = resolve(key)
    if bool(value) == bool(file):
        raise click.UsageError("Give either a VALUE or --file FILE.")
    if file and not isinstance(default_at(path), str):
        raise click.UsageError(f"--file is for a text, and {'.'.join(path)} is none. Give its VALUE.")
    checked = read_value(path, [json.dumps(_text_in(file))] if file else value)
    admin_ids(admins_in(path, checked))
    with _workspace_to_write() as runtime:
        data = edit_settings(runtime.store, lambda document: put(document, path, checked))
    shown = f"set to {len(checked):,} characters" if file else _as_json(checked)
    click.echo(harmless(f"{'.'.join(path)} is {shown}."))
    _require_valid(data)


@settings_group.command()
@click.argument("key")
def unset(key: str) -> None:
    """Remove KEY from the file, so that its default applies."""

    def without_key(document: Json) -> None:
        if not remove(document, key):
            remove(document, ".".join(resolve(key)))

    with open_runtime() as runtime:
        data = edit_settings(runtime.store, without_key)
    click.echo(f"{harmless(key)} is unset.")
    _require_valid(data)


@settings_group.command()
@_name
@_server
def download(name: str, server: str | None) -> None:
    """Print the workspace's settings.json or memory.md as it is stored."""
    if (data := _stored(path := _path(name, server))) is None:
        raise ConfigError(f"The workspace has no {path}. Create it with `scrubjay settings upload`.")
    # The agent writes memory.md too, from what people tell it.
    click.echo(harmless(data.decode(errors="replace")) if sys.stdout.isatty() else data, nl=False)


@settings_group.command()
@_name
@click.argument("file", type=click.File("rb"))
@_server
def upload(name: str, file: BinaryIO, server: str | None) -> None:
    """Check FILE, and make it the workspace's settings.json or memory.md."""
    data, path = _read(file), _path(name, server)
    if name == PATH:
        _parsed(data)
    else:
        _check_memory(data)
    with _workspace_to_write() as runtime:
        runtime.store.write(path, data)
    click.echo(f"Saved {path} in {runtime.config.workspace}.")


@contextmanager
def _workspace_to_write() -> Iterator[Runtime]:
    with open_runtime(needs_workspace=False) as runtime:
        if not has_workspace(runtime.config):
            click.echo(f"There was no workspace at {runtime.config.workspace}, so this starts one.", err=True)
        yield runtime


def _path(name: str, server: str | None) -> str:
    if server is None:
        return name
    if name == PATH:
        raise click.UsageError(f"There is one {PATH}. A server's own keys are under servers.ID in it.")
    return workspace_memory.path_of(server_named(server))


def _text_in(file: BinaryIO) -> str:
    from scrubjay.documents.plain import decode

    try:
        text = "\n".join(decode(_read(file)).splitlines()).strip()
    except Unreadable:
        raise ConfigError("That file is not plain text. Save it as .txt or .md.") from None
    if not 0 < len(text) <= (most := workspace_memory.MAX_CHARACTERS):
        raise ConfigError(f"The file has {len(text):,} characters, and a prompt takes 1 to {most:,}.")
    return text


def _stored(name: str) -> bytes | None:
    """Return a file of the workspace. A missing workspace is only a warning, so the defaults still show."""
    with open_runtime(needs_workspace=False) as runtime:
        if not has_workspace(runtime.config):
            _warn([f"There is no workspace at {runtime.config.workspace}. Is this the bot's folder?"])
            return None
        stored = runtime.store.read(name)
    return stored.data if stored else None


def _read(file: BinaryIO) -> bytes:
    if len(data := file.read(MAX_FILE_BYTES + 1)) > MAX_FILE_BYTES:
        raise ConfigError(f"The file is over {MAX_FILE_BYTES >> 20} MiB. Check that it is the right one.")
    return data


def _parsed(data: bytes) -> Settings:
    settings, warnings = parse_settings(data)
    _warn(warnings + names_in_place_of_ids(settings))
    return settings


def _warn(warnings: list[str]) -> None:
    for warning in warnings:
        warn(warning)


def _require_valid(data: bytes) -> None:
    try:
        _parsed(data)
    except ConfigError as error:
        raise ConfigError(f"That is saved, but another fault keeps the bot from answering. {error}") from None


def _check_memory(data: bytes) -> None:
    try:
        length = len(data.decode("utf-8-sig").replace("\r\n", "\n").strip())
    except UnicodeDecodeError:
        raise ConfigError("The file is not UTF-8. Save it again with that encoding.") from None
    if length > (most := workspace_memory.MAX_CHARACTERS):
        raise ConfigError(f"The file has {length:,} characters. Shorten it to {most:,}.")


def _as_json(value: object, indent: int | None = None) -> str:
    text = json.dumps(value, indent=indent, ensure_ascii=False)
    return text if harmless(text) == text else json.dumps(value, indent=indent)


def values_of(settings: Settings | Server, *, only_set: bool = False) -> Json:
    def plain_number(text: str) -> float:
        return int(number) if (number := float(text)).is_integer() else number

    dumped = settings.model_dump_json(by_alias=True, exclude_unset=only_set)
    return dict(json.loads(dumped, parse_float=plain_number))


def names_in_place_of_ids(settings: Settings) -> list[str]:
    """A warning for each key with an entry that cannot match. Only the playground's ids are words."""
    values, warnings = values_of(settings), []
    own_keys = [str(field.alias) for field in Server.model_fields.values()]
    for path in *key_paths(), *((_SERVERS, server, key) for server in settings.servers for key in own_keys):
        entries = value_at(values, path)
        if path == (_INSTRUCTIONS,):
            entries.pop(EVERY_PLACE, None)
        elif path == ("dmServer",) and entries:
            entries = [entries]
        elif path[-1] == "digest" and isinstance(entries, dict):
            entries = [entries["channel"]] if entries["channel"] else []
        is_list_of_ids = isinstance(entries, list) and path[0] not in (
            "memberRole",
            "fetchHosts",
            "solvedTags",
        )
        holds_ids = is_list_of_ids or path in ((_INSTRUCTIONS,), (_SERVERS,))
        if holds_ids and (names := [each for each in entries if not _ID.fullmatch(each)]):
            entry = mistakes.described(names[0]) or repr(names[0][:60])
            warnings.append(
                f"{'.'.join(path)} has {entry}, which matches nothing on Discord or Slack. "
                f"Use an id, not a name: {manual_page('reference/settings')} says where to find it."
            )
    return warnings


def key_paths(section: Server | None = None) -> Iterator[KeyPath]:
    for key, default in values_of(section or Settings()).items():
        yield (key,)
        if isinstance(default, dict):
            yield from ((key, inner) for inner in default)


def resolve(key: str) -> KeyPath:
    """Return the path of a dotted key that someone typed, in the file's own spelling."""
    head, _, place = key.partition(".")
    if plain_key(head) == _INSTRUCTIONS and place.strip():
        return _INSTRUCTIONS, _place(place)
    paths = list(key_paths())
    if plain_key(head) == _SERVERS and place.strip():
        place, _, own = place.partition(".")
        server = _SERVERS, _place(place)
        key, paths = (
            ".".join(filter(None, [*server, own])),
            [server, *((*server, *own) for own in key_paths(Server()))],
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
    """Check a typed value, and return it in the form that the file should hold."""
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


def admin_ids(given: Sequence[str]) -> list[str]:
    """Return admins' ids as they are stored. Raises for what is no id, which would never be recognised."""
    ids: list[str] = read_value(("admins",), [json.dumps(list(given))]) if given else []
    for each in ids:
        if not _USER_ID.fullmatch(each) and each not in {person.id for person in PEOPLE}:
            name = f"the name {each}" if re.fullmatch(r"@[\w.]{1,20}", each) else "a name or another id"
            raise ConfigError(f"An admin needs a user id, not {mistakes.described(each) or name}. {_WHERE}")
    return ids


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
    """Remove a dotted key, even an unknown one, and return whether it was there."""
    head, _, rest = key.partition(".")
    found = _spellings(document, key)
    for spelling in found:
        del document[spelling]
    sections = [document[spelling] for spelling in _spellings(document, head)] if rest else []
    return bool(found) or any(remove(section, rest) for section in sections if isinstance(section, dict))


@retry_conflicts
def edit_settings(store: Store, change: Callable[[Json], object]) -> bytes:
    """Change the stored file, and return its new bytes. `change` runs again if another writer interferes."""
    data, version = store.read(PATH) or (b"", ABSENT)
    change(document := read_document(data))
    if json.dumps(document) != json.dumps(read_document(data)):
        before = commented_json.text_of(data)
        after = commented_json.rewritten(before, document)
        store.write(PATH, data := after.encode(errors="backslashreplace"), expect=version)
        for comment in Counter(commented_json.comments(before)) - Counter(commented_json.comments(after)):
            warn(f"This comment went with the old value: {comment}")
    return data


def _spellings(document: Json, key: str) -> list[str]:
    return [each for each in document if plain_key(each) == plain_key(key)]
