"""`scrubjay setup`"""

import json
import re
import secrets
import sys
from collections.abc import Sequence

import click

from scrubjay.cli import settings_edits as edits
from scrubjay.cli.answers import Answers, flag_of
from scrubjay.cli.display import one_line
from scrubjay.cli.setup_history import offer_history
from scrubjay.cli.setup_letta import NAMES as LETTA
from scrubjay.cli.setup_letta import set_up_letta
from scrubjay.errors import ConfigError, ScrubjayError
from scrubjay.logs import redact
from scrubjay.platforms.discord.api import DiscordApi
from scrubjay.platforms.discord.commands import invite_url, register_commands, require_same_app
from scrubjay.platforms.slack.manifest import manifest
from scrubjay.platforms.slack.platform import Slack
from scrubjay.runtime import Runtime
from scrubjay.settings import load_settings, parse_settings
from scrubjay.text.json_text import Json

DISCORD = ("DISCORD_TOKEN", "DISCORD_APP_ID", "DISCORD_PUBLIC_KEY")
SLACK = ("SLACK_BOT_TOKEN", "SLACK_SIGNING_SECRET")
PLACEHOLDER_URL = "https://example.com/slack"


def _has_terminal() -> bool:
    return sys.stdin.isatty()


@click.command(params=[click.Option([flag_of(n)], default="", help=f"{n}.") for n in LETTA + DISCORD + SLACK])
@click.option("--model", default="", help="The model of a new agent, as PROVIDER/NAME.")
@click.option("--slack-url", default="", help="Print a Slack manifest for this address of the webhook.")
@click.option("--name", default="Scrubjay", show_default=True, help="The bot's name in the Slack manifest.")
@click.option("--admin", "admins", multiple=True, metavar="USER_ID", help="Add an admin. May be repeated.")
@click.option("--no-input", is_flag=True, help="Ask nothing, as when standard input is no terminal.")
def command(
    model: str, slack_url: str, name: str, admins: tuple[str, ...], no_input: bool, **flags: str
) -> None:
    """Create the agent, connect Discord or Slack, and write .env.

    It asks only for what the flags, the environment and .env lack, and is safe to repeat.
    Give secrets in the environment or at the prompt: flags stay in your shell's history.
    """
    answers = Answers({key.upper(): value for key, value in flags.items()}, not no_input and _has_terminal())
    slack_url = slack_url and _slack_url(slack_url)
    try:
        # First, so that no agent is created whose id could not be saved.
        if not answers["SCRUBJAY_KEY"]:
            answers["SCRUBJAY_KEY"] = secrets.token_hex(32)
        answers.save("SCRUBJAY_KEY")
        set_up_letta(answers, model.strip())
        owner = _set_up_discord(answers)
        _set_up_slack(answers, slack_url, name)
        _add_admins(answers, admins, owner)
        offer_history(answers)
    except ScrubjayError as error:
        raise ConfigError(one_line(redact(str(error), answers.config.secrets))) from None
    click.echo("\nNext: start or restart `scrubjay serve`, or run `make deploy`. Then run `scrubjay doctor`.")


def _set_up_discord(answers: Answers) -> str:
    """Returns the id of the person who owns the app, if that is known."""
    question = "\nDiscord bot token, from Bot at https://discord.com/developers/applications"
    if any(answers[name] for name in DISCORD):
        answers.require("DISCORD_TOKEN", question)
    elif not answers.ask("DISCORD_TOKEN", f"{question} (Enter to skip Discord)"):
        return ""
    config = answers.config
    app = DiscordApi(config.discord_api_base, config.discord_token).get("/applications/@me")
    require_same_app(app, config.discord_app_id or app["id"])
    if config.discord_public_key.lower() not in ("", app["verify_key"].lower()):
        raise ConfigError("DISCORD_PUBLIC_KEY is not this app's. Remove it, and run this again.")
    answers["DISCORD_APP_ID"], answers["DISCORD_PUBLIC_KEY"] = app["id"], app["verify_key"]
    answers.save(*DISCORD)
    register_commands(answers.config)
    click.echo(f"Discord's commands are registered. Invite the bot with:\n  {invite_url(app['id'])}")
    return str((app.get("team") or {}).get("owner_user_id") or (app.get("owner") or {}).get("id", ""))


def _set_up_slack(answers: Answers, url: str, name: str) -> None:
    is_started = any(answers[each] for each in SLACK)
    if not (is_started or url or (answers.may_ask and click.confirm("\nSet up Slack?"))):
        return
    if answers.may_ask and not (is_started or url):
        question = "The public address of the Slack webhook (Enter if you have none yet)"
        url = click.prompt(question, PLACEHOLDER_URL, show_default=False, value_proc=_slack_url)
    url = url or PLACEHOLDER_URL
    click.echo("\nThe Slack app's manifest. Paste it under Create New App at https://api.slack.com/apps:")
    click.echo(json.dumps(manifest(url, name), indent=2))
    if url == PLACEHOLDER_URL:
        click.echo(f"Once the bot has an address, put it in place of each {PLACEHOLDER_URL}.")
    question = "Install the app, and paste its Bot User OAuth Token, from OAuth & Permissions"
    if is_started:
        answers.require("SLACK_BOT_TOKEN", question)
    elif not answers.ask("SLACK_BOT_TOKEN", f"{question} (Enter to do it later)"):
        click.echo("Run this again with the app's token and signing secret.")
        return
    click.echo(one_line(Slack(answers.config, Runtime(answers.config).store).check_token()))
    answers.save(*SLACK)
    answers.require("SLACK_SIGNING_SECRET", "Its Signing Secret, from Basic Information")
    answers.save(*SLACK)


def _slack_url(text: str) -> str:
    if not (match := re.fullmatch(r"https://[^\s/]+(/\S*)?", text.strip())):
        raise click.BadParameter("Slack's address must start with https://.")
    # A tunnel's bare address leads to the playground. The deployed function takes any path.
    return match[0] if (match[1] or "").strip("/") else f"{match[0].rstrip('/')}/slack"


def _add_admins(answers: Answers, given: Sequence[str], owner: str) -> None:
    config = answers.config
    may_offer = answers.may_ask and bool(config.discord_token or config.slack_bot_token)
    if not (given or may_offer):
        return
    store = Runtime(config).store
    if not given and not load_settings(store).admins:
        click.echo("\nAn admin may have the bot edit memory.md, and stop anyone's answer.")
        if owner and click.confirm(f"Make the Discord app's owner, {one_line(owner)}, an admin?", True):
            given = [owner]
        if not given or config.slack_bot_token:
            question = "Your user id, to be an admin (Enter to skip)"
            given = [*given, *click.prompt(question, "", show_default=False).split()]
    if not given:
        return
    added = edits.read_value(("admins",), [json.dumps(given)])

    def add(document: Json) -> None:
        present = parse_settings(json.dumps(document).encode())[0].admins
        edits.put(document, ("admins",), list(dict.fromkeys([*present, *added])))

    admins = one_line(" ".join(parse_settings(edits.edit_settings(store, add))[0].admins))
    click.echo(f"The admins of {config.workspace}: {admins}.")
    if not config.workspace.startswith("gs://"):
        click.echo(
            "The cloud has a workspace of its own. After `make deploy`, run:\n"
            f"  SCRUBJAY_WORKSPACE=gs://PROJECT-scrubjay/workspace scrubjay settings set admins {admins}"
        )
