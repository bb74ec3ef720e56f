"""What is said aloud to the bot is treated as if it had been typed."""

import pytest

from scrubjay.admin.local.model_choice import transcriber_of
from scrubjay.core.config import read_config
from scrubjay.memory.history.transcription import model_of
from scrubjay.turn import turn
from tests.learning.people import Community
from tests.letta_peer.agent import call, everything, finds, judges, newest_user_message, returned, script
from tests.processes import wait_until
from tests.standins.transcriber import Transcriber, recording

SAID = "I keep bees in Oslo."
VOICE = 1 << 13


@pytest.fixture
def speech():
    with Transcriber() as service:
        yield service
    assert service.violations == []


@pytest.fixture
def bot(start, speech):
    return start(**speech.env)


def clip(chat, words=SAID):
    if chat.name == "discord":
        return chat.service.attachment("voice-message.ogg", recording(words), "audio/ogg")
    return chat.service.file("audio_message.mp4", recording(words, "m4a"), "video/mp4", subtype="slack_audio")


def deliver(chat, bot, message):
    if chat.name == "discord":
        bot.post("/discord", json=chat.service.event(message)).raise_for_status()
    for envelope in chat.service.events(message) if chat.name == "slack" else ():
        chat.service.deliver(f"{bot.url}/slack", envelope)
    return message


def speak(chat, bot, channel, user, words=SAID, text="", wait=True, **fields):
    file = clip(chat, words)
    if chat.name == "discord":
        fields |= {"attachments": [file], "flags": VOICE}
    else:
        fields |= {"files": [file], "subtype": "file_share"}
    message = deliver(chat, bot, chat.say(channel, user, text, **fields))
    if wait:
        bot.idle()
    return message


def logged(chat, bot, channel):
    return [line["text"] for line in bot.lines(chat.folder(channel)) if not line["isBot"]]


def unlearned(bot, text):
    return [path for path in bot.files_holding(text) if "unlearned" in path]


def test_a_voice_message_is_answered_logged_found_and_learned(chat, bot, letta, speech):
    here = Community(chat, bot, letta)
    dm = chat.dm(here.ada)
    letta.model.teach(SAID, message=finds(SAID), new=judges("unrelated"))
    speak(chat, bot, dm, here.ada)
    assert f"\n> {SAID}\n" in newest_user_message(letta.model.requests()[-1])
    assert chat.public_texts(dm)[-1] == "ok"
    # The next turn meets the platform's copy, which has no text, and must not take that for an edit.
    speak(chat, bot, dm, here.ada, "Hello?")
    assert logged(chat, bot, dm) == [SAID, "Hello?"]
    assert bot.store.list(".state/revisions") == []
    bot.pass_time(61)
    assert (here.texts(), len(speech.calls)) == ([SAID], 2)


def test_an_uploaded_recording_is_heard_but_is_nobodys_own_words(chat, bot, letta):
    asked = chat.file_question(chat.channel(), chat.user(), "sum up", "a.ogg", recording(SAID), "audio/ogg")
    chat.send(bot, asked)
    bot.idle()
    assert SAID in everything(letta.model.requests()[-1])
    assert (asked.texts, logged(chat, bot, asked.channel), unlearned(bot, SAID)) == (["ok"], ["sum up"], [])


def test_a_clip_with_a_question_is_later_found_from_elsewhere(on_slack, slack, bot, letta, speech):
    asked = on_slack.ask(bot, slack.channel(), slack.user(), "sum up", files=[clip(on_slack)])
    assert (asked.texts, logged(on_slack, bot, asked.channel)) == (["ok"], [f"(spoken) {SAID}\nsum up"])
    on_slack.ask(bot, asked.channel, slack.user(), "hello")
    on_slack.ask(bot, slack.channel(), slack.user(), script(call("search_history", query="bees")))
    assert SAID in str(returned(letta.model.requests()[-1]))
    assert len(speech.calls) == 1


