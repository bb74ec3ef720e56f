"""The page of commands, from the table of chat commands and from click's help."""

import ast
import inspect
import re
from collections.abc import Iterator

import click

from reference.markdown import code, prose, table
from reference.source import required, sources
from scrubjay.admin.cli.main import main
from scrubjay.core.commands import COMMANDS, CommandSpec
from scrubjay.core.config import VARIABLES

IN_THE_CHAT = """\
On Discord, `/ask prompt [file] [private]` asks a question, and **Apps > Ask Scrubjay** in a message's menu \
asks about that message and its files. With `private`, only you see the question and its answer. On Slack, \
use `/scrubjay ask private ...` for that.

The other commands are written here as Discord has them, and only you see their answers. On Slack they \
follow `/scrubjay`. Slack runs no slash command in a thread, so there the same words follow a mention, as in \
`@Scrubjay stop`. In a Slack DM the words alone are enough, except for `new`. They must be the whole \
message, in any letter case."""


def blocks() -> Iterator[str]:
    yield "# Commands"
    yield "Members give commands [in the chat](#in-the-chat), and operators [in a terminal](#in-a-terminal)."
    yield from _in_the_chat()
    yield from _in_a_terminal()


def _in_the_chat() -> Iterator[str]:
    source = sources()["core.commands"]
    calls = [n for n in ast.walk(source.assignments()["COMMANDS"].node) if isinstance(n, ast.Call)]
    comments = {
        ast.literal_eval(call.args[0]): " ".join(source.comment_above(call))
        for call in calls
        if ast.unparse(call.func) == CommandSpec.__name__
    }
    rows = []
    for spec in (each for each in COMMANDS.values() if each.description):
        options = (f"`{each.name}`: {each.description}." for each in (spec.switch, spec.option) if each)
        rows.append((code(f"/{spec.usage}"), f"{spec.description}. {comments[spec.name]}", " ".join(options)))
    yield from ("## In the chat", IN_THE_CHAT, table(("Command", "What it does", "Options"), rows))
    yield "### Buttons and menus"
    unlisted = (comments[name] for name, spec in COMMANDS.items() if not spec.description)
    yield "\n".join(f"- {each}" for each in unlisted if each)


def _in_a_terminal() -> Iterator[str]:
    root = click.Context(main, info_name="scrubjay")
    yield "## In a terminal"
    yield (
        "Every command reads `.env` in the current folder, and takes `-h` or `--help`. `scrubjay --version` "
        "prints the version."
    )
    yield table(
        ("Command", "What it does"),
        [
            (f"[`{each.info_name}`](#scrubjay-{each.info_name})", each.command.get_short_help_str(200))
            for each in _subcommands(root)
        ],
    )
    for context in _subcommands(root):
        yield from _command(context, "###")


def _subcommands(context: click.Context) -> Iterator[click.Context]:
    if isinstance(group := context.command, click.Group):
        for name in group.list_commands(context):
            if command := group.get_command(context, name):
                yield click.Context(command, context, name)


def _command(context: click.Context, level: str) -> Iterator[str]:
    command = context.command
    options = [each for each in command.params if isinstance(each, click.Option) and not each.hidden]
    pieces = [each for each in command.collect_usage_pieces(context) if options or each != "[OPTIONS]"]
    yield f"{level} {context.command_path}"
    yield code(" ".join([context.command_path, *pieces]))
    for paragraph in inspect.cleandoc(required(command.help or "", context.command_path)).split("\n\n"):
        # Click leaves a paragraph that starts with \b as it is written.
        yield f"```sh{paragraph[1:]}\n```" if paragraph.startswith("\b") else prose(_marked_up(paragraph))
    if options:
        yield table(("Option", "Meaning"), [_option(each, context) for each in options])
    for each in _subcommands(context):
        yield from _command(each, f"{level}#")


def _option(option: click.Option, context: click.Context) -> tuple[str, str]:
    flags, _ = option.get_help_record(context) or ("", "")
    meaning = required(option.help or "", f"{context.command_path} {flags}")
    if meaning.rstrip(".") in VARIABLES:
        meaning = f"Sets {meaning}"
    extra = option.get_help_extra(context)
    sentences = [_marked_up(meaning), "It is required." if option.required else ""]
    if "default" in extra:
        sentences.append(f"The default is `{extra['default']}`.")
    if isinstance(option.type, click.IntRange) and option.type.max is not None:
        sentences.append(f"It takes {option.type.min} to {option.type.max}.")
    return code(flags.replace("INTEGER RANGE", "N")), " ".join(sentences)


def _marked_up(text: str) -> str:
    """Put the flags, variables and placeholders of a terminal's plain text in code marks."""
    names = r"(?<![\w-])--[a-z][a-z-]*|\b[A-Z]+_[A-Z_]+(?:=\S+)?"
    return re.sub(rf"`[^`]*`|((?<![\w/]){names})", lambda found: code(found[1]) or found[0], text)
