"""Puts one question to the agent's model, with no persona, tools or history, and counts what it costs."""

import os
from contextlib import closing

from scrubjay.agents.agent import AgentError, Request, ToolResult, UserMessage
from scrubjay.chat import Trigger, now
from scrubjay.layout import ConversationRef, PersonRef, private_folder
from scrubjay.learning.questions import Question, object_in
from scrubjay.settings import Settings
from scrubjay.text.json_text import Json
from scrubjay.turn.conversation import CONVERSATIONS
from scrubjay.turn.fitting import answer_tokens
from scrubjay.turn.model_limits import MODEL
from scrubjay.turn.report import CHARACTERS_PER_TOKEN
from scrubjay.turn.services import Services
from scrubjay.turn.transcript import Transcript
from scrubjay.turn.usage import USAGE, Tally, charged_to

MAX_ANSWER_CHARACTERS = 4000
_TRAILING_CHARACTERS = 20
"""Enough to close a code fence. A model that writes more after its JSON is explaining itself."""


def learning_conversation(person: PersonRef) -> ConversationRef:
    """A pass holds its lease, and lists its Letta conversations there, so a purge treats it as a turn."""
    return ConversationRef(private_folder(person, "learning"))


class Model:
    """For one person's pass, under the lease of their learning conversation."""

    def __init__(self, services: Services, settings: Settings, person: PersonRef) -> None:
        self._services = services
        self._settings = settings
        self._record = CONVERSATIONS.at(services.store, learning_conversation(person))

    def ask(self, question: Question, about: Trigger) -> Json:
        """Each question has a Letta conversation to itself, so nothing of one place is seen from another."""
        transcript, failed = Transcript(), True
        try:
            self._run(question, transcript)
            if not (found := object_in(transcript.answer)) and transcript.is_cut:
                raise AgentError("The model reached maxAnswerTokens before it had answered.")
            failed = False
        finally:
            self._count(question, transcript, about, failed)
        return found[0] if found else {}

    def clean_up(self) -> None:
        """Delete the conversations of this pass, and of any that was killed."""
        for conversation in self._record.read().retired:
            self._services.agent.delete_conversation(conversation)
        self._record.update(lambda state: state.retired.clear())

    def _run(self, question: Question, transcript: Transcript) -> None:
        services, agent = self._services, self._services.agent
        limits = MODEL.at(services.store).read().limits(agent.describe(), services.clock.time())
        conversation = agent.new_conversation()
        self._record.update(lambda state: state.retired.append(conversation))
        request = Request(
            conversation=conversation,
            key=conversation,
            instructions=question.instructions,
            messages=[UserMessage(question.text)],
            tools=[],
            call_tool=lambda call: ToolResult(call.id, '{"error": "There are no tools here."}', ok=False),
            max_tool_steps=1,
            stall_seconds=self._settings.stall_seconds,
            # As in a turn, since on the REST API the limit is a setting of the agent.
            max_answer_tokens=answer_tokens(self._settings, limits.window),
            in_character=False,
        )
        with closing(agent.run(request)) as events:
            for event in events:
                transcript.add(event)
                if _has_said_enough(transcript.answer):
                    return agent.cancel(conversation)

    def _count(self, question: Question, transcript: Transcript, about: Trigger, failed: bool) -> None:
        tokens = transcript.usage.prompt_tokens + transcript.usage.completion_tokens
        if transcript.characters and not tokens:
            # Letta reports a call's tokens only at its end.
            tokens = (sum(map(len, question)) + transcript.characters) // CHARACTERS_PER_TOKEN
        call, tally = os.urandom(8).hex(), Tally(turns=1, tokens=tokens, errors=failed)
        USAGE.at(self._services.store, now().date()).update(
            lambda day: day.count_learning(call, charged_to(about), about.sender.id, tally)
        )


def _has_said_enough(answer: str) -> bool:
    found = object_in(answer)
    return len(answer) > MAX_ANSWER_CHARACTERS or bool(found and len(found[1]) > _TRAILING_CHARACTERS)
