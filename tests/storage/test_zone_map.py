import json
import random
from datetime import UTC, datetime
from itertools import islice

import pytest

from scrubjay.storage import zone_map
from scrubjay.storage.folder import FolderStore
from scrubjay.storage.journal import timestamp
from scrubjay.storage.zone_map import ZoneMappedJournal
from tests.storage.test_journal import LOG, in_file, jsonl, leave_part, line

ZONE_MAP = ".state/chart.json"


def journal(store):
    return ZoneMappedJournal(store, LOG, "ts", ZONE_MAP)


def add(store, lines):
    with journal(store) as log:
        log.add(log.lacking(lines))


def latest(store, count):
    return [line["ts"] for line in islice(journal(store).latest_first(1024 * 1024), count)]


def old(first, count, size=500):
    """A larger number is a later line."""
    return [line(number, 2000 - number / 100, text="x" * size) for number in range(first, first + count)]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """Notes the size of each read."""
    store = FolderStore(tmp_path)
    store.sizes, read_range = [], store.read_range
    monkeypatch.setattr(store, "read_range", lambda *a: store.sizes.append(a[2] - a[1]) or read_range(*a))
    return store


def test_the_latest_lines_come_first_wherever_they_are(store):
    assert latest(store, 5) == []
    leave_part(store, line("waiting", 1))
    assert latest(store, 5) == ["waiting"]
    add(store, [line("a", 3), line("b", 2)])
    add(store, old(0, 1500))
    add(store, [line("c", 0)])
    assert latest(store, 6) == ["c", "waiting", "b", "a", "1499", "1498"]


def test_an_ordinary_file_gets_no_chart_and_only_its_end_is_read(folder):
    folder.write(LOG, jsonl(*old(0, 5000)))
    add(folder, [line("new")])
    assert latest(folder, 2) == ["new", "4999"]
    assert (folder.list(""), max(folder.sizes)) == ([LOG], 32 * 1024)


@pytest.mark.slow
def test_going_back_page_by_page_reads_as_much_at_the_end_as_at_the_start(folder):
    add(folder, [line("live")])
    costs = []
    for first in range(15_000, -1, -200):
        folder.sizes.clear()
        add(folder, old(first, 200))
        costs.append(sum(folder.sizes))
    assert sum(costs[-20:]) < 1.2 * sum(costs[5:25])

    folder.sizes.clear()
    assert latest(folder, 3) == ["live", "15199", "15198"]
    assert sum(folder.sizes) < 400_000


@pytest.mark.parametrize("seed", range(3))
def test_any_order_of_batches_rewrites_and_damage_leaves_each_line_once(folder, monkeypatch, seed):
    monkeypatch.setattr(zone_map, "MAX_ZONES", 24)
    monkeypatch.setattr(zone_map, "FINE_ZONES", 4)
    chance, held, lines = random.Random(seed), set(), old(0, 6000)
    for _ in range(25):
        first = chance.randrange(6000)
        batch = lines[first : first + chance.choice([1, 60, 500])]
        with journal(folder) as log:
            log.add(batch)
        held |= {line["ts"] for line in batch}
        if chance.random() < 0.15 and len(raws := folder.read(LOG).data.splitlines(keepends=True)) > 1:
            held.remove(json.loads(raws.pop(chance.randrange(len(raws))))["ts"])
            folder.write(LOG, b"".join(raws))
        if chance.random() < 0.1:
            folder.write(ZONE_MAP, b'{"size": 12')
        assert latest(folder, 30) == sorted(held, key=int, reverse=True)[:30]
    assert sorted(in_file(folder)) == sorted(held)
    assert len(json.loads(folder.read(ZONE_MAP).data)["zones"]) <= 24


def test_a_writer_that_appends_by_itself_can_spare_the_next_reader(folder):
    stamp = {"loggedAt": timestamp(datetime.now(UTC))}
    folder.write(LOG, jsonl(line("live") | stamp, *(each | stamp for each in old(0, 5000))) + b'{"torn')
    journal(folder).update_zone_map()
    folder.sizes.clear()
    assert latest(folder, 2) == ["live", "4999"]
    assert sum(folder.sizes) < 150_000
