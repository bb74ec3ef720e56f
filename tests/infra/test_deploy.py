import json
import os
import re
import sys
import zipfile
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest
from dotenv import dotenv_values

from infra.deploy import main
from scrubjay.tools.extensions.mcp_file import load_servers
from tests.extensions.servers import mcp_env

pytestmark = pytest.mark.slow

RECORDER = Path(__file__).with_name("recorder.py").read_text()
INFRA = Path(__file__).parents[2] / "infra"
DISCORD = {"DISCORD_APP_ID": "123", "DISCORD_PUBLIC_KEY": "ab" * 32, "DISCORD_TOKEN": "hidden-discord"}
SLACK = {"SLACK_BOT_TOKEN": "hidden-slack", "SLACK_SIGNING_SECRET": "hidden-signing"}
SETTINGS = {
    "GOOGLE_CLOUD_PROJECT": "example-project",
    "LETTA_AGENT_ID": "agent-1",
    "LETTA_API_KEY": "hidden-letta",
    **DISCORD,
    **SLACK,
}


@pytest.fixture
def env_file(checkout):
    return checkout / ".env"


@pytest.fixture
def write(env_file):
    def write(**changes):
        values = {**SETTINGS, **changes}
        env_file.write_text(
            "".join(f"{name}={value}\n" for name, value in values.items() if value is not None)
        )

    write()
    return write


@pytest.fixture
def deploy(checkout, write, tmp_path, monkeypatch, capfd):
    terraform, calls = tmp_path / "terraform", tmp_path / "calls.jsonl"
    terraform.write_text(f"#!{sys.executable} -IS\n{RECORDER}")
    terraform.chmod(0o755)
    # `python -m` looks in the current folder first.
    (checkout / "scrubjay.py").write_text(RECORDER)
    monkeypatch.chdir(checkout)

    def deploy(*arguments, **exported):
        calls.write_text("")
        with mock.patch.dict(
            os.environ, {"PATH": str(tmp_path), "CALLS": str(calls), **exported}, clear=True
        ):
            status = main(list(arguments))
        made = {call["command"]: call for call in map(json.loads, calls.read_text().splitlines())}
        passed = made["init"]["env"] if made else {}
        variables = {name[7:]: value for name, value in passed.items() if name.startswith("TF_VAR_")}
        out, err = capfd.readouterr()
        return SimpleNamespace(status=status, calls=made, variables=variables, out=out, err=err)

    return deploy


def test_builds_applies_registers_and_prints_the_urls(deploy, checkout):
    run = deploy()

    assert run.status == 0
    assert list(run.calls) == ["init", "apply", "output", "register"]
    assert run.calls["apply"]["argv"][0] == f"-chdir={checkout / 'infra'}"
    assert "main.py" in zipfile.ZipFile(checkout / "infra" / run.variables["archive"]).namelist()
    assert (run.variables["project"], run.variables["region"]) == ("example-project", "us-central1")
    assert run.calls["register"]["env"]["DISCORD_TOKEN"] == "hidden-discord"
    assert "Interactions Endpoint URL:\n  https://discord.example.com\n" in run.out
    assert "slash command:\n  https://slack.example.com\n" in run.out
    assert "SCRUBJAY_WORKSPACE=gs://example/workspace" in run.out


def test_passes_exactly_the_variables_that_terraform_declares(deploy, write):
    write(
        SCRUBJAY_ALERT_EMAIL="operator@example.com",
        SCRUBJAY_MAX_WORKERS=5,
        SCRUBJAY_SCHEDULE="0  * * * *",
        SCRUBJAY_WARM_WEBHOOKS=1,
    )
    run = deploy()

    assert set(run.variables) == set(re.findall(r'variable "(\w+)"', (INFRA / "variables.tf").read_text()))
    assert run.variables["schedule"] == "0 * * * *"


