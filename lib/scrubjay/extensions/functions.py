"""One of the operator's own functions, made into a tool."""

import asyncio
import inspect
import re
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import wait
from functools import cache
from typing import Any, get_type_hints

import docstring_parser
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError, create_model

from scrubjay.agents.agent import ToolSpec
from scrubjay.errors import ToolError
from scrubjay.extensions.added import AddedTool, Caller
from scrubjay.extensions.decorator import Options
from scrubjay.extensions.mcp_file import parse_allow
from scrubjay.extensions.secrecy import Scrubber
from scrubjay.extensions.threads import started, too_slow
from scrubjay.text.json_text import Json, decode, encode
from scrubjay.text.schemas import plain_schema, without_idle_nulls

_ANY = TypeAdapter[Any](Any)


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
    # By alias, because pydantic keeps names such as `schema` and `_id` for itself.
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
            faults = (f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors()[:5])
            raise ToolError(f"Correct the arguments and call again. {'; '.join(faults)}.") from None
        values = {each.name: getattr(parsed, field) for each, field in zip(asked, fields, strict=True)}
        value = function(**values, **dict.fromkeys(callers, caller))
        if inspect.isawaitable(value):
            value = _awaited(value, options.seconds + 1)
        value = list(value) if isinstance(value, Iterator) else value
        return scrubber.result(decode(encode(_ANY.dump_python(value, mode="json", fallback=str))))

    def run(arguments: Json, caller: Caller) -> object:
        outcome = started(lambda: call(arguments, caller))
        if wait([outcome], options.seconds).not_done:
            raise ToolError(too_slow(options.seconds))
        if (error := outcome.exception()) is not None:
            text = str(error) if isinstance(error, ToolError) else f"It failed. {in_words(error)}"
            raise ToolError(scrubber.error(text))
        return outcome.result()

    return AddedTool(
        _spec(function, plain_schema(schema)),
        schema,
        run,
        runs_unasked=not options.needs_approval,
        is_trusted=options.trusted,
        is_own=True,
        needs_admin=options.needs_admin,
        gives_outside_text=options.outside_text,
        allow=parse_allow(options.allow),
    )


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
    """One for all calls, because a client that the file keeps between them is tied to its first loop."""
    loop = asyncio.new_event_loop()
    started(loop.run_forever)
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
