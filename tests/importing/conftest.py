import pytest

from tests.bot import Bot
from tests.cli.commands import scrubjay  # noqa: F401
from tests.importing.exports import as_zip, exported
from tests.storage.stores import storage, write_interval  # noqa: F401

DAY = 24 * 3600


class Site(Bot):
    """One channel with one person, and the command with no token and no Letta."""

    def __init__(self, chat, env, command, scratch):
        super().__init__(None, env)
        self.chat, self.command, self.scratch = chat, command, scratch
        self.channel, self.ada = chat.channel(), chat.user("ada")
        self.folder = chat.folder(self.channel)

    def say(self, text, days=1, user=None, channel=None, **fields):
        return self.chat.say(channel or self.channel, user or self.ada, text, age=days * DAY, **fields)

    def run(self, path=None, *options, exits=0):
        """Imports the path, or else all that was said so far, and returns what was printed."""
        path = path or as_zip(self.scratch / "export.zip", exported(self.chat))
        names = "SCRUBJAY_WORKSPACE", "STORAGE_EMULATOR_HOST", "DISCORD_APP_ID"
        env = {name: self.env[name] for name in names if name in self.env}
        return " ".join(self.command("import", str(path), *options, env=env, exits=exits).output.split())

    def refusal(self, path):
        said = self.run(path, exits=1)
        assert set(self.store.list("")) <= {"settings.json", ".state/format"}
        return said

    def texts(self, channel=None):
        return [line["text"] for line in self.lines(self.chat.folder(channel or self.channel))]

    def backfill(self):
        self.command("backfill", "--all", env=self.env)

    def start_log(self):
        """Backfill reads a channel with an empty log from its beginning."""
        self.store.write(f"{self.folder}/log.jsonl", b"")


@pytest.fixture
def open_site(env, scrubjay, tmp_path):  # noqa: F811
    return lambda chat, **changes: Site(chat, env | changes, scrubjay, tmp_path)


@pytest.fixture
def site(open_site, chat):
    return open_site(chat)


@pytest.fixture
def slack_site(open_site, on_slack):
    return open_site(on_slack)


@pytest.fixture
def discord_site(open_site, on_discord):
    return open_site(on_discord)
