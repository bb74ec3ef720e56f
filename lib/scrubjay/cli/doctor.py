"""`scrubjay doctor`"""

import json
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from functools import partial

import click

from scrubjay.agents.rest import RestAgent
from scrubjay.cli.display import one_line
from scrubjay.cli.environment import open_runtime
from scrubjay.cli.google_login import operator_queue
from scrubjay.cli.probe import Findings, probe, tool_trouble
from scrubjay.cli.settings_edits import names_in_place_of_ids
from scrubjay.errors import ScrubjayError
from scrubjay.extensions.checks import Finding, added_checks
from scrubjay.health import Check, prove_writable, run_checks
from scrubjay.jobs.receipt import reaches_worker
from scrubjay.jobs.schedule import scheduled_checks
from scrubjay.migration import upgrade
from scrubjay.platforms.upkeep import Upkeep
from scrubjay.queues import embedded
from scrubjay.queues.cloud_tasks import CloudTasksQueue
from scrubjay.queues.queue import QueueError
from scrubjay.runtime import Runtime
from scrubjay.settings import PATH, load_settings, parse_settings
from scrubjay.text.json_text import Json
from scrubjay.turn.model_limits import forget_limits

_ROOMY_WINDOW = 8000
_COLOURS = {"ok": "green", "warn": "yellow", "FAIL": "red"}


class _Caution(str):
    """What a check says of something that works, but deserves a look."""


@click.command()
@click.option("--no-model", is_flag=True, help="Leave out the proofs that call the model, 5 times.")
@click.option("--wait", type=click.IntRange(1, 600), default=60, show_default=True, metavar="SECONDS",
              help="How long the cloud's worker gets to run a test job.")  # fmt: skip
@click.option("--json", "as_json", is_flag=True, help="Print a report in the form of /health.")
def command(no_model: bool, wait: int, as_json: bool) -> None:
    """Check each link, from the tokens to the model, and name the fix. Exits 1 on a fault."""
    results: Json = {}

    def run(checks: Mapping[str, Check]) -> bool:
        report = run_checks(checks, runtime.config.secrets)
        for name, result in report["checks"].items():
            results[name] = {**result, "warning": isinstance(result["detail"], _Caution)}
            if not as_json:
                _show(name, results[name])
        return bool(report["ok"])

    with ExitStack() as stack:
        no_letta: dict[str, Check] = {}
        try:
            runtime = stack.enter_context(open_runtime(with_agent=True))
        except ScrubjayError as error:
            runtime, no_letta = stack.enter_context(open_runtime()), {"letta": partial(_fail, error)}
        own = {"environment": _environment, "store": _store, "settings": _settings, "queue": _queue}
        run(scheduled_checks(runtime.services) | {n: partial(c, runtime) for n, c in own.items()} | no_letta)

        if meaning := runtime.services.meaning:
            run({"embeddings": meaning.check})
        if added := added_checks(runtime.services.extensions.load(logs_problems=False)):
            run({name: partial(_added, check) for name, check in added.items()})

        # Each of these would only repeat the fault of the link before it.
        for name, platform in runtime.platforms.items():
            if isinstance(platform, Upkeep) and results[name]["ok"]:
                run({f"{name} {part}": partial(_diagnosis, c) for part, c in platform.diagnose().items()})
        if runtime.config.queue and results["queue"]["ok"] and results["store"]["ok"]:
            run({"worker": partial(_worker, runtime, wait)})
        if results["letta"]["ok"]:
            run({"tools": partial(_tools, runtime)})
            found: list[Findings] = []
            if not no_model and run({"model": partial(_model, runtime, found)}):
                run({"memory": found[0].memory})
                run({"tool call": partial(_tool_call, runtime)})
                run({"instructions": found[0].instructions, "privacy": found[0].privacy})

    faults = [name for name, result in results.items() if not result["ok"]]
    if as_json:
        click.echo(json.dumps({"ok": not faults, "checks": results}))
    else:
        click.echo(
            f"\nFailed: {', '.join(faults)}. Fix them and run this again." if faults else "\nNo fault."
        )
    if faults:
        raise SystemExit(1)


def _show(name: str, result: Json) -> None:
    mark = "FAIL" if not result["ok"] else "warn" if result["warning"] else "ok"
    click.echo(f"{click.style(mark.ljust(4), fg=_COLOURS[mark])}  {name:<20}  {one_line(result['detail'])}")


def _fail(error: ScrubjayError) -> str:
    raise error


def _environment(runtime: Runtime) -> str:
    if not runtime.platforms:
        return _Caution("Only the playground works: run `scrubjay setup` to add Discord or Slack.")
    if not runtime.config.key:
        return _Caution(
            "SCRUBJAY_KEY is not set, so /scheduled, /worker and the relay are refused. Run `scrubjay setup`."
        )
    return "The environment is valid."


def _store(runtime: Runtime) -> str:
    upgrade(runtime.services)
    prove_writable(runtime.store)
    return f"A test file was written, read and deleted in {runtime.config.workspace}."


def _settings(runtime: Runtime) -> str:
    stored = runtime.store.read(PATH)
    settings, warnings = parse_settings(stored.data if stored else b"")
    warnings += names_in_place_of_ids(settings)
    return _Caution(" ".join(warnings)) if warnings else "The settings are valid."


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


def _diagnosis(check: Check) -> str:
    detail = check()
    return _Caution(detail) if "intent is off" in detail else detail


def _added(check: Callable[[], Finding]) -> str:
    detail, warnings = check()
    return _Caution(" ".join([*warnings, detail])) if warnings else detail


def _tools(runtime: Runtime) -> str:
    agent = runtime.services.agent
    if not isinstance(agent, RestAgent):
        return "An App Server's own tools are switched off for each turn."
    if leaky := agent.blocks.retrieve().leaky_tools:
        return _Caution(
            f"These tools of the agent reach other people's words: {', '.join(sorted(leaky))}. "
            "Scrubjay switches them off in its own turns. To remove them, detach each from the agent in "
            "Letta, or delete LETTA_AGENT_ID and run `scrubjay setup` for a new agent."
        )
    return "The agent has none of Letta's tools that reach other people's words."


def _model(runtime: Runtime, found: list[Findings]) -> str:
    agent = runtime.services.agent
    # Whoever runs this may just have changed the model's server.
    forget_limits(runtime.store)
    found.append(probe(agent, load_settings(runtime.store)))
    if (window := agent.describe().context_window) and window < _ROOMY_WINDOW:
        return _Caution(
            f"The model answers, but is served with only {window:,} tokens of context, so much is cut. "
            "Raise that on its server: OLLAMA_CONTEXT_LENGTH for Ollama, --ctx-size for llama.cpp."
        )
    return "The model answers."


def _tool_call(runtime: Runtime) -> str:
    trouble = tool_trouble(runtime.services.agent, load_settings(runtime.store))
    return _Caution(trouble) if trouble else "The model calls a tool when it is asked to remember something."
