"""Tools for the memory that is always in the prompt: the speaker's facts, and `memory.md`."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from scrubjay.core.errors import ToolError
from scrubjay.core.json_text import Json
from scrubjay.memory.context import Context
from scrubjay.memory.workspace_memory import edit_workspace_memory as edit_file
from scrubjay.platforms.platform import FollowUp
from scrubjay.text.secrets import refuse_card_number
from scrubjay.tools.tool import Arguments, ToolContext


class Edit(Arguments):
    content: str
    replaces: str = Field(default="", description="Exact saved text to replace or erase.")


Scope = Annotated[Literal["server", "everywhere"], BeforeValidator(lambda given: str(given).strip().lower())]


class WorkspaceEdit(Edit):
    scope: Scope = "everywhere"


def update_user_memory(context: ToolContext, arguments: Edit) -> Json:
    """Save a new, lasting fact the user told you about themselves.

    It saves a fact of the sender's, with this place's scope. What it `replaces` becomes an earlier version.
    With an empty `content` it erases a fact, or a line that has yet to be learned. The result is a
    confirmation, and never the person's memory.
    """
    context.memories.remember(arguments.content, arguments.replaces)
    return {"result": "Saved."}


def may_edit_workspace(request: Context) -> bool:
    return request.asker.is_admin and request.trigger.said is not None and request.audience.is_public


def edit_workspace_memory(context: ToolContext, arguments: WorkspaceEdit) -> Json:
    """Edit the workspace memory, shown in every channel.

    It edits the server's own `memory.md` with the scope `server`, which the agent is told to prefer when the
    bot is in several. By default it edits the one of `everywhere`. A line after the answer says which. It is
    offered only when an admin asks in a public channel. A file that is not valid UTF-8 is read as well as it
    can be, and cannot be edited.
    """
    request = context.request
    if not (request.asker.is_admin and context.trigger.said):
        raise ToolError("Only an admin may ask for that. Use create_memory for a note in this book.")
    if not context.audience.is_public:
        raise ToolError(
            "Nothing said in private may go there. Use create_memory, or have them ask in public."
        )
    is_admin_everywhere = request.workspace.is_admin(request.asker.id, request.settings, None)
    is_everywhere = arguments.scope == "everywhere" and is_admin_everywhere
    if arguments.scope == "everywhere" and not is_everywhere and "scope" in arguments.model_fields_set:
        raise ToolError('They are an admin of this server alone. Give scope "server".')
    refuse_card_number(arguments.content)
    server = None if is_everywhere else context.trigger.channel.server
    edit_file(request.workspace.store, arguments.content, arguments.replaces, server)
    saved = "Saved for every server and DM that I am in." if is_everywhere else "Saved for this server only."
    # Code says so, and not the model, since a company's words must not reach a public server unnoticed.
    context.send(f"memory/{server}", FollowUp(text=f"📝 {saved}"))
    return {"result": "Saved."}
