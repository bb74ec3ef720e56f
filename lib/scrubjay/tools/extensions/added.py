"""What an added tool is: its options under `@scrubjay.tool`, who is offered it, and the thread it runs on."""

from collections.abc import Callable, Collection, Mapping
from concurrent.futures import Future, wait
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeVar, overload

from scrubjay.core.errors import ToolError
from scrubjay.core.json_text import Json
from scrubjay.core.threads import in_thread
from scrubjay.models.agent import ToolSpec

EVERYWHERE = "*"
"""Among `allow`'s servers, it stands for every server and every DM."""
Function = TypeVar("Function", bound=Callable[..., Any])

MARK = "__scrubjay_tool__"
CALL_SECONDS = 30
MOST_CALL_SECONDS = 240
"""An App Server gives up on a tool after five minutes."""
Value = TypeVar("Value")


class Caller(NamedTuple):
    """Who is asking, and where."""

    platform: str
    user_id: str
    user_name: str
    server_id: str | None
    channel_id: str
    is_private: bool
    """In a DM, a private channel or a private question."""
    is_admin: bool


class Allow(NamedTuple):
    """Where and to whom a tool is offered. Someone is allowed as one of `users`, or by one of `roles`."""

    servers: frozenset[str] = frozenset()
    channels: frozenset[str] = frozenset()
    users: frozenset[str] = frozenset()
    roles: frozenset[str] = frozenset()

    @property
    def names_places(self) -> bool:
        """Whether it lists places. If not, the tool is offered only while the bot serves one server."""
        return bool(self.servers or self.channels)

    def admits(
        self,
        caller: Caller,
        parent: str | None,
        roles: Callable[[], Collection[str]],
        is_in_only_server: Callable[[], bool],
    ) -> bool:
        """Whether the caller is offered the tool.

        `parent` is a thread's channel. The two functions are called only when their answer decides.
        """
        if not (self.names_places or is_in_only_server()):
            return False
        if self.servers and self.servers.isdisjoint({caller.server_id, EVERYWHERE}):
            return False
        if self.channels and self.channels.isdisjoint({caller.channel_id, parent}):
            return False
        if caller.user_id in self.users or not (self.users or self.roles):
            return True
        return bool(self.roles) and not self.roles.isdisjoint(roles())


@dataclass(frozen=True)
class AddedTool:
    spec: ToolSpec
    schema: Json
    """The whole schema of its arguments. The spec has the plain form that the model reads."""
    run: Callable[[Json, Caller], object]
    """Runs the tool and returns a JSON value.

    It has a time limit, and raises only ToolError, with no secret.
    """
    runs_unasked: bool = True
    is_trusted: bool = False
    """It may be given what is said in a private place without approval, whoever has steered the model."""
    is_own: bool = False
    """A function of the operator's, and not a tool of an MCP server."""
    needs_admin: bool = False
    """Only an admin may approve a call."""
    gives_outside_text: bool = False
    allow: Allow = Allow()  # noqa: RUF009


class Options(NamedTuple):
    needs_approval: bool
    needs_admin: bool
    seconds: float
    outside_text: bool
    trusted: bool
    allow: Mapping[str, object]


@overload
def tool(function: Function, /) -> Function: ...
@overload
def tool(
    *,
    needs_approval: bool = False,
    approvers: Literal["asker", "admins"] = "asker",
    timeout: float = CALL_SECONDS,
    outside_text: bool = False,
    trusted: bool = False,
    allow: Mapping[str, object] | None = None,
) -> Callable[[Function], Function]: ...
def tool(
    function: Any = None,
    /,
    *,
    needs_approval: bool = False,
    approvers: str = "asker",
    timeout: float = CALL_SECONDS,
    outside_text: bool = False,
    trusted: bool = False,
    allow: Mapping[str, object] | None = None,
) -> Any:
    """Let the agent call this function, if it is in the file that SCRUBJAY_TOOLS names.

    With `needs_approval`, the asker or an admin must approve each call, and with `approvers="admins"` an
    admin. `timeout` is in seconds. Set `outside_text` if strangers wrote any of the result.
    A `trusted` tool runs unasked in a private place, even after a page or other people's words.
    `allow` lists ids under "servers", "channels", "users" and "roles", as in `mcp.json`.
    """
    if approvers not in ("asker", "admins"):
        raise ValueError('approvers must be "asker" or "admins"')
    if not 0 < timeout <= MOST_CALL_SECONDS:
        raise ValueError(f"timeout must be a number of seconds, up to {MOST_CALL_SECONDS}")
    if not isinstance(trusted, bool):
        raise ValueError("trusted must be True or False")
    needs_admin = approvers == "admins"
    limits = {} if allow is None else allow
    options = Options(needs_approval or needs_admin, needs_admin, timeout, outside_text, trusted, limits)

    def mark(function: Function) -> Function:
        if not callable(function):
            raise TypeError("@scrubjay.tool takes only named options, such as needs_approval=True")
        setattr(function, MARK, options)
        return function

    return mark if function is None else mark(function)


def finished(work: Callable[[], Value], seconds: float, spare_seconds: float = 0) -> Future[Value]:
    """Run a tool's call, and return its outcome. Raises ToolError if it outlasts both periods together."""
    outcome = in_thread(work)
    if wait([outcome], seconds + spare_seconds).not_done:
        raise ToolError(
            f"It gave no result within {seconds:g} s. "
            "It may still have acted, so do not call it again unasked."
        )
    return outcome
