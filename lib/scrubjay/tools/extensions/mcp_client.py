"""Talks to an MCP server, on a new connection each time. Importing this takes about a second."""

import asyncio
import json
import logging
import os
import shutil
import sys
import tempfile
from base64 import b64decode
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, suppress
from decimal import Decimal
from pathlib import Path
from typing import IO, Any, TextIO, TypeVar, cast

import anyio
import httpx2
from mcp import Client, MCPError, StdioServerParameters, types
from mcp.client.sse import sse_client
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client

from scrubjay.core.errors import Malformed, ToolError
from scrubjay.core.json_text import Json, decode, encode
from scrubjay.tools.extensions.mcp_file import Server

Value = TypeVar("Value")

REPLY_BYTES = 8_000_000
"""Limit (Added tools): An MCP server's reply may have {} million bytes. Past it, the call fails."""
MOST_PAGES = 100
# Where a function's Python finds its packages.
_INHERITED = ("PYTHONPATH", "PYTHONHOME", "PYTHONUSERBASE", "LD_LIBRARY_PATH")

# The SDK's log quotes addresses and replies, secrets and all.
for _name in ("mcp", "client"):
    logging.getLogger(_name).addHandler(logging.NullHandler())
    logging.getLogger(_name).propagate = False


def list_tools(server: Server, seconds: float, most: int) -> list[types.Tool]:
    """Ask a server for its tools, page by page, until there are more than `most`."""

    async def pages(client: Client) -> list[types.Tool]:
        tools: list[types.Tool] = []
        cursor = None
        for _ in range(MOST_PAGES):
            page = await client.list_tools(cursor=cursor)
            tools += page.tools
            if (cursor := page.next_cursor) is None or len(tools) > most:
                break
        return tools

    return _Connection(server).use(pages, seconds)


def call_tool(server: Server, name: str, arguments: Json) -> object:
    connection = _Connection(server)
    try:
        result = connection.use(lambda client: client.call_tool(name, arguments), server.seconds)
    except ToolError as error:
        fate = (
            "It may still have acted, so do not call it again unasked."
            if connection.is_open
            else "Nothing was done."
        )
        raise ToolError(f"The server {server.name} failed. {fate} {error}") from None
    return for_model(result)


class _Connection:
    def __init__(self, server: Server) -> None:
        self._entry = server.entry
        self._clue = ""
        """The cause of a failure as HTTP showed it, which the SDK's own errors leave out."""
        self.is_open = False

    def use(self, work: Callable[[Client], Awaitable[Value]], seconds: float) -> Value:
        """Connect, do the work and disconnect. Raises ToolError, whose text is not yet scrubbed."""
        results: list[Value] = []

        async def session(stderr: IO[bytes]) -> None:
            async with AsyncExitStack() as stack:
                transport = self._stdio(stderr) if self._entry.command else await self._http(stack)
                mode = "legacy" if self._is_sse else "auto"
                with anyio.fail_after(seconds):
                    async with Client(transport, mode=mode, validate_tool_results=False) as client:
                        self.is_open = True
                        results.append(await work(client))

        with tempfile.TemporaryFile() as stderr:
            try:
                asyncio.run(session(stderr))
            except Exception as error:
                # A fault in closing takes nothing from a result.
                if not results:
                    raise ToolError(f"{self._reason(error, seconds)} {_last_line(stderr)}".strip()) from None
        return results[0]

    @property
    def _is_sse(self) -> bool:
        kind, path = self._entry.type.lower(), self._entry.url.partition("?")[0]
        return kind == "sse" or (not kind and path.rstrip("/").endswith("/sse"))

    def _stdio(self, stderr: IO[bytes]) -> Any:
        entry = self._entry
        # Our own environment comes first, whether or not the shell has activated it.
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", os.defpath)])
        env = (
            {name: os.environ[name] for name in _INHERITED if name in os.environ} | {"PATH": path} | entry.env
        )
        if os.sep not in entry.command and not shutil.which(entry.command, path=env["PATH"]):
            raise ToolError(
                f"Its command, {entry.command}, is not installed. Install it, or give its whole path."
            )
        guard = ["-IS", str(Path(__file__).with_name("mcp_child.py")), str(os.getpid()), str(REPLY_BYTES)]
        parameters = StdioServerParameters(
            command=sys.executable,
            args=[*guard, entry.command, *entry.args],
            env=env,
            cwd=entry.cwd or None,
            encoding_error_handler="replace",
        )
        return stdio_client(parameters, cast(TextIO, stderr))

    async def _http(self, stack: AsyncExitStack) -> Any:
        def client(*_: object, **__: object) -> httpx2.AsyncClient:
            # Uncompressed, so that counting its bytes bounds a reply.
            headers = {"Accept-Encoding": "identity"} | self._entry.headers
            return httpx2.AsyncClient(headers=headers, timeout=None, event_hooks={"response": [self._watch]})

        if self._is_sse:
            return sse_client(self._entry.url, httpx_client_factory=client)
        return streamable_http_client(self._entry.url, http_client=await stack.enter_async_context(client()))

    async def _watch(self, response: httpx2.Response) -> None:
        status = response.status_code
        if status in (401, 403):
            self._clue = f'It refused the credentials ({status}). Check the token in "headers" or "url".'
        elif response.request.method == "POST" or self._is_sse:
            self._clue = f"It answered with HTTP status {status}." if status >= 300 else ""
        assert isinstance(response.stream, httpx2.AsyncByteStream)
        response.stream = _Bounded(response.stream, self._overflow)

    def _overflow(self) -> None:
        self._clue = "Its reply is too large."
        raise ToolError(self._clue)

    def _reason(self, error: BaseException, seconds: float) -> str:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if isinstance(error, TimeoutError):
            return f"It did not answer within {seconds:g} s. {self._clue}"
        if isinstance(error, httpx2.ConnectError):
            return f'It cannot be reached ({error}). Check its "url", and that it is running.'
        if isinstance(error, ToolError):
            return str(error)
        words = str(error) if isinstance(error, MCPError) else f"{type(error).__name__}: {error}"
        return f"{self._clue} {words.rstrip('.')}."


