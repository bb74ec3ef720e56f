"""People's blocks, kept in memory."""

import threading
import uuid
from dataclasses import replace

from scrubjay.models.agent import AgentError, Block


class Blocks:
    """As on the REST API, a label that is created twice names two blocks."""

    def __init__(self):
        self._blocks, self._attached = {}, set()
        self._lock = threading.Lock()

    def all(self):
        with self._lock:
            return list(self._blocks.values())

    def attached(self):
        return [block for block in self.all() if block.id in self._attached]

    def find(self, labels):
        return {block.label: block for block in self.all() if block.label in labels}

    def find_under(self, label):
        return [block for block in self.all() if f"{block.label}/".startswith(f"{label}/")]

    def create(self, label):
        block = Block(f"block-{uuid.uuid4()}", label, "")
        with self._lock:
            self._blocks[block.id] = block
        return block

    def write(self, block, value):
        with self._lock:
            self._blocks[block.id] = replace(self._existing(block.id), value=value)

    def delete(self, block):
        with self._lock:
            self._blocks.pop(block.id, None)

    def attach(self, block_id):
        with self._lock:
            self._attached.add(self._existing(block_id).id)

    def detach(self, block_id):
        with self._lock:
            self._attached.discard(block_id)

    def _existing(self, block_id):
        if block_id not in self._blocks:
            raise AgentError("There is no such block.")
        return self._blocks[block_id]
