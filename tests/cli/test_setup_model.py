"""`scrubjay setup` chooses the embedded server's model, and `doctor` warns of the demo."""

import pytest

from tests.cli.setting_up import ENV, saved
from tests.local.model_servers import KEY, Keyed, Ollama, serving
from tests.processes import free_port

NO_PLATFORM = "", "n", ""
"""The answers about Discord, Slack and search by meaning."""


class Refusing(Keyed):
    """It lists its models, so only a real call shows that they cannot be used."""

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.reply({"error": {"message": f"Incorrect API key provided: {KEY}"}}, 401)


@pytest.mark.server
def test_a_running_ollama_is_offered_tried_and_saved(terminal):
    with serving(Ollama) as url:
        printed = terminal("", "ollama/other", "", *NO_PLATFORM, env={"OLLAMA_BASE_URL": url})
    assert "Model [ollama/seer:latest]" in printed and "ollama pull other" in printed
    assert "It answers." in printed
    assert (saved()["SCRUBJAY_MODEL"], saved()["OLLAMA_BASE_URL"]) == ("ollama/seer:latest", url)


@pytest.mark.server
def test_a_model_that_does_not_answer_is_not_saved_and_another_is_asked_for(terminal):
    with serving(Refusing) as refusing, serving(Keyed) as url:
        typed = ["server", refusing, KEY, "", url, "wrong-key", "server", url, KEY, "org/second"]
        printed = terminal("", *typed, *NO_PLATFORM)
    assert printed.count("Which model should answer?") == 3 and printed.count("It answers.") == 1
    assert KEY not in printed
    model = {name: value for name, value in saved().items() if name.startswith("SCRUBJAY_MODEL")}
    assert model == {
        "SCRUBJAY_MODEL": "org/second",
        "SCRUBJAY_MODEL_URL": url,
        "SCRUBJAY_MODEL_KEY": KEY,
    }


@pytest.mark.server
def test_without_a_terminal_the_flag_is_tried(scrubjay):
    with serving(Ollama) as url:
        env = {"OLLAMA_BASE_URL": url, "OPENAI_API_KEY": "of-another-program"}
        assert "ollama pull" in scrubjay("setup", "--model", "ollama/other", env=env, exits=1).stderr
        assert list(saved()) == ["SCRUBJAY_KEY"]
        assert "It answers." in scrubjay("setup", "--model", "ollama/seer", env=env).stdout
    assert list(saved()) == ["SCRUBJAY_KEY", "SCRUBJAY_MODEL", "OLLAMA_BASE_URL", "SCRUBJAY_EMBED_MODEL"]


@pytest.mark.parametrize(
    "model",
    [
        {"SCRUBJAY_MODEL_URL": "http://127.0.0.1:1/v1", "SCRUBJAY_MODEL_KEY": KEY},
        {"SCRUBJAY_MODEL": "ollama/seer", "OLLAMA_BASE_URL": "http://127.0.0.1:1"},
        {"ANTHROPIC_API_KEY": "of-the-bot"},
    ],
)
def test_without_a_terminal_the_shells_model_is_saved_as_its_tokens_are(scrubjay, model):
    scrubjay("setup", "--no-meaning", env=model | {"XAI_API_KEY": "of-another-program"})
    assert saved().items() >= model.items() and "XAI_API_KEY" not in saved()


def test_a_provider_is_asked_for_its_own_key(terminal):
    printed = terminal("", "gpt", "Anthropic", "sk-or-" + "hidden" * 5, "", "demo", *NO_PLATFORM)
    assert "not on the list" in printed and "hidden" not in printed
    assert "ANTHROPIC_API_KEY was given an API key of OpenRouter" in printed
    assert list(saved()) == ["SCRUBJAY_KEY", "SCRUBJAY_EMBED_MODEL"]


def test_a_saved_model_that_is_gone_is_kept_unless_another_is_chosen(terminal):
    ENV.write_text(f"SCRUBJAY_MODEL_URL=http://127.0.0.1:{free_port()}\nSCRUBJAY_MODEL=old\n")
    assert "cannot be reached" in terminal("", "", *NO_PLATFORM)
    assert saved()["SCRUBJAY_MODEL"] == "old"
    terminal("", "n", "demo", *NO_PLATFORM)
    assert (saved()["SCRUBJAY_MODEL_URL"], saved()["SCRUBJAY_MODEL"]) == ("", "")


def test_the_flag_replaces_a_model_that_has_an_address(scrubjay):
    ENV.write_text(f"SCRUBJAY_MODEL_URL=http://127.0.0.1:{free_port()}\nSCRUBJAY_MODEL=old\n")
    scrubjay("setup", "--model", "demo")
    assert (saved()["SCRUBJAY_MODEL_URL"], saved()["SCRUBJAY_MODEL"]) == ("", "demo")


@pytest.mark.server
def test_the_demo_on_a_real_platform_is_warned_of(scrubjay, doctor, slack):
    assert "answered by the demo" in scrubjay("setup", env=slack.env).stderr
    assert doctor(slack.env, "--no-model")["model choice"].startswith("warn People on Slack are answered by")
    with serving(Ollama) as url:
        env = slack.env | {"OLLAMA_BASE_URL": url, "SCRUBJAY_MODEL": "ollama/seer"}
        assert "demo" not in scrubjay("setup", env=env).output
        assert doctor(env, "--no-model")["model choice"] == "ok People are answered by ollama/seer:latest."