def test_a_voice_message_that_only_the_sweep_finds_is_logged_with_its_words(on_discord, discord, bot):
    on_discord.ask(bot, dm := discord.dm(ada := discord.user()), ada, "hello")
    bot.run_schedule()
    discord.say(dm, ada, "", attachments=[clip(on_discord)], flags=VOICE)
    bot.run_schedule()
    assert (on_discord.public_texts(dm)[-1], logged(on_discord, bot, dm)) == ("ok", ["hello", SAID])


def test_a_private_recording_stays_private(on_discord, bot, letta):
    channel = on_discord.channel()
    on_discord.ask(bot, channel, on_discord.user(), "look", private=True, file=clip(on_discord))
    assert SAID in everything(letta.model.requests()[-1])
    assert [path for path in bot.files_holding(SAID) if on_discord.folder(channel) in path] == []


def test_a_turn_that_is_run_again_hears_nothing_again(chat, bot, speech, monkeypatch):
    faults, commit = [OSError("The disk failed.")], turn.commit

    def failing_once(current):
        if faults:
            raise faults.pop()
        commit(current)

    monkeypatch.setattr(turn, "commit", failing_once)
    dm = chat.dm(ada := chat.user())
    speak(chat, bot, dm, ada, wait=False)
    wait_until(lambda: not faults)
    bot.pass_time(30)
    assert (chat.public_texts(dm)[-1], logged(chat, bot, dm), len(speech.calls)) == ("ok", [SAID], 1)


def test_one_that_waits_for_its_turn_is_logged_with_its_words(chat, bot, speech):
    dm = chat.dm(ada := chat.user())
    with speech.lock:
        speak(chat, bot, dm, ada, "one", wait=False)
        wait_until(lambda: bot.store.list(".state/inbox"))
        speak(chat, bot, dm, ada, "two", wait=False)
        wait_until(lambda: len(bot.store.list(".state/inbox")) == 2)
    bot.pass_time(30)
    assert logged(chat, bot, dm) == ["one", "two"]


@pytest.mark.parametrize("is_early", [False, True])
def test_an_edit_does_not_replace_the_words(on_slack, slack, bot, letta, speech, is_early):
    here = Community(on_slack, bot, letta)
    letta.model.teach(SAID, message=finds(SAID), new=judges("unrelated"))

    def edit():
        slack.deliver(f"{bot.url}/slack", slack.edit(message, "Listen!"))
        wait_until(lambda: bot.store.list(".state/revisions"))

    on_slack.ask(bot, dm := slack.im(here.ada), here.ada, "hello")
    with speech.lock:
        message = speak(on_slack, bot, dm, here.ada, wait=False)
        if is_early:
            edit()
    bot.idle()
    if not is_early:
        edit()
    bot.pass_time(61)
    assert here.texts() == [SAID]


def test_a_clip_in_the_bots_thread_needs_no_mention(on_slack, slack, bot):
    asked = on_slack.ask(bot, slack.channel(), slack.user(), "hello")
    speak(on_slack, bot, asked.channel, asked.user, thread_ts=asked.ts)
    assert (asked.texts, logged(on_slack, bot, asked.channel)) == (["ok", "ok"], ["hello", SAID])


def test_a_forward_is_heard_but_neither_logged_nor_learned(chat, bot, letta):
    dm, file = chat.dm(ada := chat.user()), clip(chat)
    forward = {"message_snapshots": [{"message": {"attachments": [file], "flags": VOICE}}]}
    if chat.name == "slack":
        forward = {"attachments": [{"is_share": True, "files": [file]}]}
    deliver(chat, bot, chat.say(dm, ada, "I live in Bergen", **forward))
    bot.idle()
    assert SAID in everything(letta.model.requests()[-1])
    assert (bool(unlearned(bot, "Bergen")), bot.files_holding(SAID)) == (True, [])


