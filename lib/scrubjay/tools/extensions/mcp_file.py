"""Reads `mcp.json`, in the forms that other clients and servers' READMEs use."""

import hashlib
import json
import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AliasChoices, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from scrubjay.core.config import unquoted
from scrubjay.core.errors import ConfigError, Malformed
from scrubjay.core.installation import manual_page
from scrubjay.core.json_text import Json, encode
from scrubjay.text import commented_json
from scrubjay.text.spelling import closest
from scrubjay.tools.extensions.added import CALL_SECONDS, MOST_CALL_SECONDS, Allow
from scrubjay.tools.extensions.secrecy import secret_values, secrets_in_words

DEFAULT_PATH = "mcp.json"
URL_KEYS = ("url", "serverUrl", "httpUrl")
_WRAPPERS = ("mcpServers", "servers", "mcp")
_REFERENCE = re.compile(r"\$\{(?:env:|input:)?([\w-]+)(?::-([^}]*))?\}")
_RESTRICTIONS = ("allow", "approvers", "disabled", "servers", "channels", "users", "roles")
_LIKE_A_RESTRICTION = re.compile("^allow|^approv|den[yi]|block|admin|only|restrict|tools$", re.IGNORECASE)

_as_list = BeforeValidator(lambda value: [value] if isinstance(value, str | int) else value)
_Text = Annotated[str, BeforeValidator(lambda value: json.dumps(value) if isinstance(value, bool) else value)]
_Ids = Annotated[list[Annotated[str, Field(pattern=r"^[\w-]+$")]], _as_list]
_Servers = Annotated[list[Annotated[str, Field(pattern=r"^([\w-]+|\*)$")]], _as_list]


