"""One fresh, valid payload of each kind that the webhooks take."""

import json
from functools import partial

from scrubjay.core.commands import Button
from scrubjay.platforms.discord.surfaces import stop_button
from scrubjay.platforms.slack.layout import actions

RICH_DISCORD = {
    "embeds": [{"title": "t", "author": {"name": "a"}, "fields": [{"name": "n", "value": "v"}]}],
    "components": [{"type": 17, "components": [{"type": 10, "content": "c"}]}],
    "poll": {"question": {"text": "q"}, "answers": [{"poll_media": {"text": "a"}}]},
    "sticker_items": [{"name": "s"}],
    "message_snapshots": [{"message": {"content": "f"}}],
    "reactions": [{"emoji": {"id": None, "name": "👍"}, "count": 1}],
}
RICH_SLACK = {
    "blocks": [
        {"type": "section", "text": {"type": "mrkdwn", "text": "b"}},
        {"type": "rich_text_section", "elements": [{"type": "user", "user_id": "U1"}]},
    ],
    "attachments": [{"title": "t", "fields": [{"title": "n", "value": "v"}]}],
    "reactions": [{"name": "+1", "count": 1}],
}


class DiscordPayloads:
    def __init__(self, discord):
        self.discord, self.ada, self.bob = discord, discord.user(), discord.user("bob")
        self.channel = discord.channel()

    def message(self, text="", **fields):
        text = f"{text} <@{self.bob}> <#{self.channel}>"
        return self.discord.say(self.channel, self.ada, text, attachments=[self._file()], **fields)

    def rich(self):
        return self.message(**RICH_DISCORD)

    def interactions(self):
        discord, where = self.discord, (self.channel, self.ada)
        return [
            lambda: discord.ask(*where, f"hi <@{self.bob}>", file=self._file()),
            lambda: discord.ask(*where, "hi", private=True, user_install=True),
            lambda: discord.ask(discord.dm(self.ada), self.ada, "hi"),
            lambda: discord.ask_about(self.rich(), self.ada),
            lambda: discord.ask_about(self.rich(), self.ada, "Why did it say that?"),
            lambda: discord.click(self.message(components=stop_button("1")), self.ada),
            *(lambda name=name: discord.command(*where, name) for name in ("new", "memory show")),
        ]

    def relayed(self):
        discord = self.discord
        return [
            lambda: discord.event(self.rich()),
            lambda: discord.event(self.message(f"<@{discord.bot_id}>", reply_to=self.message())),
            lambda: discord.event(discord.edit(self.message(), "edited"), "MESSAGE_UPDATE"),
            lambda: discord.event(self.message(), "MESSAGE_DELETE"),
        ]

    def _file(self):
        return self.discord.attachment("a.txt", b"text")


class SlackPayloads:
    def __init__(self, slack):
        self.slack, self.ada, self.bob = slack, slack.user(), slack.user("bob")
        self.channel = slack.channel(shared=False)

    def message(self, text="", **fields):
        text = f"{text} <@{self.bob}> <#{self.channel}>"
        return self.slack.say(self.channel, self.ada, text, **fields)

    def rich(self, text=""):
        return self.message(text, subtype="file_share", files=[self.slack.file("a.txt", b"a")], **RICH_SLACK)

    def events(self):
        slack, mention = self.slack, f"<@{self.slack.bot_user_id}>"
        return [
            lambda: slack.events(self.rich())[0],
            lambda: slack.events(self.rich(mention))[1],
            lambda: slack.events(self.message(mention, thread_ts=self.message()["ts"]))[0],
            lambda: slack.events(slack.say(slack.im(self.ada), self.ada, "memory show"))[0],
            lambda: slack.edit(self.message(), "edited"),
            lambda: slack.delete(self.message()),
        ]

    def commands(self):
        words = ("ask hi", "ask private hi", "memory show", "new")
        return [lambda text=text: self.slack.command(self.channel, self.ada, text) for text in words]

    def clicks(self):
        def click(command):
            message = self.message(blocks=[actions([Button("Go", command, "1.2")], "1.1")])
            return json.loads(self.slack.click(message, self.ada)["payload"]) | {"message": {}}

        def shortcut():
            message = self.slack.say(self.channel, self.ada, "hi")
            return json.loads(self.slack.shortcut(message, self.ada, "why")["payload"])

        return [
            shortcut,
            *(partial(click, name) for name in ("stop", "memory forget confirm", "memory erase")),
        ]
