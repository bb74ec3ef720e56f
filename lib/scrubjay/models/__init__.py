"""Calling a model through Letta. Nothing outside this package knows what Letta holds."""
