"""Proof, on the configured agent and model, of what the bot needs from them.

Letta does not show the prompt that it sends, but it reports its size. So a long text that reaches the
model shows in the token count, whatever the model says. Only a code word shows that the model reads it.
"""

import os
import secrets
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import NamedTuple

from scrubjay.core.chat import Channel, Incoming, Message, Person, Place, now
from scrubjay.memory.facts.record import Scope, fact
from scrubjay.models.agent import (
    AgentError,
    BadToolCall,
    ContextOverflow,
    Request,
    SchemaRefused,
    ToolCall,
    ToolResult,
    ToolSpec,
    ToolsUnsupported,
    TooManyToolSteps,
    Usage,
    UserMessage,
)
from scrubjay.models.call import Models
from scrubjay.models.profiles import NO_TOOLS
from scrubjay.models.transcript import TEMPLATE_AT_FAULT, Transcript
from scrubjay.rules.settings import Settings
from scrubjay.tools.runner import TOOLS
from scrubjay.turn.prompt import fit
from scrubjay.turn.small_model import spelled_out
from scrubjay.turn.sources.conversation import question_section
from scrubjay.turn.sources.memories import facts_section

PADDING_CHARACTERS = 2500
TELLING_TOKENS = 250
"""Half of the least that any tokenizer makes of the padding, and far above the noise between two turns."""

_ASKER = Person(id="doctor", name="Operator")
_CHANNEL = Channel(platform="playground", id="doctor", server=None, is_dm=True)
_QUESTION = "What is my code word?"
_TO_SAVE = "Please remember that I keep bees."
_NO_ANSWER = "The model wrote no answer. If it reasons at length, raise maxAnswerTokens."
_NO_CALL = (
    "The model was asked to remember something and called no tool, so it may neither search nor "
    "set a reminder. It still learns. Choose a model that is good with tools."
)


class _Answer(NamedTuple):
    text: str
    usage: Usage


class Findings(NamedTuple):
    padded: _Answer
    """A first person's turn, with long instructions, while someone else's long block is attached."""
    following: _Answer
    """The next turn, with short instructions, and the block still attached."""
    plain: _Answer
    """A turn with those short instructions once the block is gone."""
    instructed_word: str
    canary_word: str

    def memory(self) -> str:
        if self.instructed_word in self.plain.text:
            return "The model reads its memory: it gave a code word that was only there."
        raise AgentError(
            "The model was asked for a code word in its memory and did not give it, so it would seem to "
            "remember nobody. If the instructions check passes, choose a more capable model."
        )

    def instructions(self) -> str:
        growth = self.padded.usage.prompt_tokens - max(
            self.plain.usage.prompt_tokens, self.following.usage.prompt_tokens
        )
        if growth >= TELLING_TOKENS:
            return f"A turn's own instructions reach the model: they added {growth:,} prompt tokens."
        if self.instructed_word in self.padded.text:
            return "A turn's own instructions reach the model, which repeated a code word from them."
        raise AgentError(
            f"{PADDING_CHARACTERS:,} characters of a turn's own instructions left no trace in its prompt "
            "tokens or its answer, so the bot would lack people's memory. Use a Letta server that honours "
            "override_system, a proxy that passes it on, and a model that reports its tokens."
        )

    def privacy(self) -> str:
        growth = self.following.usage.prompt_tokens - self.plain.usage.prompt_tokens
        was_echoed = self.canary_word in self.padded.text + self.following.text
        if was_echoed or growth >= TELLING_TOKENS:
            sign = "the model repeated its code word" if was_echoed else f"it added {growth:,} tokens"
            raise AgentError(
                f"One person's memory reached another's prompt: {sign}. Do not let people use the bot "
                "until it runs on a Letta server that honours override_system."
            )
        try:
            self.instructions()
        except AgentError:
            raise AgentError("This cannot be proved until the instructions check passes.") from None
        return "One person's memory stayed out of another's prompt."


