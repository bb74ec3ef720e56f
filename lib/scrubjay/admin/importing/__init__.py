"""Brings the history in a Slack or Discord export into the logs."""
