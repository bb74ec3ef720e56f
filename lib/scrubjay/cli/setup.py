"""`scrubjay setup`"""

import json
import re
import secrets
import sys

import click

from scrubjay.cli import mistakes
from scrubjay.cli.answers import Answers, flag_of
from scrubjay.cli.display import one_line
from scrubjay.cli.env_file import read_env_file
from scrubjay.cli.environment import ENV_FILE, uses_embedded_letta
from scrubjay.cli.setup_admins import add_admins, admin_ids
from scrubjay.cli.setup_history import offer_history
from scrubjay.cli.setup_letta import NAMES as LETTA
from scrubjay.cli.setup_letta import set_up_letta
from scrubjay.errors import ConfigError, ScrubjayError
from scrubjay.installation import manual_page
from scrubjay.local.model_choice import names_a_model
from scrubjay.platforms.discord.api import DiscordApi
from scrubjay.platforms.discord.commands import invite_url, register_commands, require_same_app
from scrubjay.platforms.slack.manifest import manifest
from scrubjay.platforms.slack.platform import Slack
from scrubjay.runtime import Runtime
from scrubjay.text.json_text import Json

DISCORD = ("DISCORD_TOKEN", "DISCORD_APP_ID", "DISCORD_PUBLIC_KEY")
SLACK = ("SLACK_BOT_TOKEN", "SLACK_SIGNING_SECRET", "SLACK_APP_TOKEN")
CONNECT = "SCRUBJAY_CONNECT"
PLACEHOLDER_URL = "https://example.com/slack"


def _has_terminal() -> bool:
    return sys.stdin.isatty()


@click.command(
    params=[click.Option([flag_of(n)], default="", help=f"{n}.") for n in LETTA + DISCORD + SLACK],
    context_settings={"allow_extra_args": True},
)
@click.option("--model", default="", help="The embedded server's or a new agent's model, as PROVIDER/NAME.")
@click.option("--slack-url", default="", help="Print a Slack manifest for this address of the webhook.")
@click.option("--name", default="Scrubjay", show_default=True, help="The bot's name in the Slack manifest.")
@click.option("--admin", "admins", multiple=True, metavar="USER_ID", help="Add an admin. May be repeated.")
@click.option("--connect/--no-connect", default=None, help="Connect with no public address, or use webhooks.")
@click.option("--no-input", is_flag=True, help="Ask nothing, as when standard input is no terminal.")
def command(
    model: str,
    slack_url: str,
    name: str,
    admins: tuple[str, ...],
    connect: bool | None,
    no_input: bool,
    **flags: str,
) -> None:
    """Choose a model or create the agent, connect Discord or Slack, and write .env.

    It asks only for what the flags, the environment and .env lack, and is safe to repeat.
    Give secrets in the environment or at the prompt: flags stay in your shell's history.
    """
    if click.get_current_context().args:
        # click's own message would quote the stray word, which is often a token.
        raise click.UsageError("Each value needs its flag in front, as in --discord-token TOKEN.")
    if fault := mistakes.misplaced("SCRUBJAY_MODEL", model):
        raise ConfigError(fault.replace("SCRUBJAY_MODEL", "--model", 1))
    ids = admin_ids(admins)
    answers = Answers({key.upper(): value for key, value in flags.items()}, not no_input and _has_terminal())
    slack_url = slack_url and _slack_url(slack_url)
    try:
        # First, so that no agent is created whose id could not be saved.
        if not answers["SCRUBJAY_KEY"]:
            answers["SCRUBJAY_KEY"] = secrets.token_hex(32)
        if connect is not None:
            answers[CONNECT] = str(int(connect))
        answers.save("SCRUBJAY_KEY", CONNECT)
        set_up_letta(answers, model.strip())
        owner = _set_up_discord(answers)
        _set_up_slack(answers, slack_url, name)
        add_admins(answers, ids, owner)
        offer_history(answers)
    except ScrubjayError as error:
        raise ConfigError(answers.without_secrets(error)) from None
    _say_what_is_next(answers)


def _say_what_is_next(answers: Answers) -> None:
    config, is_embedded = answers.config, uses_embedded_letta(answers.environ)
    if (
        is_embedded
        and not names_a_model(answers.environ)
        and (config.discord_token or config.slack_bot_token)
    ):
        click.echo("\nWarning: no model is chosen, so people would be answered by the demo.", err=True)
    deploy = "" if is_embedded or config.connects else ", or run `make deploy`"
    click.echo(f"\nNext: start or restart `scrubjay serve`{deploy}. Then run `scrubjay doctor`.")


