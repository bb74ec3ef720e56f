"""`scrubjay jobs` and `scrubjay usage`: what has failed, and what has been spent."""

import json

import click

from scrubjay.admin.cli.display import one_line, table
from scrubjay.admin.cli.environment import open_runtime, operator_queue
from scrubjay.app.review.names import KnownNames
from scrubjay.app.review.spending import GROUPS, Spent, in_all, recorded_days, sums_of
from scrubjay.core.errors import ConfigError
from scrubjay.core.json_text import Json
from scrubjay.models.usage import Day
from scrubjay.storage.queues import failed
from scrubjay.storage.store import Store

SHORT_ID = 10
_ids = click.argument("ids", nargs=-1)
_every = click.option("--all", "every", is_flag=True, help="Every job that is set aside.")
_json = click.option("--json", "as_json", is_flag=True, help="Print a JSON array.")
_HEADINGS = {
    "turns": "Turns",
    "calls": "Learning calls",
    "tokens": "Tokens",
    "dollars": "Cost",
    "errors": "Errors",
    "secondsToFirstWords": "First words",
    "inputTokens": "Input",
    "cachedTokens": "Cached",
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
    """Show turns, tokens, dollars and errors, for answers and for learning.

    Days are in UTC. Dollars are at list prices, so your provider's bill may differ.
    """
    groups = list(dict.fromkeys(by or GROUPS))
    with open_runtime() as runtime:
        recorded, names = recorded_days(runtime.store, days), KnownNames(runtime.store)
        turns, learning = (_Report(recorded, names, learning=each) for each in (False, True))
        total = in_all(recorded)[0]
        if as_json:
            money = _money(total) | {"unpricedModels": sorted(total.unpriced)}
            click.echo(json.dumps(turns.as_json(groups) | {"learning": learning.as_json(groups), **money}))
        elif tables := [
            each.table(group) for each in (turns, learning) if each.total.turns for group in groups
        ]:
            summary = [f"Cost of answers and learning, at list prices: {total.cost}.", *total.left_out]
            click.echo("\n\n".join([*tables, "\n".join(map(one_line, summary))]))
        else:
            click.echo(f"No turns in {runtime.config.workspace} for this period. Try more --days.")


class _Report:
    """What the turns of some days have spent, or what their learning has."""

    def __init__(self, days: dict[str, Day], names: KnownNames, *, learning: bool) -> None:
        self._days, self._names, self._learning = days, names, learning
        self.total = sums_of(days, "total", learning=learning)["total"]

    def as_json(self, groups: list[str]) -> Json:
        return {"total": self._figures(self.total, "total")} | {
            group: [label | self._figures(spent, group) for label, spent in self._rows(group)]
            for group in groups
        }

    def table(self, group: str) -> str:
        figures = [name for name in self._figures(self.total, group) if name in _HEADINGS]
        lines = []
        for label, spent in *self._rows(group), ({"id": "Total"}, self.total):
            values = self._figures(spent, group)
            seconds = values.get("secondsToFirstWords")
            worded = {
                "dollars": spent.cost,
                "secondsToFirstWords": "-" if seconds is None else f"{seconds:.1f} s",
            }
            title = f"{label['name']} ({label['id']})" if label.get("name") else label["id"]
            lines.append([title, *(worded.get(name) or f"{values[name]:,}" for name in figures)])
        heading = [group.title(), *(_HEADINGS[name] for name in figures)]
        return table(heading, lines, right=range(1, len(heading)))

    def _rows(self, group: str) -> list[tuple[Json, Spent]]:
        sums = sums_of(self._days, group, learning=self._learning).items()
        if group == "day":
            return [({"id": date}, spent) for date, spent in sums]
        name_of = {"server": self._names.server, "channel": self._names.channel, "person": self._names.person}
        largest_first = sorted(sums, key=lambda item: -item[1].tokens)
        return [({"id": key, "name": name_of[group](key)}, spent) for key, spent in largest_first]

    def _figures(self, spent: Spent, group: str) -> Json:
        figures: Json = {"calls" if self._learning else "turns": spent.turns, "tokens": spent.tokens}
        figures |= _money(spent) | {"errors": spent.errors}
        if not self._learning:
            timed = spent.timed_turns
            figures["secondsToFirstWords"] = round(spent.seconds_to_first_words / timed, 2) if timed else None
        if group == "server":
            figures["inputTokens"], figures["cachedTokens"] = spent.input_tokens, spent.cached_tokens
            figures["outputTokens"] = spent.output_tokens
        return figures


def _money(spent: Spent) -> Json:
    return {"dollars": round(spent.dollars, 6), "unpricedTokens": spent.tokens - spent.priced_tokens}