def test_chatter_is_not_heard_until_somebody_asks_about_it(on_discord, discord, bot, letta, speech):
    channel = discord.channel()
    voice = speak(on_discord, bot, channel, discord.user())
    on_discord.ask(bot, channel, discord.user(), "hello")
    bot.run_schedule()
    assert (speech.calls, len(bot.store.list(f"{on_discord.folder(channel)}/attachments"))) == ([], 1)
    deliver(on_discord, bot, discord.say(channel, discord.user(), f"<@{discord.bot_id}> eh?", reply_to=voice))
    bot.idle()
    assert SAID in everything(letta.model.requests()[-1])
    assert (discord.messages(channel)[-1].text, bot.files_holding(SAID)) == ("ok", [])


def test_nothing_is_sent_for_someone_who_is_refused(chat, bot, speech):
    ada, bob = chat.user(), chat.user()
    bot.configure(allow={"users": [ada]}, turnsPerUserPerHour=1)
    chat.ask(bot, chat.dm(ada), ada, "hello")
    for user, refusal in (ada, "your limit"), (bob, "not available"):
        speak(chat, bot, chat.dm(user), user)
        assert refusal in chat.public_texts(chat.dm(user))[-1]
    assert speech.calls == []


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ({"status": 401}, "it could not be transcribed"),
        ({"status": None}, "it could not be transcribed"),
        ({"status": 200, "body": {"text": None}}, "it could not be transcribed"),
        ({"status": 200, "body": {"text": " "}}, "I heard no words in it"),
    ],
)
def test_the_asker_is_told_of_a_failure(on_discord, bot, speech, fault, reason):
    speech.fail("POST", **fault)
    speak(on_discord, bot, dm := on_discord.dm(ada := on_discord.user()), ada)
    assert on_discord.public_texts(dm)[-1].endswith(f"`voice-message.ogg`_: {reason}.)_")


def test_the_asker_is_told_that_there_is_no_transcriber(chat, start, caplog):
    speak(chat, start(), dm := chat.dm(ada := chat.user()), ada)
    assert "I cannot " in chat.public_texts(dm)[-1]
    assert "SCRUBJAY_TRANSCRIBE_URL" in caplog.text


def test_recordings_past_the_third_are_named(on_slack, slack, bot, speech):
    files = [clip(on_slack, str(number)) for number in range(4)]
    (answer,) = on_slack.ask(bot, slack.channel(), slack.user(), "look", files=files).texts
    assert answer.endswith("I listen to only 3 recordings at a time.)_")
    assert len(speech.calls) == 3


def test_a_providers_key_goes_only_to_that_provider():
    keys = {"OPENAI_API_KEY": "sk-1", "ANTHROPIC_API_KEY": "sk-2"}
    assert transcriber_of("openai", keys)["SCRUBJAY_TRANSCRIBE_KEY"] == "sk-1"
    assert transcriber_of("openai", keys | {"SCRUBJAY_TRANSCRIBE_URL": "http://127.0.0.1:1"}) == {}
    assert [transcriber_of(each, keys) for each in ("anthropic", "groq", "openai-compatible")] == [{}] * 3


@pytest.mark.parametrize(
    ("env", "model"),
    [
        (transcriber_of("openai", {"OPENAI_API_KEY": "k"}), "gpt-transcribe"),
        (transcriber_of("mistral", {"MISTRAL_API_KEY": "k"}), "voxtral-mini-transcribe-latest"),
        (
            {"SCRUBJAY_TRANSCRIBE_URL": "https://api.openai.com/v1", "SCRUBJAY_TRANSCRIBE_MODEL": "mine"},
            "mine",
        ),
        ({"SCRUBJAY_TRANSCRIBE_URL": "http://127.0.0.1:8000"}, "whisper-1"),
    ],
)
def test_the_default_model_is_that_of_the_host(env, model):
    assert model_of(read_config(env)) == model
