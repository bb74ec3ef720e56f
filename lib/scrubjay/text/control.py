"""Tells a model's answer from the control text that its server left in: reasoning, tool calls and markers.

A tag in code is never control text. Nor is one that stands in a sentence as a word would.
"""

from collections.abc import Collection
from dataclasses import dataclass
from functools import lru_cache

import regex

from scrubjay.text.enclosures import find_enclosures

SILENT = "[SILENT]"
UNKNOWN = "[UNKNOWN]"
"""Starts an answer for which the model has no grounds."""

_Match = regex.Match[str]
_FLAGS = regex.VERBOSE | regex.IGNORECASE
_LONGEST_TAG = 120

_THOUGHT = r"(?: (?:seed:|mm:)?think(?:ing)? | thoughts? | reasoning )"
_CALL = r"(?: (?:seed:|minimax:)?(?:tool|function)[_\- ]?(?:calls?|use|request|response) )"
_GAP = r"[ ]{0,3}"
_BAR = r"[|\uff5c]"
_MARKER = rf"\\?[\[\u3010]{{1,2}} {_GAP} silen(?:t|ce) {_GAP} \\?[\]\u3011]{{1,2}} | <silent {_GAP} /?>"
_UNKNOWN = r"\\?[\[\u3010]{1,2} [ *]{0,3} UNKNOWN [ *]{0,3} \\?[\]\u3011]{1,2}"
_TAGS = rf"""
      (?P<think> < {_GAP} {_THOUGHT} {_GAP} > | \[ {_GAP} think(?:ing)? {_GAP} \] | ◁think▷
        | <\|(?:begin_of_thought|start_thinking)\|> | <\|channel\|>analysis<\|message\|> )
    | (?P<think_end> < {_GAP} / {_GAP} {_THOUGHT} {_GAP} > | \[ {_GAP} / {_GAP} think(?:ing)? {_GAP} \]
        | ◁/think▷ | <\|(?:end_of_thought|end_thinking)\|> | <\|end\|><\|start\|>assistant )
    | (?P<call> < \|? {_GAP} {_CALL} {_GAP} \|? > | \[ tool_(?:calls?|request) \] | <\|python_tag\|>
        | <(?:function|invoke) (?:=|[ ]name=) ["']? [\w.-]{{1,64}} ["']? >?
        | <{_BAR} tool[_▁]calls?[_▁] (?:section_)? (?:begin|start) {_BAR}>
        | <\|channel\|>(?:commentary|analysis)[ ]to= )
    | (?P<call_end> < \|? {_GAP} / {_GAP} (?:{_CALL}|function|invoke) {_GAP} \|? >
        | \[ (?:/|end_) tool_(?:calls?|request) \]
        | <{_BAR} tool[_▁]calls?[_▁] (?:section_)? end {_BAR}> )
    | (?P<header> <\|im_start\|>assistant | <\|start_header_id\|>assistant<\|end_header_id\|>
        | <start_of_turn>model | <\|assistant\|> | <\|start\|>assistant | <\|channel\|>final<\|message\|> )
    | (?P<end> <end_of_turn> | <eos> | </s> | <\|im_start\|>(?:user|system) | <{_BAR}
        (?: im_end | eo[tm](?:_id)? | end | return | user | endoftext
          | end[_▁]of[_▁](?:text|turn|turn_token|sentence) ) {_BAR}> )
"""
_TAG = regex.compile(_TAGS, _FLAGS)
_TAG_OR_MARKER = regex.compile(f"{_TAGS} | {_MARKER} | {_UNKNOWN}", _FLAGS)
# After an answer's start, "[unknown]" in small letters is what many a program prints.
_SILENT_MARKER, _UNKNOWN_MARKER = (
    regex.compile(rf"(?<=\s) [*_]{{1,3}} (?:{marker}) [*_]{{0,3}} | (?:{marker}) (?!\()", _FLAGS)
    for marker in (_MARKER, f"(?-i:{_UNKNOWN})")
)

