"""Tools for the memory that is always in the prompt: the speaker's block, and `memory.md`."""

from pydantic import Field

from scrubjay.errors import Refused
from scrubjay.memory import workspace_memory
from scrubjay.text.json_text import Json
from scrubjay.turn.tools.tool import Arguments, Scope


class Edit(Arguments):
    content: str = Field(description="The text to save. Empty, to erase replaces.")
    replaces: str = Field(default="", description="Saved text that is no longer true, copied exactly.")


def update_user_memory(scope: Scope, arguments: Edit) -> Json:
    """Save a new, lasting fact that the user has just told you about themselves."""
    scope.services.people.remember(scope.audience, arguments.content, arguments.replaces)
    return {"result": "Saved."}


def may_edit_workspace(scope: Scope) -> bool:
    return _is_asked_by_admin(scope) and scope.audience.is_public


def _is_asked_by_admin(scope: Scope) -> bool:
    return not scope.incoming.is_event and scope.services.is_admin(scope.audience.sender, scope.settings)


def edit_workspace_memory(scope: Scope, arguments: Edit) -> Json:
    """Edit the workspace memory, which you are shown in every server and channel."""
    if not _is_asked_by_admin(scope):
        raise Refused("Only an admin may ask for that. Use create_memory for a note in this book.")
    if not scope.audience.is_public:
        raise Refused("Nothing said in private may go there. Use create_memory, or have them ask in public.")
    workspace_memory.edit_workspace_memory(scope.services.store, arguments.content, arguments.replaces)
    return {"result": "Saved."}
