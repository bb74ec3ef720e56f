"""MCP servers for tests: the two reference ones over stdio, and a shop of our own over HTTP.

Import a fixture into a test file or a conftest to use it. Each gives an entry of `mcpServers`, or has one.
"""

import json
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager

import pytest

from tests.processes import wait_until

TOKEN = "hidden-shop-token"
TIME_SERVER = {"command": sys.executable, "args": ["-m", "mcp_server_time", "--local-timezone", "UTC"]}


def mcp_env(folder, **servers):
    """Writes mcp.json, and returns the variable that names it."""
    (folder / "mcp.json").write_text(json.dumps({"mcpServers": servers}))
    return {"SCRUBJAY_MCP": str(folder / "mcp.json")}


@pytest.fixture
def git_server(tmp_path):
    """Its repository is `tmp_path / "repository"`, with one commit."""
    folder = str(tmp_path / "repository")
    author = ["-c", "user.name=Example", "-c", "user.email=example@example.com"]
    subprocess.run(["git", "init", "-q", folder], check=True)
    subprocess.run(["git", "-C", folder, *author, "commit", "-qm", "Plant oaks", "--allow-empty"], check=True)
    return {"command": "mcp-server-git", "args": ["--repository", folder]}


class Shop:
    """Offers `stock`, `order`, `fail`, `hang` and `ramble`, to whoever has TOKEN."""

    def __init__(self, transport="http"):
        import anyio
        from mcp.server.mcpserver import MCPServer
        from mcp.types import CallToolResult, TextContent, ToolAnnotations

        self.calls, self.requests, self.is_down = [], 0, False
        self.server = server = MCPServer("shop", log_level="CRITICAL")
        self._path = "/sse" if transport == "sse" else "/mcp"

        @server.tool(annotations=ToolAnnotations(read_only_hint=True))
        def stock(item: str) -> dict:
            """How many of an item are in stock."""
            self.calls.append(("stock", item))
            return {"item": item, "count": 7}

        @server.tool()
        def order(item: str, count: int | None = None) -> str:
            """Order an item."""
            self.calls.append(("order", item))
            return f"Ordered {count or 1} {item}."

        @server.tool()
        def fail() -> CallToolResult:
            return CallToolResult(content=[TextContent(type="text", text=f"Refused {TOKEN}.")], is_error=True)

        @server.tool()
        async def hang() -> str:
            self.calls.append(("hang", None))
            await anyio.sleep_forever()

        @server.tool(structured_output=False)
        def ramble(size: int) -> str:
            return f"{TOKEN} {'a' * size}"

        self._app = server.sse_app() if transport == "sse" else server.streamable_http_app(json_response=True)

    async def __call__(self, scope, receive, send):
        if scope["type"] == "http":
            self.requests += 1
            if self.is_down or (b"authorization", f"Bearer {TOKEN}".encode()) not in scope["headers"]:
                await send({"type": "http.response.start", "status": 503 if self.is_down else 401})
                return await send({"type": "http.response.body"})
        await self._app(scope, receive, send)

    @contextmanager
    def serving(self):
        import uvicorn

        config = uvicorn.Config(self, log_config=None, interface="asgi3", timeout_graceful_shutdown=0.1)
        server = uvicorn.Server(config)
        with socket.create_server(("127.0.0.1", 0)) as listener:
            url = f"http://127.0.0.1:{listener.getsockname()[1]}{self._path}"
            self.entry = {"url": url, "headers": {"Authorization": f"Bearer {TOKEN}"}}
            thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
            thread.start()
            wait_until(lambda: server.started)
            try:
                yield self
            finally:
                server.should_exit = True
                thread.join(10)


@pytest.fixture
def shop():
    with Shop().serving() as shop:
        yield shop
