import pytest

from scrubjay.core.config import read_config
from scrubjay.core.json_text import encode
from scrubjay.platforms.discord.platform import Discord
from scrubjay.platforms.discord.webhook import read_relayed, read_request
from scrubjay.platforms.live_reply import LiveReply, tell
from scrubjay.storage.folder import FolderStore


@pytest.fixture
def store(tmp_path):
    return FolderStore(str(tmp_path))


class Adapter(Discord):
    def tell(self, to, text, buttons=()):
        tell(self, to, text, self.api.clock, buttons)


@pytest.fixture
def platform(discord, store):
    discord.limits.clear()
    return Adapter(read_config(discord.env), store, discord.clock)


@pytest.fixture
def receive(discord, platform):
    """Takes an interaction or a gateway event through the webhook, and gives what the worker reads."""

    def receive(payload):
        if "t" in payload:
            ack = read_relayed(encode(payload))
        else:
            body, headers = discord.sign(payload)
            ack = read_request(discord.public_key, headers, body)
            discord.acknowledge(payload, ack.body)
        return ack.job and platform.receive(ack.job.payload["event"])

    return receive


@pytest.fixture
def reply_to(platform, clock):
    return lambda incoming, **options: LiveReply(
        platform.surface(incoming.destination),
        [],
        save=lambda posted: None,
        guard=lambda: None,
        clock=clock,
        **options,
    )