_DECORATION = r"""[\s`*_~"'“”>\#-]"""
_SILENCE = regex.compile(
    rf"""
    (?: \s*+ ``` [a-z]{{1,12}} \n )? {_DECORATION}*+
    (?: (?:{_MARKER}) (?! \( | `[ ](?-i:\p{{Ll}}) )
      | (?: [\[({{] {_GAP} silen(?:t|ce) {_GAP} [)}}]? | (?-i:SILENT) ) (?:{_DECORATION}|\.)*+ \Z )
    """,
    _FLAGS,
)
_ADMISSION = regex.compile(
    rf"""
    \s*+ ``` [a-z]{{0,12}} \n {_UNKNOWN} \s*+ (?: ``` | \Z ) \s*+
    | (?! \s*+ ``` ) (?P<before> {_DECORATION}*+ )
      (?: {_UNKNOWN} (?! \( | `[ ](?-i:\p{{Ll}}) ) | \[? (?-i:UNKNOWN) (?= : | (?:{_DECORATION}|\.)*+ \Z ) )
      (?P<after> [*_`"'”:.,]*+ (?= \s | \Z ) | \** [:\uff1a]? )
      (?: [ ]? [:\u2013\u2014-] (?= \s | \Z ) )? \s*+
    """,
    _FLAGS,
)
_LINE_OF_SILENCE = regex.compile(rf"{_DECORATION}*+ (?:{_MARKER}) (?:{_DECORATION}|\.)*+", _FLAGS)
_ARGUMENTS = regex.compile(
    r"""\s{0,40}+ (?: \[? \s{0,40}+ \{ \s{0,40}+ ["'}] | <(?!/)[\w|\uff5c] | </function>
        | \[? [\w.]{1,64}+ (?: [({] | \[ARGS\] | \n?<\w | [ ]?<\| | \n\{ ) )""",
    _FLAGS,
)
_FENCE = regex.compile(r"\s*+ ``` \w{0,20}+ [ ]?\n?", _FLAGS)

# What stands before a tag. Each of these is matched backwards from it.
_SENTENCE_END = r"(?: (?<!\.)\. | [!?\u3002\uff01\uff1f] )"
_AFTER_BREAK = regex.compile(rf"(?r) (?: \A | \n | {_SENTENCE_END} ) [ \t]*", _FLAGS)
_AFTER_FULL_STOP = regex.compile(rf"(?r) {_SENTENCE_END}", _FLAGS)
_AFTER_WORD = regex.compile(r"""(?r) [^\s.!?] [ ] | (?:\A|\s) [(“"'`*]{1,2}""", _FLAGS)
# What stands after one.
_RUNS_ON = regex.compile(r"""[ ]\p{Ll} | [ ]?[,.;:!?)…”] | ["'`*]++(?!\w)""", regex.VERBOSE)
_NAMED_AS_TAG = regex.compile(r"`(?!\w|``) | [ ](?:tag|token)s?\b", _FLAGS)
_ENDS_TEXT = regex.compile(r"\s*+ (?: \Z | <[|\uff5c] )", _FLAGS)
_ENDS_LINE = regex.compile(r"\.?+ [ \t\r]*+ (?: \n | \Z )", _FLAGS)


@dataclass(frozen=True)
class Reading:
    answer: str = ""
    reasoning: str = ""
    calls: tuple[str, ...] = ()
    """Tool calls that were written as text, and so never ran."""
    is_silent: bool = False
    ends_in_silence: bool = False
    """A marker of silence follows the answer."""
    is_unknown: bool = False
    """The model has said that it has no grounds for an answer."""
    has_ended: bool = False
    """The model ended its turn. Whatever it wrote after that, in other people's parts, is dropped."""
    began_in_reasoning: bool = False
    """The reasoning had no opening tag, as when the chat template writes that itself."""


def read(
    text: str, tools: Collection[str] = (), *, is_whole: bool = True, begins_in_reasoning: bool = False
) -> Reading:
    """Sort one message of a model, in time linear in its length.

    Of a message that is not whole, what may yet turn out to be control text is in no part of the reading.
    Reasoning with no opening tag looks like an answer until it closes, unless `begins_in_reasoning` warns.
    """
    if not is_whole:
        text = without_half_tag(text)
    bare_call = _bare_call(frozenset(tools))
    scan = _Scan(text, bare_call, is_whole)
    answer, calls = "".join(scan.answer), scan.calls
    if begins_in_reasoning and not (is_whole or scan.reasoning or scan.has_ended):
        return Reading(reasoning=answer)
    if fenced := _fenced_call(answer, bare_call, is_whole):
        answer, calls = "", calls if fenced.partial else [*calls, answer.strip()]
    if not is_whole and (admission := _ADMISSION.match(answer, partial=True)) and admission.partial:
        answer = ""
    said = _without_markers(_without_admission(answer), _UNKNOWN_MARKER)[0]
    silence = _SILENCE.match(said, partial=not is_whole)
    shown, ends_in_silence = ("", False) if silence else _without_markers(said, _SILENT_MARKER)
    return Reading(
        answer=shown,
        reasoning="\n\n".join(filter(None, map(str.strip, scan.reasoning))),
        calls=tuple(calls),
        is_silent=bool(silence and not silence.partial),
        ends_in_silence=ends_in_silence,
        is_unknown=said != answer,
        has_ended=scan.has_ended,
        began_in_reasoning=scan.began_in_reasoning,
    )


