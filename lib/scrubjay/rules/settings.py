"""The workspace's `settings.json`: what an operator tunes without a redeploy.

The file is optional, and so is each key. An empty file, or a `null`, means the default. It may have `//` and
`/* */` comments, and a comma after a last item. Letter case, `_` and `-` in keys do not matter. A change
applies from the next message.

A broken file stops all answers and logging until it is mended, because the defaults might open what it
closes. It is broken by bad JSON, a bad value, a key that is set twice, or an unknown key that resembles an
access list or a limit, such as `ignoreChannels`. Other unknown keys are logged with a suggestion.

Lists hold ids, not names. In Discord, turn on Developer Mode and choose Copy ID. In Slack, a person's id is
in their profile's menu, and a channel's is in its details. A "server" on Slack is the workspace (`T...`), and
a "role" is a user group (`S...`). `scrubjay settings` and `scrubjay doctor` warn of a name, which matches
nothing.
"""

import logging
import re
from datetime import UTC, datetime
from functools import lru_cache
from typing import Annotated, Any, Literal, NamedTuple, Self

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
    """The name that the bot gives itself on every platform, and its user name on Discord, which allows 32
    characters.
    """
    avatar: str = ""
    """A PNG, JPEG or GIF of up to 8 MiB, as a path in the workspace, a `data:` URI or an `https://` URL."""
    nickname: str = ""
    """Its nickname in every server, of up to 32 characters."""
    description: str = ""
    """The app's description, of up to 400 characters."""
    status: str = ""
    """Its status, of up to 128 characters. It shows only while `scrubjay relay` or `scrubjay serve --connect`
    runs.
    """


class Listing(Section):
    servers: Ids = ()
    channels: Ids = ()
    roles: Ids = ()
    users: Ids = ()


class DigestSchedule(Section):
    channel: Annotated[Place, AfterValidator(lambda name: name.removeprefix("#"))] = ""
    """The channel that gets a digest of its server. Without one, no digest is posted."""
    cron: Annotated[str, AfterValidator(_as_cron)] = "0 9 * * 1"
    """When the digest is posted, as a cron line."""
    timezone: Annotated[str, AfterValidator(_as_zone)] = "UTC"
    """The time zone of that line, as an IANA name."""


