"""The bot's Discord app and account: its set-up, its checks, its profile and its lists of names."""

import hashlib
from base64 import b64encode
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from itertools import islice
from typing import NamedTuple
from urllib.parse import urlencode

import filetype

from scrubjay.core.chat import Person
from scrubjay.core.clock import SYSTEM_CLOCK, Clock
from scrubjay.core.commands import GROUPS, LISTED, MENUS, CommandSpec
from scrubjay.core.config import Config
from scrubjay.core.errors import ConfigError, ScrubjayError
from scrubjay.core.json_text import Json
from scrubjay.core.layout import channel_folder, log_path
from scrubjay.documents.pages.download import DownloadError, get
from scrubjay.platforms.directory import Directory
from scrubjay.platforms.discord.access import THREAD_TYPES, Member
from scrubjay.platforms.discord.api import UNKNOWN_CHANNEL, USER_AGENT, DiscordApi
from scrubjay.platforms.discord.inspection import PERMISSION_BITS, DiscordInspector
from scrubjay.platforms.discord.messages import person_of
from scrubjay.platforms.discord.webhook import ASK_ABOUT
from scrubjay.platforms.platform import PROFILE, Caution, PlatformError, Unavailable, retry_briefly
from scrubjay.rules.settings import Profile, Settings, load_settings
from scrubjay.storage.store import Store

GUILD_PAGE, MEMBER_PAGE = 200, 1000
MAX_PARENT_LOOKUPS = 200
MAX_MEMBERS = 10_000
"""For each server. Anyone else's name is looked up when it is needed."""
# Each intent has one flag for reviewed apps, and one for small ones.
_MEMBERS_INTENT, CONTENT_INTENT = 0b11 << 14, 0b11 << 18
_REVIEWED_CONTENT_INTENT = 1 << 18
USERS_BEFORE_REVIEW = 10_000
_SLASH, _MESSAGE_MENU = 1, 3
SUBCOMMAND, _STRING, _INTEGER, _BOOLEAN, _ATTACHMENT = 1, 3, 4, 5, 11
_SERVER_INSTALL, _USER_INSTALL = 0, 1
_SERVERS, _BOTS_DM, _OTHER_DMS = 0, 1, 2
MAX_AVATAR_BYTES = 8 * 1024 * 1024
_MAX_CHARACTERS = {"name": 32, "nickname": 32, "description": 400}
_IMAGE_TYPES = {"image/png", "image/jpeg", "image/gif"}


