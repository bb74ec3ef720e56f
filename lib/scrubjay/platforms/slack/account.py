"""The bot's Slack app: its manifest, its checks and its lists of names."""

from collections.abc import Callable, Iterator

from tenacity import Retrying, retry_if_exception_type, stop_after_attempt, stop_before_delay

from scrubjay.core.chat import Person
from scrubjay.core.clock import SYSTEM_CLOCK, Clock
from scrubjay.core.commands import LISTED, MENUS
from scrubjay.core.config import Config
from scrubjay.core.json_text import Json
from scrubjay.platforms.directory import Directory
from scrubjay.platforms.platform import PlatformError, Unavailable, advised_wait, retry_briefly_on
from scrubjay.platforms.slack.api import SlackApi
from scrubjay.platforms.slack.messages import is_guest, person_of
from scrubjay.rules.settings import Profile
from scrubjay.storage.store import Store

PAGE_SIZE = 200
PAGE_PATIENCE_SECONDS = 90
_PROFILE_LIMITS = {
    "name": "Slack does not let a bot rename itself. Change its name on the app's App Home page.",
    "avatar": "Slack does not let a bot change its avatar. Upload it on the app's Basic Information page.",
    "nickname": "Slack has no nicknames for bots.",
    "description": "Slack does not let a bot change its description. Edit it on the Basic Information page.",
    "status": "Slack has no status for bots.",
}
SCOPES = {
    "app_mentions:read": "hear mentions",
    "channels:history": "read public channels",
    "channels:read": "know that a channel is public",
    "chat:write": "answer",
    "commands": "offer /scrubjay",
    "files:read": "read shared files",
    "files:write": "send files",
    "groups:history": "read private channels",
    "groups:read": "look up private channels",
    "im:history": "read DMs",
    "im:read": "recognise a command typed in a DM",
    "im:write": "send private reminders",
    "mpim:history": "read group DMs",
    "mpim:read": "look up group DMs",
    "usergroups:read": "use user groups as roles",
    "users:read": "know people's names and companies",
}
"""What the bot cannot do without each."""
JOIN_SCOPE = "channels:join"
"""Only `backfill --join` needs it, so an app without it passes the checks."""
EVENTS = ("app_mention", "message.channels", "message.groups", "message.im", "message.mpim")


def socket_address(api_base: str, app_token: str) -> str:
    """Ask for the address of one connection in Socket Mode."""
    try:
        return str(SlackApi(api_base, app_token).call("apps.connections.open")["url"])
    except Unavailable:
        raise
    except PlatformError as error:
        raise PlatformError(
            f"Slack refused SLACK_APP_TOKEN ({error.code}). Under Basic Information, generate an App-Level "
            "Token with the scope connections:write."
        ) from None


class Account:
    """The Maintenance of the bot's app."""

    def __init__(self, config: Config, store: Store, clock: Clock = SYSTEM_CLOCK) -> None:
        self.api = SlackApi(config.slack_api_base, config.slack_bot_token, clock)
        self.directory = Directory(store, "slack")
        self._config = config
        self.uses_socket = bool(config.connects and config.slack_app_token)

    def check_token(self) -> str:
        identity = self.api.get("auth.test")
        if not identity.get("bot_id"):
            raise PlatformError("SLACK_BOT_TOKEN is a person's token. Use the Bot User OAuth Token (xoxb-).")
        return f"Slack accepts the token of @{identity.get('user')} in {identity.get('team')}."

    def diagnose(self) -> dict[str, Callable[[], str]]:
        if self._config.slack_app_token and (self._config.connects or not self._config.slack_signing_secret):
            return {"scopes": self._check_scopes, "app token": self.check_app_token}
        return {"scopes": self._check_scopes, "signing secret": self._check_signing_secret}

    def check_app_token(self) -> str:
        socket_address(self.api.base, self._config.slack_app_token)
        return "Slack accepts the token for Socket Mode."

    def load_directory(self) -> None:
        people: list[Person] = []
        channels: dict[str, str] = {}
        guests: dict[str, bool] = {}
        identity = self.api.get("auth.test")
        try:
            # Public ones only: a link to a private channel must not reveal its name.
            for channel in self._listed("conversations.list", "channels", types="public_channel"):
                channels[channel["id"]] = channel["name"]
            for user in self._listed("users.list", "members"):
                people.append(person_of(user))
                guests[user["id"]] = is_guest(user)
        finally:
            if people or channels:
                team = {identity["team_id"]: identity.get("team") or ""}
                self.directory.add(people, channels, None, team, guests)

    def apply_profile(self, profile: Profile) -> list[str]:
        return [limit for part, limit in _PROFILE_LIMITS.items() if getattr(profile, part)]

    def _check_scopes(self) -> str:
        headers = retry_briefly_on(self.api.clock)(self.api.call, "auth.test").headers
        granted = next((value for name, value in headers.items() if name.lower() == "x-oauth-scopes"), "")
        scopes = {scope.strip() for scope in granted.split(",")}
        if missing := [f"{scope} (to {use})" for scope, use in SCOPES.items() if scope not in scopes]:
            raise PlatformError(
                f"The Slack app lacks {', '.join(missing)}. Add each under OAuth & Permissions and reinstall."
            )
        return "The Slack app has every scope that it needs."

    def _check_signing_secret(self) -> str:
        if not self._config.slack_signing_secret:
            raise PlatformError("SLACK_SIGNING_SECRET is not set. Copy it from the Basic Information page.")
        return "SLACK_SIGNING_SECRET is set."

    def _listed(self, method: str, key: str, **arguments: object) -> Iterator[Json]:
        # Lists allow 20 calls a minute, so a large workspace is only ever finished by waiting.
        patiently = Retrying(
            retry=retry_if_exception_type(Unavailable),
            wait=advised_wait,
            stop=stop_after_attempt(3) | stop_before_delay(PAGE_PATIENCE_SECONDS),
            sleep=self.api.clock.sleep,
            reraise=True,
        )
        for page in self.api.pages(method, patiently, limit=PAGE_SIZE, **arguments):
            yield from page[key]


def manifest(request_url: str, name: str = "Scrubjay") -> Json:
    """Describe the app in the form that Slack creates one from.

    `request_url` is the webhook's whole address. With none, the app uses Socket Mode.
    """
    webhook = {"request_url": request_url} if request_url else {}
    command = {
        "command": "/scrubjay",
        **({"url": request_url} if request_url else {}),
        "description": "Ask a question, stop an answer, or see what is remembered",
        "usage_hint": " | ".join(["ask [private] question", *(each.usage for each in LISTED)]),
        "should_escape": True,
    }
    shortcuts = [
        {"name": menu, "type": "message", "callback_id": name, "description": menu}
        for menu, name in MENUS.items()
    ]
    return {
        "display_information": {"name": name, "description": "A chat bot with a long memory"},
        "features": {
            "app_home": {"messages_tab_enabled": True, "messages_tab_read_only_enabled": False},
            "bot_user": {"display_name": name, "always_online": True},
            "slash_commands": [command],
            "shortcuts": shortcuts,
        },
        "oauth_config": {"scopes": {"bot": sorted([*SCOPES, JOIN_SCOPE])}},
        "settings": {
            "event_subscriptions": {**webhook, "bot_events": list(EVENTS)},
            "interactivity": {"is_enabled": True, **webhook},
            "org_deploy_enabled": False,
            "socket_mode_enabled": not request_url,
            "token_rotation_enabled": False,
        },
    }
