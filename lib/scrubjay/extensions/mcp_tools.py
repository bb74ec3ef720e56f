"""The tools of MCP servers, as a turn sees them."""

import hashlib
import re
from collections import Counter
from collections.abc import Collection, Sequence
from concurrent.futures import wait

from scrubjay.agents.agent import ToolSpec
from scrubjay.errors import ToolError
from scrubjay.extensions.added import AddedTool, Caller
from scrubjay.extensions.mcp_file import Server
from scrubjay.extensions.threads import started, too_slow
from scrubjay.extensions.tool_lists import KeptList, Listed
from scrubjay.text.json_text import Json, encode
from scrubjay.text.schemas import without_idle_nulls

NAME_CHARACTERS = 64
SPARE_SECONDS = 15
"""To import the SDK, and to end a server that will not stop."""


def mcp_tools(lists: Sequence[KeptList], taken: Collection[str]) -> list[AddedTool]:
    found = [(kept, tool, plain_name(kept.server, tool)) for kept in lists for tool in kept.current.tools]
    uses = Counter([*taken, *(name for *_, name in found)])
    tools = {}
    for kept, tool, name in found:
        # All who share a name give it up, so that an approved call never reaches another tool.
        if uses[name] > 1 or len(name) > NAME_CHARACTERS:
            mark = hashlib.sha256(encode([kept.server.name, tool.name])).hexdigest()[:8]
            name = f"{name[: NAME_CHARACTERS - 9]}_{mark}"
        tools[name] = _added(kept, tool, name)
    return [tool for name, tool in tools.items() if name not in taken]


def plain_name(server: Server, tool: Listed) -> str:
    name = re.sub(r"[^\w-]", "_", f"{server.name}__{tool.name}", flags=re.ASCII)
    return name if re.match("[a-zA-Z_]", name) else f"_{name}"


def is_auto_approved(server: Server, tool: Listed) -> bool:
    return not {tool.name, plain_name(server, tool)}.isdisjoint(server.entry.auto_approve)


def _added(kept: KeptList, tool: Listed, name: str) -> AddedTool:
    server, scrubber = kept.server, kept.scrubber
    schema = tool.written or tool.parameters

    def call(arguments: Json) -> object:
        from scrubjay.extensions.mcp_client import call_tool

        return scrubber.result(call_tool(server, tool.name, without_idle_nulls(schema, arguments)))

    def run(arguments: Json, caller: Caller) -> object:
        outcome = started(lambda: call(arguments))
        if wait([outcome], server.seconds + SPARE_SECONDS).not_done:
            raise ToolError(too_slow(server.seconds))
        if (error := outcome.exception()) is not None:
            unusable = f"The server's reply is unusable ({type(error).__name__}). It may still have acted."
            raise ToolError(scrubber.error(str(error)) if isinstance(error, ToolError) else unusable)
        return outcome.result()

    return AddedTool(
        ToolSpec(name, tool.description or name, tool.parameters),
        schema,
        run,
        runs_unasked=is_auto_approved(server, tool),
        is_trusted=server.entry.trusted,
        needs_admin=server.entry.approvers == "admins",
        gives_outside_text=True,
        allow=server.allow,
    )
