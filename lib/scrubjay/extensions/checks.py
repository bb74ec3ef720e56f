"""What the doctor says of added tools."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from scrubjay.errors import ConfigError
from scrubjay.extensions.mcp_tools import is_auto_approved, plain_name
from scrubjay.extensions.registry import Loaded
from scrubjay.extensions.tool_lists import MOST_TOOLS, KeptList


class Finding(NamedTuple):
    detail: str
    warnings: list[str]


def added_checks(loaded: Loaded) -> dict[str, Callable[[], Finding]]:
    checks: dict[str, Callable[[], Finding]] = {}
    if loaded.own or loaded.own_problems:
        checks["own tools"] = partial(_own, loaded)
    if loaded.mcp_problems:
        checks["mcp.json"] = partial(_require_none, loaded.mcp_problems)
    return checks | {f"mcp {kept.server.name}": partial(_server, kept) for kept in loaded.lists}


def _require_none(problems: list[str]) -> Finding:
    if problems:
        raise ConfigError(" ".join(problems))
    return Finding("", [])


def _own(loaded: Loaded) -> Finding:
    _require_none(loaded.own_problems)
    asked = [tool.spec.name for tool in loaded.own if not tool.runs_unasked and not tool.needs_admin]
    warning = f'Anyone who can ask may approve: {", ".join(asked)}. To prevent that, add approvers="admins".'
    return Finding(_names([tool.spec.name for tool in loaded.own]), [warning] if asked else [])


def _server(kept: KeptList) -> Finding:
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
    return Finding(_names([tool.name for tool in listed.tools]), warnings)


def _names(names: list[str]) -> str:
    return f"Tools: {', '.join(names) or 'none'}."
