"""Control text is told from the answer in all its near forms, wherever the stream is cut."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scrubjay.text.control import read, without_tags
from scrubjay.text.unfinished import closed

TOOLS = ("update_user_memory", "find_memories")
CALL = '{"name": "update_user_memory", "arguments": {"content": "SECRET"}}'

THOUGHTS = [
    "<think>SECRET</think>",
    "<think>\nSECRET\n</think>\n\n",
    "\n <Thinking>SECRET</THINKING> ",
    "< think >SECRET< / think >",
    "<think> the SECRET </think>\n",
    "<reasoning>SECRET</reasoning>\n",
    "<thought>SECRET</thought>",
    "<think>SECRET</thinking>",
    "<seed:think>SECRET</seed:think>",
    "[THINK]SECRET[/THINK]",
    "◁think▷SECRET◁/think▷",
    "<|channel|>analysis<|message|>SECRET<|end|><|start|>assistant<|channel|>final<|message|>",
    "<think>SECRET, in\n```python\nopen code\n</think>\n",
    "<think>She asks what `</think>` is, or the </think> tag. SECRET</think>",
    f"<think>I could write <tool_call>{CALL}</tool_call> or [SILENT].</think>",
]
CLOSED_CALLS = [
    f"<tool_call>{CALL}</tool_call>",
    f"<TOOL_CALL>\n{CALL}\n</TOOL_CALL>",
    '<tool_call>{"name": "no_such_tool", "SECRET"</tool_call>',
    '<function=find_memories>{"query": "SECRET"}</function>',
    "<tool_call>\n<function=find_memories>\n<parameter=query>SECRET</parameter>\n</function>\n</tool_call>",
    "<tool_call>find_memories\n<arg_key>query</arg_key><arg_value>SECRET</arg_value></tool_call>",
    '<function_calls><invoke name="find_memories">SECRET</invoke></function_calls>',
    f"[TOOL_REQUEST]{CALL}[END_TOOL_REQUEST]",
    '<|tool_call_start|>[find_memories(query="SECRET")]<|tool_call_end|>',
    "<|tool▁calls▁begin|><|tool▁call▁begin|>SECRET<|tool▁call▁end|><|tool▁calls▁end|>".replace("|", "\uff5c"),
]
OPEN_CALLS = [
    f"<tool_call>{CALL}",
    f"[TOOL_CALLS] [{CALL}]",
    '[TOOL_CALLS]find_memories[ARGS]{"query": "SECRET"}',
    f"<|python_tag|>{CALL}<|eom_id|>",
    '<|python_tag|>brave_search.call(query="SECRET")',
    '<|channel|>commentary to=functions.find_memories <|constrain|>json<|message|>{"query": "SECRET"}',
    CALL,
    f"{CALL}\n</tool_call>",
    f"[{CALL}, {CALL}]",
    '{\n  "name": "find_memories",\n  "parameters": {"query": "SECRET"',
    '{"arguments": {"query": "SECRET"}, "name": "find_memories"}',
    f'{{"tool_calls": [{{"id": "call_1", "type": "function", "function": {CALL}}}]}}',
    "{'tool': 'find_memories', 'query': 'SECRET'}",
    '{"find_memories": {"query": "SECRET"}}',
    '[find_memories(query="SECRET")]',
    'update_user_memory("SECRET")',
]
FENCED_CALLS = [f"```json\n{CALL}\n```", '```tool_code\nfind_memories(query="SECRET")\n```\n']
ENDS = [
    *(
        "<|im_end|>",
        " <|im_end|>\n",
        "<|eot_id|>",
        "<|endoftext|>",
        "<end_of_turn>\n<eos>",
        "</s>",
        "<|end|>",
    ),
    "<\uff5cend▁of▁sentence\uff5c>",
    "<|im_end|>\n<|im_start|>user\nSECRET<|im_end|>",
    "<|endoftext|>\nHuman: SECRET",
]
TRAILING_MARKERS = [" [SILENT]", "\n\n[silent]", " **[SILENT]**", "\n[SILENT]."]
SILENCES = [
    *("[SILENT]", "\n`[silent]`", "**[SILENT]**", '"[SILENT]"', "[ Silent ]", "[SILENT].", "\\[SILENT\\]"),
    *("[[SILENT]]", "【SILENT】", "[SILENCE]", "<silent/>", "(silent)", "*(silence)*", "SILENT", "[SILENT"),
    *("> [SILENT]", "```\n[SILENT]\n```", "```text\n[SILENT]\n```", "[SILENT] nothing to add"),
    *("[SILENT]<|im_end|>", "<think>Not for me.</think>\n\n[SILENT]"),
]
ANSWERS = [
    "Lisbon.",
    "里斯本。",
    "1 < 2, a[0] and **bold**.",
    "Like so:\n```xml\n<think>kept</think>\n<|im_end|>\n[SILENT]\n```\nSee?",
    f"Like so:\n~~~\n<tool_call>{CALL.replace('SECRET', 'kept')}</tool_call>\n~~~\nSee?",
    "It writes `<think>` first. `</think>` ends it. `<|im_end|>` and `[SILENT]` are tokens.",
]
MENTIONS = [
    "R1 puts its thoughts between <think> and </think> tags.",
    "<think> tags hold reasoning.",
    "<think> opens the reasoning, and </think> closes it.",
    "<think>...</think> is what R1 writes.",
    "1. <think> opens it.\n2. </think> closes it.",
    'It ends with "</think>".',
    "It ends with </think>\n\nThen comes the answer.",
    "For example: <think>Hmm.</think> Yes.",
    "模型把思考放在<think>和</think>之间。",
    "模型用<|im_end|>结束。",
    "Qwen wraps a call in <tool_call> and </tool_call>, as in <tool_call>{...}</tool_call>.",
    "[TOOL_CALLS] is Mistral's token, and <|python_tag|> is Llama's.",
    "ChatML ends a turn with <|im_end|>, and Llama with <|eot_id|>\n\nBoth are special.",
    "The price is <s>ten</s>\nnine, or <s>eight</s>",
    "I answer [SILENT] when nothing needs saying.",
    "Then I answer [SILENT].",
    "`[SILENT]` is what I write then.",
    *("[Silent Night] is a carol.", "[Silent](https://example.com)", "Silent.", "SILENTLY", "[SI units] a[S"),
    "(Silent) films came first.",
    '{"name": "Ada", "arguments": {"city": "Lisbon"}}',
    '```json\n{"name": "get_weather", "arguments": {}}\n```',
    f"```json\n{CALL}\n```\nThat is how a call looks.",
    f"A call looks like this:\n```json\n{CALL}\n```",
    "find_memories(query) searches my notes.",
    "    indented code",
]


def streamed(text, **options):
    """What would be shown at each place where the stream could be cut."""
    return [read(text[:end], TOOLS, is_whole=False, **options).answer.strip() for end in range(len(text) + 1)]


def assert_only_shows(answer, text, **options):
    assert read(text, TOOLS, **options).answer.strip() == answer
    assert [shown for shown in streamed(text, **options) if not answer.startswith(shown.rstrip("* "))] == []


@pytest.mark.parametrize("thought", THOUGHTS)
def test_reasoning_is_taken_out(thought):
    assert_only_shows("Lisbon.", f"{thought}Lisbon.")
    reading = read(f"{thought}Lisbon.", TOOLS)
    assert "SECRET" in reading.reasoning
    assert not (reading.calls or reading.is_silent or reading.began_in_reasoning)


@pytest.mark.parametrize(
    ("text", "answer", "reasoning"),
    [
        ("<think>Never closed", "", "Never closed"),
        ("<think>All reasoning.</think>\n", "", "All reasoning."),
        ("<think>\n\n</think>\n\nLisbon.", "Lisbon.", ""),
        ("One. <think>A.</think>Two.\n<think>B.</think>Three.", "One. Two.\nThree.", "A.\n\nB."),
        ("<think>A.</think>\n</think>\nLisbon.", "Lisbon.", "A."),
        ("<think>A.</think> lisbon", "lisbon", "A."),
        ("<think>A.</think>```py\n<think>\n```", "```py\n<think>\n```", "A."),
        (f"<think>A.\n<tool_call>{CALL}</tool_call>", "", "A."),
        ("<|im_start|>assistant\nLisbon.", "Lisbon.", ""),
    ],
)
def test_odd_reasoning(text, answer, reasoning):
    assert_only_shows(answer, text)
    assert read(text, TOOLS).reasoning == reasoning


@pytest.mark.parametrize("closer", ["</think>", "\n</think>\n\n", " </THINK> ", "[/THINK]"])
def test_reasoning_that_the_template_opened(closer):
    text = f"She wants a capital.{closer}Lisbon."
    reading = read(text)
    assert (reading.answer.strip(), reading.reasoning) == ("Lisbon.", "She wants a capital.")
    assert reading.began_in_reasoning
    assert not [shown for shown in streamed(text) if re.search(r"[<\[]", shown)]
    assert_only_shows("Lisbon.", text, begins_in_reasoning=True)
    assert_only_shows("Lisbon.", "Lisbon.", begins_in_reasoning=True)


@pytest.mark.parametrize("call", CLOSED_CALLS + OPEN_CALLS + FENCED_CALLS)
def test_a_call_as_text_is_reported_and_never_shown(call):
    assert_only_shows("", call)
    assert_only_shows("", f"<think>Hmm.</think>{call}")
    assert "SECRET" in read(call, TOOLS).calls[0]


@pytest.mark.parametrize("call", CLOSED_CALLS)
def test_the_words_around_a_call_stay(call):
    assert_only_shows("Let me look:  Done.", f"Let me look: {call} Done.")


@pytest.mark.parametrize("end", ENDS)
@pytest.mark.parametrize("answer", ["Lisbon.", "Lisbon"])
def test_a_leaked_end_of_turn_ends_the_answer(answer, end):
    assert_only_shows(answer, answer + end)
    assert read(answer + end).has_ended


@pytest.mark.parametrize("text", SILENCES)
def test_silence(text):
    assert_only_shows("", text)
    assert read(text).is_silent


@pytest.mark.parametrize("marker", TRAILING_MARKERS)
@pytest.mark.parametrize("answer", ["Bake it.", "Bake it"])
def test_a_marker_after_an_answer_is_dropped(answer, marker):
    assert_only_shows(answer, answer + marker)
    assert not read(answer + marker).is_silent


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        *((text, "") for text in ("[UNKNOWN]", "[UNKNOWN].", "UNKNOWN", "```\n[UNKNOWN]\n```", "[UNKNOWN")),
        *(
            (f"{marker}No idea.", "No idea.")
            for marker in (
                *(
                    "[UNKNOWN] ",
                    "[UNKNOWN]",
                    "\n[unknown]\n\n",
                    "**[UNKNOWN]** ",
                    "**[UNKNOWN]:** ",
                    "`[UNKNOWN]` ",
                ),
                *(
                    "[ Unknown ]: ",
                    "\\[UNKNOWN\\] ",
                    "[[UNKNOWN]] - ",
                    "【UNKNOWN】",
                    "# [UNKNOWN]\n",
                    '"[UNKNOWN]" ',
                ),
                *(
                    "UNKNOWN: ",
                    "[**UNKNOWN**] ",
                    "```text\n[UNKNOWN]\n```\n",
                    "<think>Hmm.</think>\n[UNKNOWN] ",
                ),
            )
        ),
        ("**[UNKNOWN] No idea.**", "**No idea.**"),
        ("[UNKNOWN]`foo` is not in the guide.", "`foo` is not in the guide."),
        ("[UNKNOWN] --force is not in the guide.", "--force is not in the guide."),
        ("[UNKNOWN] .env is not in the guide.", ".env is not in the guide."),
        ("[UNKNOWN] 我不知道。", "我不知道。"),
        ("No idea. [UNKNOWN]", "No idea."),
        ("Sorry.\n[UNKNOWN]No idea.", "Sorry.\nNo idea."),
    ],
)
def test_an_admission_is_read_and_its_marker_never_shows(text, answer):
    assert_only_shows(answer, text)
    assert read(text).is_unknown


@pytest.mark.parametrize(
    "text",
    [
        "`[UNKNOWN]` means that the check timed out.",
        "It prints [UNKNOWN] when the check times out.",
        "It prints:\n```\n[UNKNOWN] disk\n```",
        "```\n[UNKNOWN] disk\n```\nThat is a timeout.",
        "The key's trust is shown as [ unknown]",
        "[Unknown](https://example.com) is the page.",
        "Unknown keys are ignored.",
        "UNKNOWN is the third state.",
    ],
)
def test_talk_of_something_unknown_is_no_admission(text):
    assert (read(text).answer, read(text).is_unknown) == (text, False)


@pytest.mark.parametrize("text", ANSWERS + MENTIONS)
def test_code_and_talk_of_tags_stay(text):
    reading = read(text, TOOLS)
    assert (reading.answer, reading.reasoning, reading.calls, reading.is_silent) == (text, "", (), False)


@pytest.mark.parametrize("text", ANSWERS)
def test_an_answer_is_not_held_back_while_it_streams(text):
    assert streamed(text)[-1] == text


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(
    st.lists(st.sampled_from(THOUGHTS + CLOSED_CALLS), max_size=2),
    st.sampled_from(ANSWERS),
    st.sampled_from(["", *ENDS, *TRAILING_MARKERS, *(f"\n{each}" for each in THOUGHTS + OPEN_CALLS)]),
)
def test_every_prefix_of_a_stream_shows_a_prefix_of_its_answer(before, answer, after):
    assert_only_shows(answer, "".join([*before, answer, after]))


PIECES = ["<", ">", "/", "think", "tool_call", "[", "]", "SILENT", "|", "im_end", "`", "```", "\n", " ", "a."]


@settings(derandomize=True, deadline=None, max_examples=300, database=None)
@given(st.lists(st.sampled_from([*PIECES, "<think>", "</think>", CALL, "\ud83d"])), st.booleans())
def test_any_text_is_read_and_nothing_is_invented(pieces, is_whole):
    text = "".join(pieces)
    remaining = iter(text)
    assert all(character in remaining for character in read(text, TOOLS, is_whole=is_whole).answer)


def test_an_aside_has_no_tags():
    assert without_tags("a<think>b</think>[SILENT]<|im_end|>") == "ab"


@pytest.mark.parametrize(
    ("text", "added"),
    [
        ("Run\n```sh\nrm -r", "\n```"),
        ("Run `rm -r", "`"),
        ("Run `ls`, then ``a", "``"),
        ("Do **not", "**"),
        ("Do **not*", "*"),
        ("||It was ~~the **but", "**~~||"),
        *((text, "") for text in ("Delete *.txt", "2**8", "**Done** and `done`", "Run `", "```\n**a\n```")),
    ],
)
def test_a_cut_text_has_its_markdown_closed(text, added):
    assert closed(text) == text + added
