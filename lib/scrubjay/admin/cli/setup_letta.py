"""The step of `scrubjay setup` that finds or creates the agent, or chooses the embedded server's model."""

import difflib
import tempfile
from contextlib import suppress
from pathlib import Path

import click

from scrubjay.admin.cli import mistakes
from scrubjay.admin.cli.answers import Answers, choose
from scrubjay.admin.cli.display import one_line, warn
from scrubjay.admin.cli.probe import require_answer
from scrubjay.admin.local.embedded import embedded_letta, require_installed
from scrubjay.admin.local.model_choice import (
    choose_model,
    docker_advice,
    key_variable,
    names_a_model,
    ollama_models,
    served_models,
)
from scrubjay.app.runtime import Runtime
from scrubjay.core.config import PROVIDER_KEYS, PROVIDERS, Config, read_config, unquoted
from scrubjay.core.errors import ConfigError, ScrubjayError
from scrubjay.models.agent import AgentError
from scrubjay.models.app_server import agent as app_server
from scrubjay.models.letta_rest import agent as rest
from scrubjay.rules.settings import Settings

NAMES = ("LETTA_BASE_URL", "LETTA_API_KEY", "LETTA_AGENT_ID")
_LISTED_MODELS = 30
_SERVERS = """The bot's agent runs on a Letta server, which calls the model. Where should that be?
  embedded  on this machine, with a model that you choose next. `make deploy` cannot use it
  cloud     on Letta Cloud
  own       on a Letta server of your own. For Ollama or LM Studio, choose embedded"""
_MODEL, _URL, _KEY = "SCRUBJAY_MODEL", "SCRUBJAY_MODEL_URL", "SCRUBJAY_MODEL_KEY"
_LISTED_LOCAL_MODELS = 10
_DEMO = "Model: the demo, which follows fixed rules and is no AI."


def set_up_letta(answers: Answers, model: str) -> None:
    is_new = not any(answers[name] for name in NAMES)
    while True:
        if is_new and not _ask_for_letta(answers):
            click.echo("Letta: the embedded server.")
            return set_up_model(answers, model)
        try:
            offered = _reach(answers)
            break
        except AgentError as error:
            # Saved settings are never asked for again: an Enter would replace the agent and its history.
            if not is_new:
                raise
            click.echo(f"{answers.without_secrets(error)}\n")
            answers.forget(*NAMES)
    # Before a model is chosen, so that a wrong one does not cost typing the key again.
    answers.save(*NAMES)
    if not answers["LETTA_AGENT_ID"]:
        url, key = answers.config.letta_base_url, answers.config.letta_api_key
        create = app_server.create_agent if url.startswith("ws") else rest.create_agent
        answers["LETTA_AGENT_ID"] = create(url, key, _choose(offered, model, answers.may_ask))
        click.echo(f"Created the agent {one_line(answers['LETTA_AGENT_ID'])}.")
        answers.save(*NAMES)
    elif model:
        warn("--model is for a new agent. Change this one's model in Letta.")


def list_models(config: Config) -> list[str]:
    url, key = config.letta_base_url, config.letta_api_key
    return (app_server.list_models if url.startswith("ws") else rest.list_models)(url, key)


def _ask_for_letta(answers: Answers) -> bool:
    """Ask where the agent should run. Returns False for the embedded server."""
    if not answers.may_ask:
        return False
    click.echo(_SERVERS)
    kind = choose("Letta", ["embedded", "cloud", "own"], "embedded")
    if kind == "own":
        answers.require("LETTA_BASE_URL", "Its address (https:// for REST, wss:// for an App Server)")
    return kind != "embedded"


def _reach(answers: Answers) -> list[str]:
    """Checks the agent if one is named, and otherwise returns the models that a new one may have."""
    if answers.config.letta_base_url == read_config({}).letta_base_url:
        answers.require("LETTA_API_KEY", "Letta Cloud API key")
    elif not answers["LETTA_AGENT_ID"]:
        answers.ask("LETTA_API_KEY", "The server's key or token (Enter for none)")
    if not answers.ask("LETTA_AGENT_ID", "The id of an agent to use (Enter to create one)"):
        return list_models(answers.config)
    click.echo(one_line(Runtime(answers.config).services.models.agent.check()))
    return []


