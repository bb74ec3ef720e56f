"""`scrubjay relay`"""

import logging
import re
from contextlib import suppress
from importlib.util import find_spec

import click

from scrubjay.cli.environment import open_runtime, read_environment
from scrubjay.config import read_variable
from scrubjay.errors import ConfigError
from scrubjay.installation import missing_extra
from scrubjay.platforms.discord.forwarder import Forwarder
from scrubjay.settings import load_settings


@click.command("relay")
@click.argument("url", required=False)
@click.option(
    "--message-content/--no-message-content",
    default=True,
    help="Ask for the Message Content intent. Without it, only mentions and DMs have text.",
)
def command(url: str | None, message_content: bool) -> None:
    """Forward Discord's messages to the bot as they are sent, and show its status.

    URL is the Discord webhook. The default is that of `scrubjay serve` on this machine.
    """
    if not find_spec("discord"):
        raise ConfigError(missing_extra("relay"))
    from scrubjay.platforms.discord.gateway import run_relay

    url = (url or f"http://127.0.0.1:{read_variable(read_environment(), 'PORT')}/discord").strip()
    if not re.fullmatch(r"https?://[^\s/]+\S*", url):
        raise ConfigError("The URL must start with https:// or http://.")
    with open_runtime(needs_workspace=False) as runtime, suppress(KeyboardInterrupt):
        config = runtime.config
        if not (config.key and config.discord_token):
            raise ConfigError(
                "The relay needs DISCORD_TOKEN, and the SCRUBJAY_KEY that the bot has. Set both."
            )
        logging.getLogger(run_relay.__module__).setLevel(logging.INFO)
        forwarder = Forwarder(url, config.key)
        with forwarder.running():
            run_relay(
                config, forwarder.add, lambda: load_settings(runtime.store).profile.status, message_content
            )
