"""`scrubjay setup`, with its steps for the platforms, the admins and the history, and `scrubjay register`."""

import json
import re
import secrets
import sys
from collections.abc import Sequence

import click

from scrubjay.admin.cli import mistakes
from scrubjay.admin.cli.answers import Answers, flag_of
from scrubjay.admin.cli.backfill import checked_settings, take_in
from scrubjay.admin.cli.display import one_line, warn
from scrubjay.admin.cli.environment import ENV_FILE, open_runtime, read_env_file, uses_embedded_letta
from scrubjay.admin.cli.settings import admin_ids, edit_settings, put
from scrubjay.admin.cli.setup_letta import NAMES as LETTA
from scrubjay.admin.cli.setup_letta import set_up_letta
from scrubjay.admin.cli.setup_search import set_up_search
from scrubjay.admin.local.model_choice import names_a_model
from scrubjay.app.runtime import Runtime
from scrubjay.core.errors import ConfigError, ScrubjayError
from scrubjay.core.installation import manual_page
from scrubjay.core.json_text import Json
from scrubjay.core.layout import folders_with_log
from scrubjay.platforms.discord.account import invite_url, own_app, register_commands
from scrubjay.platforms.platform import PlatformError
from scrubjay.platforms.slack.account import Account, manifest
from scrubjay.rules.settings import load_settings, parse_settings
from scrubjay.turn.services import Services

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
@click.option("--meaning/--no-meaning", default=None, help="Search by meaning too, with a local model.")
@click.option("--no-input", is_flag=True, help="Ask nothing, as when standard input is no terminal.")
def setup(
    model: str,
    slack_url: str,
    name: str,
    admins: tuple[str, ...],
    connect: bool | None,
    meaning: bool | None,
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
        set_up_search(answers, meaning)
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
        warn("no model is chosen, so people would be answered by the demo.")
    deploy = "" if is_embedded or config.connects else ", or run `make deploy`"
    click.echo(f"\nNext: start or restart `scrubjay serve`{deploy}. Then run `scrubjay doctor`.")


def _connects(answers: Answers, has_webhook: bool) -> bool:
    """Whether the bot connects by itself. That is asked once, at the first platform with no webhook."""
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

    app = answers.prove("DISCORD_TOKEN", "Discord bot token", lambda: own_app(answers.config))
    answers["DISCORD_APP_ID"], answers["DISCORD_PUBLIC_KEY"] = app.id, app.public_key
    answers.save(*DISCORD)
    register_commands(answers.config)
    click.echo(f"Discord's commands are registered. Invite the bot with:\n  {invite_url(app.id)}")
    if not (_connects(answers, app.has_webhook or bool(answers["SLACK_SIGNING_SECRET"])) or app.has_webhook):
        click.echo(
            "Once the bot runs at a public address, set the Interactions Endpoint URL under General "
            f"Information to that of its /discord. {manual_page('discord')} has the steps."
        )
    return app.owner


def _set_up_slack(answers: Answers, url: str, name: str) -> None:
    is_started = any(answers[each] for each in SLACK)
    if not (is_started or url or (answers.may_ask and click.confirm("\nSet up Slack?"))):
        return
    connects = not url and _connects(answers, bool(answers["SLACK_SIGNING_SECRET"]))
    # An app token tells which way is meant only while the operator has not said.
    if not answers[CONNECT]:
        connects = bool(answers["SLACK_APP_TOKEN"]) and not (url or answers["SLACK_SIGNING_SECRET"])
    second = "SLACK_APP_TOKEN" if connects else "SLACK_SIGNING_SECRET"
    if answers.may_ask and not (is_started or url or connects):
        question = "The public address of the Slack webhook (Enter if you have none yet)"
        url = click.prompt(question, PLACEHOLDER_URL, show_default=False, value_proc=_slack_url)
    saved = read_env_file(ENV_FILE)
    if url or not answers.may_ask or not saved.keys() >= {"SLACK_BOT_TOKEN", second}:
        _print_manifest("" if connects else url or PLACEHOLDER_URL, name, has_app="SLACK_BOT_TOKEN" in saved)
    question = "Install the app, and paste its Bot User OAuth Token, from OAuth & Permissions"
    if is_started:
        answers.require("SLACK_BOT_TOKEN", question)
    elif not answers.ask("SLACK_BOT_TOKEN", f"{question} (Enter to do it later)"):
        click.echo("Run this again with the app's tokens.")
        return

    def slack() -> Account:
        return Account(answers.config, Runtime(answers.config).store)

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


def _print_manifest(url: str, name: str, has_app: bool) -> None:
    where = "on your app's App Manifest page" if has_app else "under Create New App"
    click.echo(f"\nThe Slack app's manifest. Paste it {where} at https://api.slack.com/apps:")
    click.echo(json.dumps(manifest(url, name), indent=2))
    if url == PLACEHOLDER_URL:
        click.echo(f"Once the bot has an address, put it in place of each {PLACEHOLDER_URL}.")


def _slack_url(text: str) -> str:
    if not (match := re.fullmatch(r"https://[^\s/]+(/\S*)?", text.strip())):
        raise click.BadParameter("Slack's address must start with https://.")
    # A tunnel's bare address leads to the playground. The deployed function takes any path.
    return match[0] if (match[1] or "").strip("/") else f"{match[0].rstrip('/')}/slack"


def add_admins(answers: Answers, ids: Sequence[str], owner: str) -> None:
    config = answers.config
    may_offer = answers.may_ask and bool(config.discord_token or config.slack_bot_token)
    if not (ids or may_offer):
        return
    store = Runtime(config).store
    if not ids and not load_settings(store).admins:
        click.echo("\nAn admin may have the bot edit memory.md, and stop anyone's answer.")
        if owner and click.confirm(f"Make the Discord app's owner, {one_line(owner)}, an admin?", True):
            ids = [owner]
        if not ids or config.slack_bot_token:
            ids = [*ids, *_ask_for_admins("Your Slack member id" if ids else "Your user id")]
    if not ids:
        return

    def add(document: Json) -> None:
        present = parse_settings(json.dumps(document).encode())[0].admins
        put(document, ("admins",), list(dict.fromkeys([*present, *ids])))

    admins = one_line(" ".join(parse_settings(edit_settings(store, add))[0].admins))
    click.echo(f"The admins of {config.workspace}: {admins}.")
    if not (config.workspace.startswith("gs://") or uses_embedded_letta(answers.environ)):
        click.echo(
            "The cloud has a workspace of its own. After `make deploy`, run:\n"
            f"  SCRUBJAY_WORKSPACE=gs://PROJECT-scrubjay/workspace scrubjay settings set admins {admins}"
        )


def _ask_for_admins(what: str) -> list[str]:
    while True:
        typed = click.prompt(f"{what}, to be an admin (Enter to skip)", "", show_default=False)
        try:
            return admin_ids(typed.split())
        except ConfigError as error:
            click.echo(one_line(error))


def offer_history(answers: Answers) -> None:
    """Offer to backfill each server that the bot can read, if the workspace has no log of its platform."""
    config = answers.config
    if not (config.discord_token or config.slack_bot_token):
        return
    click.echo(
        "\nThe bot can search only what it has logged. Once it is invited, this stores the history of "
        "every public channel:\n  scrubjay backfill --server ID"
    )
    if not answers.may_ask:
        return
    services = Runtime(config).services
    folders = folders_with_log(services.store.list(""))
    for platform, backlog in services.backlogs.items():
        if not any(map(backlog.channel_id, folders)):
            try:
                _offer_history_of(services, platform)
            except PlatformError as fault:
                click.echo(f"The history was not fetched. {one_line(fault)}", err=True)


def _offer_history_of(services: Services, platform: str) -> None:
    backlog, settings = services.backlogs[platform], checked_settings(services)
    for server, name in backlog.servers().items():
        question = f"Store that of {one_line(name)} ({server}) in {services.config.workspace} now?"
        if any(not each.fault for each in backlog.public_places(server, settings)) and click.confirm(
            question
        ):
            take_in(services, platform, server)


@click.command()
def register() -> None:
    """Register the bot's commands with Discord, in place of any that the app has."""
    with open_runtime(needs_workspace=False) as runtime:
        if not runtime.config.discord_token:
            raise ConfigError("DISCORD_TOKEN is not set. Run `scrubjay setup`.")
        register_commands(runtime.config)
    click.echo("Discord's commands are registered.")
