"""The back end for Letta's REST API."""
