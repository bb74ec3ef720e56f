"""The official MCP client, for tests that are not async."""

import anyio
from mcp import Client


def search_through(server, *searches):
    """Return the server's tools, and then for each tool and query its results, or its error as a text."""

    async def talk():
        async with Client(server) as client:
            tools = (await client.list_tools()).tools
            results = [await client.call_tool(tool, {"query": query}) for tool, query in searches]
        return [
            tools,
            *(r.content[0].text if r.is_error else r.structured_content["result"] for r in results),
        ]

    return anyio.run(talk)
