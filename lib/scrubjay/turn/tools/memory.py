"""Tools for the memory that is always in the prompt: the speaker's facts, and `memory.md`."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from scrubjay.errors import ToolError
from scrubjay.memory.secrets import refuse_card_number
from scrubjay.platforms.platform import Extra
from scrubjay.text.json_text import Json
from scrubjay.turn.tools.tool import Arguments, Asking, Reach


class Edit(Arguments):
    content: str = Field(description="The text to save. Empty, to erase replaces.")
    replaces: str = Field(default="", description="Saved text that is no longer true, copied exactly.")


Scope = Annotated[Literal["server", "everywhere"], BeforeValidator(lambda given: str(given).strip().lower())]


class WorkspaceEdit(Edit):
    scope: Scope = Field(default="everywhere", description='"server" keeps it to this server.')


def update_user_memory(reach: Reach, arguments: Edit) -> Json:
    """Save a new, lasting fact that the user has just told you about themselves."""
    reach.memories.remember(arguments.content, arguments.replaces)
    return {"result": "Saved."}


def may_edit_workspace(asking: Asking) -> bool:
    return _is_asked_by_admin(asking) and asking.audience.is_public


def _is_asked_by_admin(asking: Asking) -> bool:
    return asking.is_admin and asking.trigger.said is not None


def edit_workspace_memory(reach: Reach, arguments: WorkspaceEdit) -> Json:
    """Edit the workspace memory, which you are shown in every channel."""
    if not _is_asked_by_admin(reach):
        raise ToolError("Only an admin may ask for that. Use create_memory for a note in this book.")
    if not reach.audience.is_public:
        raise ToolError(
            "Nothing said in private may go there. Use create_memory, or have them ask in public."
        )
    is_everywhere = arguments.scope == "everywhere" and reach.is_admin_everywhere
    if arguments.scope == "everywhere" and not is_everywhere and "scope" in arguments.model_fields_set:
        raise ToolError('They are an admin of this server alone. Give scope "server".')
    refuse_card_number(arguments.content)
    server = None if is_everywhere else reach.trigger.channel.server
    reach.edit_workspace_memory(arguments.content, arguments.replaces, server)
    saved = "Saved for every server and DM that I am in." if is_everywhere else "Saved for this server only."
    # Code says so, and not the model, since a company's words must not reach a public server unnoticed.
    reach.send(f"memory/{server}", Extra(text=f"📝 {saved}"))
    return {"result": "Saved."}
