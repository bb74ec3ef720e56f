"""`scrubjay eval`"""

import json
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO

import click

from scrubjay.admin.cli.display import (
    counted,
    one_line,
    server_named,
    table,
    warn,
    warn_if_not_joined,
    with_progress,
)
from scrubjay.admin.cli.environment import open_runtime, read_environment, uses_embedded_letta, with_letta
from scrubjay.admin.evaluation.cases import read_cases
from scrubjay.admin.evaluation.rehearsal import Rehearsal
from scrubjay.admin.evaluation.scores import Judge, Score, summary_of
from scrubjay.app.runtime import Runtime
from scrubjay.core.config import read_config
from scrubjay.core.errors import ConfigError, Malformed
from scrubjay.core.json_text import Json
from scrubjay.core.logs import redact
from scrubjay.text.split import clipped

_MARKS = ("close", "found", "answered", "right", "linked", "admitted", "silent", "failed")
_SHOWN_CHARACTERS = 80


@click.command()
@click.argument("file", type=click.File("rb"))
@click.option("--server", metavar="ID", required=True, help="Whose documents, history and settings to use.")
@click.option("--no-model", is_flag=True, help="Check only what is looked up, which costs no tokens.")
@click.option("--json", "as_json", is_flag=True, help="Print a line for each question, and then the summary.")
def command(file: BinaryIO, server: str, no_model: bool, as_json: bool) -> None:
    """Score the answers to your own questions. Nothing is stored or posted.

    FILE is JSON or CSV, with `question`, and optionally `answer` and `documents`. An empty `documents` means
    that the question has no answer there.
    """
    server = server_named(server)
    try:
        cases = read_cases(file.read())
    except Malformed as error:
        raise Malformed(one_line(f"{file.name} {error}")) from None
    scores = []
    with _runtime(uses_model=not no_model) as runtime:
        rehearsal = Rehearsal(runtime, server, uses_model=not no_model)
        warn_if_not_joined(runtime.backlogs, server)
        documents = [each.first for each in rehearsal.library.documents().values()]
        judge = Judge(documents, uses_model=not no_model)
        if not rehearsal.reads_history:
            warn("History and kept answers are left out. To have them, set the bot's token.")
        if not documents:
            warn(f"{server} has no documents. Add some with `scrubjay knowledge add`.")
        elif unknown := judge.unknown_documents(cases):
            warn(
                f"The server lacks {counted(len(unknown), 'document')} of the file's, such as {unknown[0]!r}."
            )
        for case in with_progress(cases, "Asking"):
            report = rehearsal.ask(case)
            if isinstance(report.fault, ConfigError):
                raise report.fault
            scores.append(score := judge.score(case, report))
            score.fault = redact(score.fault, runtime.config.secrets)
            if as_json:
                click.echo(json.dumps(score.model_dump()))
    summary = summary_of(scores)
    click.echo(json.dumps({"summary": summary}) if as_json else _shown(scores, summary))
    if faults := [each.fault for each in scores if each.outcome == "failed"]:
        raise click.ClickException(one_line(f"{counted(len(faults), 'question')} failed. {faults[0]}"))


@contextmanager
def _runtime(uses_model: bool) -> Iterator[Runtime]:
    """Yield a runtime. The embedded Letta server writes to its folder, so it runs on a copy of that."""
    with open_runtime() as runtime, ExitStack() as stack:
        environ, workspace = read_environment(), runtime.config.workspace
        if uses_model and uses_embedded_letta(environ):
            copy = workspace if "://" in workspace else stack.enter_context(tempfile.TemporaryDirectory())
            if (home := Path(workspace, ".state/letta").expanduser()).is_dir():
                passing = shutil.ignore_patterns("compiled", "conversations", "running.json", "*.log")
                shutil.copytree(home, Path(copy, ".state/letta"), ignore=passing)
            environ, _ = stack.enter_context(with_letta(environ | {"SCRUBJAY_WORKSPACE": copy}))
            runtime = Runtime(read_config(environ | {"SCRUBJAY_WORKSPACE": workspace}))
        yield runtime


def _shown(scores: list[Score], summary: Json) -> str:
    words = {True: "yes", False: "no", None: "-"}
    rows = (
        [
            *map(words.get, (each.answerable, each.close, each.found)),
            each.outcome or "-",
            words[each.right],
            clipped(one_line(each.question), _SHOWN_CHARACTERS),
        ]
        for each in scores
    )
    kinds = {name: own for name, own in summary.items() if isinstance(own, dict)}
    totals = (
        [
            mark.title(),
            *("{yes} of {of}".format(**own[mark]) if mark in own else "-" for own in kinds.values()),
        ]
        for mark in _MARKS
        if any(mark in own for own in kinds.values())
    )
    return "\n\n".join(
        [
            table(["Answerable", "Close", "Found", "Outcome", "Right", "Question"], rows),
            table(["", *map(str.title, kinds)], totals),
            "Tokens: {inputTokens:,} read and {outputTokens:,} written.".format(**summary),
        ]
    )
