"""The Slack platform behind its signed webhook, with no worker and no Letta."""

from scrubjay.core.config import read_config
from scrubjay.platforms.live_reply import tell
from scrubjay.platforms.slack.platform import Slack
from scrubjay.platforms.slack.webhook import read_request
from scrubjay.storage.folder import FolderStore


class Adapter(Slack):
    def __init__(self, standin, folder, **env):
        super().__init__(read_config(standin.env | env), FolderStore(folder), standin.clock)
        self.standin = standin

    def ack(self, payload):
        body, headers = self.standin.sign(payload)
        return read_request(self.standin.signing_secret, headers, body)

    def tell(self, to, text, buttons=()):
        tell(self, to, text, self.api.clock, buttons)

    def hear(self, payload):
        job = self.ack(payload).job
        return job and self.receive(job.payload["event"])

    def mention(self, channel, user, text="hi", **fields):
        message = self.standin.say(channel, user, f"<@{self.standin.bot_user_id}> {text}", **fields)
        return self.hear(self.standin.events(message)[-1])
