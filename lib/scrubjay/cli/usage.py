"""`scrubjay usage`"""

import json
from collections import defaultdict
from collections.abc import Iterator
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
from scrubjay.turn.usage import USAGE, Day, Tally

GROUPS = ("day", "channel", "person")


@click.command()
@click.option("--days", type=click.IntRange(1, 3660), default=30, show_default=True, help="Today included.")
@click.option("--by", type=click.Choice(GROUPS, case_sensitive=False), multiple=True, help="Default: each.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def command(days: int, by: tuple[str, ...], as_json: bool) -> None:
    """Show turns, tokens, errors and the mean time to first words. Days are in UTC."""
    with open_runtime() as runtime:
        report = _report(runtime.store, days)
    groups = dict.fromkeys(by or GROUPS)
    if as_json:
        click.echo(json.dumps({key: report[key] for key in ("total", *groups)}))
    elif not report["day"]:
        click.echo(f"No turns in {runtime.config.workspace} for this period. Try more --days.")
    else:
        click.echo("\n\n".join(_table(group, report[group], report["total"]) for group in groups))


def _report(store: Store, days: int) -> Json:
    directory = cache(partial(Directory, store))
    tallies: dict[str, dict[str, Tally]] = {group: defaultdict(Tally) for group in GROUPS}
    names: dict[tuple[str, str], str | None] = {}
    for date, day in _recorded_days(store, days):
        for folder, people in day.channels.items():
            # Only Slack's folders do not start with their platform.
            known = directory(folder.partition("/")[0] if "/" in folder else "slack")
            names["channel", folder] = known.channel_name(folder.rpartition("/")[2])
            for person_id, tally in people.items():
                if person := known.person(person_id):
                    names["person", person_id] = person.display_name or person.name
                for group, key in zip(GROUPS, (date, folder, person_id), strict=True):
                    tallies[group][key] += tally
    report: Json = {"total": _figures(sum(tallies["day"].values(), Tally()))}
    report["day"] = [{"id": date, **_figures(tally)} for date, tally in tallies["day"].items()]
    for group in ("channel", "person"):
        ranked = sorted(tallies[group].items(), key=lambda item: -item[1].tokens)
        report[group] = [{"id": key, "name": names.get((group, key)), **_figures(t)} for key, t in ranked]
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


def _table(group: str, rows: list[Json], total: Json) -> str:
    def cells(row: Json) -> list[str]:
        seconds = row["secondsToFirstWords"]
        return [
            f"{row['name']} ({row['id']})" if row.get("name") else row["id"],
            *(f"{row[figure]:,}" for figure in ("turns", "tokens", "errors")),
            "-" if seconds is None else f"{seconds:.1f} s",
        ]

    heading = [group.title(), "Turns", "Tokens", "Errors", "First words"]
    return table(heading, map(cells, [*rows, {"id": "Total", **total}]), right=range(1, 5))
