"""The workspace's `settings.json`: what an operator tunes without a redeploy."""

import logging
import re
from datetime import UTC, datetime
from functools import lru_cache
from typing import Annotated, Any, Literal, NamedTuple

from cronsim import CronSim, CronSimError
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError
from pydantic.alias_generators import to_camel

from scrubjay.core.errors import ConfigError, Malformed
from scrubjay.core.hosts import as_entry
from scrubjay.core.json_text import Json
from scrubjay.storage.store import Store
from scrubjay.text import commented_json
from scrubjay.text.periods import zone_named
from scrubjay.text.spelling import closest, plain_key

logger = logging.getLogger(__name__)

PATH = "settings.json"
EVERY_PLACE = "*"
"""The key in `instructions` that matches them all."""
SHARES_PER_BUDGET = 10
"""By default one person may spend one such share a day. It is rounded up, because 0 means no limit."""
_RESTRICTION = re.compile("allow|den[yi]|block|budget|perhour|peruser")
_LISTS = {
    "deny": "deny|denied|block|ignor|exclud|black|ban|mut|disallow|disabl|skip|forbid",
    "allow": "allow|white|includ|only|enabl|permit",
}
_LISTED = {
    "channels": "channel",
    "users": "user|member|people|person",
    "roles": "role|group",
    "servers": "server|guild|workspace|team",
}
"""Other bots name their access lists with one word of `_LISTS` and one of these, as in "ignoreChannels"."""


def _as_list(value: object) -> object:
    return [value] if isinstance(value, str | int) else value


def _as_id(text: str) -> str:
    """Return the id in what people paste: a mention, or a Slack id in lower case."""
    text = re.sub(r"^<(?:[@#][!&]?|!subteam\^)(\w+)(\|.*)?>$", r"\1", text.strip())
    return text.upper() if re.fullmatch(r"[bcdegstuw](?=.*\d)[a-z\d]{8,11}", text, re.IGNORECASE) else text


def _as_ids(value: object) -> object:
    """Split and clean a list of ids, since an entry that matched nobody would leave a deny list open."""
    if not isinstance(value := _as_list(value), list | tuple):
        return value
    ids: list[object] = []
    for item in value:
        if isinstance(item, float):
            raise ValueError("an id has lost digits: copy it again, and put it in quotes")
        parts = re.findall(r"<[^<>]*>|[^\s,;]+", item) if isinstance(item, str) else []
        ids += list(map(_as_id, parts)) or [item]
    return ids


def _as_hosts(value: object) -> object:
    if not isinstance(value := _as_list(value), list | tuple):
        return value
    if not all(isinstance(item, str) for item in value):
        raise ValueError('put each host in quotes, as in ["localhost:8080"]')
    return [as_entry(part) for item in value for part in re.findall(r"[^\s,]+", item)]


