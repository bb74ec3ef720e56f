"""Exports as people save them, and files that are no export."""

import gzip
import json
import unicodedata
from zipfile import ZIP_BZIP2, ZIP_STORED

import pytest

from scrubjay.admin.importing import files as limits
from tests.importing.exports import as_bytes, as_folder, as_zip, exported


@pytest.fixture
def files(site):
    site.channel = site.chat.channel("café")
    site.say("naïve 🐦")
    return exported(site.chat)


def test_a_folder_or_a_zip_may_be_wrapped_littered_and_saved_in_any_unicode(site, files, tmp_path):
    forms = [
        {unicodedata.normalize("NFD", f"export/{name}"): content for name, content in files.items()}
        | {f"__MACOSX/export/._{name}": b"\0\5\26\7" for name in files},
        *(
            {
                n: json.dumps(c, indent=1, ensure_ascii=False).replace("\n", "\r\n").encode(encoding)
                for n, c in files.items()
            }
            for encoding in ("utf-8-sig", "utf-16", "utf-16-be")
        ),
    ]
    paths = [
        save(tmp_path / f"{save.__name__}{n}", form)
        for n, form in enumerate(forms)
        for save in (as_zip, as_folder)
    ]
    paths.append(as_zip(tmp_path / "windows.zip", {f"a/{n}".replace("/", "\\"): c for n, c in files.items()}))
    for path in paths:
        assert site.run(path).endswith("1 new line, 0 already there.")
        assert site.texts() == ["naïve 🐦"]
        site.store.delete(f"{site.chat.folder(site.channel)}/log.jsonl")


def test_slack_does_not_flag_its_names_as_utf_8(slack_site, tmp_path):
    site = slack_site
    site.channel = site.chat.channel("café")
    site.say("hello")
    path = as_zip(tmp_path / "a.zip", {n.replace("é", "QQ"): c for n, c in exported(site.chat).items()})
    path.write_bytes(path.read_bytes().replace(b"cafQQ", "café".encode()))
    site.run(path)
    assert site.texts() == ["hello"]


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("a.html", b"<!DOCTYPE html><html>", "holds HTML, and only JSON"),
        ("a.json", b"\xef\xbb\xbfAuthorID,Author,Date,Content\r\n", "holds CSV"),
        ("a.txt", b"=" * 62 + b"\nGuild: Server\n", "holds plain text"),
        ("2024-01-02.json", [], "only a part of a Slack export"),
        ("renamed.json", [{"ts": "1.2", "text": "hello"}], "only a part of a Slack export"),
        ("channels.json", [{"id": "C1", "name": "general"}], "only a part of a Slack export"),
        ("users.json", [{"id": "U1"}], "only a part of a Slack export"),
        ("messages.json", [{"ID": 1, "Contents": "hello"}], "Discord's data package"),
        ("a.json", b"", "is empty"),
        ("a.json", b"// note\n{}", "is not JSON: it starts with '// note"),
        (
            "a.json",
            '{"é": "éééééééééééééééééééé" !'.encode(),
            "not valid JSON (lexical error: invalid char in json text).",
        ),
        ("a.json", {"other": 1}, "no export that Scrubjay knows"),
        ("a.json", b'{"a":' + b"[" * 100_000, "nested more than 64 levels"),
        ("a.json", b'{"a":' + b"9" * 5000 + b"}", "not valid JSON"),
        ("a.json", {"guild": {"id": "1"}, "channel": {"id": "2"}}, "does not hold the list of messages"),
        ("a.tar.gz", gzip.compress(b"x", mtime=0), "gz archive. Unpack it"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_wrong_file_is_named(slack_site, tmp_path, name, content, words):
    assert words in slack_site.refusal(as_folder(tmp_path / "in", {name: content}) / name)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ({}, "is empty"),
        ({"Messages/index.json": {}, "Servers/1/channels.json": []}, "Discord's data package"),
        ({"a.html": b"<html>", "b.html": b"<html>"}, "holds HTML"),
        ({"general/2024-01-02.json": [], "general/2024-01-03.json": []}, "only a part of a Slack export"),
        ({"channels.json": [], "users.json": []}, "no folder of messages"),
        ({"channels.json": [], "a/2024-01-02.json": []}, "has messages in a, but no channel"),
        ({"export.zip": b"PK\3\4", "other.pdf": b"%PDF"}, "holds the zip export.zip"),
        (
            {"channels.json": [{"id": "C1", "name": "a"}], "groups.json": [{"id": "G1", "name": "a"}]},
            "Two channels claim the folder a",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_wrong_zip_or_folder_is_named(slack_site, tmp_path, content, words):
    for save in as_zip, as_folder:
        assert words in slack_site.refusal(save(tmp_path / save.__name__, content))


def test_one_damaged_file_stops_it_before_anything_is_logged(site, files, tmp_path):
    site.say("in another channel", channel=site.chat.channel("a"))
    files = exported(site.chat)
    [name] = (name for name, content in files.items() if "naïve" in str(content))
    whole = as_bytes(files[name])
    for words, data in {
        "is cut short": whole[:-9],
        "is not valid JSON": whole.replace(b'"na', b"na"),
        "is not Unicode text": whole.decode().encode("cp1252", "replace"),
    }.items():
        said = site.refusal(as_zip(tmp_path / "a.zip", files | {name: data}))
        assert f"{name} {words}" in said
        assert "Nothing was imported." in said


def test_a_damaged_or_locked_zip_is_named(site, files, tmp_path):
    path = as_zip(tmp_path / "a.zip", files, ZIP_STORED)
    whole = path.read_bytes()
    flags = whole.rindex(b"PK\1\2") + 8
    for words, data in {
        "cut short or damaged": whole[:-50],
        "The zip is damaged at": whole.replace("naïve".encode(), b"native"),
        "The zip is damaged": whole[:flags] + bytes([whole[flags] | 32]) + whole[flags + 1 :],
        "is encrypted": whole[:flags] + bytes([whole[flags] | 1]) + whole[flags + 1 :],
    }.items():
        path.write_bytes(data)
        assert words in site.refusal(path)
    assert "another method than Deflate" in site.refusal(as_zip(path, files, ZIP_BZIP2))


def test_the_limits_on_size(site, files, tmp_path, monkeypatch):
    path = tmp_path / "a.zip"
    monkeypatch.setattr(limits, "ANY_RATIO_BYTES", 2**20)
    assert "would unpack to 4 MiB" in site.refusal(as_zip(path, files | {"x.json": b" " * 2**22}))

    monkeypatch.setattr(limits, "MAX_VALUE_BYTES", 100_000)
    site.say("x" * 200_000)
    assert "the limit for one message" in site.refusal(None)

    monkeypatch.setattr(limits, "MAX_UNPACKED_BYTES", 100)
    assert "would unpack to" in site.refusal(as_zip(path, files))


@pytest.mark.parametrize("wrong", ["../outside", "/outside", ".state", "notes", "discord", ""])
def test_an_id_cannot_name_another_place(site, files, tmp_path, wrong):
    forged = {n: as_bytes(c).replace(site.channel.encode(), wrong.encode()) for n, c in files.items()}
    assert "lacks the id" in site.refusal(as_zip(tmp_path / "a.zip", forged))


def test_a_name_in_a_zip_is_never_a_path_to_write(site, files, tmp_path):
    site.run(as_zip(tmp_path / "a.zip", {f"../outside/{name}": content for name, content in files.items()}))
    assert site.texts() == ["naïve 🐦"]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.zip", "mcp.json", "workspace"]
    assert not (tmp_path.parent / "outside").exists()
