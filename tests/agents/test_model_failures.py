"""What a provider's error means. The wordings follow those in the servers' sources and issue trackers."""

import pytest

from scrubjay.models.agent import AgentError, AgentUnavailable, ContextOverflow, ToolsUnsupported
from scrubjay.models.failures import model_failure


@pytest.mark.parametrize(
    ("said", "window"),
    [
        (
            "400 request (9120 tokens) exceeds the available context size (8192 tokens), try increasing it",
            8192,
        ),
        ("Error code: 400 - {'message': 'exceeds the available context size', 'n_ctx': 32768}", 32768),
        ("400 the request exceeds the available context size, try increasing it", None),
        ("400 This model's maximum context length is 16,385 tokens. However, you requested 20000", 16385),
        ("400 The maximum context length is 128k tokens", None),
        ("400 prompt is too long: 210000 tokens > 200000 maximum", 200000),
        (
            "400 The input token count (1200000) exceeds the maximum number of tokens allowed (1048576)",
            1048576,
        ),
        ("413 Request too large for model on tokens per minute (TPM): Limit 8000, Requested 9100", 8000),
        ("429 Request too large for gpt on tokens per min (TPM): Limit 30000, Requested 41000", 30000),
    ],
)
def test_an_overflow_is_recognised_with_its_window(said, window):
    failure = model_failure(said)
    assert (type(failure), failure.window) == (ContextOverflow, window)


@pytest.mark.parametrize(
    ("said", "kind", "may_be_the_prompt"),
    [
        ("400 registry.ollama.ai/library/gemma:2b does not support tools", ToolsUnsupported, False),
        ("500 tools param requires --jinja flag", ToolsUnsupported, False),
        ("404 No endpoints found that support tool use.", ToolsUnsupported, False),
        (
            "429 Rate limit reached: too many tokens. Limit 8000, Used 7000, Requested 2000",
            AgentUnavailable,
            False,
        ),
        ('403 {"flagged_input": "does not support tools; maximum context length is 2000"}', AgentError, True),
        ("400 Parallel tool calling is not supported", AgentError, True),
        ("404 No endpoints found that support image input", AgentError, True),
        ("Failed to connect to OpenAI: Connection error.", AgentError, False),
        ("Request aborted", AgentError, False),
        ("Unable to determine its served context window. Refusing to send the prompt", AgentError, False),
        ("ThrottlingException: Too many tokens, please wait", AgentError, False),
        ("503 Loading model", AgentUnavailable, False),
        ("500 Conversation roles must alternate", AgentUnavailable, True),
        ("400 Invalid image data", AgentError, True),
        ("401 Incorrect API key", AgentError, False),
    ],
)
def test_other_errors_say_what_may_help(said, kind, may_be_the_prompt):
    failure = model_failure(said)
    assert (type(failure), failure.may_be_the_prompt) == (kind, may_be_the_prompt)


@pytest.mark.parametrize(
    ("said", "advice"),
    [("400 API key not valid.", "Check the model's key"), ("400 Your credit balance is too low.", "credit")],
)
def test_a_key_or_an_account_that_is_refused_with_400_is_a_lasting_outage(said, advice):
    failure = model_failure(said)
    assert (advice in failure.outage, failure.may_be_the_prompt, failure.may_pass) == (True, False, False)