class Account:
    """The Maintenance of the bot's account."""

    def __init__(self, config: Config, store: Store, clock: Clock = SYSTEM_CLOCK) -> None:
        self.directory = Directory(store, "discord")
        self.api = DiscordApi(config.discord_api_base, config.discord_token, clock)
        self._config = config
        self._store = store

    def check_token(self) -> str:
        return f"Discord accepts the token of {self.api.get('/users/@me')['username']}."

    def diagnose(self) -> dict[str, Callable[[], str]]:
        app = cache(lambda: self.api.get("/applications/@me"))
        return {
            "app": lambda: self._check_app(app()),
            "intent": lambda: self._check_intent(app()),
            "commands": lambda: self._check_commands(app()),
            "endpoint": lambda: _check_endpoint(app(), self._config.connects),
            "access": lambda: _check_access(app(), load_settings(self._store)),
        }

    def inspector(self) -> DiscordInspector:
        return DiscordInspector(self.api)

    def load_directory(self) -> None:
        may_list_members = self.api.get("/applications/@me").get("flags", 0) & _MEMBERS_INTENT
        member_role = load_settings(self._store).member_role
        people: list[Person] = []
        channels: dict[str, str] = {}
        servers: dict[str, str] = {}
        faults: list[PlatformError] = []
        guilds = self.servers()
        for guild in guilds:
            try:
                public = self._public_channels(guild, member_role)
                channels |= public
                servers |= dict.fromkeys(public, guild)
                if may_list_members:
                    members = self._paged(f"/guilds/{guild}/members", MEMBER_PAGE)
                    # Without nicknames, which belong to one server.
                    people += [person_of(member["user"]) for member in islice(members, MAX_MEMBERS)]
            except PlatformError as fault:
                faults.append(fault)
        self.directory.add(people, channels, servers, guilds)
        for guild in guilds:
            self._look_up_logged_threads(guild)
        if faults:
            raise faults[0]

    def look_up_parents(self, channel_ids: Iterable[str]) -> bool:
        """Store each thread's parent, asking about a channel only once. False if some are left to ask."""
        unknown = [each for each in channel_ids if not self.directory.knows_parent_of(each)]
        parents, is_whole = {}, len(unknown) <= MAX_PARENT_LOOKUPS
        for channel_id in unknown[:MAX_PARENT_LOOKUPS]:
            try:
                raw = self.api.call("GET", f"/channels/{channel_id}")
                parents[channel_id] = raw["parent_id"] if raw["type"] in THREAD_TYPES else ""
            except Unavailable:
                is_whole = False
                break
            except PlatformError as error:
                if error.code == UNKNOWN_CHANNEL:
                    parents[channel_id] = ""
        self.directory.add_parents(parents)
        return is_whole

    def _look_up_logged_threads(self, guild: str) -> None:
        """Catch up on the threads that an older release logged. Done once, as a bucket bills each listing."""
        if not self.directory.has_all_parents(guild):
            logs = self._store.find(log_path(channel_folder("discord", guild, "*")))
            if self.look_up_parents(log.split("/")[2] for log in logs):
                self.directory.note_all_parents(guild)

    def apply_profile(self, profile: Profile) -> list[str]:
        return _apply_profile(self.api, self._store, profile, lambda: list(self.servers()))

    def _public_channels(self, guild: str, member_role: Collection[str]) -> dict[str, str]:
        """Return the names of those that ordinary members can see. A link must not reveal any other."""
        ordinary = Member.ordinary(guild, self.api.get(f"/guilds/{guild}/roles"), member_role)
        return {
            each["id"]: each["name"]
            for each in self.api.get(f"/guilds/{guild}/channels")
            if each.get("name") and ordinary.can_see(each)
        }

    def servers(self) -> dict[str, str]:
        """Return the name of each server that the bot is in, by its id."""
        return {each["id"]: each.get("name") or "" for each in self._paged("/users/@me/guilds", GUILD_PAGE)}

    def _paged(self, path: str, limit: int, **query: str) -> Iterator[Json]:
        after = "0"
        while True:
            page = self.api.get(path, limit=limit, after=after, **query)
            yield from page
            if len(page) < limit:
                return
            after = max((each.get("user", each)["id"] for each in page), key=int)

    def _check_app(self, app: Json) -> str:
        try:
            _require_same_app(app, self._config.discord_app_id)
        except ConfigError as error:
            raise PlatformError(str(error)) from None
        if app["verify_key"].lower() != self._config.discord_public_key.lower():
            raise PlatformError(f"DISCORD_PUBLIC_KEY is not this app's. Set it to {app['verify_key']}.")
        return f"The id and the public key are those of the app {app['name']}."

    def _check_intent(self, app: Json) -> str:
        if not (flags := app.get("flags", 0)) & CONTENT_INTENT:
            return Caution(
                "The Message Content intent is off. Commands, mentions and DMs work, but other messages "
                "arrive blank: the bot has no channel context or history to search, and cannot read a reply "
                "to an /ask answer. Turn it on under Bot in the developer portal, and restart the bot."
            )
        guilds = self._paged("/users/@me/guilds", GUILD_PAGE, with_counts="true")
        members = sum(each.get("approximate_member_count", 0) for each in guilds)
        if members >= USERS_BEFORE_REVIEW and not flags & _REVIEWED_CONTENT_INTENT:
            return Caution(
                f"The bot's servers have about {members:,} members, and from {USERS_BEFORE_REVIEW:,} users "
                "Discord reviews the Message Content intent. Apply in the developer portal within 90 days of "
                "its notice, or messages will arrive blank."
            )
        return "The Message Content intent is on."

    def _check_commands(self, app: Json) -> str:
        registered = _full_names(self.api.get(f"/applications/{app['id']}/commands"))
        if missing := [name for name in _full_names(commands_for(app)) if name not in registered]:
            raise PlatformError(
                f"Discord lacks these commands: {', '.join(missing)}. Run `scrubjay register`."
            )
        return "The commands are registered."


