"""Loads the file that SCRUBJAY_TOOLS names, and makes a tool of each function that it marks."""

import asyncio
import inspect
import os
import re
import sys
import traceback
from collections.abc import Awaitable, Callable, Iterator, Mapping
from concurrent.futures import wait
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, get_type_hints

import docstring_parser
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError, create_model

from scrubjay.core.errors import ToolError
from scrubjay.core.json_text import Json, decode, encode
from scrubjay.core.threads import in_thread
from scrubjay.models.agent import ToolSpec
from scrubjay.text.schemas import invalid_arguments, plain_schema, without_idle_nulls
from scrubjay.tools.extensions.added import MARK, AddedTool, Caller, Options, finished
from scrubjay.tools.extensions.fitting import fitted, with_names
from scrubjay.tools.extensions.mcp_file import parse_allow
from scrubjay.tools.extensions.secrecy import Scrubber

IMPORT_SECONDS = 30
BUILT_IN = frozenset({
    "update_user_memory", "create_memory", "update_memory", "find_memories", "delete_memory",
    "search_history", "read_history", "list_channels", "search_knowledge", "edit_workspace_memory",
    "schedule_event", "list_events", "cancel_event", "fetch_url", "send_file", "find_tools", "use_tool",
})  # fmt: skip
_ANY = TypeAdapter[Any](Any)


def variables_in(source: bytes, variables: Mapping[str, str]) -> dict[str, str]:
    """Return the variables whose names a file holds anywhere. It is given those, here and in the cloud."""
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

    outcome = in_thread(lambda: _imported(path, source))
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
    # The module has a fixed name and its folder comes last, so that a file called time.py hides nothing.
    module = sys.modules["scrubjay_tools"] = ModuleType("scrubjay_tools")
    module.__file__ = str(path)
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    exec(compile(source, path, "exec"), vars(module))
    return module


def tool_from(function: Callable[..., Any], options: Options, scrubber: Scrubber) -> AddedTool:
    if not re.fullmatch(r"\w{1,64}", function.__name__, re.ASCII):
        raise ValueError("name it with at most 64 ASCII letters, digits and underscores")
    hints = get_type_hints(function, include_extras=True)
    parameters = [
        each
        for each in inspect.signature(function).parameters.values()
        if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
    ]
    if any(each.kind is each.POSITIONAL_ONLY for each in parameters):
        raise ValueError("remove the / from its parameters")
    callers = [each.name for each in parameters if hints.get(each.name) in (Caller, Caller | None)]
    asked = [each for each in parameters if each.name not in callers]
    # Parameters are named by alias, because pydantic reserves names such as `schema` and `_id`.
    fields: Json = {
        f"field{index}": (hints.get(each.name, _guessed_type(each)), _field(each))
        for index, each in enumerate(asked)
    }
    config = ConfigDict(coerce_numbers_to_str=True, extra="forbid")
    model: type[BaseModel] = create_model("Arguments", __config__=config, **fields)
    schema = model.model_json_schema()

    def call(arguments: Json, caller: Caller) -> object:
        try:
            parsed = model.model_validate(without_idle_nulls(schema, arguments))
        except ValidationError as error:
            raise invalid_arguments(error) from None
        values = {each.name: getattr(parsed, field) for each, field in zip(asked, fields, strict=True)}
        value = function(**values, **dict.fromkeys(callers, caller))
        if inspect.isawaitable(value):
            value = _awaited(value, options.seconds + 1)
        value = list(value) if isinstance(value, Iterator) else value
        return scrubber.result(decode(encode(_ANY.dump_python(value, mode="json", fallback=str))))

    def run(arguments: Json, caller: Caller) -> object:
        outcome = finished(lambda: call(arguments, caller), options.seconds)
        if (error := outcome.exception()) is not None:
            text = str(error) if isinstance(error, ToolError) else f"It failed. {in_words(error)}"
            raise ToolError(scrubber.error(text))
        return outcome.result()

    shown, renamed = fitted(plain_schema(schema))
    tool = AddedTool(
        _spec(function, shown),
        schema,
        run,
        runs_unasked=not options.needs_approval,
        is_trusted=options.trusted,
        is_own=True,
        needs_admin=options.needs_admin,
        gives_outside_text=options.outside_text,
        allow=parse_allow(options.allow),
    )
    return with_names(tool, renamed)


def in_words(error: BaseException) -> str:
    try:
        return f"{type(error).__name__}: {error}".removesuffix(": ")
    except Exception:
        return type(error).__name__


def _guessed_type(parameter: inspect.Parameter) -> type:
    return type(parameter.default) if isinstance(parameter.default, int | float) else str


def _field(parameter: inspect.Parameter) -> Any:
    if parameter.default is parameter.empty:
        return Field(alias=parameter.name)
    return Field(parameter.default, alias=parameter.name)


def _spec(function: Callable[..., Any], schema: Json) -> ToolSpec:
    docstring = docstring_parser.parse(inspect.getdoc(function) or "")
    for each in docstring.params:
        if each.description and each.arg_name in schema["properties"]:
            schema["properties"][each.arg_name].setdefault("description", " ".join(each.description.split()))
    returns = docstring.returns and docstring.returns.description
    text = f"{docstring.description or function.__name__} {f'Returns: {returns}' if returns else ''}"
    return ToolSpec(function.__name__, " ".join(text.split()), schema)


@cache
def _loop() -> asyncio.AbstractEventLoop:
    """Return the event loop of all calls, because a client that the file keeps is tied to its first loop."""
    loop = asyncio.new_event_loop()
    in_thread(loop.run_forever)
    return loop


def _awaited(value: Awaitable[object], seconds: float) -> object:
    async def guarded() -> object:
        try:
            async with asyncio.timeout(seconds):
                return await value
        except (SystemExit, KeyboardInterrupt) as error:
            # These would stop the loop.
            raise ToolError(f"It failed. {in_words(error)}") from None

    return asyncio.run_coroutine_threadsafe(guarded(), _loop()).result(seconds)
