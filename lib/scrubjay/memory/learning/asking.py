"""Puts a pass's questions to the model, and counts what they cost."""

import os

from scrubjay.core.chat import now
from scrubjay.core.json_text import Json
from scrubjay.memory.learning import questions
from scrubjay.memory.learning.questions import Question
from scrubjay.memory.workspace import Workspace
from scrubjay.models.agent import AgentError
from scrubjay.models.usage import USAGE, Account, Tally
from scrubjay.rules.settings import Settings


def ask(
    services: Workspace, settings: Settings, server: str | None, payer: Account, question: Question
) -> Json:
    """Ask the server's model, and return the JSON object in its answer. That is empty if there is none."""
    answer: Json | None = None
    with services.models.open(settings, server, payer.person) as model:
        try:
            transcript = model.ask(question.instructions, question.text, questions.has_said_enough)
            if not (found := questions.object_in(transcript.answer)) and transcript.is_cut:
                raise AgentError("The model reached maxAnswerTokens before it had answered.")
            answer = found[0] if found else {}
        finally:
            call, tally = os.urandom(8).hex(), model.spent + Tally(turns=1, errors=answer is None)
            USAGE.at(services.store, now().date()).update(lambda day: day.count_learning(call, payer, tally))
    return answer
