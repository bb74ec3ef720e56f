"""`scrubjay jobs` and `scrubjay usage`: what has failed, and what has been spent."""

import json
from collections.abc import Callable

import click

from scrubjay.admin.cli.display import one_line, table
from scrubjay.admin.cli.environment import open_runtime, operator_queue
from scrubjay.app.review.names import KnownNames
from scrubjay.app.review.spending import GROUPS, Sums, recorded_days, sums_of
from scrubjay.core.errors import ConfigError
from scrubjay.core.json_text import Json
from scrubjay.models.usage import Tally
from scrubjay.storage.queues import failed
from scrubjay.storage.store import Store

SHORT_ID = 10
_ids = click.argument("ids", nargs=-1)
_every = click.option("--all", "every", is_flag=True, help="Every job that is set aside.")
_json = click.option("--json", "as_json", is_flag=True, help="Print a JSON array.")
_HEADINGS = {
    "secondsToFirstWords": "First words",
    "calls": "Learning calls",
    "inputTokens": "Input",
    "outputTokens": "Output",
}


@click.group("jobs", invoke_without_command=True)
@_json
@click.pass_context
def jobs_group(context: click.Context, as_json: bool) -> None:
    """List, retry or discard the jobs that kept failing. Alone, it lists them."""
    if not context.invoked_subcommand:
        context.invoke(list_jobs, as_json=as_json)


@jobs_group.command("list")
@_json
def list_jobs(as_json: bool) -> None:
    """List the jobs that are set aside, oldest first."""
    with open_runtime() as runtime:
        rows = failed.summaries(runtime.store, runtime.config.secrets)
    if as_json:
        click.echo(json.dumps(rows))
    elif rows:
        cells = ([row["id"][:SHORT_ID], row["date"], row["kind"], row["name"], row["reason"]] for row in rows)
        click.echo(table(["Id", "Set aside", "Kind", "Name", "Reason"], cells))
        click.echo("\nFix the cause and run `scrubjay jobs retry ID`, or run `scrubjay jobs discard ID`.")
    else:
        click.echo("No job is set aside.")


@jobs_group.command()
@_ids
@_every
def retry(ids: tuple[str, ...], every: bool) -> None:
    """Queue jobs again. The start of an id is enough."""
    with open_runtime() as runtime:
        if runtime.config.workspace.startswith("gs://") and not runtime.config.queue:
            click.echo(
                "SCRUBJAY_QUEUE is not set, so only `scrubjay serve` on this bucket would run these jobs.",
                err=True,
            )
            click.confirm("Go on? For a cloud install, set the variables that the deploy printed", abort=True)
        chosen = _chosen(runtime.store, ids, every)
        queue = operator_queue(runtime)
        for each in chosen:
            if each.job:
                failed.retry(runtime.store, queue, each)
                click.echo(f"Queued {_short(each)}.")
    if damaged := [_short(each) for each in chosen if not each.job]:
        raise ConfigError(f"A damaged job cannot run. Run `scrubjay jobs discard {' '.join(damaged)}`.")


@jobs_group.command()
@_ids
@_every
def discard(ids: tuple[str, ...], every: bool) -> None:
    """Delete jobs for good. The start of an id is enough."""
    with open_runtime() as runtime:
        for each in _chosen(runtime.store, ids, every):
            failed.discard(runtime.store, each)
            click.echo(f"Discarded {_short(each)}.")


def _chosen(store: Store, ids: tuple[str, ...], every: bool) -> list[failed.Failed]:
    if bool(ids) == every:
        raise click.UsageError("Give either ids from `scrubjay jobs`, or --all.")
    jobs = list(failed.failed_jobs(store))
    if every and not jobs:
        click.echo("No job is set aside.")
    chosen = {}
    for start in (given.strip().lower() for given in ids):
        matches = [each for each in jobs if start and each.id.startswith(start)]
        if len(matches) != 1:
            raise ConfigError(
                f"{len(matches) or 'No'} jobs have an id that starts with {start!r}. "
                "Copy one from `scrubjay jobs`."
            )
        chosen[matches[0].id] = matches[0]
    return jobs if every else list(chosen.values())


def _short(job: failed.Failed) -> str:
    return one_line(job.id[:SHORT_ID])


@click.command()
@click.option("--days", type=click.IntRange(1, 3660), default=30, show_default=True, help="Today included.")
@click.option("--by", type=click.Choice(GROUPS, case_sensitive=False), multiple=True, help="Default: each.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def usage(days: int, by: tuple[str, ...], as_json: bool) -> None:
    """Show turns, tokens, errors and the mean time to first words, and what learning has cost.

    Days are in UTC.
    """
    with open_runtime() as runtime:
        recorded, names = recorded_days(runtime.store, days), KnownNames(runtime.store)
        turns = _report(sums_of(recorded, learning=False), names, _figures)
        learning = _report(sums_of(recorded, learning=True), names, _learning_figures)
    groups = dict.fromkeys(by or GROUPS)
    if as_json:
        asked = ("total", *groups)
        click.echo(json.dumps({k: turns[k] for k in asked} | {"learning": {k: learning[k] for k in asked}}))
        return
    tables = [_table(group, report) for report in (turns, learning) if report["day"] for group in groups]
    click.echo(
        "\n\n".join(tables) or f"No turns in {runtime.config.workspace} for this period. Try more --days."
    )


def _report(sums: Sums, names: KnownNames, figures: Callable[[Tally], Json]) -> Json:
    report: Json = {"total": figures(sum(sums["day"].values(), Tally()))}
    report["day"] = [{"id": date, **figures(tally)} for date, tally in sums["day"].items()]
    for group, name_of in ("server", names.server), ("channel", names.channel), ("person", names.person):
        report[group] = [
            {
                "id": key,
                "name": name_of(key),
                **figures(tally),
                **(_input_and_output(tally) if group == "server" else {}),
            }
            for key, tally in sorted(sums[group].items(), key=lambda item: -item[1].tokens)
        ]
    return report


def _figures(tally: Tally) -> Json:
    mean = round(tally.seconds_to_first_words / tally.timed_turns, 2) if tally.timed_turns else None
    return {"turns": tally.turns, "tokens": tally.tokens, "errors": tally.errors, "secondsToFirstWords": mean}


def _learning_figures(tally: Tally) -> Json:
    return {"calls": tally.turns, "tokens": tally.tokens, "errors": tally.errors}


def _input_and_output(tally: Tally) -> Json:
    return {"inputTokens": tally.input_tokens, "outputTokens": tally.output_tokens}


def _table(group: str, report: Json) -> str:
    def cell(figure: str, value: float | None) -> str:
        if figure != "secondsToFirstWords":
            return f"{value:,}"
        return "-" if value is None else f"{value:.1f} s"

    figures = [figure for figure in report[group][0] if figure not in ("id", "name")]
    total: Json = {f: sum(row[f] for row in report[group]) for f in figures if f not in report["total"]}
    total |= {"id": "Total", **report["total"]}
    rows = (
        [
            f"{row['name']} ({row['id']})" if row.get("name") else row["id"],
            *(cell(f, row[f]) for f in figures),
        ]
        for row in (*report[group], total)
    )
    heading = [group.title(), *(_HEADINGS.get(figure, figure.title()) for figure in figures)]
    return table(heading, rows, right=range(1, len(heading)))
