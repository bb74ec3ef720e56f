"""The step of `scrubjay setup` that adds admins."""

import json
import re
from collections.abc import Sequence

import click

from scrubjay.cli import mistakes
from scrubjay.cli import settings_edits as edits
from scrubjay.cli.answers import Answers
from scrubjay.cli.display import one_line
from scrubjay.cli.environment import uses_embedded_letta
from scrubjay.errors import ConfigError
from scrubjay.playground.world import PEOPLE
from scrubjay.runtime import Runtime
from scrubjay.settings import load_settings, parse_settings
from scrubjay.text.json_text import Json

_USER_ID = re.compile(r"\d{1,20}|[UW]((?=[A-Z]*\d)[A-Z\d]+|[A-Z]{8,})", re.ASCII)
_WHERE = (
    "In Discord, turn on Developer Mode, right-click the person and choose Copy User ID. "
    "In Slack, choose Copy member ID in the menu of their profile."
)


def admin_ids(given: Sequence[str]) -> list[str]:
    """Refuses what can be nobody's id, since that admin would never be recognised."""
    ids: list[str] = edits.read_value(("admins",), [json.dumps(list(given))]) if given else []
    for each in ids:
        if not _USER_ID.fullmatch(each) and each not in {person.id for person in PEOPLE}:
            name = f"the name {each}" if re.fullmatch(r"@[\w.]{1,20}", each) else "a name or another id"
            raise ConfigError(f"An admin needs a user id, not {mistakes.described(each) or name}. {_WHERE}")
    return ids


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
            ids = [*ids, *_ask("Your Slack member id" if ids else "Your user id")]
    if not ids:
        return

    def add(document: Json) -> None:
        present = parse_settings(json.dumps(document).encode())[0].admins
        edits.put(document, ("admins",), list(dict.fromkeys([*present, *ids])))

    admins = one_line(" ".join(parse_settings(edits.edit_settings(store, add))[0].admins))
    click.echo(f"The admins of {config.workspace}: {admins}.")
    if not (config.workspace.startswith("gs://") or uses_embedded_letta(answers.environ)):
        click.echo(
            "The cloud has a workspace of its own. After `make deploy`, run:\n"
            f"  SCRUBJAY_WORKSPACE=gs://PROJECT-scrubjay/workspace scrubjay settings set admins {admins}"
        )


def _ask(what: str) -> list[str]:
    while True:
        typed = click.prompt(f"{what}, to be an admin (Enter to skip)", "", show_default=False)
        try:
            return admin_ids(typed.split())
        except ConfigError as error:
            click.echo(one_line(error))
