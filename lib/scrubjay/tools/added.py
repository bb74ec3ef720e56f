"""The operator's tools: which an asker may use, and how the model finds those that do not fit the prompt."""

import logging
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache, partial
from math import log
from typing import Any

from pydantic import Field

from scrubjay.core.chat import Decision, Trigger
from scrubjay.core.errors import ToolError
from scrubjay.core.json_text import Json
from scrubjay.memory.context import Context
from scrubjay.models.agent import ToolSpec
from scrubjay.platforms.platform import PlatformError, Unavailable
from scrubjay.platforms.spec import PLATFORMS
from scrubjay.text.terms import terms
from scrubjay.tools.extensions.added import AddedTool, Caller
from scrubjay.tools.tool import Arguments, ToolContext

logger = logging.getLogger(__name__)

MAX_FOUND = 5


class Find(Arguments):
    query: str = Field(min_length=1, max_length=2000)


class Use(Arguments):
    name: str
    arguments: dict[str, Any] = Field(default_factory=dict)


def find_tools(context: ToolContext, arguments: Find) -> list[Json]:
    """You have more tools than are listed. Find them by what they do, and call them with use_tool.

    It gives the best matches among the added tools, with their schemas. It is offered only when those do not
    all fit the prompt, or the provider has refused one's schema.
    """
    specs = best_first((tool.spec for tool in context.added.values()), arguments.query)
    return [vars(spec) for spec in specs[:MAX_FOUND]]


def use_tool(context: ToolContext, arguments: Use) -> object:
    """Call a tool that find_tools gave.

    It is offered with `find_tools`, and the call follows the rules of the tool that it names.
    """
    # The runner replaces this call with the one that it names, so this runs only for an unknown name.
    raise ToolError("There is no such tool. Call find_tools for the names.")


def best_first(specs: Iterable[ToolSpec], text: str) -> Sequence[ToolSpec]:
    """Rank tools by the words that they share with a text. A word counts for more the fewer tools have it."""
    wanted, found = set(terms(text[:2000])), list(specs)
    shared = [wanted & _terms(spec.name, spec.description) for spec in found]
    worth = {
        term: log(1 + len(found) / sum(term in each for each in shared)) for term in set().union(*shared)
    }
    order = sorted(range(len(found)), key=lambda index: -sum(map(worth.__getitem__, sorted(shared[index]))))
    return [found[index] for index in order]


def usable(tools: Iterable[AddedTool], request: Context) -> dict[str, AddedTool]:
    """Return those that this asker may use here, by name."""
    trigger, caller = request.trigger, caller_of(request)

    @cache
    def roles() -> set[str]:
        try:
            return request.access.roles()
        except PlatformError as error:
            _retry_if_approved(trigger, error)
            return set()

    parent = request.place.parent
    is_in_only_server = cache(partial(_is_in_only_server, request))
    return {
        tool.spec.name: tool for tool in tools if tool.allow.admits(caller, parent, roles, is_in_only_server)
    }


def _is_in_only_server(request: Context) -> bool:
    """Whether the install serves a single server, and the question is from there or from a member's DM."""
    asked, channel = request.trigger.destination, request.trigger.channel
    # Only the operator reaches the playground and `scrubjay chat`.
    if channel.platform not in PLATFORMS:
        return True
    try:
        servers = request.workspace.open_servers(request.settings)
    except PlatformError as error:
        _retry_if_approved(request.trigger, error)
        logger.warning("Added tools whose `allow` names no server are left out. %s", error)
        return False
    if len(servers) != 1:
        logger.warning("Added tools whose `allow` names no server are left out. Run `scrubjay doctor`.")
        return False
    [(server, platform)] = servers.items()
    if channel.server or not channel.is_dm or channel.platform != platform:
        return channel.server == server
    # Strangers can reach a DM that belongs to no server. The platform refuses to give their roles in one.
    there = {"channel": channel.model_copy(update={"server": server}), "route": {}}
    try:
        request.platform.access(asked.model_copy(update=there), request.settings).roles()
    except PlatformError as error:
        _retry_if_approved(request.trigger, error)
        return False
    return True


def _retry_if_approved(trigger: Trigger, error: PlatformError) -> None:
    """Raise a temporary fault if the turn is an approved call, so that it is retried instead of lost.

    An ordinary question goes on without the tool.
    """
    if isinstance(error, Unavailable) and isinstance(trigger, Decision) and trigger.is_approved:
        raise error


def caller_of(request: Context) -> Caller:
    channel, person = request.trigger.channel, request.trigger.message.author
    is_private, is_admin = not request.audience.is_public, request.asker.is_admin
    return Caller(channel.platform, person.id, person.name, channel.server, channel.id, is_private, is_admin)


@lru_cache(2000)
def _terms(name: str, description: str) -> frozenset[str]:
    return frozenset(terms(f"{name} {description}"))
