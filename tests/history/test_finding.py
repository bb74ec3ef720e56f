"""Looking up an old message costs far less than reading its log."""

import random

import pytest

from scrubjay.core.json_text import encode
from scrubjay.memory.history.history import History
from scrubjay.storage.folder import FolderStore

NUMBERS = range(10**18, 10**18 + 40_000 * 2**22, 2**22)


class Counting(FolderStore):
    read_bytes = 0

    def read_range(self, path, start, end):
        self.read_bytes += end - start
        return super().read_range(path, start, end)


@pytest.mark.parametrize("is_in_order", [True, False])
def test_old_messages_are_found_in_any_log_and_quickly_in_one_that_is_in_order(tmp_path, is_in_order):
    store, dice = Counting(tmp_path), random.Random(1)
    numbers = NUMBERS if is_in_order else dice.sample(NUMBERS, len(NUMBERS))
    line = {"date": "2026-01-01T00:00:00.000Z", "user": "U1", "userName": "ada", "text": "bees " * 60}
    log = b"".join(encode(line | {"ts": str(number)}) + b"\n" for number in numbers)
    store.write("C1/log.jsonl", log)
    for ts in map(str, [numbers[0], *dice.sample(NUMBERS, 30 if is_in_order else 3)]):
        store.read_bytes = 0
        assert History(store).find([ts], "C1")[ts].message.ts == ts
        assert store.read_bytes < len(log) / 10 or not is_in_order
