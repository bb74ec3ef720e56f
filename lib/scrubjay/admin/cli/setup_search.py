"""The step of `scrubjay setup` that offers search by meaning."""

from importlib.util import find_spec

import click

from scrubjay.admin.cli.answers import Answers
from scrubjay.admin.cli.environment import uses_embedded_letta
from scrubjay.core.config import EMBED_LOCAL, EMBED_OFF
from scrubjay.core.errors import ConfigError
from scrubjay.core.installation import missing_extra

MODEL = "SCRUBJAY_EMBED_MODEL"
_EXTRA = ("huggingface_hub", "onnxruntime", "tokenizers")


def set_up_search(answers: Answers, wanted: bool | None) -> None:
    """Turn the local model on or off. Without `wanted`, a choice that was made before stays."""
    if answers["SCRUBJAY_EMBED_URL"]:
        if wanted is False:
            raise ConfigError("SCRUBJAY_EMBED_URL turns search by meaning on. Remove it to do without.")
        return
    # Any other bot may be meant for the cloud, where the worker is too small for the model.
    is_on_a_box = uses_embedded_letta(answers.environ) or answers.config.connects
    if (wanted is None and (answers[MODEL] or not is_on_a_box)) or (wanted and answers.config.embed_model):
        return
    if wanted is not False and not all(map(find_spec, _EXTRA)):
        if wanted:
            raise ConfigError(missing_extra("embed"))
        click.echo(f"\nSearch is by words alone. {missing_extra('embed')} Then run this again.")
        return
    if wanted is None:
        question = "\nSearch by meaning as well as by words? A model of 23 MB is downloaded, and runs here"
        wanted = not answers.may_ask or click.confirm(question, True)
    answers[MODEL] = EMBED_LOCAL if wanted else EMBED_OFF
    answers.save(MODEL)
    if wanted:
        click.echo("Search by meaning is on. `scrubjay setup --no-meaning` turns it off.")
