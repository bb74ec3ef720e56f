import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from scrubjay.memory.search import HistorySearch, update
from scrubjay.storage.store import StoreError
from tests.memory.search.channel_log import ChannelLog, chatter, encoded

pytestmark = pytest.mark.slow

LINES = 3000


@pytest.fixture(autouse=True)
def small_segments(monkeypatch):
    for name, size in (("TAIL", 4096), ("BLOCK", 32_768), ("FULL_SEGMENT", 131_072), ("ALWAYS_VERIFY", 0)):
        monkeypatch.setattr(update, f"{name}_BYTES", size)


@pytest.fixture(params=["same process", "new process"])
def indexed(log, request):
    log.append(chatter(0, LINES))
    assert log.find("word000007")[0] == 7
    if request.param == "new process":
        log.restart()
    log.store.reset()
    return log


def test_an_unchanged_log_is_not_read_again(indexed):
    assert indexed.find("word002000")[0] == 2000
    assert indexed.store.log_bytes_read < 6000
    assert indexed.store.written == []


def test_an_append_costs_about_the_append(indexed):
    indexed.append(chatter(LINES, 2))
    assert indexed.find("word003001")[0] == 3001
    assert indexed.store.log_bytes_read < 12_000
    assert len(indexed.store.written) <= 1
    assert sum(indexed.store.written) < 1000


def test_many_appends_leave_few_files(log):
    for start in range(0, LINES, 30):
        log.append(chatter(start, 30))
        assert log.find(f"word{start:06}")[0] == start
    assert len(log.index_files()) < 10


@pytest.mark.parametrize(("new", "appended"), [(b"zebrazebra", 0), (b"zebra", 0), (b"zebra", 50)])
def test_a_rewrite_is_noticed(indexed, new, appended):
    indexed.replace(b"word000007", new)
    indexed.append(chatter(LINES, appended))
    assert indexed.find(new.decode())[0] == 7
    assert indexed.find("word000007") == []


def test_an_edit_of_equal_length_behind_an_append_never_shows_a_false_match(indexed):
    indexed.replace(b"word000007", b"zebrazebra")
    indexed.append(chatter(LINES, 1))
    assert indexed.find("word000007") == []
    assert indexed.find("zebrazebra")[0] == 7


def test_an_edit_of_equal_length_behind_an_append_is_found_within_a_day(indexed, monkeypatch):
    indexed.replace(b"word000007", b"zebrazebra")
    indexed.append(chatter(LINES, 1))
    indexed.find("zebrazebra")
    tomorrow = time.time() + update.VERIFY_SECONDS + 1
    monkeypatch.setattr(time, "time", lambda: tomorrow)
    assert indexed.find("zebrazebra")[0] == 7


def test_an_erased_log_takes_its_segments_with_it(indexed):
    indexed.path.write_bytes(encoded(chatter(0, 1)))
    assert indexed.find("word000007") == []
    assert [file.name for file in indexed.index_files()] == ["manifest"]
    indexed.path.unlink()
    assert indexed.find("word000000") == []
    assert indexed.index_files() == []


def test_an_erasure_during_a_build_leaves_no_index(log, monkeypatch):
    log.append(chatter(0, 100))
    write = log.store.write

    def erase_then_write(*args, **options):
        log.path.unlink(missing_ok=True)
        return write(*args, **options)

    monkeypatch.setattr(log.store, "write", erase_then_write)
    assert log.find("word000007") == []
    assert log.index_files() == []


def flip_a_bit(data):
    return data[:-3] + bytes([data[-3] ^ 1]) + data[-2:]


@pytest.mark.parametrize("damage", [None, lambda data: b"", flip_a_bit])
def test_any_lost_or_damaged_file_is_rebuilt(log, damage):
    log.append(chatter(0, LINES))
    expected = log.find("topic7", 100)
    for file in log.index_files():
        sound = file.read_bytes()
        broken = damage(sound) if damage else None
        file.unlink() if broken is None else file.write_bytes(broken)
        log.restart()
        assert log.find("topic7", 100) == expected
        assert file.read_bytes() != broken


def test_a_build_that_was_cut_short_resumes(log, monkeypatch):
    log.append(chatter(0, LINES))
    read_range = log.store.read_range

    def fail_late(path, start, end):
        if start > 400_000:
            raise StoreError("unreachable")
        return read_range(path, start, end)

    with monkeypatch.context() as patch, pytest.raises(StoreError):
        patch.setattr(log.store, "read_range", fail_late)
        log.find("word002999")
    log.restart()
    assert log.find("word002999")[0] == 2999
    assert sum(log.store.written) < sum(file.stat().st_size for file in log.index_files()) / 2


def test_a_workspace_that_refuses_writes_is_still_searched(log, monkeypatch, caplog):
    def refuse(*args, **options):
        raise StoreError("read-only")

    log.append(chatter(0, LINES))
    monkeypatch.setattr(log.store, "write", refuse)
    assert log.find("word000007")[0] == 7
    assert "not saved" in caplog.text


def test_an_index_larger_than_the_cache_gives_the_same_lines(indexed):
    expected = indexed.find("topic7 word000100")
    indexed.restart(cache_bytes=60_000)
    assert indexed.find("topic7 word000100") == expected


def test_workers_that_share_a_store_search_while_it_grows(log):
    log.append(chatter(0, 40))
    workers = [HistorySearch(log.store) for _ in range(3)] * 2
    with ThreadPoolExecutor(6) as pool:
        searches = []
        for start in range(40, 1600, 40):
            log.append(chatter(start, 40))
            searches += [(start, pool.submit(each.search, "C1", f"word{start:06}")) for each in workers]
            searches[-6][1].result()
    assert all(search.result()[0]["ts"] == str(start) for start, search in searches)


@pytest.mark.parametrize("seed", range(3))
def test_an_index_kept_in_steps_ranks_as_a_fresh_one(log, tmp_path_factory, seed):
    chance = random.Random(seed)
    lines = []
    for step in range(15):
        if lines and chance.random() < 0.4:
            del lines[chance.randrange(len(lines))]
        lines += chatter(step * 200, chance.choice([0, 1, 30, 200]))
        log.store.write("C1/log.jsonl", encoded(lines))
        if chance.random() < 0.3:
            log.restart()
        fresh = ChannelLog(tmp_path_factory.mktemp("fresh"))
        fresh.append(lines)
        assert log.find("topic3 topic9", 50) == fresh.find("topic3 topic9", 50)
