"""One answer from start to end. Begin reading at `turn.py`."""