def _connects(answers: Answers, has_webhook: bool) -> bool:
    """Asked once, at the first platform that has no webhook yet."""
    if answers.may_ask and not (answers[CONNECT] or has_webhook):
        question = (
            "Have the bot connect by itself, with no public address? For Google Cloud or a tunnel, say no"
        )
        answers[CONNECT] = str(int(click.confirm(question, True)))
        answers.save(CONNECT)
    return answers.config.connects


def _set_up_discord(answers: Answers) -> str:
    """Returns the id of the person who owns the app, if that is known."""
    question = "\nDiscord bot token, from Bot at https://discord.com/developers/applications"
    if any(answers[name] for name in DISCORD):
        answers.require("DISCORD_TOKEN", question)
    elif not answers.ask("DISCORD_TOKEN", f"{question} (Enter to skip Discord)"):
        return ""

    def own_app() -> Json:
        api = DiscordApi(answers.config.discord_api_base, answers.config.discord_token)
        return dict(api.get("/applications/@me"))

    app = answers.prove("DISCORD_TOKEN", "Discord bot token", own_app)
    config = answers.config
    require_same_app(app, config.discord_app_id or app["id"])
    if config.discord_public_key.lower() not in ("", app["verify_key"].lower()):
        raise ConfigError("DISCORD_PUBLIC_KEY is not this app's. Remove it, and run this again.")
    answers["DISCORD_APP_ID"], answers["DISCORD_PUBLIC_KEY"] = app["id"], app["verify_key"]
    answers.save(*DISCORD)
    register_commands(answers.config)
    click.echo(f"Discord's commands are registered. Invite the bot with:\n  {invite_url(app['id'])}")
    has_webhook = bool(app.get("interactions_endpoint_url"))
    if not (_connects(answers, has_webhook or bool(answers["SLACK_SIGNING_SECRET"])) or has_webhook):
        click.echo(
            "Once the bot runs at a public address, set the Interactions Endpoint URL under General "
            f"Information to that of its /discord. {manual_page('discord')} has the steps."
        )
    return str((app.get("team") or {}).get("owner_user_id") or (app.get("owner") or {}).get("id", ""))


def _set_up_slack(answers: Answers, url: str, name: str) -> None:
    is_started = any(answers[each] for each in SLACK)
    if not (is_started or url or (answers.may_ask and click.confirm("\nSet up Slack?"))):
        return
    connects = not url and _connects(answers, bool(answers["SLACK_SIGNING_SECRET"]))
    connects |= bool(answers["SLACK_APP_TOKEN"]) and not (url or answers["SLACK_SIGNING_SECRET"])
    second = "SLACK_APP_TOKEN" if connects else "SLACK_SIGNING_SECRET"
    if answers.may_ask and not (is_started or url or connects):
        question = "The public address of the Slack webhook (Enter if you have none yet)"
        url = click.prompt(question, PLACEHOLDER_URL, show_default=False, value_proc=_slack_url)
    # Someone whose app is connected already would be told to create another.
    if url or not answers.may_ask or not read_env_file(ENV_FILE).keys() >= {"SLACK_BOT_TOKEN", second}:
        _print_manifest("" if connects else url or PLACEHOLDER_URL, name)
    question = "Install the app, and paste its Bot User OAuth Token, from OAuth & Permissions"
    if is_started:
        answers.require("SLACK_BOT_TOKEN", question)
    elif not answers.ask("SLACK_BOT_TOKEN", f"{question} (Enter to do it later)"):
        click.echo("Run this again with the app's tokens.")
        return

    def slack() -> Slack:
        return Slack(answers.config, Runtime(answers.config).store)

    click.echo(
        one_line(answers.prove("SLACK_BOT_TOKEN", "Bot User OAuth Token", lambda: slack().check_token()))
    )
    answers.save("SLACK_BOT_TOKEN")
    if connects:
        question = "An App-Level Token with the scope connections:write, from Basic Information"
        answers.require(second, question)
        answers.prove(second, question, lambda: slack().check_app_token())
    else:
        answers.require(second, "Its Signing Secret, from Basic Information")
    answers.save(*SLACK)


def _print_manifest(url: str, name: str) -> None:
    click.echo("\nThe Slack app's manifest. Paste it under Create New App at https://api.slack.com/apps:")
    click.echo(json.dumps(manifest(url, name), indent=2))
    if url == PLACEHOLDER_URL:
        click.echo(f"Once the bot has an address, put it in place of each {PLACEHOLDER_URL}.")


def _slack_url(text: str) -> str:
    if not (match := re.fullmatch(r"https://[^\s/]+(/\S*)?", text.strip())):
        raise click.BadParameter("Slack's address must start with https://.")
    # A tunnel's bare address leads to the playground. The deployed function takes any path.
    return match[0] if (match[1] or "").strip("/") else f"{match[0].rstrip('/')}/slack"
