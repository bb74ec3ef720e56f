"""Makes a prompt that fits the model's context window, however much was said. No I/O."""

from bisect import bisect_right
from collections.abc import Callable, Sequence, Sized
from functools import partial
from typing import NamedTuple, TypeVar

from scrubjay.agents.agent import ToolSpec, UserMessage
from scrubjay.chat import Message
from scrubjay.errors import ConfigError
from scrubjay.history.attachments import FileText
from scrubjay.settings import Settings
from scrubjay.text.json_text import encode
from scrubjay.turn import prompt
from scrubjay.turn.material import Files, Material, Recalled

BYTES_PER_TOKEN = 3
"""English takes about four. No tokenizer is at hand, so the guess errs towards a prompt that fits."""
EARLIER_BYTES_PER_TOKEN = 2
"""Earlier messages take about half of `contextTokenLimit`."""
MAX_CHARACTERS_OF_NOTES = MAX_CHARACTERS_OF_LINES = 4000
MAX_CHARACTERS_OF_PASSAGES = 4500
MAX_BYTES_OF_ADDED_TOOLS = 16_000
MAX_CHARACTERS_OF_FILES = 60_000
ANSWER_SHARE = 0.25
"""Of the window. Some servers refuse a request whose prompt and longest answer do not fit together."""
FULL_SHARE = 0.6
"""A conversation that fills this much of the window is summarised."""

_LEAST_QUESTION_BYTES = 500

Part = TypeVar("Part")


class Background(NamedTuple):
    earlier: Sequence[Message] = ()
    """Those of the messages that the conversation lacks which are offered to the model."""
    signs: Sequence[str] = ()
    """Short lines about the session."""


class Fitted(NamedTuple):
    tools: Sequence[ToolSpec]
    instructions: str
    given: Recalled
    """What the instructions had room for."""
    messages: list[UserMessage]
    earlier: list[Message]
    cuts: list[str]
    """What the asker should know was left out, in words for them."""
    tokens: int
    """The whole prompt, by estimate."""
    spare_bytes: int
    """Below 0 when the conversation's history leaves no room for the question."""


class _Said(NamedTuple):
    texts: list[str]
    cuts: list[str]
    earlier: Sequence[Message] = ()


