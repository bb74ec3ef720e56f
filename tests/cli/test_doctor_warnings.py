"""What works, but not as its operator thinks."""

import re
from pathlib import Path

import pytest

from tests.bot import ROOT, Bot
from tests.cli.setting_up import ENV


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("SLACK_TOKEN=xoxb-hidden", "SLACK_TOKEN, on line 1, .* Did you mean SLACK_BOT_TOKEN"),
        ("# Mine\n\nSCRUBJAY_WORKSPCE=hidden", "on line 3, .* Did you mean SCRUBJAY_WORKSPACE"),
        ("SCRUBYAY_KEY=hidden", "Did you mean SCRUBJAY_KEY"),
        ("GOOGLE_API_KEY=hidden", "Did you mean GEMINI_API_KEY"),
        ("DISCORD_GUILD=hidden", "DISCORD_GUILD, on line 1, means nothing"),
        ("PORT=81\n\nport=82", "PORT is set on lines 1 and 3. Only the last counts:"),
        ("DISCORD_TOKEN=hidden\nDISCORD_TOKEN=", "lines 1 and 2. Only the last counts, which is empty"),
        ("xoxb-hidden", "Line 1 sets nothing"),
        ("STORAGE_EMULATOR_HOST=hidden", "export it in the shell"),
    ],
)
def test_a_line_that_does_not_do_what_it_seems_to_is_named(doctor, letta, text, words):
    ENV.write_text(text)
    found = doctor(letta.env, "--no-model")[".env"]
    assert re.match(f"warn .*{words}", found) and "hidden" not in found.lower()


def test_the_example_and_the_variables_of_added_tools_get_no_warning(doctor, letta):
    ENV.write_text((ROOT / ".env.example").read_text() + "SHOP_TOKEN=a\nSLACK_TEAM_ID=b\n")
    Path("mcp.json").write_text('{"a": {"command": "x", "args": ["${SLACK_TEAM_ID}"], "disabled": true}}')
    assert doctor(letta.env, "--no-model")[".env"] == "ok No name is misspelt or set twice."


def test_a_public_discord_bot_that_allows_everyone_is_warned_of(scrubjay, doctor, env, discord):
    scrubjay("register", env=env)
    discord.interactions_url = "https://bot.example/discord"
    assert doctor(env, "--no-model")["discord access"].startswith("ok Public Bot is off")
    discord.is_public = True
    printed = scrubjay("doctor", "--no-model", env=env).stdout
    assert re.search("warn  discord access .*strangers can add the bot", printed)
    assert printed.endswith("Read the warnings: discord access.\n")
    Bot(None, env).configure(allow={"servers": ["123456789012345678"]})
    assert doctor(env, "--no-model")["discord access"].startswith("ok Anyone can add")
