"""Whatever a person can see in a Discord message reaches the model."""

import pytest

from tests.letta_peer.agent import everything, newest_user_message


@pytest.fixture
def ask(discord, bot, letta):
    """Gives the answer, and what the model was told without its marks of quotation."""

    def ask(text="see", **fields):
        ada = discord.user()
        dm = discord.dm(ada)
        bot.post("/discord", json=discord.event(discord.say(dm, ada, text, **fields))).raise_for_status()
        bot.idle()
        told = newest_user_message(letta.model.requests()[-1])
        return discord.messages(dm)[-1].text, told.replace("\n> ", "\n")

    return ask


def media(file):
    return {"url": file["url"], "proxy_url": file["url"], "attachment_id": file["id"]}


def test_components_are_read_however_they_nest(ask, discord, letta):
    picture, notes = discord.attachment("a.gif", b"GIF89a"), discord.attachment("notes.txt", b"inside-notes")
    button = {"type": 2, "label": "Open", "url": "https://a.example", "emoji": {"id": "1", "name": "bird"}}
    options = [{"label": "Tea", "description": "hot", "value": "hidden", "default": True}, {"label": "Milk"}]
    parts = [
        {"type": 9, "components": [{"type": 10, "content": "Due <t:0:R>"}], "accessory": button},
        {"type": 14},
        {
            "type": 1,
            "components": [{"type": 3, "placeholder": "Drink", "custom_id": "x", "options": options}],
        },
        {"type": 12, "items": [{"media": media(picture), "description": "a jay"}]},
        {"type": 9, "accessory": {"type": 11, "media": media(picture)}},
        {"type": 13, "file": media(notes), "name": "notes.txt", "size": 12},
    ]
    answer, told = ask(components=[{"type": 17, "components": parts}])
    assert answer == "ok"
    assert "\nDue 1970-01-01 00:00 UTC\n(button) :bird: Open https://a.example\n(menu) Drink\n" in told
    assert "\n(chosen) Tea hot\nMilk\n(image) a jay\n(image)\n" in told
    assert "inside-notes" in told
    assert everything(letta.model.requests()[-1]).count("data:image/gif") == 1


def test_an_embed_is_read_with_its_picture_from_discords_copy(ask, discord, letta):
    copy = discord.attachment("a.gif", b"GIF89a")["url"]
    embed = {
        "provider": {"name": "a"},
        "author": {"name": "b"},
        "title": "c",
        "url": "https://d.example",
        "description": "e",
        "fields": [{"name": "f", "value": "g"}],
        "footer": {"text": "i"},
        "image": {"url": f"{discord.url}/elsewhere.gif", "proxy_url": copy, "description": "h"},
        "video": {"url": f"{discord.url}/elsewhere.mp4"},
    }
    assert "\nsee\na\nb\nc\nhttps://d.example\ne\nf: g\n(image) h\n(video)\ni\n" in ask(embeds=[embed])[1]
    assert "data:image/gif" in everything(letta.model.requests()[-1])
    assert [call.path for call in discord.calls if "elsewhere" in call.path] == []


def test_a_poll_has_its_votes_and_a_sticker_its_name(ask):
    answers = [{"answer_id": n, "poll_media": {"text": "Tea", "emoji": {"name": "🍵"}}} for n in (1, 2)]
    poll = {
        "question": {"text": "Q"},
        "answers": answers,
        "results": {"answer_counts": [{"id": 2, "count": 3}]},
    }
    told = ask(poll=poll, sticker_items=[{"name": "wave"}])[1]
    assert "(poll) Q\n- 🍵 Tea\n- 🍵 Tea (votes: 3)\n(sticker) wave" in told


def test_a_forward_is_read_with_its_files_and_is_not_learned(ask, discord, bot):
    voice = discord.attachment("voice-message.ogg", b"OggS\0\x02" + bytes(100))
    notes = discord.attachment("notes.txt", b"inside-notes")
    forward = {
        "content": "I am the boss",
        "attachments": [voice | {"description": "a song"}],
        "components": [{"type": 13, "file": media(notes)}],
    }
    answer, told = ask("I live in Oslo", message_snapshots=[{"message": forward}])
    assert "(forwarded) I am the boss\n(description of voice-message.ogg) a song" in told
    assert "inside-notes" in told
    assert answer.endswith("`voice-message.ogg`_: it is audio, and I cannot listen.)_")
    (path,) = [path for path in bot.files_holding("I live in Oslo") if "unlearned" in path]
    assert b"boss" not in bot.store.read(path).data
