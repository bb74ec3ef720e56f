"""Speech as text, through OpenAI's transcription API, which Groq, Mistral and local servers have too."""

import logging
import re
from pathlib import PurePosixPath

import filetype
import httpx

from scrubjay.core.config import Config
from scrubjay.core.json_text import SHAPE_ERRORS
from scrubjay.documents import Unreadable

logger = logging.getLogger(__name__)

DEFAULT_MODEL = "whisper-1"
SECONDS = 60
FAILED = "it could not be transcribed"
_SUSPECTS = {400: "MODEL", 401: "KEY", 403: "KEY", 404: "URL and SCRUBJAY_TRANSCRIBE_MODEL"}


def transcribe(config: Config, data: bytes, name: str) -> str:
    """Turn speech into one line of text. Raises Unreadable for the asker, and logs the cause."""
    # Servers go by the extension, and a Slack clip's can be wrong. The name itself is none of their business.
    kind = filetype.guess(data)
    extension = kind.extension if kind else re.sub(r"\W", "", PurePosixPath(name).suffix.lower()) or "mp3"
    try:
        response = httpx.post(
            _endpoint(config.transcribe_url),
            headers={"Authorization": f"Bearer {config.transcribe_key}"} if config.transcribe_key else {},
            data={"model": config.transcribe_model or DEFAULT_MODEL},
            files={"file": (f"audio.{extension}", data)},
            timeout=httpx.Timeout(SECONDS, connect=5),
        )
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        logger.error(
            "SCRUBJAY_TRANSCRIBE_URL gave no answer (%s). Check that its server runs.", type(error).__name__
        )
        raise Unreadable(FAILED) from None
    if not (words := _words_in(response)):
        raise Unreadable("I heard no words in it")
    return words


def _endpoint(url: str) -> str:
    """The address to post to. People give their server's with or without its /v1."""
    base = url.removesuffix("/audio/transcriptions")
    return f"{base}{'' if httpx.URL(url).path.strip('/') else '/v1'}/audio/transcriptions"


def _words_in(response: httpx.Response) -> str:
    if not response.is_success:
        suspect = _SUSPECTS.get(response.status_code)
        advice = f" If it does so for every file, check SCRUBJAY_TRANSCRIBE_{suspect}." if suspect else ""
        logger.error("The transcription server answered HTTP %d.%s", response.status_code, advice)
        raise Unreadable(FAILED)
    try:
        # JSON can hold half of a surrogate pair, which cannot be stored.
        return " ".join(response.json()["text"].encode(errors="replace").decode().split())
    except SHAPE_ERRORS:
        logger.error("SCRUBJAY_TRANSCRIBE_URL answered with something other than a text in OpenAI's format.")
        raise Unreadable(FAILED) from None
