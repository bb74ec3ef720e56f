"""A tool that the operator has added, as a turn sees it. No I/O."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import NamedTuple

from scrubjay.agents.agent import ToolSpec
from scrubjay.text.json_text import Json

EVERYWHERE = "*"
"""Among `allow`'s servers, it stands for every server and every DM."""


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
        """Without that, the tool is offered only by an install that serves a single server."""
        return bool(self.servers or self.channels)

    def admits(
        self,
        caller: Caller,
        parent: str | None,
        roles: Callable[[], Collection[str]],
        is_in_only_server: Callable[[], bool],
    ) -> bool:
        """`parent` is a thread's channel. The two functions are called only if they decide."""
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
    """Of its arguments, whole. The spec has the plain form that the model reads."""
    run: Callable[[Json, Caller], object]
    """Gives a value for JSON. It always ends in time, and raises only ToolError, with no secret."""
    runs_unasked: bool = True
    is_trusted: bool = False
    """It may be given what is said in a private place without approval, whoever has steered the model."""
    is_own: bool = False
    """A function of the operator's, and not a tool of an MCP server."""
    needs_admin: bool = False
    """To approve it."""
    gives_outside_text: bool = False
    allow: Allow = Allow()  # noqa: RUF009
