import subprocess
import sys

import pytest
from pydantic import BaseModel

from scrubjay.core.errors import ConfigError
from scrubjay.storage.folder import FolderStore
from scrubjay.storage.formats import require_known_format
from scrubjay.storage.records import Record
from tests.storage.stores import at_once


class Notes(BaseModel):
    notes: dict[str, str] = {}


def note(store, key, text=""):
    return Record(store, "notes", Notes).update(lambda value: value.notes.update({key: text}))


def notes(store):
    return Record(store, "notes", Notes).read().notes


def test_a_record_exists_only_while_it_differs_from_its_defaults(store):
    assert notes(store) == {}
    assert note(store, "a", "1").notes == notes(store) == {"a": "1"}
    Record(store, "notes", Notes).update(lambda value: value.notes.clear())
    assert store.list("") == []


def test_a_change_that_changes_nothing_writes_nothing(store):
    note(store, "a")
    before = store.stat(".state/notes.json")
    note(store, "a")
    assert store.stat(".state/notes.json") == before


def test_any_text_can_be_kept(store):
    note(store, "a", "\u2028 \0 \ud83d 🐦")
    assert notes(store) == {"a": "\u2028 \0 ? 🐦"}


def test_concurrent_changes_are_all_kept_and_a_failing_one_harms_no_other(open_store):
    stores = [open_store() for _ in range(4)]

    def fail(value):
        value.notes["half done"] = ""
        raise LookupError

    def change(number):
        store = stores[number % 4]
        if number % 5:
            assert str(number) in note(store, str(number)).notes
        else:
            with pytest.raises(LookupError):
                Record(store, "notes", Notes).update(fail)

    at_once(change, range(40))
    assert set(notes(stores[0])) == {str(number) for number in range(40) if number % 5}


@pytest.mark.slow
def test_two_processes_share_a_record_in_a_folder(tmp_path):
    script = """if True:
        import sys
        from tests.storage.test_records import FolderStore, note
        for number in range(60):
            note(FolderStore(sys.argv[1]), f"{sys.argv[2]}{number}")
    """
    at_once(lambda name: subprocess.run([sys.executable, "-c", script, tmp_path, name], check=True), "ab")
    assert len(notes(FolderStore(tmp_path))) == 120


@pytest.mark.parametrize("write_interval", [1.0])
def test_a_burst_of_changes_shares_a_few_writes(storage, bucket):
    at_once(lambda number: note(bucket, str(number)), range(40))
    assert len(notes(bucket)) == 40
    assert storage.class_a <= 5


def test_a_lost_reply_does_not_repeat_a_change(storage, bucket):
    storage.fail("/upload/", None, after=True)
    Record(bucket, "notes", Notes).update(lambda value: value.notes.update({str(len(value.notes)): ""}))
    assert notes(bucket) == {"0": ""}


def test_a_record_saved_by_an_editor_is_read_and_a_damaged_one_is_named(store):
    store.write(".state/notes.json", b'\xef\xbb\xbf{"notes": {"a": "1"}}\r\n')
    assert notes(store) == {"a": "1"}
    store.write(".state/notes.json", b'{"notes": ')
    with pytest.raises(ConfigError, match=r"notes\.json is damaged"):
        Record(store, "notes", Notes, guards_privacy=True).read()
    assert store.read(".state/notes.json").data == b'{"notes": '
    assert note(store, "b", "2").notes == {"b": "2"}
    (kept,) = store.list(".state/damaged")
    assert store.read(kept).data == b'{"notes": '


@pytest.mark.parametrize("meanwhile", [{}, {"a": "1", "b": "2"}, {"a": "other"}])
def test_an_update_after_a_read_sees_what_was_written_in_between(store, meanwhile):
    note(store, "a", "1")
    for change in {"a": "1"}, {"c": "3"}:
        (record := Record(store, "notes", Notes)).read()
        Record(store, "notes", Notes).update(lambda value: setattr(value, "notes", meanwhile))
        record.update(lambda value, change=change: value.notes.update(change))
        assert notes(store) == meanwhile | change


def test_a_new_workspace_is_marked_and_a_newer_one_is_refused(store, open_store):
    at_once(require_known_format, [open_store() for _ in range(4)])
    assert store.read(".state/format").data == b"3\n"
    store.write(".state/format", b"\xef\xbb\xbf1\r\n")
    require_known_format(store)
    store.write(".state/format", b"4\n")
    with pytest.raises(ConfigError, match="upgrade"):
        require_known_format(store)
