"""`scrubjay gaps`"""

import json

import click

from scrubjay.admin.cli.display import counted, one_line, server_named, warn_if_not_joined
from scrubjay.admin.cli.environment import open_services
from scrubjay.admin.console.help_desk import questions_in
from scrubjay.app.review.gaps import find_gaps
from scrubjay.core.chat import now
from scrubjay.core.errors import Malformed
from scrubjay.core.json_text import Json
from scrubjay.text.periods import start_of
from scrubjay.text.split import clipped

SHOWN_QUESTIONS, SHOWN_CHARACTERS = 5, 100


@click.command()
@click.option("--server", metavar="ID", required=True, help="The playground's is `sandbox`.")
@click.option(
    "--since", metavar="PERIOD", help="Such as 7d, march or 2026-03-02. Default: all that is stored."
)
@click.option("--json", "as_json", is_flag=True, help="Print a line for each group, with all its questions.")
def command(server: str, since: str | None, as_json: bool) -> None:
    """List the questions that still lack an answer, by subject. The most asked are first.

    Those are the ones that the bot did not know, got wrong or handed over. Private ones are only counted.
    """
    server, start = server_named(server), None if since is None else start_of(since, now())
    if since is not None and not start:
        raise Malformed("--since takes a period such as 7d, march or 2026-03-02.")
    with open_services() as services:
        warn_if_not_joined(services.backlogs, server)
        groups, private = find_gaps(questions_in(services, server, start))
    for group in groups:
        click.echo(json.dumps(group) if as_json else _shown(group))
    if not groups:
        click.echo(f"No public question in {server} lacks an answer.", err=as_json)
    if private:
        click.echo(f"Not shown: {counted(private, 'question')} from places that are not public.", err=as_json)


def _shown(group: Json) -> str:
    lines = [
        f"{counted(group['count'], 'question')}: {clipped(one_line(group['subject']), SHOWN_CHARACTERS)}"
    ]
    for each in group["questions"][:SHOWN_QUESTIONS]:
        # A post's title is a line of its own, and would run into its text.
        text = one_line(" / ".join(filter(str.strip, each["text"].splitlines())))
        text, outcome = clipped(text, SHOWN_CHARACTERS), each["outcome"].replace("_", " ")
        lines.append(f"  {each['date'][:10]}  {outcome:11}  {text}  {one_line(each['link'])}".rstrip())
    if (rest := group["count"] - SHOWN_QUESTIONS) > 0:
        lines.append(f"  and {rest:,} more")
    return "\n".join([*lines, ""])
