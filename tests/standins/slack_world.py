"""What exists on the Slack stand-in: people, conversations and messages."""

import itertools
from decimal import Decimal
from urllib.parse import quote

from tests.standins.message import Message
from tests.standins.server import StandIn


def is_reply(message):
    return message.get("thread_ts", message["ts"]) != message["ts"]


def shown_text(text, blocks):
    """Beside a markdown block, `text` is only for notifications."""
    return "".join(block["text"] for block in blocks or [] if block.get("type") == "markdown") or text


def text_of_own(text, blocks):
    """What one of the bot's messages shows. Preformatted rich text is given between fences."""
    if not any("block_id" in block for block in blocks or []):
        return shown_text(text, blocks)
    return "\n".join(
        block["text"]["text"]
        if block["type"] == "section"
        else "```\n" + block["elements"][0]["elements"][0]["text"] + "\n```"
        for block in blocks
        if block["type"] != "actions"
    )


class SlackWorld(StandIn):
    """Builders take and return ids. The payloads are in `users` and `channels`, free to change."""

    def __init__(self):
        super().__init__()
        self.users, self.channels = {}, {}
        self.history = {}  # channel id -> ts -> Message
        self.files = {}  # file id -> (payload, content)
        self.groups = {}  # user group id -> user ids
        self.disabled_groups = set()
        self.enterprise_id = None
        self._ephemeral = []  # (user id, Message)
        self._ids = itertools.count(1)
        self._last_ts = 0
        self.team_id, self.app_id, self.bot_id = self.new_id("T"), self.new_id("A"), self.new_id("B")
        self.bot_user_id = self.user("scrubjay", is_bot=True)

    def new_id(self, letter):
        return f"{letter}0{next(self._ids):09X}"

    def new_ts(self, age=0):
        with self.lock:
            self._last_ts = max(int(self.clock.time() * 1e6), self._last_ts + 1)
            seconds, micros = divmod(self._last_ts - int(age * 1e6), 10**6)
        return f"{seconds}.{micros:06}"

    def user(self, name="ada", **fields):
        """A person. Give `team_id` for someone from another company."""
        user = self.new_id("U")
        self.users[user] = {
            "id": user, "team_id": self.team_id, "name": name, "real_name": name, "tz": "UTC",
            "deleted": False, "is_bot": False, "profile": {"display_name": name, "real_name": name}, **fields,
        }  # fmt: skip
        return user

    def channel(self, name="general", private=False, shared=False, member=True, **fields):
        """A channel. `shared` is Slack Connect; `member` says whether the bot is in it."""
        channel = self.new_id("C")
        self.history[channel] = {}
        self.channels[channel] = {
            "id": channel, "name": name, "is_channel": True, "is_group": False, "is_im": False,
            "is_mpim": False, "is_private": private, "is_shared": shared, "is_ext_shared": shared,
            "is_member": member, "is_archived": False, "context_team_id": self.team_id, **fields,
        }  # fmt: skip
        return channel

    def im(self, user):
        """The bot's DM with this user. Like Slack's, its payload has no name, is_private or is_member."""
        channel = "D" + user[1:]
        self.history.setdefault(channel, {})
        self.channels.setdefault(channel, {"id": channel, "is_im": True, "user": user, "is_archived": False})
        return channel

    def mpim(self, *users, member=True):
        name = "mpdm-" + "--".join(self.users[user]["name"] for user in users) + "-1"
        return self.channel(name, private=True, member=member, is_mpim=True)

    def group(self, *users):
        """A user group, which is what Slack has for roles."""
        group = self.new_id("S")
        self.groups[group] = list(users)
        return group

    def file(self, name, content, mimetype="text/plain", **fields):
        """An upload's payload. Share it with `say(..., subtype="file_share", files=[file])`."""
        file = self.new_id("F")
        url = f"{self.url}/files-pri/{self.team_id}-{file}"
        payload = {
            "id": file, "name": name, "title": name, "mimetype": mimetype, "size": len(content),
            "mode": "hosted", "is_external": False, "file_access": "visible",
            "url_private": f"{url}/{quote(name, safe='')}",
            "url_private_download": f"{url}/download/{quote(name, safe='')}", **fields,
        }  # fmt: skip
        self.files[file] = payload, content
        return payload

    def canvas(self, title, html):
        """It downloads as a fragment of HTML, though neither its name nor its type says so."""
        content = f'<div class="quip-canvas-content">{html}</div>'.encode()
        kind = {"mode": "quip", "filetype": "quip", "title": title}
        return self.file(title.replace(" ", "_"), content, "application/vnd.slack-docs", **kind)

    def channel_type(self, channel):
        place = self.channels[channel]
        if place["is_im"]:
            return "im"
        return "mpim" if place["is_mpim"] else "group" if place["is_private"] else "channel"

    def is_member(self, channel):
        return self.channels[channel].get("is_member", True)

    def say(self, channel, user, text, thread_ts=None, age=0, **fields):
        """Add a message to history. `text` is in Slack's wire form; `user` is None for a bot_message."""
        payload = {"type": "message", "ts": self.new_ts(age), "text": text}
        if user:
            payload.update(user=user, team=self.users[user]["team_id"])
            if self.channels[channel].get("is_ext_shared"):
                payload.update(user_team=payload["team"], source_team=payload["team"])
        if user == self.bot_user_id:
            payload.update(bot_id=self.bot_id, app_id=self.app_id)
        message = Message(payload | fields, shown_text(text, fields.get("blocks")))
        message.channel = channel  # history's payloads do not name their channel
        with self.lock:
            if thread_ts:
                message["thread_ts"] = thread_ts
            if root := self.history[channel].get(thread_ts):
                root.update(thread_ts=thread_ts, latest_reply=message["ts"])
                root["reply_count"] = root.get("reply_count", 0) + 1
                if "user" in root:
                    message["parent_user_id"] = root["user"]
            self.history[channel][message["ts"]] = message
        return message

    def whisper(self, channel, user, text, **fields):
        """Show `user` an ephemeral message."""
        message = Message(
            {"ts": self.new_ts(), "text": text, **fields}, text_of_own(text, fields.get("blocks")), True
        )
        message.channel = channel
        self._ephemeral.append((user, message))
        return message

    def messages(self, channel, thread_ts=None, deleted=False):
        """Oldest first: what shows in the channel, or else a thread with its root."""
        with self.lock:
            found = [m for m in self.history[channel].values() if deleted or not m.deleted]
        if thread_ts:
            found = [m for m in found if thread_ts in (m["ts"], m.get("thread_ts"))]
        else:
            found = [m for m in found if not is_reply(m) or m.get("subtype") == "thread_broadcast"]
        return sorted(found, key=lambda m: Decimal(m["ts"]))

    def bot_messages(self, channel, deleted=False):
        """Everything that the bot posted in the channel and its threads, in order."""
        with self.lock:
            own = [m for m in self.history[channel].values() if m.get("bot_id") == self.bot_id]
        return [m for m in own if deleted or not m.deleted]

    def ephemeral(self, user):
        return [message for reader, message in list(self._ephemeral) if reader == user]
