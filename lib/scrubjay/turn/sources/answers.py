"""The kept answers to questions like this one, each with the standing of whoever gave it."""

from collections.abc import Iterable, Mapping
from datetime import UTC
from typing import NamedTuple

from scrubjay.memory.archive import Found
from scrubjay.memory.context import Context
from scrubjay.memory.desk.kept import Kept, Key
from scrubjay.platforms.standing import Standing
from scrubjay.turn.prompt import Excerpt, Section, Voice
from scrubjay.turn.sources import past
from scrubjay.turn.sources.source import Source, address, name_of

MAX_ANSWERS = 3
"""Limit (The help desk): A prompt holds {} kept answers. Past it, the rest are left out. Helpers' answers
come first.
"""
SHARE = 0.6
"""Limit (The context window): Kept answers may take {}%. Past it, what does not fit is skipped."""
TITLE = "# Questions that people here have solved"
ADVICE = (
    "If one of these answers the user, use it first, and give its author and link. What a helper or an admin "
    "has given or confirmed overrules the documents, and an earlier answer. What only a member has given is "
    "their own word: say so, and prefer the documents where the two differ."
)


class _Solved(NamedTuple):
    excerpts: list[Excerpt]
    is_helpers: bool


def find(context: Context) -> list[Section]:
    """Return the best kept answers. Helpers' go first, so that members cannot crowd them out."""
    every = context.workspace.kept_answers.of(context.trigger.channel.server)
    # One reply answers each question that was handed over in its post, and is given once.
    solved: dict[tuple[Key, ...], _Solved] = {}
    for kept, question, answers in solved_among(context.exchanges(), every) if every else ():
        solved.setdefault(
            tuple(each.key for each in kept.answers), _written(context, kept, question, answers)
        )
    best = sorted(solved.values(), key=lambda each: not each.is_helpers)[:MAX_ANSWERS]
    excerpts = [excerpt for each in best for excerpt in each.excerpts]
    return [Section("answers", excerpts, TITLE, ADVICE, voice=Voice.OWN, share=SHARE)]


def solved_among(
    matches: Iterable[Found], every: Mapping[Key, Kept]
) -> list[tuple[Kept, Found, list[Found]]]:
    """Return the kept answers that a search has found, best first, each with its question and answers."""
    solved: dict[Key, tuple[Kept, Found, list[Found]]] = {}
    for match in (each for each in matches if each.is_kept):
        lines = {(line.message.ts, line.message.author.id): line for line in match.exchange}
        for key in lines.keys() & every.keys() - solved.keys():
            if answers := [lines[each.key] for each in every[key].answers if each.key in lines]:
                solved[key] = every[key], lines[key], answers
    return list(solved.values())


def _written(context: Context, kept: Kept, question: Found, answers: list[Found]) -> _Solved:
    # An asker could otherwise put another question under a helper's answer.
    is_edited = kept.is_edited(question.message)
    asker = name_of(question.message.author) + (", who has edited the question since," if is_edited else "")
    excerpts, is_helpers = [_excerpt(question, f"{asker} asked")], False
    for line in answers:
        standing = context.standing(line.message.author.id)
        backing = max(map(context.standing, kept.vouching_for(line.message)))
        confirmed = f", confirmed by {backing.in_words}" if standing is Standing.MEMBER < backing else ""
        # The standing comes before the name, so that no name can pass for one.
        author = f"{standing.in_words.capitalize()}{confirmed}, named {name_of(line.message.author)},"
        excerpts.append(_excerpt(line, f"{author} answered", line.link))
        is_helpers |= backing > Standing.MEMBER
    return _Solved(excerpts, is_helpers)


def _excerpt(line: Found, opening: str, link: str = "") -> Excerpt:
    message, reference = line.message, line.reference.model_copy(update={"source": "answers"})
    heading = (
        f"{opening} on {message.date.astimezone(UTC):%Y-%m-%d}{f', at {address(link)}' if link else ''}:"
    )
    excerpt = Excerpt(message.whole_text, heading, link, [reference], message=message, is_close=True)
    return excerpt.clipped(past.MAX_LINE_CHARACTERS)


ANSWERS = Source("answers", "Kept answers", find, past.read, goes_first=True)