class _Allow(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    servers: _Servers = []
    channels: _Ids = []
    users: _Ids = []
    roles: _Ids = []


class Entry(BaseModel):
    model_config = ConfigDict(extra="allow", coerce_numbers_to_str=True)

    command: str = ""
    args: list[_Text] = []
    env: dict[str, _Text] = {}
    cwd: str = ""
    url: str = Field("", validation_alias=AliasChoices(*URL_KEYS))
    headers: dict[str, _Text] = {}
    type: str = Field("", validation_alias=AliasChoices("type", "transport", "transportType"))
    timeout: float = Field(CALL_SECONDS, gt=0)
    auto_approve: Annotated[list[str], _as_list] = Field([], alias="autoApprove")
    trusted: bool = False
    approvers: Literal["asker", "admins"] = "asker"
    allow: _Allow = _Allow()


_FIXES = {
    "allow": 'list ids under "servers", "channels", "users" or "roles"',
    "approvers": 'write "admins" or "asker"',
    "autoApprove": "list the names of tools",
    "args": 'list each argument in quotes, as in ["--port", "80"]',
    "command": "give the program's name in quotes",
    "env": "give each name a text in quotes",
    "headers": "give each name a text in quotes",
    "timeout": "give a number of seconds",
    "trusted": "write true or false",
}


@dataclass(frozen=True, repr=False)
class Server:
    name: str
    entry: Entry
    """With its variables filled in."""
    variables: Mapping[str, str] = field(default_factory=dict)
    """The variables that were filled in."""

    @property
    def key(self) -> str:
        """A digest of all that may change the server's tools. It is too short to give away a credential."""
        reach = self.entry.model_dump(include={"command", "args", "env", "cwd", "url", "headers", "type"})
        return hashlib.sha256(encode([self.name, reach])).hexdigest()[:8]

    @property
    def secrets(self) -> set[str]:
        entry = self.entry
        named = secret_values(entry.env) | secret_values(entry.headers) | secret_values(self.variables)
        return named | secrets_in_words([entry.url, *entry.args])

    @property
    def seconds(self) -> float:
        # Some clients count in milliseconds.
        timeout = self.entry.timeout
        return min(timeout / 1000 if timeout >= 1000 else timeout, MOST_CALL_SECONDS)

    @property
    def allow(self) -> Allow:
        return parse_allow(self.entry.allow)


def parse_allow(written: object) -> Allow:
    """Read the `allow` of a server or of a function."""
    try:
        return Allow(**{name: frozenset(ids) for name, ids in _Allow.model_validate(written)})
    except ValidationError:
        raise ConfigError(f'"allow" is malformed: {_FIXES["allow"]}.') from None


def load_servers(name: str, variables: Mapping[str, str]) -> tuple[list[Server], list[str]]:
    """Returns the servers that can be used, and what is wrong with the rest. `name` may be empty."""
    servers, problems = [], []
    try:
        entries = read_entries(name)
    except ConfigError as error:
        return [], [f"{error} No MCP server is used."]
    for title, entry in entries.items():
        try:
            servers.append(parse_server(title, entry, variables))
        except ConfigError as error:
            problems.append(f"The server {title} in {name or DEFAULT_PATH} is off. {error}")
    return servers, problems


def read_entries(name: str) -> Json:
    """Each server that is not disabled, as it is written."""
    document = _read_document(name)
    name = name or DEFAULT_PATH
    while wrappers := [key for key in _WRAPPERS if key in document and not _is_entry(document[key])]:
        stray = [key for key in document if key != wrappers[0]]
        if stray := [key for key in stray if _restricts(key, document[key]) or _is_entry(document[key])]:
            raise ConfigError(f'{name} has "{stray[0]}" outside "{wrappers[0]}": move it inside.')
        if not isinstance(document := document[wrappers[0]], dict):
            raise ConfigError(f'In {name}, "{wrappers[0]}" must be an object that names each server.')
    if _is_entry(document):
        raise ConfigError(f'{name} must name its server: {{"mcpServers": {{"NAME": {{...}}}}}}.')
    if stray := [key for key in document if _restricts(key, document[key]) and not _is_entry(document[key])]:
        raise ConfigError(f'{name} has "{stray[0]}" outside any server: move it into one.')
    return {
        title: entry for title, entry in document.items() if not _is_disabled(entry) and title != "$schema"
    }


def parse_server(name: str, written: object, variables: Mapping[str, str]) -> Server:
    if not _is_entry(written):
        raise ConfigError('Give it a "command" or a "url".')
    try:
        entry = Entry.model_validate(written)
    except ValidationError as error:
        # The error's own text quotes the value.
        place = [str(step) for step in error.errors()[0]["loc"]]
        fix = _FIXES.get(place[0], f"see {manual_page('tools')}")
        raise ConfigError(f'"{".".join(place)}" is malformed: {fix}.') from None
    for key, value in (entry.model_extra or {}).items():
        if _restricts(key, value):
            raise ConfigError(
                f'"{key}" looks like a restriction, but is unknown: use "allow" or "approvers".'
            )

    used: dict[str, str] = {}

    def fill(text: str) -> str:
        return expand(text, variables, used)

    entry.command, entry.url = fill(entry.command).strip(), fill(entry.url).strip()
    entry.cwd = fill(entry.cwd)
    entry.args = [fill(each) for each in entry.args]
    entry.env = {key: fill(value) for key, value in entry.env.items()}
    entry.headers = {key.strip(): _header(key, fill(value)) for key, value in entry.headers.items()}
    entry.auto_approve = [tool.strip() for tool in entry.auto_approve]
    if bool(entry.command) == bool(entry.url):
        raise ConfigError('Give it either a "command" or a "url".')
    if entry.url and not re.match(r"https?://[^\s/]", entry.url):
        raise ConfigError('"url" is malformed: use an address that starts with https:// or http://.')
    if re.match(r"[\w.-]+ ", entry.command) and not entry.args:
        try:
            entry.command, *entry.args = shlex.split(entry.command)
        except ValueError:
            raise ConfigError('"command" is malformed: put its arguments in "args".') from None
    return Server(name, entry, used)


def expand(text: str, variables: Mapping[str, str], used: dict[str, str]) -> str:
    """Fill in the variables that a text names, and note each in `used`."""

    def value(reference: re.Match[str]) -> str:
        # The names in .env are read in upper case.
        names = reference[1], reference[1].upper().replace("-", "_")
        for name in names:
            if found := unquoted(variables.get(name, "")):
                used[name] = found
                return found
        if reference[2] is None:
            raise ConfigError(f"{names[1]} is not set: put it in .env.")
        return reference[2]

    return _REFERENCE.sub(value, re.sub(r"^\$([A-Z][A-Z0-9_]+)$", r"${\1}", text))


def _header(name: str, value: str) -> str:
    # A web page's copy of "Bearer TOKEN" often has a no-break space.
    value = value.replace("\xa0", " ").strip()
    if not re.fullmatch(r"[ -~\t]*", value):
        raise ConfigError(f'"headers.{name}" has a character that HTTP does not allow: paste it again.')
    return value


def _read_document(name: str) -> Json:
    shown = name or DEFAULT_PATH
    try:
        text = commented_json.text_of(Path(shown).expanduser().read_bytes())
        # People copy a README's code block with its fence, or only the inside of its object.
        text = re.sub(r"\A(\s*)```\w*|```\s*\Z", r"\1", text)
        document = commented_json.read(f"{{{text}\n}}" if text.lstrip().startswith('"') else text)
    except Malformed as error:
        raise ConfigError(f"{shown} {error}") from None
    except (OSError, RuntimeError) as error:
        if not name and isinstance(error, FileNotFoundError):
            return {}
        raise ConfigError(
            f"{shown} cannot be read. Check SCRUBJAY_MCP, and the file's permissions."
        ) from None
    if not isinstance(document, dict | None):
        raise ConfigError(f'{shown} must hold one object, such as {{"mcpServers": {{}}}}.')
    return document or {}


def _is_entry(value: object) -> bool:
    keys = ("command", *URL_KEYS)
    return isinstance(value, dict) and any(not isinstance(value.get(key, {}), dict) for key in keys)


def _is_disabled(entry: object) -> bool:
    return isinstance(entry, dict) and (entry.get("disabled") is True or entry.get("enabled") is False)


def _restricts(key: str, value: Any) -> bool:
    """Whether an unknown key looks like a restriction. Ignoring one would open a server too widely."""
    if key == "enabled":
        return value is not True
    is_close = closest(key, _RESTRICTIONS, likeness=0.75)
    return bool(value and value != ["*"] and (is_close or _LIKE_A_RESTRICTION.search(key)))
