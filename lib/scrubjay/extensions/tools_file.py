"""Loads the file that SCRUBJAY_TOOLS names."""

import inspect
import os
import re
import sys
import traceback
from collections.abc import Mapping
from concurrent.futures import wait
from pathlib import Path
from types import ModuleType

from scrubjay.extensions.added import AddedTool
from scrubjay.extensions.decorator import MARK, Options
from scrubjay.extensions.functions import in_words, tool_from
from scrubjay.extensions.secrecy import Scrubber
from scrubjay.extensions.threads import started

IMPORT_SECONDS = 30
BUILT_IN = frozenset({
    "update_user_memory", "create_memory", "update_memory", "find_memories", "delete_memory",
    "search_history", "read_history", "search_knowledge", "edit_workspace_memory",
    "schedule_event", "list_events", "cancel_event", "fetch_url", "send_file", "find_tools", "use_tool",
})  # fmt: skip


def variables_in(source: bytes, variables: Mapping[str, str]) -> dict[str, str]:
    """A file is given the variables whose names it holds anywhere, here and in the cloud alike."""
    words = set(re.findall(r"\b[A-Z][A-Z0-9_]+\b", source.decode(errors="replace")))
    return {name: value for name, value in variables.items() if name in words}


def load_tools(
    name: str, variables: Mapping[str, str], scrubber: Scrubber
) -> tuple[list[AddedTool], list[str]]:
    """Returns the tools that can be used, and what is wrong with the rest."""
    path = Path(os.path.expanduser(name)).absolute()  # noqa: PTH111 (pathlib's raises for an unknown user)
    try:
        source = path.read_bytes()
    except OSError as error:
        return [], [
            f"SCRUBJAY_TOOLS names {name}, which cannot be read ({error.strerror}). Correct the path."
        ]
    named = variables_in(source, variables)
    os.environ.update({key: value for key, value in named.items() if key not in os.environ})
    scrubber = scrubber.adding((), named.values())

    outcome = started(lambda: _imported(path, source))
    if wait([outcome], IMPORT_SECONDS).not_done:
        return [], [f"{name} did not import within {IMPORT_SECONDS} s. Move slow work into its functions."]
    if (fault := outcome.exception()) is not None:
        lines = [
            each.lineno for each in traceback.extract_tb(fault.__traceback__) if each.filename == str(path)
        ]
        where = f" at line {lines[-1]}" if lines else ""
        return [], [f"{name} does not import{where}, so its tools are off. {scrubber.error(in_words(fault))}"]

    tools: dict[str, AddedTool] = {}
    problems = []
    marked = {id(each): each for each in vars(outcome.result()).values() if _is_marked(each)}
    for function in marked.values():
        title = getattr(function, "__name__", "")
        try:
            if title in BUILT_IN or title in tools:
                raise ValueError(
                    f"{'another' if title in tools else 'a built-in'} tool has that name: rename it"
                )
            tools[title] = tool_from(function, getattr(function, MARK), scrubber)
        except Exception as error:
            reason = scrubber.error(str(error).split("\n")[0])
            problems.append(f"The tool {title} in {name} is off: {reason.rstrip('.')}.")
    if not marked:
        problems.append(f"{name} has no tool. Put @scrubjay.tool above a function.")
    return list(tools.values()), problems


def _is_marked(value: object) -> bool:
    return isinstance(inspect.getattr_static(value, MARK, None), Options)


def _imported(path: Path, source: bytes) -> ModuleType:
    # Under a name of its own, and last on the path, so that a file called time.py hides nothing.
    module = sys.modules["scrubjay_tools"] = ModuleType("scrubjay_tools")
    module.__file__ = str(path)
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    exec(compile(source, path, "exec"), vars(module))
    return module
