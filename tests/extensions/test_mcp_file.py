import json

import pytest

from scrubjay.tools.extensions.added import Allow
from scrubjay.tools.extensions.mcp_file import load_servers

URL = "https://mcp.example.com/mcp"
SHOP = f'"shop": {{"url": "{URL}"}}'


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8", **variables):
        text = text if isinstance(text, str) else json.dumps({"mcpServers": text})
        (tmp_path / "mcp.json").write_bytes(text.encode(encoding))
        return load_servers(str(tmp_path / "mcp.json"), variables)

    return read


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        f'{{\r\n// Ours\r\n"mcpServers": {{{SHOP},}}, /* all */\r\n}}',
        f'{{"servers": {{{SHOP}}}, "inputs": []}}',
        f'{{"mcp": {{"servers": {{{SHOP}}}}}}}',
        f'{{{SHOP}, "old": {{"command": "x", "disabled": true}}}}',
        SHOP,
        f'```json\n{{"mcpServers": {{{SHOP}}}}}\n```\n',
        f"```\n{SHOP}\n```",
    ],
)
def test_reads_the_forms_that_people_copy(read, text, encoding):
    [server], problems = read(text, encoding)
    assert (server.name, server.entry.url, problems) == ("shop", URL, [])


def test_fills_in_variables(read):
    args = ["${AA}", "${B:-b}", "${env:AA}/${AA:-x}", "${input:my-pat}", "$AA", "cost: $5", 8080]
    [server], _ = read({"a": {"command": "x", "args": args}}, AA="${B}", MY_PAT="pat")
    assert server.entry.args == ["${B}", "b", "${B}/${B}", "pat", "${B}", "cost: $5", "8080"]


def test_reads_an_escaped_emoji(read):
    [server], _ = read({"a": {"command": "x", "args": ["🐦"]}})
    assert server.entry.args == ["🐦"]


def test_drops_the_spaces_that_copying_brings(read):
    entry = {"url": URL, "headers": {"Authorization ": "Bearer\xa0t"}, "autoApprove": [" stock "]}
    [server, program], _ = read({"a": entry, "b": {"command": " uvx ", "args": ["x"]}})
    assert program.entry.command == "uvx"
    assert (server.entry.headers, server.entry.auto_approve) == ({"Authorization": "Bearer t"}, ["stock"])


def test_reads_a_restriction(read):
    [server], _ = read({"a": {"url": URL, "allow": {"users": 123456789012345678, "channels": ["C1"]}}})
    assert server.allow == Allow(channels=frozenset({"C1"}), users=frozenset({"123456789012345678"}))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"alow": {"users": ["U1"]}}, "alow"),
        ({"users": ["U1"]}, "users"),
        ({"allow": {"user": ["U1"]}}, "allow.user"),
        ({"allow": ["U1"]}, "allow"),
        ({"allow": None}, "allow"),
        ({"allow": {"channels": ["#general"]}}, "allow.channels"),
        ({"approver": "admins"}, "approver"),
        ({"approvers": "admin"}, "approvers"),
        ({"autoApprove": True}, "autoApprove"),
        ({"disabledTools": ["order"]}, "disabledTools"),
        ({"disabled": "true"}, "disabled"),
        ({"headers": {"Authorization": "${SHOP_TOKEN}"}}, "SHOP_TOKEN is not set"),
        ({"headers": "hidden"}, "headers"),
        ({"headers": {"Authorization": "hidden\nmore"}}, "HTTP does not allow"),
        ({"headers": {"Authorization": "\u201chidden\u201d"}}, "HTTP does not allow"),
        ({"timeout": None}, "a number of seconds"),
    ],
)
def test_a_doubtful_server_is_off_and_named(read, change, words):
    servers, [problem] = read({"shop": {"url": URL} | change, "other": {"url": URL}})
    assert [server.name for server in servers] == ["other"]
    assert "shop" in problem and words in problem and "hidden" not in problem


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (f'{{"mcpServers": {{{SHOP}}}, "allow": {{"users": ["U1"]}}}}', "outside"),
        (f'{{"mcpServers": {{{SHOP}, "allow": {{"users": ["U1"]}}}}}}', "outside"),
        (f'"a": {{"url": "{URL}", "allow": {{"users": ["U1"]}}, "allow": {{}}}}', "twice"),
        (f"{{\n{SHOP}\n{SHOP}}}", "line 3"),
        (f'{{"url": "{URL}"}}', "must name its server"),
        ("\n{'shop': {}}", "line 2, column 2: use straight double quotes"),
        ('{"a": {"command": "\\udc00"}}', "not valid JSON"),
        ("[]", "one object"),
    ],
)
def test_a_doubtful_file_turns_every_server_off(read, text, words):
    servers, [problem] = read(text)
    assert not servers and words in problem
