"""The step of `scrubjay setup` that chooses the embedded server's model, and tries it."""

import tempfile
from contextlib import suppress
from pathlib import Path

import click

from scrubjay.cli import mistakes
from scrubjay.cli.answers import Answers
from scrubjay.cli.display import one_line
from scrubjay.cli.probe import require_answer
from scrubjay.config import PROVIDER_KEYS, PROVIDERS, read_config, unquoted
from scrubjay.errors import ConfigError, ScrubjayError
from scrubjay.local.embedded import embedded_letta
from scrubjay.local.model_choice import (
    choose_model,
    key_variable,
    names_a_model,
    ollama_models,
    served_models,
)
from scrubjay.local.server import require_installed
from scrubjay.runtime import Runtime
from scrubjay.settings import Settings

_MODEL, _URL, _KEY = "SCRUBJAY_MODEL", "SCRUBJAY_MODEL_URL", "SCRUBJAY_MODEL_KEY"
_LISTED_MODELS = 10
_DEMO = "Model: the demo, which follows fixed rules and is no AI."


def set_up_model(answers: Answers, model: str) -> None:
    """With no terminal, only `--model` is tried, so that a script without it calls no model."""
    if model:
        answers[_MODEL] = model
        if answers[_URL] and _is_elsewhere(answers, model):
            answers[_URL] = ""
    is_set = names_a_model(answers.environ)
    if not is_set and (model or not answers.may_ask):
        click.echo(f"{_DEMO} To choose another, use --model, or run this in a terminal.")
        if model:
            answers.save(_MODEL, _URL)
    elif not (model or answers.may_ask):
        click.echo("Model: the one that is already set. `scrubjay doctor` tries it.")
    elif not answers.may_ask:
        _try_and_save(answers)
    else:
        if is_set and not model:
            click.echo("A model is set already. To change it, run this with --model PROVIDER/NAME.")
        _ask_until_one_answers(answers, is_set, is_saved=is_set and not model)


def _is_elsewhere(answers: Answers, model: str) -> bool:
    """Than on the server that is saved, whose own models may have such names too."""
    if model.lower().partition("/")[0] not in ("demo", "ollama", *PROVIDERS):
        return False
    with suppress(ConfigError):
        return model not in served_models(answers.environ)
    return True


def _ask_until_one_answers(answers: Answers, is_set: bool, is_saved: bool) -> None:
    while True:
        try:
            if not is_set and not _ask(answers):
                click.echo(_DEMO)
                answers.save(_MODEL, _URL)
            else:
                _try_and_save(answers)
            return
        except ScrubjayError as error:
            click.echo(answers.without_secrets(error))
            # Its server may only be closed just now.
            if is_saved and click.confirm("Keep that model all the same?", True):
                return
            answers.forget(_MODEL, _URL, _KEY, *PROVIDER_KEYS)
            is_set = is_saved = False


def _ask(answers: Answers) -> bool:
    """False for the demo."""
    pulled = ollama_models(answers.environ)
    offers = {f"ollama/{name}": "on the Ollama that is running" for name in pulled[:_LISTED_MODELS]}
    rows = (offers or {"ollama/NAME": "on Ollama. None with a model is running here"}) | {
        "PROVIDER": f"with an API key of {', '.join(PROVIDERS)}",
        "server": "on an OpenAI-compatible server, such as LM Studio, llama.cpp or vLLM",
        "demo": "fixed rules and no AI, for a first look",
    }
    click.echo("\nWhich model should answer?")
    for choice, words in rows.items():
        click.echo(f"  {one_line(choice):<{max(map(len, rows))}}  {words}")
    typed = unquoted(click.prompt("Model", next(iter(offers), "demo")))
    if secret := mistakes.described(typed):
        raise ConfigError(f"That is {secret}. Choose from the list first, and a key is asked for next.")
    if typed in pulled or f"{typed}:latest" in pulled:
        typed = f"ollama/{typed}"
    provider, _, name = typed.partition("/")
    provider = provider.lower()

    if answers[_URL]:
        # An address wins over every other choice.
        answers[_URL] = ""
    if provider == "demo":
        # Only said outright where a key would win, since it also hides a key that is added later.
        answers[_MODEL] = "demo" if names_a_model(answers.environ | {_MODEL: ""}) else ""
        return False
    if provider in ("server", "http:", "https:"):
        _ask_for_server(answers, "" if provider == "server" else typed)
    elif provider in PROVIDERS:
        variable, default = PROVIDERS[provider].variable, PROVIDERS[provider].default_model
        answers[_MODEL] = f"{provider}/{name or default}"
        question = f"{variable} (Enter to keep the one that is set)" if answers[variable] else variable
        if key := answers.prompt(variable, question):
            answers[variable] = key
    elif provider == "ollama" and (name or pulled):
        answers[_MODEL] = f"ollama/{name or pulled[0]}"
    else:
        raise ConfigError("That is not on the list. For a provider, type its name, such as anthropic.")
    return True


def _ask_for_server(answers: Answers, url: str) -> None:
    answers[_URL] = url or answers.prompt(_URL, "Its address, such as http://127.0.0.1:1234/v1")
    if not answers[_URL]:
        raise ConfigError("A server needs an address.")
    # A key that is saved for another server must not be sent to this one.
    answers[_KEY] = answers.prompt(_KEY, "Its key (Enter for none)")
    first, *others = served_models(answers.environ)
    if others:
        click.echo(one_line(f"Its models: {', '.join([first, *others][:_LISTED_MODELS])}."))
    answers[_MODEL] = click.prompt("Model", first).strip() if others else first


def _try_and_save(answers: Answers) -> None:
    click.echo("Trying the model. One that has to be loaded may take a minute.")
    try:
        require_installed()
    except ConfigError as error:
        choose_model(answers.environ)
        click.echo(f"Warning: the model was not asked anything. {error}", err=True)
    else:
        # In a folder of its own, because a bot that is running has the workspace's server, on its old model.
        with tempfile.TemporaryDirectory() as home, embedded_letta(answers.environ, Path(home)) as letta:
            config = read_config(letta.env | {"SCRUBJAY_WORKSPACE": home})
            require_answer(Runtime(config).services.agent, Settings())
        click.echo(one_line(f"Model: {letta.model}. It answers."))
    # The shell's other keys stay out of .env.
    answers.save(_MODEL, _URL, key_variable(answers.environ) or "OLLAMA_BASE_URL")
