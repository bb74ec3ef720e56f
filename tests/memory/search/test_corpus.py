"""One index over many logs."""

import random
import time

import pytest

from scrubjay.memory.search import HistorySearch, update
from scrubjay.memory.search.corpus import Corpus, SearchFilter
from scrubjay.memory.search.query import Query
from scrubjay.text.terms import short_hash
from tests.memory.search.channel_log import CountingStore, chatter, encoded, line

SERVER = Corpus.of_server("C*")


@pytest.fixture
def store(tmp_path, monkeypatch):
    for name, size in (("TAIL", 4096), ("BLOCK", 16_384), ("FULL_SEGMENT", 65_536), ("ALWAYS_VERIFY", 0)):
        monkeypatch.setattr(update, f"{name}_BYTES", size)
    return CountingStore(tmp_path / "workspace")


def find(search, query, limit=10, **search_filter):
    return [
        (hit.log, hit.line["ts"], round(hit.score, 4))
        for hit in search.find(SERVER, Query(query), limit, SearchFilter(**search_filter))
    ]


def test_a_line_has_no_neighbour_in_another_log(store):
    store.write("C1/log.jsonl", encoded([line(1, "zebra")]))
    store.write("C2/log.jsonl", encoded([line(2, "horse")]))
    assert [hit[:2] for hit in find(HistorySearch(store), "zebra")] == [("C1/log.jsonl", "1")]


def test_a_log_that_is_out_of_sight_changes_no_score(store):
    store.write("C1/log.jsonl", encoded(chatter(0, 200)))
    alone = find(HistorySearch(store), "topic3 word000009")
    store.write("C0/log.jsonl", encoded(line(n, "topic3 " * 40) for n in range(300)))
    assert find(HistorySearch(store), "topic3 word000009", logs={"C1/log.jsonl"}) == alone


def test_dropping_one_log_leaves_the_others_indexed(store):
    for number in range(30):
        store.write(f"C{number}/log.jsonl", encoded([*chatter(0, 30), line(30, f"own{number}")]))
    search = HistorySearch(store)
    assert find(search, "own7")
    store.delete("C7/log.jsonl")
    search.drop("C7")
    stored = b"".join(store.read(path).data for path in store.list(".state/index"))
    assert (short_hash("own7") in stored, short_hash("own8") in stored) == (False, True)
    store.reset()
    assert find(HistorySearch(store), "own8")[0][:2] == ("C8/log.jsonl", "30")
    assert store.log_bytes_read < 1000


def test_dropping_many_logs_writes_each_file_of_the_index_once_at_most(store):
    for number in range(30):
        store.write(f"C{number}/log.jsonl", encoded([*chatter(0, 30), line(30, f"own{number}")]))
    search = HistorySearch(store)
    assert find(search, "own7")
    files = store.list(".state/index")
    store.reset()
    search.drop(*(f"C{number}" for number in range(0, 30, 2)))
    assert len(store.written) <= len(files)
    stored = b"".join(store.read(path).data for path in store.list(".state/index"))
    assert [n for n in range(30) if short_hash(f"own{n}") in stored] == list(range(1, 30, 2))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.slow
def test_an_index_kept_in_steps_ranks_as_a_fresh_one(store, tmp_path, seed):
    chance, logs, search = random.Random(seed), {}, HistorySearch(store)
    for step in range(20):
        for name in chance.sample([f"C{n}" for n in range(12)], chance.choice([1, 1, 3, 11])):
            lines = logs.setdefault(name, [])
            if lines and chance.random() < 0.2:
                del lines[chance.randrange(len(lines))]
            lines += chatter(step * 200, chance.choice([0, 1, 1, 30, 150]))
            store.write(f"{name}/log.jsonl", encoded(lines))
            if chance.random() < 0.1:
                search.drop(name)
        search = HistorySearch(store) if chance.random() < 0.3 else search
        found = find(search, "topic3 topic9", 50)
        if step % 4 == 3:
            fresh = CountingStore(tmp_path / str(step))
            for name, lines in logs.items():
                fresh.write(f"{name}/log.jsonl", encoded(lines))
            assert found == find(HistorySearch(fresh), "topic3 topic9", 50)


def test_one_update_serves_every_search_that_listed_the_logs_before_it(store, monkeypatch):
    search, listed = HistorySearch(store), []
    for number in range(3):
        store.write(f"C{number}/log.jsonl", encoded([line(number, "zebra")]))
        listed.append(SERVER._replace(listed_at=time.monotonic(), listing=store.find(SERVER.pattern)))
    assert len(find(search, "zebra")) == 3
    with monkeypatch.context() as patch:
        patch.setattr(update.Update, "run", lambda *_: pytest.fail("It was updated again."))
        assert [len(search.find(each, Query("zebra"), 9, SearchFilter())) for each in listed] == [3, 3, 3]
    store.write("C3/log.jsonl", encoded([line(3, "zebra")]))
    assert len(find(search, "zebra")) == 4


def test_a_search_does_not_wait_to_write_a_manifest_that_was_just_written(store):
    search, store.write_interval = HistorySearch(store), 3600
    for lines in 1, 2:
        for number in range(update.MAX_TAILS + 1):
            store.write(f"C{number}/log.jsonl", encoded(line(n, f"round{n}") for n in range(lines)))
        store.reset()
        assert len(find(search, f"round{lines - 1}", 50)) >= update.MAX_TAILS + 1
        assert bool(store.written) == (lines == 1)


def test_a_match_in_a_logs_unsaved_end_is_not_read_a_second_time(store):
    store.write("C1/log.jsonl", data := encoded([line(1, "zebra")]))
    assert find(HistorySearch(store), "zebra")
    assert store.log_bytes_read == len(data)
