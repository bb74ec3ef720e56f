"""`scrubjay doctor`"""

import json
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from functools import partial

import click

from scrubjay.admin.cli import mistakes
from scrubjay.admin.cli.display import one_line
from scrubjay.admin.cli.doctor_channel import ChannelTrial
from scrubjay.admin.cli.doctor_help_desk import check_help_desk, has_help_desk
from scrubjay.admin.cli.environment import (
    ENV_FILE,
    has_workspace,
    open_runtime,
    operator_queue,
    read_environment,
)
from scrubjay.admin.cli.probe import Findings, probe, refused_tools, tool_trouble
from scrubjay.admin.cli.settings import names_in_place_of_ids
from scrubjay.admin.cli.setup_letta import list_models
from scrubjay.admin.local.demo_server import HANDLE as DEMO
from scrubjay.app.health import Check, prove_writable, reaches_worker, run_checks, scheduled_checks
from scrubjay.app.migration import upgrade
from scrubjay.app.runtime import Runtime
from scrubjay.core.config import read_config
from scrubjay.core.errors import ConfigError, ScrubjayError
from scrubjay.core.json_text import Json
from scrubjay.memory.history.transcription import check_transcriber
from scrubjay.models.agent import AgentError
from scrubjay.models.letta_rest.agent import RestAgent
from scrubjay.models.profiles import forget_learned
from scrubjay.platforms.platform import Caution, Maintenance, PlatformError, Unavailable
from scrubjay.rules.settings import PATH, Settings, load_settings, parse_settings
from scrubjay.storage.queues import embedded
from scrubjay.storage.queues.cloud_tasks import CloudTasksQueue
from scrubjay.storage.queues.queue import QueueError
from scrubjay.tools.extensions.checks import added_checks

_COLOURS = {"ok": "green", "warn": "yellow", "FAIL": "red"}
_ROOMY_WINDOW = 8000
_TOKENS = {"discord": "DISCORD_TOKEN", "slack": "SLACK_BOT_TOKEN"}


class Report:
    """Runs checks, and prints their results as they come or as one JSON object."""

    def __init__(self, as_json: bool) -> None:
        self.secrets: list[str] = []
        self._as_json = as_json
        self._results: Json = {}

    def run(self, checks: Mapping[str, Check]) -> bool:
        report = run_checks(checks, self.secrets)
        for name, result in report["checks"].items():
            self._results[name] = {**result, "warning": isinstance(result["detail"], Caution)}
            if not self._as_json:
                _show(name, self._results[name])
        return bool(report["ok"])

    def passed(self, name: str) -> bool:
        return bool(self._results[name]["ok"])

    def finish(self) -> None:
        faults = [name for name in self._results if not self.passed(name)]
        warnings = [name for name, result in self._results.items() if result["warning"]]
        if self._as_json:
            click.echo(json.dumps({"ok": not faults, "checks": self._results}))
        elif faults:
            click.echo(f"\nFailed: {', '.join(faults)}. Fix them and run this again.")
        else:
            click.echo(
                f"\nNo fault. Read the warnings: {', '.join(warnings)}." if warnings else "\nNo fault."
            )
        if faults:
            raise SystemExit(1)


def _show(name: str, result: Json) -> None:
    mark = "FAIL" if not result["ok"] else "warn" if result["warning"] else "ok"
    click.echo(f"{click.style(mark.ljust(4), fg=_COLOURS[mark])}  {name:<20}  {one_line(result['detail'])}")


@click.command()
@click.option("--no-model", is_flag=True, help="Leave out the proofs that call the model, 5 times or more.")
@click.option("--channel", metavar="ID", help="Also post, edit, stream and upload there, and then clean up.")
@click.option("--wait", type=click.IntRange(1, 600), default=60, show_default=True, metavar="SECONDS",
              help="How long the cloud's worker gets to run a test job.")  # fmt: skip
@click.option("--json", "as_json", is_flag=True, help="Print a report in the form of /health.")
def doctor(no_model: bool, channel: str | None, wait: int, as_json: bool) -> None:
    """Check each link, from the tokens to the model, and name the fix. Exits 1 on a fault."""
    report = Report(as_json)
    environ = read_environment()
    if ENV_FILE.is_file():
        report.run({".env": partial(mistakes.check_env_file, environ)})
    if faults := mistakes.faults_in(environ):
        # No other check runs, since it could send a misplaced secret to the wrong service.
        report.run({"environment": partial(_fail, ConfigError(" ".join(faults)))})
    else:
        _check_links(report, environ, no_model, channel, wait)
    report.finish()