def test_tokens_travel_only_in_the_ephemeral_variable(deploy, write):
    write(SCRUBJAY_KEY="hidden-key")
    run = deploy()

    assert {name for name, value in run.variables.items() if "hidden" in value} == {"secrets", "key"}
    assert run.variables["key"] == "hidden-key"
    assert "hidden" not in run.out + run.err + str([call["argv"] for call in run.calls.values()])
    assert re.search(r'variable "secrets" {[^}]*ephemeral += true', (INFRA / "variables.tf").read_text())


def test_terraform_has_only_the_outputs_that_its_tests_search_for_secrets():
    source = "".join(path.read_text() for path in INFRA.glob("*.tf"))
    assert sorted(re.findall(r'^output "(\w+)"', source, re.MULTILINE)) == ["environment", "webhooks"]


def test_a_secret_that_looks_like_a_template_stays_text(deploy, write):
    write(LETTA_API_KEY="a${HOME}b%{if}c$${d}")
    passed = deploy().variables["secrets"]

    assert json.loads(passed)["LETTA_API_KEY"] == "a${HOME}b%{if}c$${d}"
    assert not re.search(r"[$%]{", passed)


def test_each_project_has_a_private_state_of_its_own(deploy):
    apply = deploy("--project", "second-project").calls["apply"]
    assert (apply["env"]["TF_WORKSPACE"], apply["umask"]) == ("second-project", 0o077)


def test_a_second_deploy_repeats_the_first_with_no_flags(deploy, write, env_file):
    write(GOOGLE_CLOUD_PROJECT=None, SCRUBJAY_KEY="")
    first = deploy("--project", "other-project", "--region", "europe-west1")

    assert deploy().variables == first.variables
    assert dotenv_values(env_file)["SCRUBJAY_KEY"] == first.variables["key"]
    assert len(first.variables["key"]) == 64
    assert env_file.stat().st_mode & 0o777 == 0o600


def test_editing_a_secret_changes_its_fingerprint_alone(deploy, write):
    write(SCRUBJAY_KEY="same")
    before = json.loads(deploy().variables["fingerprints"])
    write(SCRUBJAY_KEY="same", SLACK_BOT_TOKEN="hidden-new")
    after = json.loads(deploy().variables["fingerprints"])

    assert [name for name in before if before[name] != after[name]] == ["SLACK_BOT_TOKEN"]
    assert all(0 < number < 2**31 for number in after.values())


def test_the_environment_wins_over_the_file_and_says_so(deploy):
    run = deploy(SLACK_BOT_TOKEN="hidden-exported", LETTA_API_KEY="")

    secrets = json.loads(run.variables["secrets"])
    assert (secrets["SLACK_BOT_TOKEN"], secrets["LETTA_API_KEY"]) == ("hidden-exported", "hidden-letta")
    assert "Using SLACK_BOT_TOKEN from the environment" in run.out


def test_works_with_no_file_and_writes_no_exported_secret_down(deploy, env_file):
    env_file.unlink()
    assert deploy(**SETTINGS, SCRUBJAY_KEY="hidden-key").status == 0
    assert "hidden" not in env_file.read_text()


def test_a_file_saved_on_windows_reads_the_same_before_and_after_a_key_is_added(deploy, env_file):
    lines = ["SCRUBJAY_KEY=", *(f'export {name} = "{value} " ' for name, value in SETTINGS.items())]
    env_file.write_bytes("\r\n\r\n".join(lines).encode("utf-8-sig"))
    first = deploy()

    assert json.loads(first.variables["secrets"]) == {
        name: value for name, value in SETTINGS.items() if "hidden" in value
    }
    assert deploy().variables == first.variables


def test_a_file_in_another_encoding_is_refused(deploy, env_file):
    env_file.write_text(env_file.read_text(), encoding="utf-16")
    assert "is not UTF-8" in deploy().err


def test_names_in_lower_case_keep_their_platform_and_key(deploy, write, env_file):
    write(SCRUBJAY_KEY="hidden-key")
    first = deploy()
    env_file.write_text(env_file.read_text().lower())
    assert deploy().variables == first.variables


