"""The commands that people give the bot itself. On the way to an ack, so it imports next to nothing.

Discord's registration, Slack's manifest, every parser and the usage hints are made from this table.
jobs/commands.py has a handler for each row. The `#:` comments go into docs/reference/commands.md.
"""

import re
from typing import NamedTuple


class Option(NamedTuple):
    """What may follow a command's name."""

    name: str
    description: str = ""
    is_number: bool = False


class CommandSpec(NamedTuple):
    name: str
    """A second word makes it a subcommand of the first."""
    description: str = ""
    """Empty for a command that is given by a button, and so is not listed."""
    option: Option | None = None
    settles: bool = False
    """Its button is on a message that others may see, and that only `Platform.settle` changes."""
    needs_target: bool = False
    """It cannot be typed, so its word alone is an ordinary message."""
    menu: str = ""
    """The entry in a message's menu that gives it, with that message as its target."""
    keeps_message: bool = False
    """It is given on a message that must stay. Otherwise its answer may take that message's place."""
    switch: Option | None = None
    """A word that may be given beside the option. It is part of the command's argument."""

    @property
    def usage(self) -> str:
        return " ".join([self.name, *(f"[{each.name}]" for each in (self.switch, self.option) if each)])

    def without_switch(self, argument: str) -> tuple[bool, str]:
        """Return whether an argument has the switch, and the rest of it."""
        words, switch = argument.split(), self.switch and self.switch.name
        rest = [word for word in words if word.lower() != switch]
        return rest != words, self.value_in(" ".join(rest))

    def value_in(self, text: str) -> str:
        """Return what was typed for the option, without the option's name."""
        return (self.option and re.sub(rf"(?i)^{self.option.name}(\s?:\s?|\s(?=\S))", "", text)) or text


class Given(NamedTuple):
    """A command as someone gave it."""

    name: str
    argument: str = ""
    target: str | None = None
    """What a button was about."""


class Button(NamedTuple):
    """A click gives the command, with the target."""

    label: str
    command: str
    target: str = ""
    is_dangerous: bool = False


CONFIRM = "Confirm"
"""The label of a button that goes ahead with what a command has asked about."""
WHY, MARK, ASK_A_PERSON = "Why did it say that?", "Mark as the answer", "Ask a person"
COMMANDS = {
    command.name: command
    for command in (
        #: The text so far is kept, and a question that still waits is dropped. The **Stop** button on a
        #: running answer does the same.
        CommandSpec("stop", "Stop the answer that is being written", keeps_message=True),
        CommandSpec("new", "Start a fresh conversation here. People's memory is kept"),
        CommandSpec(
            "catchup",
            "Sum up what was said here since you last spoke",
            Option("period", "How far back instead, such as 3h, 2 days, yesterday or 2027-03-02"),
            switch=Option("everywhere", "Cover the whole server: decisions, solved and open questions"),
        ),
        CommandSpec(
            "memory show",
            "See what the bot remembers about you",
            Option("page", "Which page, when there are several", is_number=True),
        ),
        CommandSpec(
            "memory forget",
            "Erase what the bot remembers about you",
            Option("about", "Erase only the memories that hold these words"),
        ),
        CommandSpec("memory private", "Stop or resume loading your memory when others mention you"),
        CommandSpec("memory pause", "Stop or resume learning about you"),
        CommandSpec("help", "See what the bot does, and its commands"),
        #: The **Approve** button on a tool's card runs the call. `approve KEY` can be typed too.
        CommandSpec("approve", option=Option("key", is_number=True), settles=True),
        #: The **Deny** button refuses it. `deny KEY` can be typed too.
        CommandSpec("deny", option=Option("key", is_number=True), settles=True),
        #: **Why did it say that?**, in an answer's menu, lists what the answer drew on, for the person who
        #: asked.
        CommandSpec("why", needs_target=True, menu=WHY, keeps_message=True),
        #: **Mark as the answer**, in a message's menu, keeps that message as the answer to its question. A
        #: button on the notice undoes it.
        CommandSpec("mark", needs_target=True, menu=MARK, keeps_message=True),
        CommandSpec("unmark", needs_target=True),
        #: **Stop giving it**, which a helper gets for marking a message that was kept already, takes
        #: everyone's marks off it.
        CommandSpec("withdraw", needs_target=True),
        #: The **Helpful** button says that an answer solved the question.
        CommandSpec("helpful", needs_target=True, keeps_message=True),
        #: The **Wrong** button says that it did not.
        CommandSpec("wrong", needs_target=True, keeps_message=True),
        #: The **Ask a person** button calls the helpers. A private question is passed on only once its asker
        #: has confirmed.
        CommandSpec("person", needs_target=True, keeps_message=True),
        CommandSpec("person confirm", needs_target=True),
        #: The **Confirm** button goes ahead with `/memory forget`. `memory forget confirm` can be typed too.
        CommandSpec("memory forget confirm"),
        CommandSpec("memory erase", option=Option("key", is_number=True)),
    )
}
GROUPS = {"memory": "See or erase what the bot remembers about you"}
"""Discord describes a group of subcommands too."""
MENUS = {command.menu: command.name for command in COMMANDS.values() if command.menu}
LISTED = [command for command in COMMANDS.values() if command.description]


def read_command(text: str) -> Given | None:
    """The command that is the whole of this text, with or without its slash and its option's name."""
    words = text.strip().removeprefix("/").split()
    for length in (3, 2, 1):
        if (spec := COMMANDS.get(" ".join(words[:length]).lower())) and not spec.needs_target:
            rest = " ".join(words[length:])
            if not (rest and spec.option):
                return None if rest else Given(spec.name)
            argument = spec.value_in(rest)
            is_fit = not spec.option.is_number or re.fullmatch(r"[0-9]{1,20}", argument)
            return Given(spec.name, argument) if is_fit else None
    return None


def listed_in_words(shape: str) -> str:
    """As in "`stop`, `new` and `memory show`", where `shape` is "`{}`"."""
    *most, last = (shape.format(command.usage) for command in LISTED)
    return f"{', '.join(most)} and {last}"