def _no_switch(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("give a number, not true or false")
    return value


def _in_lower_case(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


def _as_cron(line: str) -> str:
    try:
        next(CronSim(line, datetime.now(UTC)))
    except (CronSimError, ValueError, StopIteration):
        raise ValueError('give five fields that come true, such as "0 9 * * mon"') from None
    return line


def _as_zone(name: str) -> str:
    if not zone_named(name):
        raise ValueError("give an IANA name, such as Europe/Paris or UTC")
    return name


ModelProfile = Annotated[Literal["auto", "small", "capable"], BeforeValidator(_in_lower_case)]
Names = Annotated[tuple[str, ...], BeforeValidator(_as_list)]
Ids = Annotated[tuple[str, ...], BeforeValidator(_as_ids)]
Channels = Annotated[Ids, AfterValidator(lambda ids: tuple(each.removeprefix("#") for each in ids))]
Hosts = Annotated[tuple[str, ...], BeforeValidator(_as_hosts)]
Place = Annotated[str, AfterValidator(_as_id)]
Count = Annotated[int, BeforeValidator(_no_switch)]
Number = Annotated[float, Field(allow_inf_nan=False), BeforeValidator(_no_switch)]


class Section(BaseModel):
    model_config = ConfigDict(
        frozen=True, alias_generator=to_camel, str_strip_whitespace=True, coerce_numbers_to_str=True
    )


class Profile(Section):
    name: str = ""
    avatar: str = ""
    """An image's path in the workspace, a data: URI or an https URL."""
    nickname: str = ""
    description: str = ""
    status: str = ""


class Listing(Section):
    servers: Ids = ()
    channels: Ids = ()
    roles: Ids = ()
    users: Ids = ()


class DigestSchedule(Section):
    channel: Annotated[Place, AfterValidator(lambda name: name.removeprefix("#"))] = ""
    """Without one, no digest is posted."""
    cron: Annotated[str, AfterValidator(_as_cron)] = "0 9 * * 1"
    timezone: Annotated[str, AfterValidator(_as_zone)] = "UTC"


class Server(Section):
    """What one server sets for itself."""

    persona: str = ""
    model: str = ""
    model_profile: ModelProfile | None = None
    admins: Ids = ()
    learning: bool | None = None
    daily_token_budget: Count | None = Field(default=None, ge=0)
    daily_tokens_per_user: Count | None = Field(default=None, ge=0)
    history_bots: Ids = ()
    helpers: Ids = ()
    help_channels: Channels = ()
    learn_from: Channels = ()
    digest: DigestSchedule = DigestSchedule()


class InEffect(NamedTuple):
    """The keys of a Server, with the install's values where it has none."""

    persona: str
    model: str
    """Empty for the agent's own."""
    model_profile: ModelProfile
    admins: tuple[str, ...]
    learning: bool
    daily_token_budget: int
    daily_tokens_per_user: int
    history_bots: tuple[str, ...]
    helpers: tuple[str, ...]
    help_channels: tuple[str, ...]
    learn_from: tuple[str, ...]


class Settings(Section):
    """Each key is described in docs/settings.md."""

    admins: Ids = ()
    member_role: Names = ()
    allow: Listing = Listing()
    deny: Listing = Listing()
    allow_dms: bool = True
    dm_server: Place = ""
    new_for_admins_only: bool = False
    allow_outsiders: bool | Ids = False
    turns_per_user_per_hour: Count = Field(default=60, ge=0)
    daily_token_budget: Count = Field(default=25_000_000, ge=0)
    daily_tokens_per_user: Count | None = Field(default=None, ge=0)

    persona: str = ""
    model_profile: ModelProfile = "auto"
    instructions: dict[Place, str] = {}
    ambient_channels: Ids = ()
    help_forums: Channels = ()
    help_channels: Channels = ()
    helpers: Ids = ()
    solved_tags: Names = ("solved", "resolved", "answered", "fixed")
    thread_channels: Ids = ()
    show_reasoning: bool = False
    show_tools: bool = False
    max_tool_steps: Count = Field(default=12, ge=1, le=100)
    max_answer_tokens: Count = Field(default=4096, ge=16, le=1_000_000)
    stall_seconds: Number = Field(default=50, ge=1, le=900)
    fetch_hosts: Hosts = ()

    learning: bool = True
    learn_from: Channels = ()
    learn_after_seconds: Number = Field(default=60, ge=0, le=7 * 24 * 3600)

    digest: DigestSchedule = DigestSchedule()

    idle_minutes: Number = Field(default=60, ge=0, le=10_000_000)
    reaction_summaries: bool = False
    context_token_limit: Count = Field(default=60_000, ge=1000)
    retention_days: Number | None = Field(default=None, gt=0, le=100_000)
    history_days: Number | None = Field(default=None, ge=0, le=100_000)
    history_file_days: Number = Field(default=30, ge=0, le=100_000)
    history_bots: Ids = ()

    listen_minutes: Number = Field(default=5, ge=0, le=24 * 60)
    watch_channels: Ids = ()
    profile: Profile = Profile()
    servers: dict[Place, Server] = {}

    _problem: str = ""

    def of(self, server: str | None) -> InEffect:
        own = self.servers.get(server or "") or Server()
        budget = self.daily_token_budget if own.daily_token_budget is None else own.daily_token_budget
        per_user = own.daily_tokens_per_user, self.daily_tokens_per_user, -(-budget // SHARES_PER_BUDGET)
        return InEffect(
            own.persona or self.persona,
            own.model,
            own.model_profile or self.model_profile,
            self.admins + own.admins,
            self.learning if own.learning is None else own.learning,
            budget,
            next(tokens for tokens in per_user if tokens is not None),
            self.history_bots + own.history_bots,
            self.helpers + own.helpers,
            self.help_channels + own.help_channels,
            self.learn_from + own.learn_from,
        )

    def has_own_budget(self, server: str | None) -> bool:
        return server in self.servers and self.servers[server].daily_token_budget is not None

    def counts_users_apart(self, server: str | None) -> bool:
        """Whether what a person spends in this server is counted apart from what they spend elsewhere."""
        own = self.servers.get(server or "") or Server()
        return self.has_own_budget(server) or own.daily_tokens_per_user is not None

    @property
    def is_valid(self) -> bool:
        return not self._problem

    def require_valid(self) -> None:
        if self._problem:
            raise ConfigError(self._problem)


def load_settings(store: Store) -> Settings:
    """Read the settings. A broken file gives defaults that are marked as invalid, which close every place."""
    stored = store.read(PATH)
    try:
        settings, warnings = parse_settings(stored.data if stored else b"")
    except ConfigError as error:
        settings = Settings()
        settings._problem = str(error)
    else:
        _warn_once(tuple(warnings))
    return settings


@lru_cache(maxsize=1)
def _warn_once(warnings: tuple[str, ...]) -> None:
    for warning in warnings:
        logger.warning(warning)


def parse_settings(data: bytes) -> tuple[Settings, list[str]]:
    """Return the settings, and a warning for each unknown key."""
    warnings: list[str] = []
    try:
        return Settings.model_validate(_known_keys(read_document(data), Settings, warnings)), warnings
    except ValidationError as error:
        faults = dict.fromkeys(_in_words(fault["loc"], fault["msg"]) for fault in error.errors()[:10])
        raise ConfigError(f"{PATH} has a bad value. {'; '.join(faults)}. Correct it or remove it.") from None


def _in_words(location: tuple[int | str, ...], message: str) -> str:
    # Pydantic also names the branch of a union, and Python's types.
    key = ".".join(str(part) for part in location if re.fullmatch(r"(?!bool$)[\w -]{1,60}", str(part)))
    message = re.sub(r"dictionary( or instance of \w+)?", "object", message).replace("tuple", "list")
    return f"{key}: {message.removeprefix('Value error, ')}"


def read_document(data: bytes) -> Json:
    try:
        document = commented_json.read(commented_json.text_of(data))
    except Malformed as error:
        raise ConfigError(f"{PATH} {error}") from None
    if not isinstance(document, dict | None):
        raise ConfigError(f'{PATH} must hold one JSON object, such as {{"showTools": true}}.')
    return document or {}


def _known_keys(document: Json, model: type[Section], warnings: list[str], prefix: str = "") -> Json:
    fields = {plain_key(name): field for name, field in model.model_fields.items()}
    known: dict[str, Any] = {}
    for key, value in document.items():
        field = fields.get(plain_key(key))
        is_servers = field is Settings.model_fields["servers"]
        if field is None or (is_servers and not isinstance(value, dict | None)):
            warnings.append(_about_unknown(key, value, model, prefix))
        elif str(field.alias) in known:
            raise ConfigError(f"{PATH} sets {prefix}{field.alias} twice. Keep one.")
        elif isinstance(field.default, Section) and isinstance(value, dict):
            known[str(field.alias)] = _known_keys(
                value, type(field.default), warnings, f"{prefix}{field.alias}."
            )
        elif is_servers and isinstance(value, dict):
            known["servers"] = _known_servers(value, warnings)
        elif value is not None:
            known[str(field.alias)] = value
    return known


def _about_unknown(key: str, value: object, model: type[Section], prefix: str) -> str:
    """Return the warning for an unknown key. Raises for a misspelt restriction, so that it opens nothing."""
    names = [str(field.alias) for field in model.model_fields.values()]
    close = closest(key, names)
    may_be_list = model in (Settings, Server) and not isinstance(value, bool)
    access_list = access_list_meant_by(key) if may_be_list else ""
    if model is Settings and plain_key(key) == "servers":
        advice = "It takes an object by id. For a list of open servers, use allow.servers."
    elif model is Server and plain_key(key) in map(plain_key, Settings.model_fields):
        advice = "A server cannot set that for itself. Move it to the top of the file."
    elif access_list or close:
        advice = f"Did you mean {access_list or prefix + close}?"
    else:
        advice = "Remove it."
    warning = f"{PATH} has an unknown key, {prefix + key[:60]!r}. {advice}"
    if access_list or _RESTRICTION.search(plain_key(prefix + key + close)):
        raise ConfigError(warning)
    return warning


def _known_servers(document: Json, warnings: list[str]) -> Json:
    known: Json = {}
    for key, own in document.items():
        if (server := _as_id(key)) in known:
            raise ConfigError(f"{PATH} sets servers.{server[:60]} twice. Keep one.")
        prefix = f"servers.{server[:60]}."
        known[server] = (
            _known_keys(own or {}, Server, warnings, prefix) if isinstance(own, dict | None) else own
        )
    return known


def access_list_meant_by(key: str) -> str:
    """Return "deny.channels" for "ignoreChannels", and "" for a key that names no access list."""
    rest, listed = plain_key(key), "channels"
    for name, words in _LISTED.items():
        rest, count = re.subn(rf"({words})s?(ids?)?", "", rest)
        listed = name if count else listed
    ending = r"(e|n?ed|den|ted)?(list(ed)?)?"
    is_list = rest != plain_key(key) or rest.endswith("list") or rest in ("ignore", "exclude")
    found = (name for name, words in _LISTS.items() if is_list and re.fullmatch(f"({words}){ending}", rest))
    return next((f"{name}.{listed}" for name in found), "")
