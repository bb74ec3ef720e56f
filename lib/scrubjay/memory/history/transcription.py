"""Speech as text, through OpenAI's transcription API, which Groq, Mistral and local servers have too."""

import logging
import re
import wave
from io import BytesIO
from pathlib import PurePosixPath

import filetype
import httpx

from scrubjay.core.config import Config
from scrubjay.core.errors import ScrubjayError
from scrubjay.core.json_text import SHAPE_ERRORS
from scrubjay.documents import Unreadable
from scrubjay.platforms.platform import Caution

logger = logging.getLogger(__name__)

DEFAULT_MODELS = {
    "api.openai.com": "gpt-transcribe",
    "api.groq.com": "whisper-large-v3-turbo",
    "api.mistral.ai": "voxtral-mini-transcribe-latest",
}
USUAL_MODEL = "whisper-1"
"""For any other host. Local servers answer to this name."""
_ENDING = ("api.openai.com", "whisper-1|gpt-4o.*"), ("api.mistral.ai", "voxtral-mini-latest")
SECONDS = 60
"""Limit (Files): The speech model may be silent for {} seconds. Past it, the recording is not heard, and the
answer says so.
"""
FAILED = "it could not be transcribed"
_SUSPECTS = {400: "MODEL", 401: "KEY", 403: "KEY", 404: "URL and SCRUBJAY_TRANSCRIBE_MODEL"}


class TranscriberError(ScrubjayError):
    """The server failed. The message is for the operator, and names the fix."""


def transcribe(config: Config, data: bytes, name: str) -> str:
    """Turn speech into one line of text. Raises Unreadable for the asker, and logs the cause."""
    # Servers go by the extension, and a Slack clip's can be wrong. The name itself is none of their business.
    kind = filetype.guess(data)
    extension = kind.extension if kind else re.sub(r"\W", "", PurePosixPath(name).suffix.lower()) or "mp3"
    try:
        words = _words_in(_post(config, data, extension))
    except TranscriberError as error:
        logger.error("%s", error)
        raise Unreadable(FAILED) from None
    if not words:
        raise Unreadable("I heard no words in it")
    return words


def check_transcriber(config: Config) -> str:
    """Have a second of silence transcribed, or raise a TranscriberError."""
    with wave.open(silence := BytesIO(), "wb") as sound:
        sound.setparams((1, 2, 16_000, 0, "NONE", ""))
        sound.writeframes(bytes(32_000))
    _words_in(_post(config, silence.getvalue(), "wav"))
    host, model = httpx.URL(config.transcribe_url).host, model_of(config)
    if any(host == its and re.fullmatch(names, model) for its, names in _ENDING):
        return Caution(
            f"{model} answers, but its provider is ending it. Remove SCRUBJAY_TRANSCRIBE_MODEL to use "
            f"{DEFAULT_MODELS[host]}."
        )
    return f"{model} takes a recording."


def model_of(config: Config) -> str:
    return config.transcribe_model or DEFAULT_MODELS.get(httpx.URL(config.transcribe_url).host, USUAL_MODEL)


def _post(config: Config, data: bytes, extension: str) -> httpx.Response:
    try:
        return httpx.post(
            _endpoint(config.transcribe_url),
            headers={"Authorization": f"Bearer {config.transcribe_key}"} if config.transcribe_key else {},
            data={"model": model_of(config)},
            files={"file": (f"audio.{extension}", data)},
            timeout=httpx.Timeout(SECONDS, connect=5),
        )
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise TranscriberError(
            f"SCRUBJAY_TRANSCRIBE_URL gave no answer ({type(error).__name__}). Check that its server runs."
        ) from None


def _endpoint(url: str) -> str:
    """The address to post to. People give their server's with or without its /v1."""
    base = url.removesuffix("/audio/transcriptions")
    return f"{base}{'' if httpx.URL(url).path.strip('/') else '/v1'}/audio/transcriptions"


def _words_in(response: httpx.Response) -> str:
    if not response.is_success:
        suspect = _SUSPECTS.get(response.status_code)
        advice = f" If it does so for every file, check SCRUBJAY_TRANSCRIBE_{suspect}." if suspect else ""
        raise TranscriberError(f"The transcription server answered HTTP {response.status_code}.{advice}")
    try:
        # JSON can hold half of a surrogate pair, which cannot be stored.
        return " ".join(response.json()["text"].encode(errors="replace").decode().split())
    except SHAPE_ERRORS:
        raise TranscriberError(
            "SCRUBJAY_TRANSCRIBE_URL answered with something other than a text in OpenAI's format."
        ) from None
