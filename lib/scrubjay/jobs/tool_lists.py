"""Asks an MCP server for its tools again, away from any turn."""

from scrubjay.jobs.kind import Delivery, Payload


class StaleList(Payload):
    key: str


def run_refresh(delivery: Delivery, payload: StaleList) -> None:
    delivery.services.extensions.refresh(payload.key)