def without_tags(text: str) -> str:
    """For text that is shown as an aside, where no tag means anything."""
    return _TAG_OR_MARKER.sub("", text)


class _Scan:
    """One pass over a message. No search for a closing tag is repeated, which keeps it linear."""

    def __init__(self, text: str, bare_call: regex.Pattern[str], is_whole: bool) -> None:
        self.answer: list[str] = []
        self.reasoning: list[str] = []
        self.calls: list[str] = []
        self.has_ended = self.began_in_reasoning = False
        self._text = text
        self._is_whole = is_whole
        self._kept_from = 0
        self._mentions_opener = False
        self._first_strikethrough = text.find("<s>", 1)
        tags = list(_TAG.finditer(text))
        self._last_firm_closer = max(
            (tag.start() for tag in tags if tag.lastgroup == "think_end" and not self._runs_on(tag)),
            default=-1,
        )
        bare_calls = (call for call in bare_call.finditer(text, partial=not is_whole) if call[0])
        prose = _Prose(text)
        for tag in sorted([*tags, *bare_calls], key=lambda tag: tag.start()):
            if prose.holds(tag.start()) and (end := self._take(tag)) is not None:
                self._kept_from = prose.position = end
        self.answer.append(text[self._kept_from :])

    def _take(self, tag: _Match) -> int | None:
        """Where the control text that starts with this tag ends. None if the tag is only mentioned."""
        if tag.partial:
            return self._drop(tag, len(self._text))
        match tag.lastgroup:
            case "think":
                return self._take_reasoning(tag)
            case "think_end":
                return self._take_lone_closer(tag)
            case "call" | "bare_call":
                return self._take_call(tag)
            case "end" if self._ends_turn(tag):
                self.has_ended = True
                return self._drop(tag, len(self._text))
            case "header" | "call_end" if tag.start() == self._kept_from or not self._is_word(tag):
                return self._drop(tag, tag.end())
        return None

    def _take_reasoning(self, tag: _Match) -> int | None:
        may_close = self._last_firm_closer > tag.start() or not self._is_whole
        if not self._starts_sentence(tag) or (self._runs_on(tag) and not may_close):
            self._mentions_opener = True
            return None
        stop = end = len(self._text)
        for later in _TAG.finditer(self._text, tag.end()):
            is_named = _NAMED_AS_TAG.match(self._text, later.end(), partial=not self._is_whole)
            if later.lastgroup == "think_end" and not (is_named and is_named[0]):
                stop, end = later.span()
                break
            # Some models go from a thought straight to a call, and never close the thought.
            is_last_chance = later.lastgroup == "call" and later.start() > self._last_firm_closer
            if is_last_chance and self._is_whole and _ARGUMENTS.match(self._text, later.end()):
                stop = end = later.start()
                break
        self.reasoning.append(self._text[tag.end() : stop])
        return self._drop(tag, end)

    def _take_lone_closer(self, tag: _Match) -> int | None:
        if self._mentions_opener or self._is_word(tag):
            self._mentions_opener = False
            return None
        if self.reasoning:
            return self._drop(tag, tag.end())
        self.began_in_reasoning = True
        self.reasoning, self.answer, self.calls = [self._text[: tag.start()]], [], []
        return tag.end()

    def _take_call(self, tag: _Match) -> int | None:
        if tag.lastgroup == "call":
            arguments = _ARGUMENTS.match(self._text, tag.end(), partial=not self._is_whole)
            if not arguments and (self._runs_on(tag) or not self._starts_sentence(tag)):
                return None
            if arguments and arguments.partial and not self._starts_sentence(tag):
                return self._drop(tag, len(self._text))
        end, depth = len(self._text), 1
        for later in _TAG.finditer(self._text, tag.end()):
            depth += (later.lastgroup == "call") - (later.lastgroup == "call_end")
            if not depth:
                end = later.end()
                break
        self.calls.append(self._text[tag.start() : end])
        return self._drop(tag, end)

    def _drop(self, tag: _Match, end: int) -> int:
        self.answer.append(self._text[self._kept_from : tag.start()])
        return end

    def _ends_turn(self, tag: _Match) -> bool:
        if tag[0] == "</s>" and 0 < self._first_strikethrough < tag.start():
            return False
        if _ENDS_TEXT.match(self._text, tag.end()):
            return True
        # Languages without spaces mention a tag with a letter on each side.
        return not self._is_word(tag) and (
            self._starts_sentence(tag) or bool(_ENDS_LINE.match(self._text, tag.end()))
        )

    def _starts_sentence(self, tag: _Match) -> bool:
        return bool(_AFTER_BREAK.match(self._text[max(self._kept_from, tag.start() - 40) : tag.start()]))

    def _runs_on(self, tag: _Match) -> bool:
        is_glued = tag.lastgroup != "think" and _AFTER_FULL_STOP.match(self._text, 0, tag.start())
        return not is_glued and bool(_RUNS_ON.match(self._text, tag.end()))

    def _is_word(self, tag: _Match) -> bool:
        return self._runs_on(tag) or bool(_AFTER_WORD.match(self._text, self._kept_from, tag.start()))


