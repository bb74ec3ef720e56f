"""The tools of one turn: ours, and none of the server's."""

from collections.abc import Sequence

from scrubjay.agents.agent import ToolSpec
from scrubjay.agents.app_server.conversation import Conversation


def offer_only(conversation: Conversation, tools: Sequence[ToolSpec]) -> list[str]:
    """Returns the names for the input's allowlist.

    By default the model gets a shell, and nobody is asked. Each restriction below has a gap (a
    restart, a turn that the server starts itself), so every turn applies all of them.
    """
    names = [tool.name for tool in tools]
    # Without `auto_background` off, a slow tool's result starts a new turn, which no allowlist covers.
    definitions = [vars(tool) | {"auto_background": False} for tool in tools]
    connection, runtime = conversation.connection, conversation.runtime
    connection.ask(
        "runtime_start",
        conversation_id=conversation.id,
        mode="strict",
        skill_sources=[],
        recover_approvals=False,
        wait_for_replay=True,
        force_device_status=False,
        external_tools=[{"tools": definitions}] if definitions else [],
        execution_settings={
            "tools": names,
            "allowed_tools": names,
            "disallowed_tools": [],
            "disable_memory_guard": False,
        },
    )
    connection.ask("update_toolset", runtime=runtime, toolset_preference="none")
    return names
