import json

import pytest

from scrubjay.admin.cli.settings import edit_settings
from scrubjay.storage.folder import FolderStore
from scrubjay.text.commented_json import comments, read


@pytest.fixture
def file(tmp_path):
    (tmp_path / "workspace").mkdir()
    return tmp_path / "workspace/settings.json"


@pytest.mark.parametrize(
    ("words", "saved"),
    [
        (["show-tools", "Yes"], {"showTools": True}),
        (["idleMinutes", "5"], {"idleMinutes": 5}),
        (["retentionDays", "null"], {"retentionDays": None}),
        (["admins", "123456789012345678"], {"admins": ["123456789012345678"]}),
        (["admins", ""], {"admins": []}),
        (["deny.users", "U1,U2", "<@U3>"], {"deny": {"users": ["U1", "U2", "U3"]}}),
        (["allow", '{"roles": [1]}'], {"allow": {"roles": ["1"]}}),
        (["memberRole", "Bird watchers"], {"memberRole": ["Bird watchers"]}),
        (["allowOutsiders", "true"], {"allowOutsiders": True}),
        (["allowOutsiders", "T1"], {"allowOutsiders": ["T1"]}),
        (["profile.name", "true"], {"profile": {"name": "true"}}),
        (["profile.name", '"Jay"'], {"profile": {"name": "Jay"}}),
        (["instructions.C1", "[Réponds]", "vite."], {"instructions": {"C1": "[Réponds] vite."}}),
    ],
)
def test_a_value_is_saved_in_its_keys_type_and_shown_again(scrubjay, file, words, saved):
    scrubjay("settings", "set", *words)
    assert json.loads(file.read_bytes()) == saved
    assert json.loads(scrubjay("settings").stdout)["turnsPerUserPerHour"] == 60


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        (["set", "idleMinutes", "-5"], "idleMinutes: Input should be greater than or equal to 0"),
        (["set", "showTools", "maybe"], "showTools: Input should be a valid boolean"),
        (["set", "admins", "[a, b]"], "not valid JSON"),
        (["set", "idleMinuts", "5"], "Did you mean idleMinutes?"),
        (["set", "profile", '{"nam": "x"}'], "Did you mean profile.name?"),
        (["unset", "deny.user"], "Did you mean deny.users?"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(scrubjay, file, words, advice):
    file.write_text('{"idleMinutes": 1}')
    assert advice in scrubjay("settings", *words, exits=1).stderr
    assert file.read_text() == '{"idleMinutes": 1}'


@pytest.mark.parametrize(
    "words",
    [["deny.channels", "C1", "#staff"], ["deny.users", "@ada"], ["instructions.general", "Be brief."]],
)
def test_a_name_in_place_of_an_id_draws_a_warning(scrubjay, words):
    assert "Use an id, not a name" in scrubjay("settings", "set", *words).stderr
    assert "Use an id, not a name" in scrubjay("settings", "check").stderr


def test_ids_and_a_member_roles_name_draw_none(scrubjay, file):
    file.write_text('{"admins": [81384788765712384, "<@U024BE7LH>"], "memberRole": "Bird watchers"}')
    assert scrubjay("settings", "check").stderr == ""


def test_a_broken_file_is_mended_a_key_at_a_time_and_keeps_the_rest(scrubjay, file):
    file.write_text('\ufeff{"idle_minutes": "soon", "deyn": {}, "note": ["é"], "deny": {"roles": [1]}}')
    assert "Did you mean deny?" in scrubjay("settings", exits=1).stderr
    assert "saved, but another fault" in scrubjay("settings", "unset", "deyn", exits=1).stderr
    scrubjay("settings", "set", "idleMinutes", "2")
    scrubjay("settings", "set", "deny.users", "7")
    scrubjay("settings", "unset", "deny.roles")
    assert json.loads(file.read_bytes()) == {"idle_minutes": 2, "note": ["é"], "deny": {"users": ["7"]}}
    assert scrubjay("settings", "show", "idleMinutes").stdout == "2\n"
    assert "'note'" in scrubjay("settings", "check", exits=1).stderr

    file.write_text('{"admins": [1]')
    assert "line 1, column" in scrubjay("settings", "set", "showTools", "true", exits=1).stderr
    assert file.read_text() == '{"admins": [1]'


def test_a_change_made_meanwhile_is_kept(file):
    def change(document):
        if not file.exists():
            file.write_text('{"showTools": true}')
        document["idleMinutes"] = 1

    edit_settings(FolderStore(file.parent), change)
    assert json.loads(file.read_bytes()) == {"showTools": True, "idleMinutes": 1}


def test_a_buckets_files_are_changed_fetched_and_replaced(scrubjay, storage):
    def settings(*words, **options):
        return scrubjay("settings", *words, env=storage.env, **options)

    settings("set", "showTools", "true")
    assert "line 1" in settings("upload", "settings.json", "-", stdin="{", exits=1).stderr
    assert json.loads(settings("download", "settings.json").stdout) == {"showTools": True}

    assert "has no memory.md" in settings("download", "memory.md", exits=1).stderr
    settings("upload", "memory.md", "-", stdin="Café\n")
    assert "Shorten" in settings("upload", "memory.md", "-", stdin="x" * 30_001, exits=1).stderr
    assert "UTF-8" in settings("upload", "memory.md", "-", stdin=b"Caf\xe9", exits=1).stderr
    assert settings("download", "memory.md").stdout == "Café\n"


COMMENTED = """\
// Ask in #ops before you change this.
{
  "admins": [
    "U024BE7LH", // on call
  ],
  /* Loud, but see http://example.com/a */
  "showTools": true,
  "deny": {"users": ["1"] /* spam */}, // keep short
}
"""


def test_set_and_unset_keep_comments_and_name_any_that_goes_with_its_value(scrubjay, tmp_path):
    (file := tmp_path / "workspace/settings.json").parent.mkdir()
    file.write_text(COMMENTED)
    for words in (
        "set showTools false",
        "set deny.channels 2",
        "set servers.3.learning no",
        "unset deny.users",
    ):
        assert scrubjay("settings", *words.split()).stderr == ""
    assert comments(file.read_text()) == comments(COMMENTED)
    assert "// on call" in scrubjay("settings", "set", "admins", "4").stderr
    assert comments(file.read_text()) == [each for each in comments(COMMENTED) if each != "// on call"]
    assert read(file.read_text()) == {
        "admins": ["4"],
        "showTools": False,
        "deny": {"channels": ["2"]},
        "servers": {"3": {"learning": False}},
    }


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("key", ["persona", "instructions.*", "servers.T024BE7LD.persona"])
def test_a_long_text_is_set_from_a_file(scrubjay, tmp_path, key, encoding):
    (tmp_path / "text.md").write_bytes('"Arr", said Zoë.\r\n\r\n// Be brief.\r\n'.encode(encoding))
    assert "30 characters" in scrubjay("settings", "set", key, "--file", "text.md").stdout
    assert json.loads(scrubjay("settings", "show", key).stdout) == '"Arr", said Zoë.\n\n// Be brief.'
    assert scrubjay("settings", "check").output == "The settings are valid.\n"


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("admins @maya", "needs a user id, not the name @maya"),
        ("servers.1.admins @maya", "needs a user id, not the name @maya"),
        ('servers.1 {"admins":["@maya"]}', "needs a user id"),
        ("ignoreChannels 1", "Did you mean deny.channels?"),
        ("servers.1.modle x", "Did you mean servers.1.model?"),
    ],
)
def test_what_could_never_take_effect_is_not_saved(scrubjay, tmp_path, words, cause):
    assert cause in scrubjay("settings", "set", *words.split(), exits=1).stderr
    assert not (tmp_path / "workspace/settings.json").exists()