def test_a_line_that_cannot_be_read_stops_the_deploy(deploy, env_file):
    env_file.write_text(f"SCRUBJAY_KEY: hidden-key\n{env_file.read_text()}")
    run = deploy()

    assert (run.status, run.calls) == (1, {})
    assert "Line 1 of .env is not NAME=value" in run.err


@pytest.mark.parametrize("embeddings", ["local", "off"])
def test_settings_for_a_laptop_stay_on_it(deploy, write, embeddings):
    mine = {"SCRUBJAY_WORKSPACE": "./mine", "SCRUBJAY_QUEUE": "mine", "SCRUBJAY_EMBED_MODEL": embeddings}
    write(**mine, SLACK_API_BASE="http://127.0.0.1/mine", PORT=1)
    assert sorted(json.loads(deploy().variables["settings"])) == [
        "DISCORD_APP_ID",
        "DISCORD_PUBLIC_KEY",
        "LETTA_AGENT_ID",
    ]


@pytest.mark.parametrize(
    ("left_out", "kept", "registers"), [(DISCORD, "slack", False), (SLACK, "discord", True)]
)
def test_either_platform_may_be_left_out(deploy, write, left_out, kept, registers):
    write(**dict.fromkeys(left_out, ""))
    run = deploy()

    assert re.findall(r"https://(\w+)\.example\.com", run.out) == [kept]
    assert ("register" in run.calls) is registers


def test_a_letta_server_of_ones_own_needs_no_key(deploy, write):
    write(LETTA_BASE_URL="wss://letta.example.com", LETTA_API_KEY=None)
    assert json.loads(deploy().variables["settings"])["LETTA_BASE_URL"] == "wss://letta.example.com"


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"GOOGLE_CLOUD_PROJECT": None}, "No project is set"),
        ({"GOOGLE_CLOUD_PROJECT": "My Project"}, "not its name or number"),
        ({"GOOGLE_CLOUD_PROJECT": "123456789012"}, "not its name or number"),
        ({"GOOGLE_CLOUD_REGION": "us-central1-a"}, "GOOGLE_CLOUD_REGION is malformed"),
        ({"LETTA_AGENT_ID": None}, "LETTA_AGENT_ID is missing"),
        ({"LETTA_API_KEY": None}, "LETTA_API_KEY is missing"),
        ({"LETTA_AGENT_ID": None, "LETTA_API_KEY": None}, "choose cloud or own"),
        ({"DISCORD_TOKEN": None}, "DISCORD_TOKEN is missing"),
        ({"SLACK_SIGNING_SECRET": ""}, "SLACK_SIGNING_SECRET is missing"),
        (dict.fromkeys(DISCORD | SLACK), "Neither Discord nor Slack"),
        ({"DISCORD_PUBLIC_KEY": "hidden"}, "DISCORD_PUBLIC_KEY is malformed"),
        ({"LETTA_BASE_URL": "http://[::1"}, "LETTA_BASE_URL is malformed"),
        ({"LETTA_BASE_URL": "https://me:hidden@letta.example.com"}, "put the key in LETTA_API_KEY"),
        *(
            ({"LETTA_BASE_URL": f"ws://{host}:4500"}, "Google Cloud cannot reach")
            for host in [
                "LocalHost",
                "localhost.",
                "127.0.0.2",
                "[::1]",
                "0.0.0.0",
                "192.168.1.5",
                "mac.local",
            ]
        ),
    ],
)
def test_a_bad_setting_is_refused_before_anything_changes(deploy, write, env_file, changes, message):
    write(**changes)
    before = env_file.read_bytes()
    run = deploy()

    assert (run.status, run.calls, env_file.read_bytes()) == (1, {}, before)
    assert message in run.err
    assert "hidden" not in run.err


def test_says_where_to_get_terraform(deploy, checkout):
    run = deploy(PATH=str(checkout))
    assert run.status == 1
    assert "Terraform is not installed" in run.err


