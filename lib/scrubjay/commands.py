"""The commands that people give the bot itself. On the way to an ack, so it imports next to nothing.

Discord's registration, Slack's manifest, every parser and the usage hints are made from this table.
jobs/commands.py has a handler for each row.
"""

from typing import NamedTuple


class CommandSpec(NamedTuple):
    name: str
    """A second word makes it a subcommand of the first."""
    description: str = ""
    """Empty for a command that is given by a button, and so is not listed."""


COMMANDS = {
    command.name: command
    for command in (
        CommandSpec("stop", "Stop the answer that is being written"),
        CommandSpec("new", "Start a fresh conversation here. People's memory is kept"),
        CommandSpec("memory show", "See what the bot remembers about you"),
        CommandSpec("memory forget", "Erase what the bot remembers about you"),
        CommandSpec("memory private", "Stop or resume loading your memory when others mention you"),
        CommandSpec("memory forget confirm"),
    )
}
GROUPS = {"memory": "See or erase what the bot remembers about you"}
"""Discord describes a group of subcommands too."""
LISTED = [command for command in COMMANDS.values() if command.description]


def listed_in_words(shape: str) -> str:
    """As in "`stop`, `new` and `memory show`", where `shape` is "`{}`"."""
    *most, last = (shape.format(command.name) for command in LISTED)
    return f"{', '.join(most)} and {last}"