def _full_names(commands: list[Json]) -> list[str]:
    """List the commands' names, with a group's subcommands in place of the group."""
    names = []
    for command in commands:
        words = [each["name"] for each in command.get("options") or () if each["type"] == SUBCOMMAND]
        names += [f"{command['name']} {word}" for word in words] or [command["name"]]
    return names


def _check_access(app: Json, settings: Settings) -> str:
    if not app.get("bot_public"):
        return "Public Bot is off, so only you can add the bot to a server."
    # A broken file closes every place, and has a check of its own.
    if not settings.is_valid or any(ids for _, ids in settings.allow):
        return "Anyone can add the bot to a server, but it answers only where the settings allow."
    return Caution(
        "Public Bot is on and `allow` is empty, so strangers can add the bot to their servers and spend "
        "your budget. Run `scrubjay settings set allow.servers ID`. Or, in the developer portal, set Install "
        "Link to None under Installation, and then turn off Public Bot under Bot."
    )


def _check_endpoint(app: Json, connects: bool) -> str:
    if url := app.get("interactions_endpoint_url"):
        words = f"Discord sends commands to {url}."
        return (
            Caution(f"{words} To get them over the bot's own connection, clear that URL.")
            if connects
            else words
        )
    if connects:
        return "Discord sends commands over the bot's own connection."
    raise PlatformError(
        "Discord has nowhere to send commands. Under General Information in the developer portal, set the "
        "Interactions Endpoint URL to the public address of /discord. Or run `scrubjay setup --connect`."
    )


class App(NamedTuple):
    id: str
    public_key: str
    owner: str
    """The person's id, if it is known."""
    has_webhook: bool


def own_app(config: Config) -> App:
    """Look up the token's app. Raises ConfigError if the configured id or public key is another app's."""
    app = DiscordApi(config.discord_api_base, config.discord_token).get("/applications/@me")
    _require_same_app(app, config.discord_app_id or app["id"])
    if config.discord_public_key.lower() not in ("", app["verify_key"].lower()):
        raise ConfigError("DISCORD_PUBLIC_KEY is not this app's. Remove it, and run this again.")
    owner = (app.get("team") or {}).get("owner_user_id") or (app.get("owner") or {}).get("id", "")
    return App(app["id"], app["verify_key"], str(owner), bool(app.get("interactions_endpoint_url")))


def register_commands(config: Config) -> None:
    """Replace all of the app's global commands. Discord limits this, so it is for set-up, not start-up."""
    api = DiscordApi(config.discord_api_base, config.discord_token)
    app = api.get("/applications/@me")
    _require_same_app(app, config.discord_app_id or app["id"])
    retry_briefly(api.call)("PUT", f"/applications/{app['id']}/commands", commands_for(app))


def invite_url(app_id: str) -> str:
    permissions = sum(1 << bit for bit in PERMISSION_BITS.values())
    query = {"client_id": app_id, "scope": "bot applications.commands", "permissions": permissions}
    return f"https://discord.com/oauth2/authorize?{urlencode(query)}"


def _require_same_app(app: Json, app_id: str) -> None:
    if app["id"] != app_id:
        raise ConfigError(f"DISCORD_TOKEN belongs to the app {app['id']}. Set DISCORD_APP_ID to that.")


def commands_for(app: Json) -> list[Json]:
    where = {"integration_types": [_SERVER_INSTALL], "contexts": [_SERVERS, _BOTS_DM]}
    # Discord refuses the whole list if it names a kind of install that the app has not enabled.
    if str(_USER_INSTALL) in (app.get("integration_types_config") or {}):
        where["integration_types"].append(_USER_INSTALL)
        where["contexts"].append(_OTHER_DMS)
    ask = [
        _entry(_STRING, "prompt", "What you want to say", required=True, max_length=6000),
        _entry(_ATTACHMENT, "file", "An image or a text file to go with it"),
        _entry(_BOOLEAN, "private", "Show the question and its answer to you alone"),
    ]
    words = [(*command.name.partition(" ")[::2], command) for command in LISTED]
    groups = {
        group: [_command(SUBCOMMAND, action, spec) for name, action, spec in words if name == group]
        for group in GROUPS
    }
    return [
        _entry(_SLASH, "ask", "Ask the bot something", options=ask, **where),
        *(_entry(_SLASH, name, GROUPS[name], options=options, **where) for name, options in groups.items()),
        *(_command(_SLASH, name, spec) | where for name, action, spec in words if not action),
        *({"type": _MESSAGE_MENU, "name": name, **where} for name in (ASK_ABOUT, *MENUS)),
    ]


