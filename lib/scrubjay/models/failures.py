"""What a provider's error means, and one line about it that is safe to show. Both servers pass these on."""

import re

from scrubjay.models.agent import (
    SMALLEST_WINDOW,
    AgentError,
    AgentUnavailable,
    BadToolCall,
    ContextOverflow,
    SchemaRefused,
    ToolsUnsupported,
)

# Providers quote keys in their errors. Only the server knows the model's key, so go by shape.
_LIKE_A_SECRET = (
    r"(?<=://)[^\s/@]+(?=@)|(?<=Bearer )\S+|\b(?:sk|gsk|xai)[-_][\w*-]+"
    r"|\b(?![A-Z]+_[A-Z_]+\b)[\w*+=-]{24,}"  # Any long word but the name of a setting.
)
_MOST_READ = 2000
_STATUS = r"""(?:^|\(|["']code["']: ?|Error code: )([45]\d\d)\b"""
_ADVICE = {
    401: "Check the model's key.",
    402: "Check the account's credit.",
    403: "Check that the key may use this model.",
    404: "Check the model's name and address.",
    429: "Its rate limit or quota is used up.",
}
# Gemini answers 400 to a wrong key, and Anthropic to spent credit. Each maps to the usual status.
_MEANT_BY_400 = {401: r"API key not (?:valid|found)|API_KEY_INVALID", 402: r"credit balance is too low"}
# Moderation answers 403, and llama.cpp answers 500 to a history that its template cannot render.
_ABOUT_THE_PROMPT = {400, 403, 413, 422, 451, 500}
_UNREACHED = r"abort|connect|timed? ?out|network|fetch failed|rate.?limit|throttl|overloaded"
_NO_TOOLS = (
    r"does not support (?:tools|tool use|tool calling|function calling)"  # Ollama, and hosted models
    r"|(?<!parallel )(?:tools?|tool use|tool calling|function calling)`? (?:is|are) not (?:supported|enabled)"
    r"|no endpoints found that support tool"  # OpenRouter
    r"|requires --jinja"  # llama.cpp
    r"|requires --enable-auto-tool-choice"  # vLLM
)
_BAD_SCHEMA = (
    r"tools\.\d+\.\S*(?:input_schema|parameters)"  # Anthropic
    r"|invalid schema for function|tools\[\d+\]\.\S*parameters"  # OpenAI
    r"|function_declarations\[\d+\]"  # Gemini
)
_BAD_CALL = (  # Groq
    r"tool_use_failed|tool call validation failed|failed to parse tool call|failed to call a function"
    r"|tool choice is none, but model called a tool"
)
_OVERFLOW = (
    r"context[ _](?:size|window|length)|(?:prompt|input) (?:is )?too long|request[ _]too[ _]large"
    r"|maximum (?:prompt|allowed input) length|input token count|reduce the length"
)
_WINDOW = (
    r"\bn_ctx\W+(\d+)"  # llama.cpp
    r"|context size \((\d+)"
    r"|maximum (?:context|prompt) length (?:is|of) (\d+)"  # OpenAI, vLLM, OpenRouter, xAI
    r"|> (\d+) maximum"  # Anthropic
    r"|tokens allowed \((\d+)"  # Gemini
    r"|context length of only (\d+)"  # LM Studio
    r"|(\d+) maximum context length"  # Mistral
    r"|served with a (\d+)-token"  # The App Server, for Ollama
    r"|Limit (\d+), Requested"  # Groq, whose limit for a minute also bounds one request
)
_NO_WINDOW = "Letta could not learn the model's window from Ollama."
_TOO_LONG = "The prompt is too long for the model. Use a model with a larger context window."
_PLAN_TOO_SMALL = (
    "The model's provider refused a request as larger than the key's plan allows (HTTP 413 or 429). "
    "Lower maxAnswerTokens in settings.json. Long conversations need a paid plan."
)


def one_line(text: str) -> str:
    return re.sub(_LIKE_A_SECRET, "[hidden]", " ".join(text[:_MOST_READ].split()))[:400]


