"""One bad byte in a UTF-8 file costs one character, whichever way the file reaches the model."""

import pytest

from tests.cli.commands import scrubjay  # noqa: F401
from tests.letta_peer.agent import everything

BEFORE, AFTER = "Die Gebühr für Köln beträgt 5 €.", "Grüße, 商品"


@pytest.mark.parametrize("route", ["attachment", "knowledge", "memory.md"])
def test_the_rest_is_read_as_it_was_written(on_discord, bot, letta, scrubjay, tmp_path, route):  # noqa: F811
    data, asking = BEFORE.encode() + b"\xff" + AFTER.encode(), "Was ist die Gebühr für Köln?"
    where = on_discord.channel(), on_discord.user()
    question = on_discord.question(*where, asking)
    if route == "attachment":
        question = on_discord.file_question(*where, asking, "fees.txt", data, "text/plain")
    elif route == "knowledge":
        (tmp_path / "fees.md").write_bytes(data)
        scrubjay("knowledge", "add", "fees.md", "--server", on_discord.server, env=bot.env)
    else:
        bot.store.write("memory.md", data)
    on_discord.send(bot, question)
    bot.idle()
    assert f"{BEFORE}\N{REPLACEMENT CHARACTER}{AFTER}" in everything(letta.model.requests()[-1])
