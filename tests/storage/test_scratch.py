"""A scratch store shows its own changes over a real store's files, and changes none of those."""

import pytest

from scrubjay.storage.scratch import ScratchStore
from scrubjay.storage.store import ABSENT, Conflict


def test_changes_are_seen_only_through_it_and_can_be_undone(store):
    version = store.write("a/old", b"one")
    store.write("a/gone", b"x")
    scratch = ScratchStore(store)
    with scratch.undoing():
        scratch.append("a/old", b"two", expect=version)
        scratch.delete("a/gone")
        scratch.write("a/new", b"", expect=ABSENT)
        assert scratch.list("a") == list(scratch.find("a/*")) == ["a/new", "a/old"]
        assert (scratch.read_range("a/old", 2, 4), scratch.stat("a/old").size) == (b"et", 6)
        assert scratch.read("a/gone") is None
        with pytest.raises(Conflict):
            scratch.write("a/old", b"", expect=version)
    for each in store, scratch:
        assert (each.list(""), each.read("a/old")) == (["a/gone", "a/old"], (b"one", version))
