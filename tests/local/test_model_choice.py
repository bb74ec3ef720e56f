import pytest

from scrubjay.admin.local.model_choice import choose_model
from scrubjay.core.errors import ConfigError
from tests.local.model_servers import KEY, Keyed, Ollama, serving
from tests.processes import free_port


@pytest.mark.parametrize(
    "environ", [{}, {"OPENAI_API_KEY": " "}, {"OPENAI_API_KEY": "k", "SCRUBJAY_MODEL": "Demo"}]
)
def test_no_model_is_chosen_unless_one_is_set(environ):
    assert choose_model(environ) is None


@pytest.mark.parametrize(
    ("environ", "handle"),
    [
        ({}, "openai/gpt-5.4-mini"),
        ({"SCRUBJAY_MODEL": "gpt-4.1"}, "openai/gpt-4.1"),
        ({"SCRUBJAY_MODEL": "OpenAI/gpt-4.1", "ANTHROPIC_API_KEY": "other"}, "openai/gpt-4.1"),
    ],
)
def test_a_key_is_enough_and_only_that_key_is_passed_on(environ, handle):
    model = choose_model({"OPENAI_API_KEY": ' "sk-123"\r', **environ})
    assert (model.handle, model.server_settings) == (handle, {"OPENAI_API_KEY": "sk-123"})
    assert "sk-123" not in repr(model)


@pytest.mark.parametrize("ending", ["", "/", "/v1", "/v1/", "/v1/chat/completions"])
def test_an_address_gives_its_first_model(ending):
    with serving(Keyed) as url:
        model = choose_model({"SCRUBJAY_MODEL_URL": url + ending, "SCRUBJAY_MODEL_KEY": KEY})
    assert (model.handle, model.url) == ("openai-compatible/first", f"{url}/v1")


@pytest.mark.parametrize(
    ("environ", "fix"),
    [
        ({"SCRUBJAY_MODEL_URL": "{closed}"}, "cannot be reached. Start it"),
        ({"SCRUBJAY_MODEL_URL": "{keyed}", "SCRUBJAY_MODEL_KEY": "hunter2"}, "Set SCRUBJAY_MODEL_KEY"),
        (
            {"SCRUBJAY_MODEL_URL": "{keyed}", "SCRUBJAY_MODEL_KEY": KEY, "SCRUBJAY_MODEL": "third"},
            "one of: first, org/second",
        ),
        ({"SCRUBJAY_MODEL_URL": "127.0.0.1:8080"}, "write it as http://"),
        ({"SCRUBJAY_MODEL_URL": "http://me:hunter2@127.0.0.1"}, "no key in it"),
        ({"SCRUBJAY_MODEL": "ollama/seer", "OLLAMA_BASE_URL": "{closed}"}, "ollama serve"),
        ({"SCRUBJAY_MODEL": "ollama/other", "OLLAMA_BASE_URL": "{ollama}"}, "ollama pull other"),
        ({"SCRUBJAY_MODEL": "anthropic/claude-haiku-4-5"}, "Set ANTHROPIC_API_KEY"),
        ({"SCRUBJAY_MODEL": "llama3"}, "Start it with one of ollama/"),
        ({"OPENAI_API_KEY": "hunter2 hunter2"}, "OPENAI_API_KEY is malformed"),
    ],
)
def test_a_model_that_cannot_work_gets_one_line_with_the_fix(environ, fix):
    with serving(Keyed) as keyed, serving(Ollama) as ollama, pytest.raises(ConfigError, match=fix) as failure:
        urls = {"keyed": keyed, "ollama": ollama, "closed": f"http://127.0.0.1:{free_port()}"}
        choose_model({name: value.format(**urls) for name, value in environ.items()})
    assert "\n" not in str(failure.value)
    assert "hunter2" not in str(failure.value)
