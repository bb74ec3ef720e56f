"""What the doctor says of added tools."""

from collections.abc import Callable, Collection
from functools import partial

from scrubjay.core.errors import ConfigError
from scrubjay.platforms.platform import Caution, PlatformError
from scrubjay.tools.extensions.added import EVERYWHERE, Allow
from scrubjay.tools.extensions.registry import Loaded
from scrubjay.tools.extensions.tool_lists import MOST_TOOLS, KeptList, is_auto_approved, plain_name

ListServers = Callable[[], Collection[str]]
"""Gives the ids of the servers that the bot answers in."""


def added_checks(loaded: Loaded, servers: ListServers) -> dict[str, Callable[[], str]]:
    checks: dict[str, Callable[[], str]] = {}
    if loaded.own_problems:
        checks["own tools"] = partial(_fail, loaded.own_problems)
    elif loaded.own:
        checks["own tools"] = partial(_own, loaded, servers)
    if loaded.mcp_problems:
        checks["mcp.json"] = partial(_fail, loaded.mcp_problems)
    return checks | {f"mcp {kept.server.name}": partial(_server, kept, servers) for kept in loaded.lists}


def _fail(problems: list[str]) -> str:
    raise ConfigError(" ".join(problems))


def _report(detail: str, warnings: list[str]) -> str:
    return Caution(" ".join([*dict.fromkeys(warnings), detail])) if warnings else detail


def _own(loaded: Loaded, servers: ListServers) -> str:
    asked = [tool.spec.name for tool in loaded.own if not tool.runs_unasked and not tool.needs_admin]
    warning = f'Anyone who can ask may approve: {", ".join(asked)}. To prevent that, add approvers="admins".'
    details, warnings = [], [warning] if asked else []
    for allow in dict.fromkeys(tool.allow for tool in loaded.own):
        detail, cautions = _offer(
            [tool.spec.name for tool in loaded.own if tool.allow == allow], allow, servers
        )
        details.append(detail)
        warnings += cautions
    return _report(" ".join(details), warnings)


def _server(kept: KeptList, servers: ListServers) -> str:
    listed, server, entry = kept.refresh(), kept.server, kept.server.entry
    if listed.fault:
        raise ConfigError(listed.fault)
    warnings = []
    if not (entry.allow.users or entry.allow.roles):
        writes = [tool for tool in listed.tools if not tool.claims_to_only_read]
        unasked = [tool.name for tool in writes if is_auto_approved(server, tool)]
        asked = [tool.name for tool in writes if tool.name not in unasked]
        if asked and entry.approvers != "admins":
            warnings.append(
                f"Anyone who can ask may approve these, which may write: {', '.join(asked)}. "
                'Add "approvers": "admins", or name users or roles in "allow".'
            )
        if unasked:
            warnings.append(f'These may write, and "autoApprove" lets anyone run them: {", ".join(unasked)}.')
    known = {name for tool in listed.tools for name in (tool.name, plain_name(server, tool))}
    if unknown := [name for name in entry.auto_approve if name not in known]:
        warnings.append(f'"autoApprove" names no tool of this server with: {", ".join(unknown)}.')
    if ignored := sorted(set(entry.model_extra or {}) - {"disabled", "enabled", "description"}):
        warnings.append(f"These keys are ignored: {', '.join(ignored)}.")
    if listed.is_cut:
        warnings.append(f"Only its first {MOST_TOOLS} tools are used.")
    detail, cautions = _offer([tool.name for tool in listed.tools], server.allow, servers)
    if adapted := [tool.name for tool in listed.tools if tool.is_adapted]:
        detail += f" Arguments are adapted, so that providers take them, in: {', '.join(adapted)}."
    return _report(detail, warnings + cautions)


def _offer(names: list[str], allow: Allow, servers: ListServers) -> tuple[str, list[str]]:
    """Say where and to whom the tools with this `allow` are offered, with any warnings."""
    where, warnings = (_named_places(allow), []) if allow.names_places else _default_places(servers)
    who = " and ".join(filter(None, [_listed("users", allow.users), _listed("roles", allow.roles)]))
    to = f", to {who}" if who else ""
    return (f"Tools: {', '.join(names) or 'none'}. Offered in {where}{to}.", warnings)


def _named_places(allow: Allow) -> str:
    servers = "every server and DM" if EVERYWHERE in allow.servers else _listed("servers", allow.servers)
    return " of ".join(filter(None, [_listed("channels", allow.channels), servers]))


def _default_places(servers: ListServers) -> tuple[str, list[str]]:
    try:
        ids = sorted(servers())
    except PlatformError as error:
        cause = str(error)
    else:
        if len(ids) < 2:
            return ("".join(f"server {each}, its members' DMs and " for each in ids) + "the playground", [])
        cause = f"The bot answers in several servers: {', '.join(ids)}."
    fix = 'To offer a tool in a server, list that server\'s id under "servers" in the tool\'s "allow".'
    return ("the playground only", [f"{cause} {fix}"])


def _listed(kind: str, ids: Collection[str]) -> str:
    return f"{kind} {', '.join(sorted(ids))}" if ids else ""
