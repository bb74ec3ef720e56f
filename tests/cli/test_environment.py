import os

import pytest

from scrubjay.admin.cli.environment import ENV_FILE, read_environment, uses_embedded_letta
from scrubjay.core.errors import ConfigError


@pytest.fixture(autouse=True)
def empty_folder_and_environment(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "environ", {})


def read(data):
    ENV_FILE.write_bytes(data)
    return {name: value for name, value in read_environment().items() if not name.startswith("PYTEST")}


@pytest.mark.parametrize(
    "data",
    [
        b"PORT=81\nSCRUBJAY_KEY=a$b#c=\n",
        b"\xef\xbb\xbfPORT=81\r\n\r\nSCRUBJAY_KEY=a$b#c=",
        b"# mine\n  port = 81  # a note\nexport SCRUBJAY_KEY='a$b#c='\nLETTA_API_KEY=\n",
        b'PORT=80\rPORT="81"\rSCRUBJAY_KEY=a$b#c= \r',
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(data):
    assert read(data) == {"PORT": "81", "SCRUBJAY_KEY": "a$b#c="}


def test_the_shell_wins():
    os.environ["PORT"] = "82"
    assert read(b"PORT=81") == {"PORT": "82"}


@pytest.mark.parametrize("line", [b"LETTA_API_KEY: hunter2", b'LETTA_API_KEY="hunter2', b"set KEY=hunter2"])
def test_a_broken_line_is_named_and_not_quoted(line):
    with pytest.raises(ConfigError, match=r"Line 3 of \.env is not NAME=value") as raised:
        read(b"PORT=81\n\n" + line + b"\n")
    assert "hunter2" not in str(raised.value)


def test_another_encoding_is_named():
    with pytest.raises(ConfigError, match="not UTF-8"):
        read("PORT=81".encode("utf-16"))


def test_a_virtual_environment_called_env_is_no_settings_file():
    ENV_FILE.mkdir()
    assert read_environment() == os.environ


def test_any_letta_setting_turns_the_embedded_server_off():
    assert uses_embedded_letta({"LETTA_API_KEY": '""', "LETTA_CONTEXT_MESSAGE_COUNT": "5"})
    assert not uses_embedded_letta({"LETTA_AGENT_ID": "agent-1"})
