"""`scrubjay usage`"""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from functools import cache, partial

import click

from scrubjay.chat import now
from scrubjay.cli.display import table
from scrubjay.cli.environment import open_runtime
from scrubjay.platforms.directory import Directory
from scrubjay.storage.store import Store
from scrubjay.text.json_text import Json
from scrubjay.turn.usage import USAGE, Day, Tallies, Tally

GROUPS = ("day", "channel", "person")
_HEADINGS = {"secondsToFirstWords": "First words", "calls": "Learning calls"}


@click.command()
@click.option("--days", type=click.IntRange(1, 3660), default=30, show_default=True, help="Today included.")
@click.option("--by", type=click.Choice(GROUPS, case_sensitive=False), multiple=True, help="Default: each.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def command(days: int, by: tuple[str, ...], as_json: bool) -> None:
    """Show turns, tokens, errors and the mean time to first words, and what learning has cost.

    Days are in UTC.
    """
    with open_runtime() as runtime:
        recorded = dict(_recorded_days(runtime.store, days))
        turns = _report(runtime.store, {date: day.channels for date, day in recorded.items()}, _figures)
        learning = _report(
            runtime.store, {date: day.learning for date, day in recorded.items()}, _of_learning
        )
    groups = dict.fromkeys(by or GROUPS)
    if as_json:
        asked = ("total", *groups)
        click.echo(json.dumps({k: turns[k] for k in asked} | {"learning": {k: learning[k] for k in asked}}))
        return
    tables = [_table(group, report) for report in (turns, learning) if report["day"] for group in groups]
    click.echo(
        "\n\n".join(tables) or f"No turns in {runtime.config.workspace} for this period. Try more --days."
    )


def _report(store: Store, days: dict[str, Tallies], figures: Callable[[Tally], Json]) -> Json:
    directory = cache(partial(Directory, store))
    tallies: dict[str, dict[str, Tally]] = {group: defaultdict(Tally) for group in GROUPS}
    names: dict[tuple[str, str], str | None] = {}
    for date, channels in days.items():
        for folder, people in channels.items():
            # Only Slack's folders do not start with their platform.
            known = directory(folder.partition("/")[0] if "/" in folder else "slack")
            names["channel", folder] = known.channel_name(folder.rpartition("/")[2])
            for person_id, tally in people.items():
                if person := known.person(person_id):
                    names["person", person_id] = person.display_name or person.name
                for group, key in zip(GROUPS, (date, folder, person_id), strict=True):
                    tallies[group][key] += tally
    report: Json = {"total": figures(sum(tallies["day"].values(), Tally()))}
    report["day"] = [{"id": date, **figures(tally)} for date, tally in tallies["day"].items()]
    for group in ("channel", "person"):
        ranked = sorted(tallies[group].items(), key=lambda item: -item[1].tokens)
        report[group] = [{"id": key, "name": names.get((group, key)), **figures(t)} for key, t in ranked]
    return report


def _recorded_days(store: Store, days: int) -> Iterator[tuple[str, Day]]:
    period = (now().date() - timedelta(days=ago) for ago in reversed(range(days)))
    recorded = set(USAGE.keys(store))
    dates = [date for date in period if str(date) in recorded]
    with ThreadPoolExecutor(8) as pool:
        yield from pool.map(lambda date: (str(date), USAGE.at(store, date).read()), dates)


def _figures(tally: Tally) -> Json:
    mean = round(tally.seconds_to_first_words / tally.timed_turns, 2) if tally.timed_turns else None
    return {"turns": tally.turns, "tokens": tally.tokens, "errors": tally.errors, "secondsToFirstWords": mean}


def _of_learning(tally: Tally) -> Json:
    return {"calls": tally.turns, "tokens": tally.tokens, "errors": tally.errors}


def _table(group: str, report: Json) -> str:
    def cell(figure: str, value: float | None) -> str:
        if figure != "secondsToFirstWords":
            return f"{value:,}"
        return "-" if value is None else f"{value:.1f} s"

    figures = list(report["total"])
    rows = (
        [
            f"{row['name']} ({row['id']})" if row.get("name") else row["id"],
            *(cell(f, row[f]) for f in figures),
        ]
        for row in (*report[group], {"id": "Total", **report["total"]})
    )
    heading = [group.title(), *(_HEADINGS.get(figure, figure.title()) for figure in figures)]
    return table(heading, rows, right=range(1, 5))
