import json
import re

import pytest

from scrubjay.core.config import VARIABLES
from scrubjay.core.errors import ConfigError
from scrubjay.rules.settings import Settings, load_settings, parse_settings
from scrubjay.storage.folder import FolderStore
from tests.bot import ROOT

CLEAN = b'{"idleMinutes": 5, "showTools": true, "deny": {"users": ["U024BE7LH", "123456789012345678"]}}'


@pytest.mark.parametrize(
    "data",
    [
        b"\xef\xbb\xbf\r\n" + CLEAN.replace(b", ", b",\r\n"),
        CLEAN.decode().encode("utf-16"),
        b"// Ours, since http://example.com\r\n" + CLEAN.replace(b"]}}", b", /* two */],},} // end"),
        b'{"Idle_Minutes ": "5", "show-tools": "yes", "DENY": {"Users": [" u024be7lh", 123456789012345678]}}',
        b'{"idleMinutes": 5.0, "showTools": true, "deny": {"users": "U024BE7LH, 123456789012345678"}}',
        CLEAN.replace(b'"U024BE7LH"', b'"<@U024BE7LH|Ada L>"').replace(
            b'"123456789012345678"', b'"<@!123456789012345678>"'
        ),
    ],
)
def test_a_file_means_the_same_however_it_was_typed(data):
    settings, warnings = parse_settings(data)
    assert (settings.idle_minutes, settings.show_tools, warnings) == (5, True, [])
    assert settings.deny.users == ("U024BE7LH", "123456789012345678")


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b'{"admins": [1]\n "showTools": true}', "line 2, column 2: Missing a comma"),
        ('{"persona": "Caf\xe9\nowner"}'.encode(), "line 1, column 18: a text has a line break inside"),
        (b'{"persona": "a\tb"}', "a tab inside"),
        (b'{"persona": "C:\\docs"}', "single backslash"),
        ("{\u201cadmins\u201d: []}".encode(), "straight double quotes"),
        (b"{\n# ours\n}", "start a comment with //"),
        (b"```json\n{}\n```", "remove the lines of ```"),
        ("{\xa0}".encode(), "invisible character"),
        (b"[" * 100_000, "not valid JSON"),
        (b'{"ignoreChannels": [1]}', "Did you mean deny.channels"),
        (b'{"exclude_channels": [1]}', "Did you mean deny.channels"),
        (b'{"blacklist": [1]}', "Did you mean deny.channels"),
        (b'{"bannedUserIds": [1]}', "Did you mean deny.users"),
        (b'{"guildWhitelist": [1]}', "Did you mean allow.servers"),
        (b'{"servers": {"1": {"ignoredChannels": [1]}}}', "Did you mean deny.channels"),
        (b'{"servers": {"1": {"deny": {}}}}', "Move it to the top"),
        (b'{"servers": {"1": {"tokenBudget": 5}}}', "Did you mean servers.1.dailyTokenBudget"),
        (b'{"tokensPerUser": 5}', "Did you mean dailyTokensPerUser"),
        (b'{"servers": {"t024be7ld": {}, "T024BE7LD": {}}}', "servers.T024BE7LD twice"),
        (b'{"servers": {"1": {"learning": "maybe"}}}', "servers.1.learning"),
        (b"[]", "one JSON object"),
        (b'{"profile": {"name": "Caf\xe9"}}', "UTF-8"),
        (b'{"deny": {"users": [1]}, "deny": {}}', "'deny' twice"),
        (b'{"allowDms": false, "allow_dms": true}', "allowDms twice"),
        (b'{"deny": {"user": [1]}}', "Did you mean deny.users"),
        (b'{"deny": [1]}', "deny: Input should be a valid object"),
        (b'{"deny": {"users": [1.2345678901234568e17]}}', "deny.users: an id has lost digits"),
        (b'{"retentionDays": true}', "retentionDays: give a number"),
        (b'{"retentionDays": 0}', "retentionDays: .* greater than 0"),
        (b'{"idleMinutes": NaN}', "idleMinutes: Input should be a finite number"),
    ],
)
def test_a_file_that_could_be_misread_is_refused_with_its_cause(tmp_path, data, cause):
    (tmp_path / "settings.json").write_bytes(data)
    with pytest.raises(ConfigError, match=cause):
        load_settings(FolderStore(tmp_path)).require_valid()


@pytest.mark.parametrize(
    "key", ["ignoreBots", "banner", "enabled", "comment", "$schema", "teamName", "includeUsers", "servers"]
)
def test_a_key_that_is_no_access_list_does_not_stop_the_bot(key):
    assert len(parse_settings(json.dumps({key: True}).encode())[1]) == 1


def test_a_harmless_unknown_key_is_only_a_warning():
    settings, [warning] = parse_settings(b'{"showTool": true}')
    assert settings == Settings()
    assert "Did you mean showTools?" in warning


def test_a_servers_model_profile_wins_and_its_letter_case_is_forgiven():
    settings, _ = parse_settings(b'{"modelProfile": "Small", "servers": {"1": {"modelProfile": " AUTO"}}}')
    assert [settings.of(server).model_profile for server in ("1", "2", None)] == ["auto", "small", "small"]
    assert Settings().of("1").model_profile == "auto"
    with pytest.raises(ConfigError, match="modelProfile: Input should be 'auto', 'small' or 'capable'"):
        parse_settings(b'{"modelProfile": "tiny"}')


def test_the_table_has_every_variable_and_the_example_has_no_other():
    sources = [ROOT / "lib/scrubjay/core/config.py", *(ROOT / "infra").glob("*.py")]
    sources.append(ROOT / "lib/scrubjay/admin/local/model_choice.py")
    read = {name for path in sources for name in re.findall(r'"([A-Z]+_[A-Z_]+)"', path.read_text())}
    example = set(re.findall(r"^#? ?([A-Z_]+)=", (ROOT / ".env.example").read_text(), re.MULTILINE))
    assert "LETTA_AGENT_ID" in read & example
    read -= {name for variable in VARIABLES.values() for name in variable.other_names}
    read.remove("LETTA_OLLAMA_CONTEXT_LENGTH")  # Set for the embedded server, and never read.
    assert {name for name in read | example if not name.startswith("TF_")} - set(VARIABLES) == set()
