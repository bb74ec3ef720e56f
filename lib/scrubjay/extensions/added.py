"""A tool that the operator has added, as a turn sees it. No I/O."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import NamedTuple

from scrubjay.agents.agent import ToolSpec
from scrubjay.text.json_text import Json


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
    """An empty list allows all. Someone is allowed as one of `users`, or by one of `roles`."""

    servers: frozenset[str] = frozenset()
    channels: frozenset[str] = frozenset()
    users: frozenset[str] = frozenset()
    roles: frozenset[str] = frozenset()

    def admits(self, caller: Caller, parent: str | None, roles: Callable[[], Collection[str]]) -> bool:
        """`parent` is a thread's channel. `roles` is called only if it decides."""
        if self.servers and caller.server_id not in self.servers:
            return False
        if self.channels and self.channels.isdisjoint({caller.channel_id, parent}):
            return False
        if caller.user_id in self.users or not (self.users or self.roles):
            return True
        return bool(self.roles) and not self.roles.isdisjoint(roles())


@dataclass(frozen=True)
class AddedTool:
    spec: ToolSpec
    run: Callable[[Json, Caller], object]
    """Gives a value for JSON. It always ends in time, and raises only ToolError, with no secret."""
    runs_unasked: bool = True
    is_trusted: bool = True
    """It may be given what is said in a private place without approval."""
    needs_admin: bool = False
    """To approve it."""
    gives_outside_text: bool = False
    allow: Allow = Allow()  # noqa: RUF009
