"""A server with a help forum, a help channel and a role of helpers, the same on both platforms."""

import json
import re
from typing import NamedTuple

from scrubjay.memory.desk.questions import questions_of
from tests.letta_peer.agent import system_prompt
from tests.search.server import Server
from tests.standins.discord_world import FORUM

ASKED, REWORDED = "Why does the exporter crash on startup?", "My exporter keeps crashing, what can I do?"
FIX = "Delete the stale lock file in the cache folder."


class Thread(NamedTuple):
    """On Discord a channel, and on Slack a root in one."""

    channel: str
    root: str
    opening: dict


class Desk(Server):
    def __init__(self, chat, bot, letta):
        self.is_discord, service = chat.name == "discord", chat.service
        self.hal, self.cy = chat.user("hal"), chat.user("cy")
        self.role = (
            service.role("Helpers", members=[self.hal], mentionable=True)
            if self.is_discord
            else service.group(self.hal)
        )
        self.forum = chat.channel("help", **({"type": FORUM} if self.is_discord else {}))
        self.support = chat.channel("support")
        super().__init__(chat, bot, letta)

    def configure(self, **settings):
        usual = {"helpers": [self.role], "helpForums": [self.forum], "helpChannels": [self.support]}
        super().configure(**usual | settings)

    def model_says(self, text, **step):
        self.model.follow(otherwise={"say": text, **step})

    def deliver(self, *events):
        for event in events:
            url = f"{self.bot.url}/slack"
            reply = (
                self.bot.post("/discord", json=event) if self.is_discord else self.service.deliver(url, event)
            )
            assert reply.status_code == 200
        self.bot.idle()

    def hear(self, message):
        self.deliver(*([self.service.event(message)] if self.is_discord else self.service.events(message)))
        return message

    def post(self, user, text):
        """Open a post in the help forum."""
        if not self.is_discord:
            return self.open(self.forum, user, text)
        post = self.service.forum_post(user, text, name=text[:100], forum=self.forum)
        return Thread(post, post, self.hear(self.service.messages(post)[0]))

    def open(self, channel, user, text):
        """Say something in an ordinary channel, and name the thread that it would have."""
        message = self.hear(self.chat.say(channel, user, text))
        ts = self.chat.id_of(message)
        return Thread(ts if self.is_discord else channel, ts, message)

    def say(self, thread, user, text):
        if self.is_discord and thread.channel not in self.service.channels:
            self.service.thread(thread.opening["channel_id"], start=thread.opening)
        where = {} if self.is_discord else {"thread_ts": thread.root}
        return self.hear(self.chat.say(thread.channel, user, text, **where))

    def reply(self, to, channel, user, text):
        """Answer a message of an ordinary channel: by a reply on Discord, and in its thread on Slack."""
        where = {"reply_to": to} if self.is_discord else {"thread_ts": to.get("thread_ts") or to["ts"]}
        return self.hear(self.chat.say(channel, user, text, **where))

    def edit(self, message, text):
        edited = self.service.edit(message, text)
        self.deliver(self.service.event(edited, "MESSAGE_UPDATE") if self.is_discord else edited)

    def delete(self, message):
        if self.is_discord:
            message.deleted = True
        self.deliver(
            self.service.event(message, "MESSAGE_DELETE") if self.is_discord else self.service.delete(message)
        )

    def own_in(self, thread):
        if self.is_discord:
            return self.chat.own_in(thread.channel) if thread.channel in self.service.channels else []
        return [each for each in self.chat.own_in(thread.channel) if each.get("thread_ts") == thread.root]

    def answers(self, thread):
        return [each for each in self.own_in(thread) if not self.pinged(each)]

    def calls(self, where):
        own = self.own_in(where) if isinstance(where, Thread) else self.chat.own_in(where)
        return [each for each in own if self.pinged(each)]

    def pinged(self, message):
        """Whom one of the bot's messages has notified."""
        if not self.is_discord:
            return re.findall(r"<(?:@|!subteam\^)(\w+)>", json.dumps(message.get("blocks")))
        sent = (each.body for each in self.service.calls_to("POST /channels/.*/messages"))
        allowed = next((b["allowed_mentions"] for b in sent if b and b.get("content") == message.text), {})
        return [] if message["flags"] & 1 << 12 else [*message["mention_roles"], *allowed.get("users", ())]

    def shown(self, message):
        return (
            message.text
            if self.is_discord
            else json.dumps(message.get("blocks") or message.text, ensure_ascii=False)
        )

    def click(self, message, user, label):
        """Click, and return what the person alone is then shown."""
        return self._act(self.service.click(message, user, label), user)

    def mark(self, message, user):
        if self.is_discord:
            return self._act(self.service.ask_about(message, user, "Mark as the answer"), user)
        return self._act(self.service.shortcut(message, user, "mark"), user)

    def _act(self, payload, user):
        assert self.service.deliver(f"{self.bot.url}/{self.chat.name}", payload).status_code == 200
        self.bot.idle()
        return self.service.answer(payload)[-1] if self.is_discord else self.service.ephemeral(user)[-1]

    def outcomes(self):
        services = self.bot.runtime.services
        return [each.outcome.value for each in questions_of(services.store, services.kept_answers, self.id)]

    def kept_for(self, question=REWORDED, **options):
        """Ask elsewhere, and return the prompt's section of kept answers."""
        found = re.search(
            r"(?s)# Questions that people here have solved\n(.*?)\n\n",
            system_prompt(self.request(question, **options)) + "\n\n",
        )
        return found[1] if found else ""

    def add_document(self, operate, folder, text):
        (folder / "docs").mkdir(exist_ok=True)
        (folder / "docs/guide.md").write_text(text)
        operate("knowledge", "add", folder / "docs", "--server", self.id, "--base-url", "https://docs.test/")
