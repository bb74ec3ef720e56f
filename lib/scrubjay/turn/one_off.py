"""Puts single questions to the agent's model, with no persona, tools or history."""

from collections.abc import Callable
from contextlib import closing
from functools import cached_property

from scrubjay.agents.agent import Request, ToolResult, UserMessage
from scrubjay.layout import ConversationRef
from scrubjay.settings import Settings
from scrubjay.turn.conversation import CONVERSATIONS
from scrubjay.turn.fitting import answer_tokens
from scrubjay.turn.model_limits import MODEL
from scrubjay.turn.report import CHARACTERS_PER_TOKEN
from scrubjay.turn.services import Services
from scrubjay.turn.transcript import Transcript


class OneOff:
    """Use it under the lease of `conversation`, which lists its Letta conversations, as a turn's does."""

    def __init__(self, services: Services, settings: Settings, conversation: ConversationRef) -> None:
        self._services = services
        self._settings = settings
        self._record = CONVERSATIONS.at(services.store, conversation)
        self.tokens = 0
        """Of every question so far, answered or not."""

    @cached_property
    def window(self) -> int:
        services = self._services
        return MODEL.at(services.store).read().limits(services.agent.describe(), services.clock.time()).window

    def ask(self, instructions: str, text: str, is_enough: Callable[[str], bool]) -> Transcript:
        """Each question has a Letta conversation to itself, so nothing of one place is seen from another."""
        agent, transcript = self._services.agent, Transcript()
        # As in a turn, since on the REST API the limit is a setting of the agent.
        most_tokens = answer_tokens(self._settings, self.window)
        conversation = agent.new_conversation()
        self._record.update(lambda state: state.retired.append(conversation))
        request = Request(
            conversation=conversation,
            key=conversation,
            instructions=instructions,
            messages=[UserMessage(text)],
            tools=[],
            call_tool=lambda call: ToolResult(call.id, '{"error": "There are no tools here."}', ok=False),
            max_tool_steps=1,
            stall_seconds=self._settings.stall_seconds,
            max_answer_tokens=most_tokens,
            in_character=False,
        )
        try:
            with closing(agent.run(request)) as events:
                for event in events:
                    transcript.add(event)
                    if is_enough(transcript.answer):
                        agent.cancel(conversation)
                        break
        finally:
            # Letta reports a call's tokens only at its end.
            estimate = (len(instructions) + len(text) + transcript.characters) // CHARACTERS_PER_TOKEN
            reported = transcript.usage.prompt_tokens + transcript.usage.completion_tokens
            self.tokens += reported or estimate * bool(transcript.characters)
        return transcript

    def clean_up(self) -> None:
        """Delete the conversations of these questions, and of any whose worker was killed."""
        for conversation in self._record.read().retired:
            self._services.agent.delete_conversation(conversation)
        self._record.update(lambda state: state.retired.clear())