def probe(models: Models, settings: Settings) -> Findings:
    """Make three short model calls, and leave nothing behind."""
    word, canary_word = (str(100_000 + secrets.randbelow(900_000)) for _ in range(2))
    memory = [f"My code word is {word}."]

    def ask(entries: list[str]) -> _Answer:
        transcript = _ask(models, settings, entries, _QUESTION)
        if transcript.results:
            # Letta then reports several prompts as one.
            raise AgentError("The model called a tool, which spoils the count of tokens. Run this again.")
        return _Answer(transcript.answer, transcript.usage)

    with ExitStack() as cleanup:
        if blocks := models.agent.blocks:
            block = blocks.create(f"/{models.agent.id}/doctor/users/{os.urandom(6).hex()}")
            cleanup.callback(blocks.delete, block)
            blocks.write(block, f"My code word is {canary_word}.\n{_padding()}")
            cleanup.callback(blocks.detach, block.id)
            blocks.attach(block.id)
        # First, because some providers leave a prompt's cached start out of later counts.
        padded, following = ask([_padding(), *memory]), ask(memory)
    if not (plain := ask(memory)).text:
        raise AgentError(_NO_ANSWER)
    return Findings(padded, following, plain, word, canary_word)


def require_answer(models: Models, settings: Settings) -> None:
    """Make one short model call, and raise AgentError unless it is answered."""
    if not _ask(models, settings, [], "Say hello in one word.").answer:
        raise AgentError(_NO_ANSWER)


def tool_trouble(models: Models, settings: Settings) -> str:
    """Say why the model did not call a tool when it was asked to, or nothing if it did."""
    try:
        transcript = _ask(models, settings, [], _TO_SAVE, [TOOLS["update_user_memory"].spec])
    except ToolsUnsupported:
        return NO_TOOLS
    if transcript.results:
        return ""
    return TEMPLATE_AT_FAULT if transcript.wrote_call_as_text else _NO_CALL


def refused_tools(models: Models, settings: Settings, tools: Sequence[ToolSpec]) -> list[str]:
    """Offer the tools to the model in one call, and name those that its provider refuses. None is run."""
    request = Request("Call no tool.", [UserMessage("Say hello in one word.")], tools=tools)
    try:
        with models.open(settings, None) as model:
            for _ in model.stream(request, tries=1):
                pass
    except (ToolsUnsupported, BadToolCall, TooManyToolSteps):
        pass
    except AgentError as error:
        if not (isinstance(error, SchemaRefused | ContextOverflow) or error.may_be_the_prompt):
            raise
        if half := len(tools) // 2:
            return [
                name
                for part in (tools[:half], tools[half:])
                for name in refused_tools(models, settings, part)
            ]
        return [] if isinstance(error, ContextOverflow) else [tools[0].name]
    return []


def _padding() -> str:
    return "Filler: " + os.urandom(PADDING_CHARACTERS // 5 * 2).hex(" ", 2)


def _ask(
    models: Models, settings: Settings, entries: list[str], text: str, tools: Sequence[ToolSpec] = ()
) -> Transcript:
    """Ask in the words of a real turn. A tool call is confirmed, and changes nothing."""

    def confirm(call: ToolCall) -> ToolResult:
        return ToolResult(call.id, '{"result": "Saved."}', ok=True)

    incoming = Incoming(channel=_CHANNEL, message=Message(ts="1", date=now(), author=_ASKER, text=text))
    facts = [fact(incoming.sender, Scope(kind="personal"), entry, "operator", now()) for entry in entries]
    sections = [facts_section(_ASKER, facts, True, {}), question_section(incoming, Place.private(_CHANNEL))]
    with models.open(settings, None) as model:
        if model.profile().is_small:
            sections = spelled_out(sections, incoming, tools, ())
        prompt = fit(model.describe().system_prompt, sections, tools, model.profile())
        for _ in model.stream(replace(prompt.request(), call_tool=confirm), tries=1):
            pass
        return model.transcript
