"""Why the server ended a turn."""

from scrubjay.agents.agent import AgentError, Cancelled, ConversationLost
from scrubjay.agents.model_failures import model_failure, one_line
from scrubjay.text.json_text import Json

__all__ = ["is_after_compaction", "one_line", "turn_failure"]


class UnknownModel(AgentError):
    """Also what a server says that has yet to list its models."""

    outage = "Letta does not know the model. Check the model's name."


def turn_failure(stop_reason: str, error: Json) -> AgentError:
    """`error` is the last error that the turn streamed, if there was one."""
    if stop_reason == "cancelled":
        return Cancelled("The run was cancelled.")
    said = str(error.get("message") or stop_reason)
    if said.startswith("Unknown model"):
        return UnknownModel(f"The model failed: {one_line(said)}")
    if "already has an active run" in said:
        return ConversationLost("An earlier run in this conversation has not stopped.")
    return model_failure(said, retryable=bool(error.get("retryable")))


def is_after_compaction(said: object) -> bool:
    """Once it has stored a summary, the server looks for the conversation's agent, and fails to find one."""
    return "Agent agent-free:" in str(said)
