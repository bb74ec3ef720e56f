import pytest

from scrubjay.admin.local import model_choice
from scrubjay.admin.local.model_choice import choose_model
from scrubjay.core.errors import ConfigError
from tests.bot import ROOT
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


def test_in_the_image_ollama_is_looked_for_on_the_host_and_the_advice_is_dockers(monkeypatch):
    assert "ENV SCRUBJAY_IN_DOCKER=1" in (ROOT / "Dockerfile").read_text()
    assert f"{model_choice._DOCKERS_HOST}:host-gateway" in (ROOT / "compose.yaml").read_text()
    docker = {"SCRUBJAY_IN_DOCKER": "1", "SCRUBJAY_MODEL": "ollama/seer"}
    with serving(Ollama) as url:
        monkeypatch.setattr(model_choice, "_OLLAMA_URL", f"{url}/v1")
        monkeypatch.setattr(model_choice, "_DOCKERS_HOST", "localhost")
        assert choose_model(docker).server_settings["OLLAMA_BASE_URL"].startswith("http://localhost:")
    with pytest.raises(ConfigError, match="that address is the container itself"):
        choose_model(docker | {"SCRUBJAY_MODEL_URL": f"http://127.0.0.1:{free_port()}"})
    assert "OLLAMA_HOST=" in model_choice.docker_advice(docker, "http://host.docker.internal:11434/v1")
    assert model_choice.docker_advice({}, url) == ""