def test_a_failed_apply_stops_the_deploy_and_keeps_the_key(deploy):
    failed = deploy(FAIL="apply")

    assert (failed.status, list(failed.calls)) == (1, ["init", "apply"])
    assert re.search(r"apply went wrong.*`make deploy` again", failed.err, re.DOTALL)
    assert deploy().variables["key"] == failed.variables["key"]


def test_a_failed_registration_still_prints_the_urls(deploy):
    run = deploy(FAIL="register")

    assert run.status == 1
    assert "https://discord.example.com" in run.out
    assert "run `scrubjay register`" in run.err


def test_destroying_leaves_the_question_to_terraform_and_needs_no_token(deploy, env_file):
    env_file.write_text("GOOGLE_CLOUD_PROJECT=example-project\n")
    run = deploy("--destroy")

    assert (run.status, list(run.calls)) == (0, ["init", "destroy"])
    assert run.calls["destroy"]["argv"][1:] == ["destroy"]


def test_carries_added_tools_and_keeps_their_secrets_out_of_the_archive(deploy, write, checkout):
    (checkout / "mine.py").write_text("import os, httpx\nKEY = os.environ['SHOP_LOGIN']  # Not SHELL_ONLY")
    (checkout / "requirements-tools.txt").write_text("httpx\nmcp-server-time>=1\n")
    mcp_env(
        checkout,
        named={"url": "https://a.example/mcp", "headers": {"Authorization": "Bearer ${A_TOKEN}"}},
        literal={"url": "https://b.example/mcp?apiKey=hidden-b", "headers": {"X-Id": "hidden-id"}},
        time={"command": "python", "args": ["-m", "mcp_server_time", "--token", "hidden-c"], "trusted": True},
        off={"command": "npx", "env": {"KEY": "hidden-off"}, "disabled": True},
    )
    speech = {"SCRUBJAY_TRANSCRIBE_URL": "https://speech.example/v1", "SCRUBJAY_TRANSCRIBE_KEY": "hidden-d"}
    write(SCRUBJAY_TOOLS="mine.py", SHOP_LOGIN="hidden-login", A_TOKEN="hidden-a", UNUSED="hidden", **speech)
    run = deploy(SHELL_ONLY="hidden")

    settings, secrets = json.loads(run.variables["settings"]), json.loads(run.variables["secrets"])
    archive = checkout / "build/source.zip"
    assert b"hidden" not in archive.read_bytes() and "hidden" not in run.out + str(settings)
    assert {"SHOP_LOGIN", "SCRUBJAY_TRANSCRIBE_KEY"} <= set(secrets) and "hidden" not in secrets.values()
    assert all(f'"{name}"' in (INFRA / "variables.tf").read_text() for name in settings)
    zipfile.ZipFile(archive).extractall(cloud := checkout / "cloud")
    assert (cloud / settings["SCRUBJAY_TOOLS"]).read_text() == (checkout / "mine.py").read_text()
    assert "mcp-server-time" in (cloud / "requirements.txt").read_text()
    there, problems = load_servers(str(cloud / settings["SCRUBJAY_MCP"]), secrets)
    here, _ = load_servers("", {"A_TOKEN": "hidden-a"})
    assert [each.entry for each in there] == [each.entry for each in here] and not problems


def test_refuses_added_tools_that_the_function_cannot_run(deploy, write, checkout):
    (checkout / "mine.py").write_text("import my_helpers")
    mcp_env(
        checkout,
        node={"command": "npx", "args": ["-y", "a-server"]},
        unlisted={"command": "python", "args": ["-m", "mcp_server_time"]},
        near={"url": "http://localhost:3000/mcp"},
        unset={"url": "https://a.example/${MISSING}"},
    )
    write(SCRUBJAY_TOOLS="mine.py")
    run = deploy()

    assert (run.status, run.calls) == (1, {})
    assert all(word in run.err for word in ("my_helpers", "node", "unlisted", "near", "MISSING"))
