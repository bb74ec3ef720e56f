"""The Upkeep of the bot's Discord account."""

from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cache
from itertools import islice

from scrubjay.chat import Person
from scrubjay.clock import SYSTEM_CLOCK, Clock
from scrubjay.config import Config
from scrubjay.errors import ConfigError
from scrubjay.layout import channel_folder, log_path
from scrubjay.platforms.caution import Caution
from scrubjay.platforms.directory import Directory
from scrubjay.platforms.discord.access import THREAD_TYPES, Member
from scrubjay.platforms.discord.api import UNKNOWN_CHANNEL, DiscordApi
from scrubjay.platforms.discord.commands import SUBCOMMAND, commands_for, require_same_app
from scrubjay.platforms.discord.messages import person_of
from scrubjay.platforms.discord.profile import apply_profile
from scrubjay.platforms.platform import PlatformError, Unavailable
from scrubjay.settings import Profile, Settings, load_settings
from scrubjay.storage.store import Store
from scrubjay.text.json_text import Json

GUILD_PAGE, MEMBER_PAGE = 200, 1000
MAX_PARENT_LOOKUPS = 200
MAX_MEMBERS = 10_000
"""For each server. Anyone else's name is looked up when it is needed."""
# Each intent has one flag for reviewed apps, and one for small ones.
_MEMBERS_INTENT, CONTENT_INTENT = 0b11 << 14, 0b11 << 18


class Account:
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
            "intent": lambda: _check_intent(app()),
            "commands": lambda: self._check_commands(app()),
            "endpoint": lambda: _check_endpoint(app(), self._config.connects),
            "access": lambda: _check_access(app(), load_settings(self._store)),
        }

    def load_directory(self) -> None:
        may_list_members = self.api.get("/applications/@me").get("flags", 0) & _MEMBERS_INTENT
        member_role = load_settings(self._store).member_role
        people: list[Person] = []
        channels: dict[str, str] = {}
        servers: dict[str, str] = {}
        faults: list[PlatformError] = []
        guilds = self._guilds()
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
        return apply_profile(self.api, self._store, profile, lambda: list(self._guilds()))

    def _public_channels(self, guild: str, member_role: Collection[str]) -> dict[str, str]:
        """Discord lists hidden ones too, and a link to one must not reveal its name."""
        ordinary = Member.ordinary(guild, self.api.get(f"/guilds/{guild}/roles"), member_role)
        return {
            each["id"]: each["name"]
            for each in self.api.get(f"/guilds/{guild}/channels")
            if each.get("name") and ordinary.can_see(each)
        }

    def _guilds(self) -> dict[str, str]:
        """Their names, by id."""
        return {each["id"]: each.get("name") or "" for each in self._paged("/users/@me/guilds", GUILD_PAGE)}

    def _paged(self, path: str, limit: int) -> Iterator[Json]:
        after = "0"
        while True:
            page = self.api.get(path, limit=limit, after=after)
            yield from page
            if len(page) < limit:
                return
            after = max((each.get("user", each)["id"] for each in page), key=int)

    def _check_app(self, app: Json) -> str:
        try:
            require_same_app(app, self._config.discord_app_id)
        except ConfigError as error:
            raise PlatformError(str(error)) from None
        if app["verify_key"].lower() != self._config.discord_public_key.lower():
            raise PlatformError(f"DISCORD_PUBLIC_KEY is not this app's. Set it to {app['verify_key']}.")
        return f"The id and the public key are those of the app {app['name']}."

    def _check_commands(self, app: Json) -> str:
        registered = _full_names(self.api.get(f"/applications/{app['id']}/commands"))
        if missing := [name for name in _full_names(commands_for(app)) if name not in registered]:
            raise PlatformError(
                f"Discord lacks these commands: {', '.join(missing)}. Run `scrubjay register`."
            )
        return "The commands are registered."


def _full_names(commands: list[Json]) -> list[str]:
    """A group's subcommands stand in its place."""
    names = []
    for command in commands:
        words = [each["name"] for each in command.get("options") or () if each["type"] == SUBCOMMAND]
        names += [f"{command['name']} {word}" for word in words] or [command["name"]]
    return names


def _check_intent(app: Json) -> str:
    if app.get("flags", 0) & CONTENT_INTENT:
        return "The Message Content intent is on."
    return Caution(
        "The Message Content intent is off. Commands, mentions and DMs work, but other messages arrive "
        "blank: the bot has no channel context or history to search, and cannot read a reply to an /ask "
        "answer. Turn it on under Bot in the developer portal."
    )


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