class _Bounded(httpx2.AsyncByteStream):
    def __init__(self, stream: httpx2.AsyncByteStream, overflow: Callable[[], None]) -> None:
        self._stream, self._overflow = stream, overflow

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for data in self._stream:
            if (size := size + len(data)) > REPLY_BYTES:
                self._overflow()
            yield data

    async def aclose(self) -> None:
        await self._stream.aclose()


def _last_line(stderr: IO[bytes]) -> str:
    """Quote a server's last line of errors, but never a part of one: that could hold half a secret."""
    start = stderr.seek(max(0, stderr.seek(0, os.SEEK_END) - 4000))
    lines = stderr.read().decode(errors="replace").strip().splitlines()
    if start:
        lines = lines[1:]
    return f"Its last words: {lines[-1]}" if lines else ""


def for_model(result: types.CallToolResult) -> object:
    """The text and the structured data, each once. Raises ToolError for a result that is an error."""
    parts = [_in_words(part) for part in result.content]
    text, data = "\n".join(parts), result.structured_content
    said = _as_json(text)
    whole: object
    if data is not None and not text:
        whole = data
    elif data is None or _repeats(data, parts):
        whole = said
    else:
        whole = {"text": said, "data": data}
    if result.is_error:
        reason = whole if isinstance(whole, str) else encode(whole).decode()
        raise ToolError(reason or "The tool failed, and gave no reason.")
    return whole


def _repeats(data: object, parts: list[str]) -> bool:
    """Whether the text holds the data already, as it does on most servers."""
    # The SDKs wrap a value that is no object, and give each item of a list as a part of its own.
    if isinstance(data, dict) and list(data) in (["result"], ["content"]):
        [inner] = data.values()
        if _spells("\n".join(parts), inner):
            return True
        if isinstance(inner, list) and len(inner) == len(parts) and all(map(_spells, parts, inner)):
            return True
    return _spells("\n".join(parts), data)


def _spells(text: str, value: object) -> bool:
    return value in (text, _as_json(text)) or text == encode(value).decode()


def _as_json(text: str) -> object:
    """The value that a text spells, since JSON inside a string reaches the model with every quote escaped."""
    with suppress(Malformed, ArithmeticError):
        # Parsing must lose nothing, such as the digits of a long number or a key that comes twice.
        if _exactly(encode(value := decode(text)).decode()) == _exactly(text):
            return value if isinstance(value, dict | list) else text
    return text


def _exactly(text: str) -> object:
    return json.loads(text, parse_float=lambda number: str(Decimal(number)), object_pairs_hook=list)


def _in_words(part: types.ContentBlock) -> str:
    if isinstance(part, types.TextContent):
        return part.text
    if isinstance(part, types.ResourceLink):
        link = f"{part.title or part.name}: {part.uri}"
        return f"{link} ({part.description})" if part.description else link
    if not isinstance(part, types.EmbeddedResource):
        return f"[The {part.type} here cannot be shown.]"
    file = part.resource
    if isinstance(file, types.TextResourceContents):
        return f"{file.uri}:\n{file.text}"
    with suppress(ValueError):
        if "\0" not in (text := b64decode(file.blob).decode()):
            return f"{file.uri}:\n{text}"
    return f"[The file {file.uri} here cannot be shown.]"
