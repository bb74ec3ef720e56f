"""The Discord stand-in's routes for the app, its servers and their members."""

import re

from tests.standins.discord_world import VIEW_CHANNEL, DiscordWorld
from tests.standins.server import Refusal

ROUTES = {
    r"GET /guilds/(\d+)(/roles)?": "_get_guild",
    r"GET /guilds/(\d+)/channels": "_list_channels",
    r"GET /guilds/(\d+)/members": "_list_members",
    r"GET /guilds/(\d+)/members/(\d+)": "_get_member",
    r"PATCH /guilds/(\d+)/members/@me": "_set_nickname",
    r"GET /users/@me/guilds": "_list_guilds",
    r"POST /users/@me/channels": "_open_dm",
    r"GET /users/(@me|\d+)": "_get_user",
    r"PATCH /users/@me": "_change_user",
    r"(?:GET|PATCH) (?:/oauth2)?/applications/@me": "_application",
    r"(?:GET|PUT) /applications/(\d+)(?:/guilds/(\d+))?/commands": "_commands",
    r"GET /gateway/bot": "_get_gateway",
}


def error(status, code, message, violation=None):
    return Refusal(status, {"message": message, "code": code}, violation=violation)


def invalid(reason):
    return error(400, 50035, "Invalid Form Body", reason)


class DiscordAccount(DiscordWorld):
    def __init__(self):
        super().__init__()
        self.public_key = self.description = ""
        self.message_content_intent = True
        self.members_intent = self.is_reviewed = self.user_install = self.is_public = False
        self.interactions_url = None
        self.commands = {}  # guild id, or None for global -> commands
        self.nicknames = {}  # guild id -> the bot's
        self.gateway_url = self.url.replace("http", "ws")  # discord_gateway sets one that answers
        self.sessions = {"total": 1000, "remaining": 1000, "reset_after": 86_400_000, "max_concurrency": 1}

    def _get_guild(self, call, guild, roles=None):
        if not self.roles_of(guild, self.bot_id):
            raise error(404, 10004, "Unknown Guild")
        return self.guilds[guild]["roles"] if roles else self.guilds[guild]

    def _list_guilds(self, call):
        joined = [guild for guild in self.guilds if self.roles_of(guild, self.bot_id)]
        keys = ["id", "name", *["approximate_member_count"] * (call.query.get("with_counts") == "true")]
        listed = (
            {"approximate_member_count": len(self.users)} | self.guilds[g]
            for g in _page(call, joined, 200, 200)
        )
        return [{key: guild[key] for key in keys} for guild in listed]

    def _list_channels(self, call, guild):
        """Only those that the bot can view."""
        self._get_guild(call, guild)
        listed = (
            c for c in self.channels.values() if c.get("guild_id") == guild and "thread_metadata" not in c
        )
        return [c for c in listed if self.granted(c["id"], self.bot_id) & VIEW_CHANNEL]

    def _list_members(self, call, guild):
        """Everyone is in every server."""
        if not self.members_intent:
            raise error(403, 50001, "Missing Access", "lists members without the intent")
        return [self._get_member(call, guild, user) for user in _page(call, self.users, 1, 1000)]

    def _get_member(self, call, guild, user):
        self._get_guild(call, guild)
        if user not in self.users or (guild, user) in self.absent:
            raise error(404, 10007, "Unknown Member")
        return {"user": self.users[user], "nick": None, "roles": self.roles_of(guild, user)}

    def _set_nickname(self, call, guild):
        member = self._get_member(call, guild, self.bot_id)
        if len(call.body["nick"] or "") > 32:
            raise invalid("nick is over 32 characters")
        self.nicknames[guild] = call.body["nick"]
        return member | call.body

    def _open_dm(self, call):
        self._get_user(call, call.body["recipient_id"])
        return self.channels[self.dm(call.body["recipient_id"])]

    def _get_user(self, call, user):
        if found := self.users.get(self.bot_id if user == "@me" else user):
            return found
        raise error(404, 10013, "Unknown User")

    def _change_user(self, call):
        if re.search(r"[@#:]|```|discord", call.body.get("username", ""), re.IGNORECASE):
            raise invalid(None)  # the operator chose it
        if "avatar" in call.body and not re.match(r"data:image/(png|jpeg|gif);base64,", call.body["avatar"]):
            raise invalid("avatar is not an image's data URI")
        self.users[self.bot_id].update(call.body)
        return self.users[self.bot_id]

    def _application(self, call):
        if call.method == "PATCH":
            self.description = call.body["description"]["default"]
        bot = self.users[self.bot_id]
        return {
            "id": self.app_id, "name": "Scrubjay", "description": self.description, "icon": None,
            "bot": bot, "owner": bot, "bot_public": self.is_public, "bot_require_code_grant": False,
            "verify_key": self.public_key, "interactions_endpoint_url": self.interactions_url,
            "flags": self.message_content_intent << 19 - self.is_reviewed | self.members_intent << 15,
            "integration_types_config": {"0": {}, "1": {}} if self.user_install else {"0": {}},
        }  # fmt: skip

    def _get_gateway(self, call):
        return {"url": self.gateway_url, "shards": 1, "session_start_limit": self.sessions}

    def _commands(self, call, app_id, guild):
        if app_id != self.app_id:
            raise error(403, 20012, "You are not authorized to perform this action on this application")
        if call.method == "PUT":
            if not isinstance(call.body, list):
                raise invalid("the body is not a JSON array")
            for command in call.body:
                if (command.get("type") or 1) == 1:
                    _check_command(command)
                for_users = 1 in command.get("integration_types", []) or 2 in command.get("contexts", [])
                if for_users and not self.user_install:
                    raise invalid("the app has not enabled user installs")
            self.commands[guild] = [
                {"id": self.snowflake(), "application_id": app_id, "type": 1, **each} for each in call.body
            ]
        return self.commands.get(guild, [])


def _page(call, ids, default, most):
    if not 1 <= (limit := int(call.query.get("limit", default))) <= most:
        raise invalid(f"limit is outside 1 to {most}")
    return [each for each in sorted(ids, key=int) if int(each) > int(call.query.get("after", 0))][:limit]


def _check_command(command):
    """A slash command, or one of its options."""
    name, options = command.get("name", ""), command.get("options") or []
    if not re.fullmatch(r"[-\w]{1,32}", name) or name != name.lower():
        raise invalid(f"{name!r} is not a lowercase name of 1 to 32 characters")
    if not 1 <= len(command.get("description") or "") <= 100:
        raise invalid(f"{name} needs a description of 1 to 100 characters")
    required = [bool(option.get("required")) for option in options]
    if len(options) > 25 or required != sorted(required, reverse=True):
        raise invalid(f"{name} may have 25 options, the required ones first")
    for option in options:
        _check_command(option)