class _Prose:
    """Says of rising positions whether each is outside code, and looks at no text twice."""

    def __init__(self, text: str) -> None:
        self.position = 0
        """What lies before this is settled. Moving it on passes over text whose fences do not count."""
        self._text = text

    def holds(self, position: int) -> bool:
        if position < self.position:
            return False
        code = (found.end for found in find_enclosures(self._text, self.position, position) if found.is_code)
        self.position = max([position, *code])
        return self.position == position


@lru_cache(maxsize=32)
def _bare_call(tools: frozenset[str]) -> regex.Pattern[str]:
    """The start of a call with no tag, as JSON or as Python. Only its tool's name gives it away."""
    name = rf"(?:functions\.)? (?:{'|'.join(map(regex.escape, sorted(tools))) or '(?!)'})"
    space, quote = r"\s{0,40}+", "[\"']"

    def key(names: str) -> str:
        return f"{quote} (?:{names}) {quote} {space} : {space}"

    wrapper = rf"{key('function|function_call|tool_calls?')} \[? {space} \{{"
    label = rf"{key('type|id')} {quote} [\w-]{{0,64}} {quote} {space} ,"
    arguments = rf"{key('arguments|parameters')} (?: (?!{quote}(?:arguments|parameters)) . ){{0,4000}}?"
    return regex.compile(
        rf"""(?P<bare_call> (?<= (?: \A | \n | > | \] ) [ ]{{0,3}} )
            (?: (?: \[ {space} )? \{{ {space} (?: (?: {wrapper} | {label} ) {space} ){{0,4}}
                (?: (?:{arguments})? {key("name|tool|tool_name|function|action")} {quote} {name} {quote}
                  | {key(name)} \{{ )
              | \[? {name} \( {space} (?: \w{{1,64}} [ ]? = | \{{ | {quote} | \) \]? [ ]? (?:\n|\Z) ) ) )""",
        regex.VERBOSE | regex.DOTALL,
    )


def _fenced_call(answer: str, bare_call: regex.Pattern[str], is_whole: bool) -> _Match | None:
    """A code block with words around it is an example. One that is the whole answer is meant as a call."""
    if not (fence := _FENCE.match(answer)):
        return None
    body, _, after = answer[fence.end() :].partition("```")
    return None if after.strip() else bare_call.match(body.lstrip(), partial=not is_whole)


def without_half_tag(text: str) -> str:
    """For text that is still growing: all of it but an end that may become a tag."""
    tail = max(0, len(text) - _LONGEST_TAG)
    while tag := _TAG_OR_MARKER.search(text, tail, partial=True):
        if tag.partial:
            return text[: tag.start()]
        tail = tag.end()
    return text


def _without_admission(answer: str) -> str:
    """Take the marker off an answer's start. Emphasis that goes on beyond the marker stays."""
    if not (found := _ADMISSION.match(answer)):
        return answer
    rest, stars = answer[found.end() :], (found["before"] or "").count("*")
    return "*" * stars + rest if rest.strip("*") and stars and "*" not in found["after"] else rest


def _without_markers(answer: str, pattern: regex.Pattern[str]) -> tuple[str, bool]:
    """The answer without the markers that were added to it, and whether one of them ends it."""
    kept, start, prose = [], 0, _Prose(answer)
    for marker in pattern.finditer(answer):
        if not prose.holds(marker.start()):
            continue
        ends_line = _ENDS_LINE.match(answer, marker.end())
        if _AFTER_BREAK.match(answer, start, marker.start()):
            is_added = bool(ends_line or not _RUNS_ON.match(answer, marker.end()))
        else:
            is_added = bool(ends_line and "." not in ends_line[0])
        if is_added:
            kept.append(answer[start : marker.start()])
            start = marker.end() + answer.startswith(".", marker.end())
    rest = answer[start:]
    # A marker in backticks stays in the answer as code, but alone on the last line it is still meant.
    last_line = rest.rstrip().rpartition("\n")[2]
    is_last = bool(_LINE_OF_SILENCE.fullmatch(last_line)) if last_line else bool(kept)
    return "".join(kept) + rest, is_last
