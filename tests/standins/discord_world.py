"""What exists on the Discord stand-in: people, servers, channels, messages and permissions."""

import mimetypes
import re
from datetime import UTC, datetime
from urllib.parse import quote

from tests.standins.message import Message
from tests.standins.server import Reply, StandIn

ADMINISTRATOR, VIEW_CHANNEL, SEND_MESSAGES = 1 << 3, 1 << 10, 1 << 11
ATTACH_FILES, READ_MESSAGE_HISTORY, SEND_MESSAGES_IN_THREADS = 1 << 15, 1 << 16, 1 << 38
CONNECT = 1 << 20
MEMBER_PERMISSIONS = VIEW_CHANNEL | SEND_MESSAGES | READ_MESSAGE_HISTORY | SEND_MESSAGES_IN_THREADS | CONNECT
MENTION_EVERYONE, MANAGE_THREADS, CREATE_PUBLIC_THREADS = 1 << 17, 1 << 34, 1 << 35
BOT_PERMISSIONS = 309304872000
SUPPRESS_EMBEDS, EPHEMERAL, LOADING = 4, 64, 128
TEXT, DM, PUBLIC_THREAD, PRIVATE_THREAD, FORUM = 0, 1, 11, 12, 15
VOICE, STAGE = 2, 13
EPOCH_MS = 1420070400000


def created(snowflake):
    return ((int(snowflake) >> 22) + EPOCH_MS) / 1000


def timestamp(snowflake):
    return datetime.fromtimestamp(created(snowflake), UTC).isoformat(timespec="microseconds")


