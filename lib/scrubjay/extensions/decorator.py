"""`@scrubjay.tool`"""

from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple, TypeVar, overload

Function = TypeVar("Function", bound=Callable[..., Any])

MARK = "__scrubjay_tool__"
CALL_SECONDS = 30
MOST_CALL_SECONDS = 240
"""An App Server gives up on a tool after five minutes."""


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
