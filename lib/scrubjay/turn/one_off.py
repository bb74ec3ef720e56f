"""Puts single questions to the agent's model, with no persona, tools or history."""

from collections.abc import Callable
from contextlib import closing
from functools import cached_property, partial

from scrubjay.agents.agent import AgentError, Description, Request, ToolResult, UserMessage
from scrubjay.layout import ConversationRef
from scrubjay.settings import Settings
from scrubjay.turn.character import as_set
from scrubjay.turn.conversation import CONVERSATIONS
from scrubjay.turn.fitting import answer_tokens
from scrubjay.turn.model_limits import limits_of
from scrubjay.turn.outages import note_call
from scrubjay.turn.report import CHARACTERS_PER_TOKEN
from scrubjay.turn.services import Services
from scrubjay.turn.transcript import Transcript
from scrubjay.turn.usage import Tally


class OneOff:
    """Use it under the lease of `conversation`, which lists its Letta conversations, as a turn's does."""

    def __init__(
        self, services: Services, settings: Settings, conversation: ConversationRef, server: str | None
    ) -> None:
        self._services, self._settings, self._server = services, settings, server
        self._record = CONVERSATIONS.at(services.store, conversation)
        self.spent = Tally()
        """The tokens of every question so far, answered or not."""

    @cached_property
    def _agent(self) -> Description:
        return as_set(self._services.agent.describe(), self._settings, self._server)

    @cached_property
    def window(self) -> int:
        learned = limits_of(self._services.store, self._settings.of(self._server).model).read()
        return learned.limits(self._agent, self._services.clock.time()).window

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
            own_prompt="",
            model=self._agent.model,
        )
        chosen = self._settings.of(self._server).model
        note = partial(note_call, self._services, chosen)
        try:
            with closing(agent.run(request)) as events:
                for event in events:
                    transcript.add(event)
                    if is_enough(transcript.answer):
                        agent.cancel(conversation)
                        break
        except AgentError as fault:
            # A pass asks about the same message again, so a second refusal of it proves no outage.
            if fault.outage and not fault.may_be_the_prompt:
                note(fault)
            raise
        finally:
            # Letta reports a call's tokens only at its end.
            read, written = transcript.usage.prompt_tokens, transcript.usage.completion_tokens
            if transcript.characters and not read + written:
                read = (len(instructions) + len(text)) // CHARACTERS_PER_TOKEN
                written = transcript.characters // CHARACTERS_PER_TOKEN
            self.spent += Tally.of_tokens(read, written)
        note(None)
        return transcript

    def clean_up(self) -> None:
        """Delete the conversations of these questions, and of any whose worker was killed."""
        for conversation in self._record.read().retired:
            self._services.agent.delete_conversation(conversation)
        self._record.update(lambda state: state.retired.clear())