def _choose(offered: list[str], model: str, may_ask: bool) -> str:
    if not offered:
        raise ConfigError("The Letta server lists no model. Give it a provider's key, and run this again.")
    # Every self-hosted server lists Letta's free trial, which nobody chose.
    configured = [handle for handle in offered if handle != "letta/letta-free"]
    if not model and len(configured) == 1:
        click.echo(f"Model: {one_line(configured[0])}, the only one that the server is set up for.")
        return configured[0]
    by_spelling = {handle.lower(): handle for handle in offered}
    while model.lower() not in by_spelling:
        close = difflib.get_close_matches(model, offered, _LISTED_MODELS, 0) if model else offered
        more = ", and more" if len(offered) > _LISTED_MODELS else ""
        listing = one_line(f"The server's models: {', '.join(close[:_LISTED_MODELS])}{more}.")
        if not may_ask:
            raise ConfigError(f"Choose one of the server's models with --model. {listing}")
        click.echo(listing)
        model = click.prompt("Model").strip()
    return by_spelling[model.lower()]


def set_up_model(answers: Answers, model: str) -> None:
    """Choose the embedded server's model and try it. A script that gives no `--model` calls no model."""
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
        _save_model(answers)
    elif not answers.may_ask:
        _try_and_save(answers)
    else:
        if is_set and not model:
            click.echo("A model is set already. To change it, run this with --model PROVIDER/NAME.")
        _ask_until_one_answers(answers, is_set, is_saved=is_set and not model)


def _is_elsewhere(answers: Answers, model: str) -> bool:
    """Whether a model is a provider's and not the saved server's, whose models may have such names too."""
    if model.lower().partition("/")[0] not in ("demo", "ollama", *PROVIDERS):
        return False
    with suppress(ConfigError):
        return model not in served_models(answers.environ)
    return True


def _ask_until_one_answers(answers: Answers, is_set: bool, is_saved: bool) -> None:
    while True:
        try:
            if not is_set and not _ask_for_model(answers):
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


def _ask_for_model(answers: Answers) -> bool:
    """Ask which model should answer. Returns False for the demo."""
    pulled = ollama_models(answers.environ)
    offers = {f"ollama/{name}": "on the Ollama that is running" for name in pulled[:_LISTED_LOCAL_MODELS]}
    none = f"on Ollama. None with a model is running here.{docker_advice(answers.environ)}".removesuffix(".")
    rows = (offers or {"ollama/NAME": none}) | {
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
        # "demo" is saved only where a key would otherwise win, since it also hides a key added later.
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
        click.echo(one_line(f"Its models: {', '.join([first, *others][:_LISTED_LOCAL_MODELS])}."))
    answers[_MODEL] = click.prompt("Model", first).strip() if others else first


def _try_and_save(answers: Answers) -> None:
    click.echo("Trying the model. One that has to be loaded may take a minute.")
    try:
        require_installed()
    except ConfigError as error:
        choose_model(answers.environ)
        warn(f"the model was not asked anything. {error}")
    else:
        # In a folder of its own, because a bot that is running has the workspace's server, on its old model.
        with tempfile.TemporaryDirectory() as home, embedded_letta(answers.environ, Path(home)) as letta:
            config = read_config(letta.env | {"SCRUBJAY_WORKSPACE": home})
            require_answer(Runtime(config).services.models, Settings())
        click.echo(one_line(f"Model: {letta.model}. It answers."))
    _save_model(answers)


def _save_model(answers: Answers) -> None:
    # The shell's other keys stay out of .env.
    answers.save(_MODEL, _URL, key_variable(answers.environ) or "OLLAMA_BASE_URL")