class Server(Section):
    """What one server sets for itself."""

    persona: str = ""
    """It takes the place of `persona` there."""
    model: str = ""
    """The model for this server's answers, learning and catch-ups. See docs/models.md."""
    model_profile: ModelProfile | None = None
    """It takes the place of `modelProfile` there."""
    admins: Ids = ()
    """These people are admins there too. They can stop answers, approve any tool that is offered there, and
    edit that server's `memory.md`, but not the one that every server is told.
    """
    learning: bool | None = None
    """It takes the place of `learning` there."""
    daily_token_budget: Count | None = Field(default=None, ge=0)
    """The server's tokens count against this alone, so it neither stops another server nor is stopped by one.
    The install can then spend the sum of its budgets.
    """
    daily_tokens_per_user: Count | None = Field(default=None, ge=0)
    """It takes the place of `dailyTokensPerUser` there. With this or the server's own budget, what a person
    spends there is counted apart from what they spend elsewhere. If it is set nowhere, the limit is a tenth
    of that server's budget.
    """
    history_bots: Ids = ()
    """These count there as well as those of `historyBots`."""
    helpers: Ids = ()
    """These count there as well as those of `helpers`."""
    help_channels: Channels = ()
    """These count there as well as those of `helpChannels`."""
    learn_from: Channels = ()
    """These count there as well as those of `learnFrom`."""
    digest: DigestSchedule = DigestSchedule()
    """It has the keys of `digest`, and is posted as well as that one."""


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
    """The keys of the file. `make reference` turns the headings and docstrings into the manual's page."""

    ## Access
    ## With no list set, everyone may use the bot. A deny list wins over an allow list. Nothing is answered or
    ## logged in a closed place, and a thread follows its channel.
    admins: Ids = ()
    """The people who may have the bot edit `memory.md` or replace an admin's note, and who may stop anyone's
    answer. They count as listed in `allow.users`. No role on a platform makes an admin.
    """
    allow: Listing = Listing()
    """What is open, in four lists. If `allow.servers` or `allow.channels` is set, only those places are open.
    If `allow.users` or `allow.roles` is set, a person must be in one of the two. `allow.channels` does not
    apply to DMs. A Discord DM belongs to no server and nobody has a role there, so close those with
    `allowDms` or `allow.users`.
    """
    deny: Listing = Listing()
    """What is closed, in four lists. What the people in `deny.users` say is neither logged nor shown to the
    model.
    """
    allow_dms: bool = True
    """Whether DMs are open."""
    dm_server: Place = ""
    """The Discord server whose documents and persona its members get in a DM."""
    new_for_admins_only: bool = False
    """Whether only an admin's `/new` applies to a channel or a thread. Anyone's still applies to their own DM
    and private questions.
    """
    allow_outsiders: bool | Ids = False
    """Whether people of other companies may ask in Slack Connect channels. Give `true`, or a list of their
    workspaces. Anyone in `allow.users` may ask there.
    """
    member_role: Names = ()
    """The Discord roles, by id or name, that every ordinary member has. A channel whose history they can read
    counts as public. Set it if your server hides its channels, or their history, from @everyone.
    """

    ## Budgets
    ## A refused question calls no model, and its sender is told when to come back. A person's tokens are
    ## those of their questions, catch-ups and reminders, of learning from them, and of each batch in
    ## `ambientChannels` that their message ends. Once they reach their limit, their repeating reminders are
    ## skipped and learning waits until the next day. A single reminder is then posted as its own text, with
    ## no model.
    turns_per_user_per_hour: Count = Field(default=60, ge=0)
    """How many questions one person may ask in any 60 minutes. 0 switches the limit off."""
    daily_token_budget: Count = Field(default=25_000_000, ge=0)
    """The prompt and answer tokens of one UTC day, learning included. Every place shares it, except a server
    that has its own. Turns that have started finish. 0 switches the limit off.
    """
    daily_tokens_per_user: Count | None = Field(default=None, ge=0)
    """The tokens that one person may spend in one UTC day. Unset, it is a tenth of `dailyTokenBudget`. Admins
    have no limit, and 0 switches it off.
    """
    max_tool_steps: Count = Field(default=12, ge=1, le=100)
    """How many rounds of tool calls one turn may make."""
    max_answer_tokens: Count = Field(default=4096, ge=16, le=1_000_000)
    """The most that one model call may write, reasoning included. Claude 5 and later get 12,288 more to think
    with. A quarter of the context window applies if that is less.
    """
    stall_seconds: Number = Field(default=50, ge=1, le=900)
    """How long a model may be silent before its turn is ended."""

    ## Answers
    persona: str = ""
    """Who the bot is, in the first person. It takes the place of the agent's `persona` block in every prompt.
    """
    model_profile: ModelProfile = "auto"
    """One of `auto`, `small` and `capable`. A small model gets extra help, and `auto` judges by the model's
    name. See docs/models.md.
    """
    instructions: dict[Place, str] = {}
    """Text for the prompt, by the id of a server, a channel or a Discord thread. The id `*` is every place,
    DMs too. All that match are given, the widest first. Set one as `instructions.ID`.
    """
    ambient_channels: Ids = ()
    """The channels, or Discord forums, where the agent also hears ordinary messages, in batches of 10
    seconds, and may answer or stay silent. Each batch is a model call.
    """
    thread_channels: Ids = ()
    """The Discord channels in which a mention or a reply is answered in a new thread, named for the asker, so
    that no question waits for another. `/ask` is still answered in the channel. Slack always answers a
    mention in a thread.
    """
    show_reasoning: bool = False
    """Whether the model's reasoning is shown in the chat."""
    show_tools: bool = False
    """Whether its tool calls are shown in the chat."""
    fetch_hosts: Hosts = ()
    """The hosts that `fetch_url` and `scrubjay knowledge` may reach although they are not public. Give each
    as `host:port`, or as `host` for all its ports. A pasted URL counts as its host and port, and there are no
    wildcards. Whoever may ask can then have their pages read.
    """

    ## The help desk
    ## The guide is docs/help-forum.md.
    help_forums: Channels = ()
    """The Discord forums, or Slack channels, in which each new post is answered with no mention. They count
    as watched.
    """
    help_channels: Channels = ()
    """The channels in which a new question is answered in a thread with no mention, if the bot is sure. They
    count as watched.
    """
    helpers: Ids = ()
    """The people, Discord roles and Slack user groups who are called when the bot cannot answer, and whose
    word counts above a member's. With none, the admins are called.
    """
    solved_tags: Names = ("solved", "resolved", "answered", "fixed")
    """The names of the tags that mark a Discord post as solved. Letter case and emoji do not matter."""

    ## Learning and digests
    ## The guide is docs/memory.md.
    learning: bool = True
    """Whether the bot learns from what people say to it. While it is false, no pass is queued or run, and no
    unlearned line is kept or shown.
    """
    learn_from: Channels = ()
    """The channels in which the bot learns from what admins and helpers say to other people. They count as
    watched.
    """
    learn_after_seconds: Number = Field(default=60, ge=0, le=7 * 24 * 3600)
    """The quiet time before a learning pass."""
    digest: DigestSchedule = DigestSchedule()

    ## History
    idle_minutes: Number = Field(default=60, ge=0, le=10_000_000)
    """A quiet spell this long starts a new session, and the agent is told its length."""
    reaction_summaries: bool = False
    """Whether the agent is also told, at a new session, the reactions to recent messages."""
    context_token_limit: Count = Field(default=60_000, ge=1000)
    """Past this many tokens, or 60% of the model's window, a conversation's older messages are summarised."""
    retention_days: Number | None = Field(default=None, gt=0, le=100_000)
    """Lines and files that are older than this many days are erased. Unset, everything is kept."""
    history_days: Number | None = Field(default=None, ge=0, le=100_000)
    """How many days back a channel's past is fetched. Unset is all of it, and 0 is none. It limits only what
    was said before the log began. Raising it fetches more, and lowering it erases nothing.
    """
    history_file_days: Number = Field(default=30, ge=0, le=100_000)
    """Of that past, only messages this recent have their files downloaded. Older files are logged by name."""
    history_bots: Ids = ()
    """The ids of the bots and webhooks whose messages backfill and imports keep, such as a feed of releases
    or incidents. Their words are never learned from, and count as outside text.
    """
    listen_minutes: Number = Field(default=5, ge=0, le=24 * 60)
    """How long Discord is polled for plain messages after an answer. 0 switches that off."""
    watch_channels: Ids = ()
    """The channels that the scheduled run reads before the bot has spoken there. For a forum, it reads each
    open post.
    """

    ## The bot's profile
    ## The scheduled run applies these on Discord, and leaves an empty one as it is. Slack lets a bot change
    ## none, so use the app's settings pages there.
    profile: Profile = Profile()

    ## Each server
    ## One Discord server or Slack workspace can set these for itself, under its id:
    ## `{"servers": {"T024BE7LD": {"persona": "I am the help desk."}}}`. A Slack DM belongs to its workspace.
    ## A Discord DM belongs to no server, and has the keys above.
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

    def with_persona_of(self, server: str) -> Self:
        """Return the settings for a DM that belongs to no server, and takes only this one's persona."""
        return self.model_copy(update={"persona": self.of(server).persona})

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
