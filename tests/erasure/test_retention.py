import json
import time
from datetime import timedelta
from unittest.mock import Mock

import pytest

from scrubjay.core.chat import now
from scrubjay.core.config import read_config
from scrubjay.privacy.retention import DAY_SECONDS, apply_retention
from scrubjay.storage.store import StoreError
from scrubjay.turn.services import Services
from tests.erasure.places import holding

PRIVATE = "private/slack/T1/U1"


def lines(folder, **ages):
    return "".join(
        json.dumps(
            {
                "date": (now() - timedelta(days=age)).isoformat(),
                "ts": word,
                "id": word,
                "user": "U1",
                "text": word,
                "attachments": [{"local": f"{folder}/attachments/{word}"}, {"local": "settings.json"}],
            }
        )
        + "\n"
        for word, age in ages.items()
    ).encode()


def test_the_scheduled_run_erases_older_lines_with_their_files_edits_and_index(bot):
    store, folders = bot.runtime.store, ["playground/general", PRIVATE]
    # Long enough for the index to be stored.
    undated = b'{"ts": "1", "text": "%s"}\n' % (b"undated " * 10_000)
    for folder in folders:
        for name in "log.jsonl", "context.jsonl":
            store.write(f"{folder}/{name}", lines(folder, walnut=31, acorn=29) + undated)
        store.write(f".state/revisions/{folder}.jsonl", lines(folder, walnut=0, acorn=0))
        for word in "walnut", "acorn":
            store.write(f"{folder}/attachments/{word}", word.encode())
        assert bot.runtime.services.search.search(folder, "walnut", 5, {})
    assert store.list(".state/index")

    bot.configure(retentionDays=30)
    bot.run_schedule()

    assert holding(store, "walnut") == []
    assert store.list(".state/index") == []
    assert len(holding(store, "acorn")) == 8
    assert len(holding(store, "undated")) == 4
    assert store.stat("settings.json")


def test_a_log_is_read_once_a_day_at_most_and_not_while_nothing_can_be_due(store):
    watched = Mock(wraps=store, write_interval=store.write_interval)
    services, start = Services(read_config({}), watched, None, {}, None), time.time()
    store.write("C1/log.jsonl", lines("C1", walnut=29.9, acorn=20))

    def run(days_later, retention=30):
        watched.reset_mock()
        services.clock = Mock(time=lambda: start + days_later * DAY_SECONDS)
        apply_retention(services, "C1", retention)
        return watched.read_range.called, watched.upload.called

    assert run(0) == (True, False)
    assert run(0.5) == (False, False)
    assert run(1.1) == (True, True)
    assert run(2.2) == (True, False)
    assert run(3.3) == (False, False)
    assert run(3.3, retention=7) == (True, True)
    assert store.read("C1/log.jsonl").data == b""


def test_a_line_outlasts_its_file_and_its_edits_so_that_a_second_attempt_finds_them(store):
    watched = Mock(wraps=store, write_interval=store.write_interval)
    services, revisions = Services(read_config({}), watched, None, {}, None), ".state/revisions/C1.jsonl"
    store.write("C1/log.jsonl", lines("C1", walnut=31, acorn=20))
    store.write(revisions, lines("C1", walnut=0, acorn=0))
    store.write("C1/attachments/walnut", b"walnut")

    def upload(path, *source, **options):
        if path == "C1/log.jsonl":
            raise StoreError("It is out of reach.")
        store.upload(path, *source, **options)

    watched.upload = upload
    with pytest.raises(StoreError):
        apply_retention(services, "C1", 30)
    assert holding(store, "walnut") == ["C1/log.jsonl"]