def _check_links(
    report: Report, environ: Mapping[str, str], no_model: bool, channel: str | None, wait: int
) -> None:
    config, run = read_config(environ), report.run
    is_new = not config.workspace.startswith("gs://") and not has_workspace(config)
    with ExitStack() as stack:
        no_letta: dict[str, Check] = {}
        try:
            runtime = stack.enter_context(open_runtime(with_agent=True, needs_workspace=False))
        except ScrubjayError as error:
            runtime = stack.enter_context(open_runtime(needs_workspace=False))
            no_letta = {"letta": partial(_fail, error)}
        report.secrets = runtime.config.secrets
        own: dict[str, Callable[[Runtime], str]] = {
            "environment": _environment,
            "letta": _letta,
            "store": partial(_store, is_new=is_new),
            "settings": _settings,
            "queue": _queue,
        }
        checks = scheduled_checks(runtime.services) | {n: partial(c, runtime) for n, c in own.items()}
        if not no_model:
            # The proofs below call the model, which says more than its last call does.
            del checks["model"]
        for name, variable in _TOKENS.items():
            if name in checks:
                checks[name] = partial(_token, checks[name], variable, environ)
        run(checks | no_letta)

        if embeddings := runtime.services.embeddings:
            run({"embeddings": embeddings.check})
        if runtime.config.transcribe_url and not no_model:
            run({"transcription": partial(check_transcriber, runtime.config)})
        loaded = runtime.services.extensions.load(logs_problems=False)
        if added := added_checks(loaded, lambda: runtime.services.open_servers(load_settings(runtime.store))):
            run(added)

        # Each of these would only repeat the fault of the link before it.
        _check_platforms(report, runtime, channel)
        if runtime.config.queue and report.passed("queue") and report.passed("store"):
            run({"worker": partial(_worker, runtime, wait)})
        if report.passed("letta"):
            if runtime.config.letta_is_embedded and runtime.platforms:
                run({"model choice": partial(_model_choice, runtime)})
            run({"tools": partial(_tools, runtime)})
            found: list[Findings] = []
            if not no_model and run({"model": partial(_model, runtime, found)}):
                run({"memory": found[0].memory})
                run({"tool call": partial(_tool_call, runtime)})
                if loaded.own or loaded.lists:
                    run({"added tools": partial(_added_tools, runtime)})
                run({"instructions": found[0].instructions, "privacy": found[0].privacy})
            servers = {} if no_model else load_settings(runtime.store).servers
            if chosen := [server for server, own in servers.items() if own.model]:
                run({f"model of {server}": partial(_own_model, runtime, server) for server in chosen})


def _check_platforms(report: Report, runtime: Runtime, channel: str | None) -> None:
    services, inspectors = runtime.services, {}
    settings = load_settings(runtime.store) if report.passed("settings") else Settings()
    for name, platform in runtime.platforms.items():
        if isinstance(platform, Maintenance) and report.passed(name):
            checks = platform.diagnose()
            if name in services.backlogs:
                inspectors[name] = platform.inspector()
                if has_help_desk(settings):
                    checks["help desk"] = partial(check_help_desk, services, settings, name, inspectors[name])
            report.run({f"{name} {part}": check for part, check in checks.items()})
    if channel is None:
        return
    for name, inspector in inspectors.items():
        if found := services.backlogs[name].channel_id(channel.strip()):
            return ChannelTrial(services, name, inspector, found).run(report.run)
    advice = "--channel takes the id of a channel, on a platform whose token has passed its check."
    report.run({"channel": partial(_fail, ConfigError(advice))})


def _fail(error: ScrubjayError) -> str:
    raise error


def _environment(runtime: Runtime) -> str:
    if not runtime.platforms:
        folder = "" if ENV_FILE.is_file() else " This folder has no .env."
        return Caution(f"Only the playground works: run `scrubjay setup` to add Discord or Slack.{folder}")
    if not runtime.config.key:
        return Caution(
            "SCRUBJAY_KEY is not set, so /scheduled, /worker and the relay are refused. Run `scrubjay setup`."
        )
    return "The environment is valid."


def _letta(runtime: Runtime) -> str:
    config = runtime.config
    if not config.letta_agent_id and config.letta_base_url != read_config({}).letta_base_url:
        # "Set LETTA_AGENT_ID" would be the wrong advice for a server that is not Letta.
        list_models(config)
    return runtime.services.models.agent.check()


