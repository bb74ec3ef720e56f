"""The walk reads a context again only if that could add to the trail."""

from collections import Counter

import pytest

from scrubjay.core.json_text import encode
from scrubjay.privacy.provenance import Follower, Trail
from scrubjay.storage.folder import FolderStore
from scrubjay.storage.rewrite import UNFLUSHED

DATE = "2027-01-01T00:00:00.000Z"


class Counting(FolderStore):
    reads: Counter

    def read_range(self, path, start, end):
        self.reads[path.partition("/")[0]] += 1
        return super().read_range(path, start, end)


@pytest.fixture
def store(tmp_path):
    store = Counting(tmp_path)
    store.reads = Counter()
    return store


def turn(folder, ts, recalled):
    """A turn that was given the message `recalled`, and posted its own `ts` with an "r"."""
    source, _, said = recalled.partition("/")
    record = {"trigger": "MENTION", "date": DATE, "person": {"id": "U2", "name": "bob"}, "isPrivate": False}
    record["channel"] = {"platform": "slack", "id": folder, "server": "T1", "is_dm": False}
    record["given"] = [{"source": "past", "message": {"folder": source, "ts": said}}]
    line = {"type": "end", "date": DATE, "id": ts, "turn": ts, "conversation": f"{folder}/{ts}"}
    return encode(line | {"replies": [f"{ts}r"], "record": record}) + b"\n"


def test_a_chain_against_the_order_of_reading_is_followed_and_other_files_are_read_once(store):
    given = {"C1": "C2/2r", "C2": "C3/3r", "C3": "C9/told", "C4": "C9/other"}
    for folder, recalled in given.items():
        store.write(f"{folder}/context.jsonl", turn(folder, folder[1], recalled))
    trail = Trail(messages={"told": {"C9"}})
    follower = Follower(store, trail, "U1")
    for _ in range(2):
        follower.follow(given)
        assert trail.answers == {"C1/1r", "C2/2r", "C3/3r"}
        assert store.reads == {"C1": 2, "C2": 2, "C3": 1, "C4": 1}


@pytest.mark.parametrize("path", ["C1/context.jsonl", UNFLUSHED.path("C1/context.jsonl/1-a")])
def test_a_turn_that_is_written_meanwhile_is_found(store, path):
    store.write("C1/context.jsonl", first := turn("C1", "1", "C9/other"))
    follower = Follower(store, trail := Trail(messages={"told": {"C9"}}), "U1")
    follower.follow(["C1"])
    store.write(path, first + turn("C1", "2", "C9/told"))
    follower.follow(["C1"])
    assert trail.answers == {"C1/2r"}
    trail.add_message("C9", "other")
    follower.follow(["C1"])
    assert trail.answers == {"C1/1r", "C1/2r"}
