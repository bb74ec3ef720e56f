"""Ranked search of logs and documents. Importing this package does not import numpy."""

from scrubjay.memory.search.history import HistorySearch

__all__ = ["HistorySearch"]
