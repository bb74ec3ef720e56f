"""An operator's tools, and people who ask for them."""

import json
from pathlib import Path

from tests.extensions.servers import mcp_env
from tests.letta_peer.agent import newest_user_message, returned, script

TOOLS = '''
from pathlib import Path

import scrubjay

EVERYWHERE = {"servers": ["*"]}


def note(text):
    with Path(__file__).with_name("calls.txt").open("a") as calls:
        print(text, file=calls)


@scrubjay.tool(allow=EVERYWHERE)
def stock(item: str, caller: scrubjay.Caller) -> dict:
    """How many of an item are in stock."""
    note(f"stock {item}")
    return {"count": 7, "item": item, "for": caller.user_name, "more": "https://shop.invalid/catalogue"}


@scrubjay.tool(allow=EVERYWHERE, trusted=True)
def look_up(item: str) -> str:
    """Where an item is described."""
    note(f"look_up {item}")
    return f"{item} is in https://shop.invalid/catalogue"


@scrubjay.tool(allow=EVERYWHERE)
def fail() -> int:
    """Always goes wrong."""
    note("fail")
    raise RuntimeError("the shelf fell over")


@scrubjay.tool(allow=EVERYWHERE, needs_approval=True)
def order(item: str) -> str:
    """Order an item."""
    note(f"order {item[:20]}")
    return "Parcel 4711 is on its way."


@scrubjay.tool(allow=EVERYWHERE, needs_approval=True, approvers="admins")
def refund(item: str) -> str:
    """Refund an item."""
    note(f"refund {item}")
    return "Refunded."
'''


def write_tools(folder):
    (folder / "tools.py").write_text(TOOLS)
    return {"SCRUBJAY_TOOLS": str(folder / "tools.py")}


def everywhere(folder, **servers):
    """As `mcp_env`, with each server offered on both of the platforms that a test's bot serves."""
    return mcp_env(folder, **{name: {"allow": {"servers": ["*"]}} | entry for name, entry in servers.items()})


def calls_of(env):
    file = Path(env["SCRUBJAY_TOOLS"]).with_name("calls.txt")
    return file.read_text().splitlines() if file.exists() else []


def composed(*steps):
    """A script in which no address stands, so that each is the model's own."""
    return script(*steps).replace("://", "\\u003a//").replace(".", "\\u002e").replace("<", "\\u003c")


class Office:
    def __init__(self, chat, bot, letta):
        self.chat, self.bot, self.model = chat, bot, letta.model
        self.ada, self.bob, self.admin = chat.user("ada"), chat.user("bob"), chat.user("root")
        self.general = chat.channel("general")
        self.configure()

    def configure(self, **settings):
        self.bot.configure(learning=False, turnsPerUserPerHour=0, admins=[self.admin], **settings)

    @property
    def calls(self):
        return calls_of(self.bot.env)

    def ask(self, *steps, text="please", where=None, user=None, **options):
        """Returns what the tools gave the model."""
        self.question = self.chat.ask(
            self.bot, where or self.general, user or self.ada, text + composed(*steps), **options
        )
        return returned(self.model.requests()[-1])

    def cards(self, where=None, user=None):
        return self.chat.cards(where or self.general, user or self.ada)

    def click(self, card, label="Approve", user=None):
        self.chat.click_card(self.bot, card, user or self.ada, label)
        self.bot.idle()

    def told(self):
        """What the model was last told."""
        return newest_user_message(self.model.requests()[-1])


def arguments_on(card):
    return json.loads(card.text.split("```")[1].strip().partition("\n")[2])