def _command(kind: int, name: str, spec: CommandSpec) -> Json:
    entry = _entry(kind, name, spec.description)
    if option := spec.option:
        entry["options"] = [
            _entry(_INTEGER if option.is_number else _STRING, option.name, option.description),
            *([_entry(_BOOLEAN, spec.switch.name, spec.switch.description)] if spec.switch else []),
        ]
    return entry


def _entry(kind: int, name: str, description: str, **fields: object) -> Json:
    return {"type": kind, "name": name, "description": description, **fields}


def _apply_profile(
    api: DiscordApi, store: Store, profile: Profile, guild_ids: Callable[[], list[str]]
) -> list[str]:
    """Send only the parts that are set and have changed, since Discord rations such changes."""
    record = PROFILE.at(store, "discord")
    applied = record.read().digests
    problems = ["Discord shows profile.status only while `scrubjay relay` runs."] if profile.status else []

    @contextmanager
    def reported(part: str) -> Iterator[None]:
        try:
            yield
        except ScrubjayError as error:
            problems.append(f"Discord did not take profile.{part}. {error}")

    def change(key: str, value: str, send: Callable[[], object]) -> None:
        if len(value) > (most := _MAX_CHARACTERS.get(key.partition("/")[0], len(value))):
            raise ConfigError(f"Shorten it to {most} characters.")
        digest = hashlib.sha256(value.encode(errors="replace")).hexdigest()[:16]
        if value and applied.get(key) != digest:
            send()
            record.update(lambda saved: saved.digests.update({key: digest}))

    with reported("name"):
        change("name", profile.name, partial(api.call, "PATCH", "/users/@me", {"username": profile.name}))
    with reported("avatar"):
        # A file counts as changed when its bytes have, and a URL when its address has.
        is_file = profile.avatar and not profile.avatar.startswith(("https://", "data:"))
        avatar = _data_uri(_read(store, profile.avatar)) if is_file else profile.avatar
        change("avatar", avatar, partial(_set_avatar, api, avatar))
    with reported("description"):
        body = {"description": {"default": profile.description}}
        change("description", profile.description, partial(api.call, "PATCH", "/applications/@me", body))
    with reported("nickname"):
        for guild in guild_ids() if profile.nickname else []:
            with reported(f"nickname in server {guild}"):
                send = partial(api.call, "PATCH", f"/guilds/{guild}/members/@me", {"nick": profile.nickname})
                change(f"nickname/{guild}", profile.nickname, send)
    return problems


def _set_avatar(api: DiscordApi, avatar: str) -> None:
    image = avatar if avatar.startswith("data:") else _data_uri(_fetch(avatar))
    # Discord's OpenAPI file requires the name in every change.
    api.call("PATCH", "/users/@me", {"username": api.get("/users/@me")["username"], "avatar": image})


def _read(store: Store, path: str) -> bytes:
    try:
        stored = store.read(path.removeprefix("./"))
    except ValueError:
        stored = None
    if stored is None:
        raise ConfigError("Give an image's path within the workspace, a data: URI or an https URL.")
    return stored.data


def _fetch(url: str) -> bytes:
    image = bytearray()
    try:
        with get(url, lambda _: {"User-Agent": USER_AGENT}) as reply:
            if reply.status != 200:
                raise ConfigError(f"Its URL cannot be read (HTTP {reply.status}). Check the address.")
            for chunk in reply.chunks:
                image += chunk
                if len(image) > MAX_AVATAR_BYTES:
                    break
    except DownloadError as error:
        raise ConfigError(f"Its URL cannot be read. {error} Check the address.") from None
    return bytes(image)


def _data_uri(image: bytes) -> str:
    kind = filetype.guess_mime(image)
    if kind not in _IMAGE_TYPES or len(image) > MAX_AVATAR_BYTES:
        raise ConfigError(f"Use a PNG, JPEG or GIF of at most {MAX_AVATAR_BYTES >> 20} MiB.")
    return f"data:{kind};base64,{b64encode(image).decode()}"
