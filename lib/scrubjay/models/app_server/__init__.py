"""The back end for the WebSocket of Letta's self-hosted App Server."""