class DiscordWorld(StandIn):
    """Builders take and return ids. The payloads are in `users`, `guilds` and `channels`, free to change."""

    def __init__(self):
        super().__init__()
        self.users, self.guilds, self.channels = {}, {}, {}
        self.history = {}  # channel id -> message id -> Message
        self.files = {}  # path on the CDN -> the Reply that it gives
        self._roles = {}  # (guild id, user id) -> role ids
        self._sequence = self._last_id = 0
        self.app_id = self.bot_id = self.user("scrubjay", bot=True)
        self.guild_id = self.guild()

    def snowflake(self, age=0):
        """A new id, made `age` seconds ago."""
        with self.lock:
            now = (int((self.clock.time() - age) * 1000) - EPOCH_MS) << 22
            if age:
                self._sequence += 1
                return str(now + self._sequence)
            self._last_id = max(now, self._last_id + 1)
            return str(self._last_id)

    def user(self, name="ada", **fields):
        user = self.snowflake()
        self.users[user] = {
            "id": user, "username": name, "global_name": None, "discriminator": "0", "avatar": None,
            "public_flags": 0, "flags": 0, "primary_guild": None, **fields,
        }  # fmt: skip
        return user

    def guild(self, name="Aviary", everyone=MEMBER_PERMISSIONS, bot=True):
        """A server whose @everyone role has the permissions `everyone`."""
        guild = self.snowflake()
        self.guilds[guild] = {"id": guild, "name": name, "owner_id": self.snowflake(), "roles": []}
        self.role("@everyone", everyone, guild=guild, id=guild)
        if bot:
            self.role(
                "Scrubjay", BOT_PERMISSIONS, [self.bot_id], guild, managed=True, tags={"bot_id": self.bot_id}
            )
        return guild

    def role(self, name, permissions=0, members=(), guild=None, **fields):
        guild = guild or self.guild_id
        roles = self.guilds[guild]["roles"]
        role = {
            "id": self.snowflake(), "name": name, "permissions": str(permissions), "position": len(roles),
            "color": 0, "hoist": False, "managed": False, "mentionable": False, "flags": 0, **fields,
        }  # fmt: skip
        roles.append(role)
        for member in members:
            self._roles.setdefault((guild, member), []).append(role["id"])
        return role["id"]

    def channel(self, name="general", guild=None, private=False, members=(), **fields):
        """A text channel. A private one is hidden from all but the bot and `members` (users or roles)."""
        guild = guild or self.guild_id
        defaults = {"type": TEXT, "parent_id": None, "position": 0, "permission_overwrites": []}
        channel = self._add_channel(name=name, guild_id=guild, **defaults | fields)
        if private:
            self.overwrite(channel, guild, deny=VIEW_CHANNEL)
            for member in (self.bot_id, *members):
                self.overwrite(channel, member, allow=VIEW_CHANNEL)
        return channel

    def overwrite(self, channel, target, allow=0, deny=0):
        """Set a channel's permission overwrite for a user or a role. @everyone's id is the server's."""
        overwrites = self.channels[channel]["permission_overwrites"]
        entry = {"id": target, "type": int(target in self.users), "allow": str(allow), "deny": str(deny)}
        overwrites[:] = [*(other for other in overwrites if other["id"] != target), entry]

    def dm(self, user):
        for channel in self.channels.values():
            if channel["type"] == DM and channel["recipients"][0]["id"] == user:
                return channel["id"]
        return self._add_channel(type=DM, recipients=[self.users[user]])

    def thread(self, parent, name="thread", private=False, start=None):
        """A thread. One that starts from the message `start` shares its id and opens with a type 21."""
        thread = self._add_channel(
            id=start["id"] if start else self.snowflake(),
            type=PRIVATE_THREAD if private else PUBLIC_THREAD,
            name=name,
            guild_id=self.channels[parent]["guild_id"],
            parent_id=parent,
            owner_id=start["author"]["id"] if start else self.bot_id,
            message_count=0,
            member_count=1,
            total_message_sent=0,
            thread_metadata={
                "archived": False,
                "archive_timestamp": timestamp(self.snowflake()),
                "auto_archive_duration": 1440,
                "locked": False,
            },
        )
        if start:
            reference = {"type": 0, "channel_id": parent, "message_id": start["id"]}
            self.say(thread, start["author"]["id"], "", type=21, message_reference=reference)
            start.update(thread=self.channels[thread], flags=start["flags"] | 32)
        return thread

    def forum_post(self, user, text, name="post", forum=None):
        """A thread in a forum (by default a new one), whose opening message has the thread's id."""
        assert 1 <= len(name) <= 100
        thread = self.thread(forum or self.channel("forum", type=FORUM), name)
        self.say(thread, user, text, id=thread)
        return thread

    def say(self, channel, user, text, reply_to=None, age=0, **fields):
        """Add a message to history. `reply_to` is a message, whose author is pinged as by default."""
        message_id = fields.pop("id", None) or self.snowflake(age)
        mentioned = re.findall(r"<@!?(\d+)>", text)
        payload = {
            "id": message_id, "type": 0, "channel_id": channel, "author": self.users[user], "content": text,
            "timestamp": timestamp(message_id), "edited_timestamp": None, "flags": 0, "pinned": False,
            "tts": False, "mention_everyone": False, "mention_roles": re.findall(r"<@&(\d+)>", text),
            "attachments": [], "embeds": [], "components": [],
        }  # fmt: skip
        if reply_to:
            reference = {"type": 0, "channel_id": channel, "message_id": reply_to["id"]}
            payload.update(type=19, message_reference=reference)
            mentioned.append(reply_to["author"]["id"])
        payload["mentions"] = [self.users[each] for each in dict.fromkeys(mentioned) if each in self.users]
        message = Message(payload | fields, text, ephemeral=bool(fields.get("flags", 0) & EPHEMERAL))
        with self.lock:
            if "message_reference" in message:
                message.setdefault("referenced_message", self.referenced(message))
            self.history[channel][message_id] = message
            if not message.ephemeral:
                self.channels[channel]["last_message_id"] = message_id
        return message

    def edit(self, message, text):
        message.update(content=text, edited_timestamp=timestamp(self.snowflake()))
        message.revise(text)
        return message

    def react(self, message, emoji, count=1, emoji_id=None):
        reaction = {"emoji": {"id": emoji_id, "name": emoji}, "count": count, "me": False}
        message.setdefault("reactions", []).append(reaction)

    def attachment(self, name, data, media_type=None, reply=None):
        """A file for `ask(file=...)` or `say(attachments=[...])`. The CDN gives `reply`, if there is one."""
        file, media_type = self.snowflake(), media_type or mimetypes.guess_type(name)[0]
        path = f"/attachments/{file}/{name}"
        served_as = {"Content-Type": media_type or "application/octet-stream"}
        self.files[path] = reply or Reply(200, data, served_as)
        url = f"{self.url}/attachments/{file}/{quote(name, safe='')}?ex=ffffffff&hm=signature"
        typed = {"content_type": media_type} if media_type else {}
        return {"id": file, "filename": name, "size": len(data), "url": url, "proxy_url": url, **typed}

    def messages(self, channel, deleted=False):
        """What everyone in the channel sees, oldest first."""
        with self.lock:
            found = [m for m in self.history[channel].values() if not m.ephemeral]
        return sorted((m for m in found if deleted or not m.deleted), key=lambda m: int(m["id"]))

    def visible(self, channel, message_id):
        message = self.history.get(channel, {}).get(message_id)
        return None if not message or message.deleted or message.ephemeral else message

    def referenced(self, message):
        reference = message["message_reference"]
        target = self.visible(reference.get("channel_id"), reference.get("message_id"))
        return target and {key: value for key, value in target.items() if key != "referenced_message"}

    def roles_of(self, guild, user):
        return self._roles.get((guild, user), [])

    def permissions(self, channel, user):
        bits = self.granted(channel, user)
        # Reading a voice channel's chat also takes Connect.
        return 0 if self.channels[channel]["type"] in (VOICE, STAGE) and not bits & CONNECT else bits

    def granted(self, channel, user):
        """Discord's order: the roles' sum, then overwrites for @everyone, the roles and the member."""
        place = self.channels[channel]
        if "guild_id" not in place:
            return MEMBER_PERMISSIONS
        if "thread_metadata" in place:
            return self.permissions(place["parent_id"], user)
        guild = place["guild_id"]
        roles, bits = self.roles_of(guild, user), 0
        if user == self.bot_id and not roles:
            return 0
        for role in self.guilds[guild]["roles"]:
            if role["id"] in (guild, *roles):
                bits |= int(role["permissions"])
        if bits & ADMINISTRATOR:
            return (1 << 53) - 1
        for targets in ([guild], roles, [user]):
            overwrites = [each for each in place["permission_overwrites"] if each["id"] in targets]
            for each in overwrites:
                bits &= ~int(each["deny"])
            for each in overwrites:
                bits |= int(each["allow"])
        return bits

    def _add_channel(self, **fields):
        channel = {"id": self.snowflake(), "flags": 0, "last_message_id": None, **fields}
        self.channels[channel["id"]], self.history[channel["id"]] = channel, {}
        return channel["id"]
