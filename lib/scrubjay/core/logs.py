"""One JSON object a line, in the shape that Cloud Logging reads, with secrets removed."""

import json
import logging
import re
import sys
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import TextIO

# Interaction tokens and response URLs are credentials inside a path, and HTTP errors quote paths.
_CREDENTIAL_IN_URL = r"(?<=/webhooks/)\d+/[^\s/?'\"]+|(?<=/commands/)[^\s'\"]+|(?<=://)[^\s/@]+(?=@)"
_STANDARD_FIELDS = {*vars(logging.makeLogRecord({})), "message", "asctime"}


def redact(text: str, secrets: Iterable[str]) -> str:
    for secret in sorted(secrets, key=len, reverse=True):
        # A very short key is a stand-in for "none", and would blank out parts of ordinary words.
        if len(secret) > 3:
            text = text.replace(secret, "[secret]")
    return re.sub(_CREDENTIAL_IN_URL, "[secret]", text)


class JsonFormatter(logging.Formatter):
    def __init__(self, secrets: list[str]) -> None:
        super().__init__()
        self._secrets = secrets

    def format(self, record: logging.LogRecord) -> str:
        fields = {name: value for name, value in vars(record).items() if name not in _STANDARD_FIELDS}
        if record.exc_info:
            fields["exception"] = self.formatException(record.exc_info)
        line = {
            "severity": record.levelname,
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "message": record.getMessage(),
            **fields,
        }
        return json.dumps(
            {
                name: value if isinstance(value, int | float | None) else redact(str(value), self._secrets)
                for name, value in line.items()
            }
        )


def configure_logging(secrets: list[str], stream: TextIO | None = None, level: int = logging.INFO) -> None:
    handler = logging.StreamHandler(stream or sys.stdout)
    handler.setFormatter(JsonFormatter(secrets))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("scrubjay").setLevel(level)
    # It warns of each connection that it closes after a busy moment.
    logging.getLogger("urllib3.connectionpool").setLevel(logging.ERROR)
    logging.captureWarnings(True)
