import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from scrubjay.core.errors import Malformed
from scrubjay.memory.search import HistorySearch
from scrubjay.memory.search.update import BLOCK_BYTES
from scrubjay.storage.bucket import BucketStore
from tests.memory.search.channel_log import FILLER, INDEX, chatter, encoded, line
from tests.standins.cloud_storage import CloudStorage


def test_lines_come_back_whole(log):
    said = line(1, "zebra", threadTs="0", mood={"unknown": True})
    log.append([said])
    assert log.history.search("C1", "zebra") == [said]


def test_nothing_to_find(log):
    assert log.find("zebra") == []
    log.say()
    assert log.find("zebra") == []
    log.say("the horse")
    assert log.find("zebra") == log.find("") == log.find("the") == []
    assert log.history.search("C2", "horse") == []


def test_the_limit_holds(log):
    log.say(*FILLER)
    assert (len(log.find("note")), len(log.find("note", 3))) == (10, 3)


def test_an_attachment_is_found_by_name(log):
    log.say({"text": "", "attachments": [{"original": "budget-2026.xlsx", "local": "C1/attachments/1"}]})
    assert log.find("budget") == [0]


@pytest.mark.parametrize(
    "query", ['"zebra', "NOT zebra", "-zebra*", "text:zebra", "(zebra|", "zebra\0\ud800"]
)
def test_a_query_is_only_text(log, query):
    log.say("zebra", *FILLER)
    assert log.find(query)[0] == 0


@settings(derandomize=True, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.text(max_size=30))
def test_any_text_finds_itself(log, text):
    log.store.write("C1/log.jsonl", encoded([line(0, f"zebra {text}")]))
    assert log.find(f"zebra {text}") == [0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(("../C1", "a"), "not a path"), (("C1", "a" * 10_001), "key words"), (("C1", "a", 0), "from 1 to")],
)
def test_bad_input_is_refused(log, arguments, message):
    with pytest.raises(Malformed, match=message):
        log.history.search(*arguments)


def test_a_copied_log_reads_as_a_clean_one(log):
    log.append(chatter(0, 1000))
    queries = ["word000000", "word000999", "topic7"]
    clean = [log.history.search("C1", query) for query in queries]
    messy = log.path.read_bytes().replace(b"\n", b'\r\n\r\n{"ts":"torn\xff\r\n[1]\r\n')
    log.path.write_bytes(b"\xef\xbb\xbf" + messy.removesuffix(b'\r\n\r\n{"ts":"torn\xff\r\n[1]\r\n'))
    assert [log.history.search("C1", query) for query in queries] == clean


def test_odd_fields_and_an_overlong_line_hide_nothing_else(log):
    odd = {"text": None, "userName": 5, "date": [], "attachments": 3}
    log.say(odd, "x" * (BLOCK_BYTES + 100_000), "zebra")
    assert log.find("zebra")[0] == 2


def test_a_torn_line_is_found_once_it_is_whole(log):
    data = encoded([*chatter(0, 1000), line(1000, "zebra")])
    log.path.write_bytes(data[:-5])
    assert log.find("zebra") == []
    log.path.write_bytes(data)
    assert log.find("zebra")[0] == 1000


def test_an_edit_changes_what_matches_and_what_is_shown(log):
    log.append(chatter(0, 1000))
    overlay = {"7": "zebra", "absent": "zebra"}
    assert log.history.search("C1", "zebra", 1, overlay) == [line(7, "zebra")]
    assert log.find("word000007", overlay=overlay) == []
    overlay["7"] = "word000500 word000500"
    assert log.find("word000500", 2, overlay) == [7, 500]
    assert log.find("word000007")[0] == 7


def test_a_deleted_line_neither_matches_nor_comes_back_as_a_neighbour(log):
    log.say("zebra", "secret", "horse")
    for query, expected in (("secret", []), ("zebra", [0, 2]), ("example", [2, 0])):
        assert log.find(query, overlay={"1": None}) == expected


def test_drop_removes_the_index_of_that_channel_alone(log):
    log.append(chatter(0, 1000))
    log.store.write("C10/log.jsonl", log.path.read_bytes())
    assert log.find("topic1")
    assert log.history.search("C10", "topic1")
    assert not any(b"routine" in file.read_bytes() for file in log.index_files())
    log.history.drop("C1")
    assert not log.index_files()
    assert log.store.list(".state/index/C10")
    assert log.find("topic1")
    assert log.index_files()


def test_in_a_bucket(monkeypatch):
    with CloudStorage(write_interval=0.05) as storage:
        for name, value in storage.env.items():
            monkeypatch.setenv(name, value)
        store = BucketStore(storage.env["SCRUBJAY_WORKSPACE"], write_interval=0.05)
        for count in (3000, 4000):
            storage.write("C1/log.jsonl", encoded(chatter(0, count)))
            found = HistorySearch(store).search("C1", "topic7")
            assert [each["text"].split()[-1] for each in found] == ["topic7"] * 10
        storage.calls.clear()
        assert HistorySearch(store).search("C1", "word003999")[0]["ts"] == "3999"
        assert storage.class_a == 0
        HistorySearch(store).drop("C1")
        assert store.list(INDEX) == []
