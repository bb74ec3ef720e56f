"""A real App Server with the scripted model, and a fresh agent on it."""

import secrets
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

from scrubjay.admin.local.embedded import app_server, connect_model
from scrubjay.models.app_server.agent import create_agent
from tests.letta_peer.agent import ScriptedModel
from tests.letta_peer.peer import scripted_model
from tests.processes import free_port

MODEL = "openai-compatible/scripted"


class AppServerPeer:
    def __init__(self, home, model_url):
        self.home, self.model_url = home, model_url
        self.key, self.port = secrets.token_hex(16), free_port()
        self.running = ExitStack()

    def start(self):
        # Without the embedded server's preload, so that it is the server that operators run themselves.
        plain = {"NODE_OPTIONS": ""}
        self.url = self.running.enter_context(app_server(self.home, self.key, plain, port=self.port))

    def stop(self):
        self.running.close()


@contextmanager
def app_server_peer():
    with (
        tempfile.TemporaryDirectory(prefix="scrubjay-app-server-") as home,
        scripted_model(Path(home, "model.log")) as model_url,
    ):
        peer = AppServerPeer(Path(home), model_url)
        with peer.running:
            peer.start()
            connect_model(peer.url, peer.key, f"{model_url}/v1")
            yield peer


class AppServerUnderTest:
    def __init__(self, peer):
        self.model = ScriptedModel(peer.model_url)
        system = f"You are test agent {self.model.marker}."
        self.id = create_agent(peer.url, peer.key, MODEL, system=system, persona="A friendly scrub jay.")
        self.env = {"LETTA_BASE_URL": peer.url, "LETTA_API_KEY": peer.key, "LETTA_AGENT_ID": self.id}

    def label(self, platform, user_id, place=""):
        return f"/{self.id}/{platform}/users/{user_id}{place}"
