"""The words that follow `/scrubjay` or a mention. On the way to an ack, so it imports next to nothing."""

import re

from scrubjay.commands import COMMANDS, Given, listed_in_words, read_command

USAGE = (
    "Ask with `/scrubjay ask your question`, or `/scrubjay ask private your question` for your eyes only. "
    f"I also know {listed_in_words('`{}`')}. In a thread, type them after mentioning me."
)
_PRIVATE_FLAG = re.compile(
    r"\A((--|—)?private(:\s*true|=true|:)?)(\s|\Z)|\s((--|—)private|private(:\s?|=)true)\Z", re.IGNORECASE
)


def command_in(text: str) -> Given | None:
    """The command that is the whole of this text. Only a click approves: the word is too common."""
    given = read_command(re.sub(r"(?i)^\s*/scrubjay\s", "", text))
    return None if given and COMMANDS[given.name].settles else given


def question_in(text: str) -> tuple[str, bool]:
    """The question after "ask", empty when there is none, and whether it is private."""
    verb, rest = [*text.strip().split(maxsplit=1), "", ""][:2]
    if verb.lower().removeprefix("/") != "ask":
        return "", False
    question, private = _PRIVATE_FLAG.subn("", rest, count=1)
    return question.strip(), bool(private)