def fit(material: Material, background: Background, window: int) -> Fitted:
    """Each part in turn takes a share of what is left: tools, instructions, the question, its background."""
    room = int(window * (1 - ANSWER_SHARE)) * BYTES_PER_TOKEN
    own_prompt = material.agent.system_prompt
    tools = _tools(material, room // 2 - _size(own_prompt))
    own = _size(own_prompt) + _bytes_of(tools)
    tell = partial(_instructions, material, bool(tools))
    instructions, given = _largest(tell, lambda told: _size(told[0]), max(room * 0.6 - own, room * 0.3))
    used = own + _size(instructions)
    if room - used < _LEAST_QUESTION_BYTES:
        raise ConfigError(
            f"The agent's own instructions and blocks, {len(own_prompt):,} characters, leave no "
            f"room for a question in {window:,} tokens. Shorten them in Letta, or raise that window."
        )

    suggested = next((tool.name for tool in tools if tool.name == material.suggested_tool), "")
    how = prompt.how_to_answer(suggested, bool(given.passages))
    asked = _largest(partial(_asked, material, how), _size_of, (room - used) * 0.8)
    used = max(used, material.conversation.tokens * BYTES_PER_TOKEN) + _size_of(asked)
    before = _largest(partial(_background, material, background), _size_of, (room - used) * 0.7)
    spare, used = room - used, used + _size_of(before)

    *quoted, question = asked.texts
    messages = [
        UserMessage("\n".join(filter(None, before.texts + quoted)), material.earlier_files.images),
        UserMessage(question, material.files.images),
    ]
    return Fitted(
        tools,
        instructions,
        given,
        [message for message in messages if message.text],
        list(before.earlier),
        asked.cuts + before.cuts,
        used // BYTES_PER_TOKEN,
        spare if spare < 0 else max(0, room - used),
    )


def answer_tokens(settings: Settings, window: int) -> int:
    return min(settings.max_answer_tokens, int(window * ANSWER_SHARE))


def latest_that_fit(messages: Sequence[Message], token_limit: int) -> list[Message]:
    """The first, which is a thread's opening or the message asked about, and an unbroken run of the last."""
    return _latest(messages, token_limit * EARLIER_BYTES_PER_TOKEN, prompt.UNLIMITED, with_first=True)


def shares(files: Files, most: int = MAX_CHARACTERS_OF_FILES) -> list[tuple[str, FileText]]:
    share = min(most, MAX_CHARACTERS_OF_FILES) // max(1, sum(bool(file.text) for _, file in files.texts))
    return [
        (name, file._replace(text=file.text[:share], is_cut=file.is_cut or len(file.text) > share))
        for name, file in files.texts
    ]


def _tools(material: Material, room: int) -> list[ToolSpec]:
    """The operator's come last, so that the start of the list is the same in every turn."""
    if not material.tools or (left := room - _bytes_of(material.tools)) < 0:
        return []
    left = min(left, MAX_BYTES_OF_ADDED_TOOLS)
    if _bytes_of(material.added_tools) <= left:
        return [*material.tools, *material.added_tools]
    left -= _bytes_of(material.finders)
    likeliest = _first_that_fit(material.likeliest_tools(), lambda tool: encode(vars(tool)), left)
    return [*material.tools, *material.finders, *likeliest]


def _bytes_of(tools: Sequence[ToolSpec]) -> int:
    return sum(len(encode(vars(tool))) for tool in tools)


def _given(recalled: Recalled, most: int) -> Recalled:
    """With at most `most` characters of each part."""
    note = partial(prompt.note, authors=recalled.authors, sources=recalled.sources)
    return recalled._replace(
        notes=_first_that_fit(recalled.notes, note, min(most, MAX_CHARACTERS_OF_NOTES)),
        passages=_first_that_fit(recalled.passages, prompt.passage, min(most, MAX_CHARACTERS_OF_PASSAGES)),
        lines=_first_that_fit(recalled.lines, prompt.past_line, min(most, MAX_CHARACTERS_OF_LINES)),
    )


def _instructions(material: Material, has_tools: bool, most: int) -> tuple[str, Recalled]:
    recalled, trigger = _given(material.recalled, most), material.trigger
    sections = [
        *(prompt.rule(each, most) for each in recalled.rules),
        f"This channel's id is {trigger.channel.id}." * has_tools,
        prompt.IN_SEVERAL_SERVERS * (has_tools and material.may_edit_other_servers),
        prompt.passages(recalled.passages, material.said.question.text),
        prompt.past(recalled.lines),
        prompt.notes(recalled.notes, recalled.authors, recalled.sources),
        prompt.memories(recalled.people, trigger.sender.id, recalled.sources, most),
    ]
    return prompt.instructions(sections, has_tools), recalled


def _first_that_fit(parts: Sequence[Part], written: Callable[[Part], Sized], room: int) -> list[Part]:
    kept = []
    for part in parts:
        if (size := len(written(part))) <= room:
            kept.append(part)
            room -= size
    return kept


def _asked(material: Material, how: str, most: int) -> _Said:
    question, quoted = material.said.question, material.said.quoted
    files = _files(material.files, most)
    text = prompt.question(material.trigger, question, material.place, material.zone, most, how)
    cuts = {
        "the end of your message": most < min(len(question.text), prompt.MAX_QUESTION_CHARACTERS),
        "the end of the quoted message": quoted
        and most < min(len(quoted.text), prompt.MAX_QUESTION_CHARACTERS),
        "part of the files": files != _files(material.files, prompt.UNLIMITED),
    }
    return _Said(
        [prompt.quoted(quoted, most) if quoted else "", "\n".join([text, *files])],
        [words for words, is_cut in cuts.items() if is_cut],
    )


def _background(material: Material, background: Background, most: int) -> _Said:
    each, recap = most // 4, material.recap
    earlier = _latest(background.earlier, most, each, with_first=True)
    told, given = prompt.earlier(earlier, each), {message.ts for message in earlier}
    left_out = [message for message in material.said.unheld if message.ts not in given]
    heard = {message.ts for message in background.earlier}
    older = [message for message in recap.messages if message.ts not in heard]
    recalled = _latest(older, most - _size(told), each, with_first=False)
    texts = [
        prompt.summary(recap.summary, most // 2),
        prompt.earlier(recalled, each),
        *background.signs,
        prompt.left_out(left_out),
        told,
        *_files(material.earlier_files, each),
    ]
    # What `contextTokenLimit` leaves out is the operator's choice, and alone is not worth a note.
    is_cut = len(earlier) < len(background.earlier) or len(recalled) < len(older)
    missing = (len(left_out) + len(older) - len(recalled)) * is_cut
    return _Said(texts, [f"{missing:,} earlier message{'s' * (missing > 1)}"] * bool(missing), earlier)


def _latest(messages: Sequence[Message], room: int, each: int, with_first: bool) -> list[Message]:
    kept = []
    for index in range(0, -len(messages), -1) if with_first else range(-1, -len(messages) - 1, -1):
        size = _size(prompt.earlier([messages[index]], each)) + 1
        if size <= room:
            room -= size
            kept.append(index % len(messages))
        elif index:
            break
    return [messages[index] for index in sorted(kept)]


def _files(files: Files, most: int) -> list[str]:
    return [prompt.file(name, text) for name, text in shares(files, most)]


def _largest(build: Callable[[int], Part], size: Callable[[Part], int], room: float) -> Part:
    """`build` takes a limit on its parts. Gives what it makes of the highest limit that fits the room."""
    whole = build(prompt.UNLIMITED)
    if size(whole) <= room:
        return whole
    limits = range(1, max(1, int(room) * 4))
    return build(bisect_right(limits, room, key=lambda most: size(build(most))))


def _size(text: str) -> int:
    return len(text.encode(errors="replace"))


def _size_of(said: _Said) -> int:
    return sum(map(_size, said.texts))
