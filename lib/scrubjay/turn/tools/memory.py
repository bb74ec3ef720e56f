"""Tools for the memory that is always in the prompt: the speaker's facts, and `memory.md`."""

from pydantic import Field

from scrubjay.errors import ToolError
from scrubjay.text.json_text import Json
from scrubjay.turn.tools.tool import Arguments, Asking, Reach


class Edit(Arguments):
    content: str = Field(description="The text to save. Empty, to erase replaces.")
    replaces: str = Field(default="", description="Saved text that is no longer true, copied exactly.")


def update_user_memory(reach: Reach, arguments: Edit) -> Json:
    """Save a new, lasting fact that the user has just told you about themselves."""
    reach.memories.remember(arguments.content, arguments.replaces)
    return {"result": "Saved."}


def may_edit_workspace(asking: Asking) -> bool:
    return _is_asked_by_admin(asking) and asking.audience.is_public


def _is_asked_by_admin(asking: Asking) -> bool:
    return asking.is_admin and asking.trigger.said is not None


def edit_workspace_memory(reach: Reach, arguments: Edit) -> Json:
    """Edit the workspace memory, which you are shown in every server and channel."""
    if not _is_asked_by_admin(reach):
        raise ToolError("Only an admin may ask for that. Use create_memory for a note in this book.")
    if not reach.audience.is_public:
        raise ToolError(
            "Nothing said in private may go there. Use create_memory, or have them ask in public."
        )
    reach.edit_workspace_memory(arguments.content, arguments.replaces)
    return {"result": "Saved."}