def _token(check: Check, variable: str, environ: Mapping[str, str]) -> str:
    try:
        return check()
    except PlatformError as error:
        if not isinstance(error, Unavailable) and (
            words := mistakes.look_alike(variable, environ.get(variable, ""))
        ):
            raise PlatformError(words) from None
        raise


def _store(runtime: Runtime, is_new: bool) -> str:
    upgrade(runtime.services)
    prove_writable(runtime.store)
    new = " It was not there before, and has been created." if is_new else ""
    return f"A test file was written, read and deleted in {runtime.config.workspace}.{new}"


def _settings(runtime: Runtime) -> str:
    stored = runtime.store.read(PATH)
    settings, warnings = parse_settings(stored.data if stored else b"")
    warnings += names_in_place_of_ids(settings)
    return Caution(" ".join(warnings)) if warnings else "The settings are valid."


def _queue(runtime: Runtime) -> str:
    if isinstance(queue := operator_queue(runtime), CloudTasksQueue):
        return queue.check()
    count = len(runtime.store.list(embedded.FOLDER))
    return f"Jobs wait in the workspace for a running bot, such as `scrubjay serve`. Waiting now: {count}."


def _worker(runtime: Runtime, seconds: int) -> str:
    if not reaches_worker(runtime.store, operator_queue(runtime), seconds):
        raise QueueError(
            f"No worker ran a test job within {seconds} s. Check that the queue is not paused, that "
            "SCRUBJAY_WORKER_URL, SCRUBJAY_KEY and SCRUBJAY_WORKSPACE are the deployed ones, and the "
            "worker's log. `make deploy` brings the cloud up to date."
        )
    return "A worker with this workspace ran a test job."


def _model_choice(runtime: Runtime) -> str:
    if (model := runtime.services.models.agent.describe().model) != DEMO:
        return f"People are answered by {model}."
    return Caution(
        f"People on {' and '.join(map(str.title, runtime.platforms))} are answered by the demo, which "
        "follows fixed rules and is no AI. Choose a model with `scrubjay setup`, and restart the bot."
    )


def _tools(runtime: Runtime) -> str:
    agent = runtime.services.models.agent
    if not isinstance(agent, RestAgent):
        return "An App Server's own tools are switched off for each turn."
    if leaky := agent.blocks.retrieve().leaky_tools:
        return Caution(
            f"These tools of the agent reach other people's words: {', '.join(sorted(leaky))}. "
            "Scrubjay switches them off in its own turns. To remove them, detach each from the agent in "
            "Letta, or delete LETTA_AGENT_ID and run `scrubjay setup` for a new agent."
        )
    return "The agent has none of Letta's tools that reach other people's words."


def _model(runtime: Runtime, found: list[Findings]) -> str:
    agent = runtime.services.models.agent
    # Whoever runs this may just have changed the model's server.
    forget_learned(runtime.store)
    found.append(probe(runtime.services.models, load_settings(runtime.store)))
    if (window := agent.describe().context_window) and window < _ROOMY_WINDOW:
        return Caution(
            f"The model answers, but is served with only {window:,} tokens of context, so much is cut. "
            "Raise that on its server: OLLAMA_CONTEXT_LENGTH for Ollama, --ctx-size for llama.cpp."
        )
    return "The model answers."


def _own_model(runtime: Runtime, server: str) -> str:
    services, settings = runtime.services, load_settings(runtime.store)
    with services.models.open(settings, server) as model:
        try:
            model.ask("Answer with one word.", "Are you there?", is_enough=lambda answer: len(answer) > 100)
        except AgentError as error:
            raise AgentError(f"{error} Check servers.{server}.model in {PATH}.") from None
    return f"{settings.of(server).model} answers."


def _added_tools(runtime: Runtime) -> str:
    services = runtime.services
    if not (specs := [tool.spec for tool in services.extensions.tools()]):
        return "There is no added tool to offer."
    if refused := refused_tools(services.models, load_settings(runtime.store), specs):
        raise AgentError(
            f"The model's provider refuses a request that offers {', '.join(refused)}. Correct each one's "
            "schema, or turn its server off."
        )
    return f"The model's provider refuses none of the added tools, of which there are {len(specs)}."


def _tool_call(runtime: Runtime) -> str:
    trouble = tool_trouble(runtime.services.models, load_settings(runtime.store))
    return Caution(trouble) if trouble else "The model calls a tool when it is asked to remember something."
