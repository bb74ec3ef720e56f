"""The tools that an operator adds: their own functions, and those of MCP servers."""
