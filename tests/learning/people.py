"""People who tell the bot things, and what it then knows."""

from tests.letta_peer.agent import everything, finds, judges, settles, system_prompt


class Community:
    def __init__(self, chat, bot, letta):
        self.chat, self.bot, self.letta, self.model = chat, bot, letta, letta.model
        self.ada, self.bob = chat.user("ada"), chat.user("bob")
        self.general, self.other = chat.channel("general"), chat.channel("other")

    def tell(self, text, channel=None, user=None, kind="fact", verdict=None, then="", **options):
        """The model will find the text itself to be a fact, and give this verdict on it."""
        self.model.teach(text, message=finds(text, kind=kind), new=judges(verdict or "unrelated"))
        return self.chat.ask(self.bot, channel or self.general, user or self.ada, text + then, **options)

    def learn(self, *told, **how):
        """Tell it these, and let a quiet minute pass."""
        questions = [self.tell(text, **how) for text in told]
        self.bot.pass_time(61)
        return questions[-1] if questions else None

    def request(self, text="hello", channel=None, user=None, **options):
        self.chat.ask(self.bot, channel or self.other, user or self.ada, text, **options)
        return self.model.requests()[-1]

    def prompt(self, *arguments, **options):
        return system_prompt(self.request(*arguments, **options))

    def all_it_sees(self, *arguments, **options):
        return everything(self.request(*arguments, **options))

    def facts(self, user=None, earlier=False):
        folder = f".state/{'versions/' * earlier}people/{self.chat.name}"
        return self.bot.lines(folder, f"{user or self.ada}.jsonl")

    def texts(self, *arguments, **options):
        return [fact["content"] for fact in self.facts(*arguments, **options)]

    def notes(self, earlier=False):
        paths = self.bot.store.list(".state/versions/notes" if earlier else "notes")
        return [note["content"] for path in paths for note in self.bot.lines(*path.rsplit("/", 1))]

    def command(self, words, channel=None, user=None, **options):
        """The last message of its answer, which has the buttons."""
        messages = self.chat.command(self.bot, channel or self.general, user or self.ada, words, **options)
        self.bot.idle()
        return messages[-1]

    def press(self, message, label=None, user=None):
        return self.chat.press(self.bot, message, user or self.ada, label)[-1]

    def forget(self, channel=None, **options):
        return self.press(self.command("memory forget", channel, **options)).text


class Team(Community):
    """Ada and Cy are helpers, Root is an admin and Bob a member. #general is learned from."""

    def __init__(self, chat, bot, letta):
        super().__init__(chat, bot, letta)
        self.cy, self.root = chat.user("cy"), chat.user("root")
        self.configure()

    def configure(self, **changes):
        settings = {"admins": [self.root], "helpers": [self.ada, self.cy], "learnFrom": [self.general]}
        self.bot.configure(**settings | changes)

    def says(self, user, text, channel=None, **fields):
        """To the others, and not to the bot."""
        service, message = self.chat.service, self.chat.say(channel or self.general, user, text, **fields)
        if self.chat.name == "discord":
            self.bot.post("/discord", json=service.event(message)).raise_for_status()
        for envelope in service.events(message) if self.chat.name == "slack" else ():
            service.deliver(f"{self.bot.url}/slack", envelope)
        self.bot.idle()
        return message

    def decides(self, text, user=None, channel=None, verdict="unrelated", wait=True):
        """The model will find the text itself to be a decision."""
        self.model.teach(text, exchange=settles(text), new=judges(verdict))
        message = self.says(user or self.ada, text, channel)
        if wait:
            self.bot.pass_time(121)
        return message