def model_failure(said: str, *, retryable: bool = False, was_retried: bool = False) -> AgentError:
    """Turn a provider's error text into the AgentError that says what to do.

    `retryable` is the server's opinion. With `was_retried`, it has made its own tries and given up.
    """
    said = said[:_MOST_READ]
    status = int(found[1]) if (found := re.search(_STATUS, said)) else 0
    if "Refusing to send the prompt" in said:
        failure = AgentError(f"{_NO_WINDOW} {one_line(said)}")
        failure.outage, failure.may_pass = _NO_WINDOW, True
        return failure
    # Moderation quotes what it flagged, which is anybody's words.
    own_words = "" if status in (403, 451) else said
    if re.search(_BAD_CALL, own_words, re.IGNORECASE):
        # The provider quotes the call, which may be private.
        return BadToolCall("The model's provider refused a tool call that the model wrote.")
    if re.search(_BAD_SCHEMA, own_words, re.IGNORECASE):
        return SchemaRefused(f"The model's provider refuses a tool's schema: {one_line(said)}")
    if re.search(_NO_TOOLS, own_words, re.IGNORECASE):
        return ToolsUnsupported("The model does not support tools.")
    # A rate limit's error mentions tokens too. A 429 counts as an overflow only if it says that this one
    # request is too large, as OpenAI's does.
    if status == 413 or re.search(
        "request too large" if status == 429 else _OVERFLOW, own_words, re.IGNORECASE
    ):
        return ContextOverflow(_PLAN_TOO_SMALL if status in (413, 429) else _TOO_LONG, _window(said))
    # The server goes by the provider's words, and misses a busy model that words it otherwise.
    is_transient = not was_retried and (retryable or status in (408, 429) or status >= 500)
    is_unexplained = not (status or retryable or re.search(_UNREACHED, said, re.IGNORECASE))
    sent = status
    if status == 400:
        status = next((meant for meant, words in _MEANT_BY_400.items() if re.search(words, said, re.I)), 400)
    if status:
        outage = f"The model failed with HTTP {sent}. {_ADVICE.get(status, 'The log has more.')}"
    elif is_unexplained:
        outage = "The model failed. The log has more."
    else:
        outage = "The model cannot be reached, or is overloaded. Check its server."
    failure = (AgentUnavailable if is_transient else AgentError)(
        outage if status in _ADVICE else f"The model failed: {one_line(said)}"
    )
    failure.outage, failure.may_pass = outage, status not in (401, 402, 404)
    failure.is_server_error = status >= 500
    # OpenRouter answers 404 to an image for a model that cannot see.
    is_about_images = status == 404 and "image" in said
    failure.may_be_the_prompt = status in _ABOUT_THE_PROMPT or is_unexplained or is_about_images
    return failure


def silent_model(seconds: float) -> AgentError:
    failure = AgentError(
        f"The model was silent for {seconds:g} s. If it is only slow, raise stallSeconds in settings.json."
    )
    failure.outage, failure.may_pass = str(failure), True
    return failure


def _window(said: str) -> int | None:
    found = re.search(_WINDOW, re.sub(r"(?<=\d),(?=\d{3})", "", said), re.IGNORECASE)
    window = int(found[found.lastindex or 0]) if found else 0
    # A smaller number is something else, such as the 128 of "128k".
    return window if window >= SMALLEST_WINDOW else None


class NotLetta(AgentError):
    """Something other than Letta answers at its address."""

    def __init__(self, sign: str) -> None:
        super().__init__(
            f"The server at LETTA_BASE_URL is not Letta: {sign}. If it serves a model, as Ollama, LM Studio "
            "and llama.cpp do, put its address in SCRUBJAY_MODEL_URL, and remove LETTA_BASE_URL, "
            "LETTA_API_KEY and LETTA_AGENT_ID. Letta's own address has no /v1, and starts with http(s):// "
            "for the REST API or ws(s):// for an App Server."
        )
