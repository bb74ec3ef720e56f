"""A server with a past, and what the model is given of it."""

import json
from datetime import UTC, datetime, timedelta

from scrubjay.storage.journal import timestamp
from tests.letta_peer.agent import call, returned, script, system_prompt
from tests.standins.discord_world import VIEW_CHANNEL

DAY = 86_400


class Server:
    def __init__(self, chat, bot, letta):
        self.chat, self.bot, self.model, self.service = chat, bot, letta.model, chat.service
        self.ada, self.bob = chat.user("ada"), chat.user("bob")
        self.general, self.dev = chat.channel("general"), chat.channel("dev")
        self.id = chat.service.guild_id if chat.name == "discord" else chat.service.team_id
        self.configure()

    def configure(self, **settings):
        self.bot.configure(learning=False, turnsPerUserPerHour=0, **settings)

    def log(self, channel, *texts, age=30 * DAY, user=None):
        """Says them a second apart, ending `age` seconds ago, logs them, and returns their lines."""
        user, lines = user or self.bob, []
        for number, text in enumerate(texts):
            ago = age + len(texts) - number
            ts = self.chat.id_of(self.chat.say(channel, user, text, age=ago))
            date = timestamp(datetime.now(UTC) - timedelta(seconds=ago))
            name = "ada" if user == self.ada else "bob"
            lines.append(
                {
                    "date": date,
                    "ts": ts,
                    "user": user,
                    "userName": name,
                    "text": text,
                    "attachments": [],
                    "isBot": False,
                }
            )
        path = f"{self.chat.folder(channel)}/log.jsonl"
        before = self.bot.store.read(path)
        added = "".join(json.dumps(line) + "\n" for line in lines).encode()
        self.bot.store.write(path, (before.data if before else b"") + added)
        return lines

    def request(self, text, channel=None, user=None, **options):
        self.question = self.chat.ask(self.bot, channel or self.general, user or self.ada, text, **options)
        return self.model.requests()[-1]

    def prompt(self, *arguments, **options):
        return system_prompt(self.request(*arguments, **options))

    def use(self, tool, where=None, user=None, private=False, **arguments):
        # Escaped, so that the question itself holds none of the words that are looked for.
        steps = script(call(tool, **arguments))
        for word in arguments.get("query", "").split():
            steps = steps.replace(word, f"\\u{ord(word[0]):04x}{word[1:]}")
        [result] = returned(self.request(f"ok{steps}", where, user, private=private))
        return result

    def texts(self, query, where=None, user=None, **arguments):
        """Of the lines that a search finds and that hold its first word."""
        found = self.use("search_history", where, user, query=query, **arguments)
        return (
            found
            if "error" in found
            else sorted(each["text"] for each in found if query.split()[0] in each["text"])
        )

    def link(self, channel, ts):
        if self.chat.name == "discord":
            return f"https://discord.com/channels/{self.id}/{channel}/{ts}"
        return f"archives/{channel}/p{ts.replace('.', '')}"

    def make_private(self, channel):
        if self.chat.name == "discord":
            self.service.overwrite(channel, self.id, deny=VIEW_CHANNEL)
            self.service.overwrite(channel, self.chat.bot_id, allow=VIEW_CHANNEL)
        else:
            self.service.channels[channel]["is_private"] = True
