"""The environment of a command: `.env`, with the process's own variables on top."""

import logging
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

from scrubjay.cli.env_file import read_env_file
from scrubjay.config import EMBEDDED_VARIABLE, read_config, unquoted
from scrubjay.errors import ConfigError
from scrubjay.logs import configure_logging
from scrubjay.runtime import Runtime

ENV_FILE = Path(".env")


def read_environment() -> dict[str, str]:
    return read_env_file(ENV_FILE) | dict(os.environ)


def uses_embedded_letta(environ: Mapping[str, str]) -> bool:
    names = "LETTA_BASE_URL", "LETTA_API_KEY", "LETTA_AGENT_ID"
    return not any(unquoted(environ.get(name, "")) for name in names)


@contextmanager
def with_letta(environ: dict[str, str], *, join: bool = True) -> Iterator[tuple[dict[str, str], str]]:
    """With no Letta settings, those of an embedded server are added, and its model is described."""
    config = read_config(environ)
    config.require_valid()
    if not uses_embedded_letta(environ):
        yield environ, ""
        return
    if config.workspace.startswith("gs://"):
        raise ConfigError(
            "The embedded Letta server needs a folder. Set SCRUBJAY_WORKSPACE to one, "
            "or set LETTA_BASE_URL, LETTA_API_KEY and LETTA_AGENT_ID."
        )
    from scrubjay.local.embedded import embedded_letta

    with embedded_letta(environ, Path(config.workspace), join=join) as letta:
        yield environ | letta.env | {EMBEDDED_VARIABLE: "1"}, letta.model


@contextmanager
def open_runtime(*, with_agent: bool = False) -> Iterator[Runtime]:
    """With `with_agent` and no Letta settings, the embedded Letta server runs until the block ends."""
    environ = read_environment()
    read_config(environ).require_valid()
    with ExitStack() as stack:
        if with_agent:
            environ, _ = stack.enter_context(with_letta(environ))
        config = read_config(environ)
        configure_logging(config.secrets, sys.stderr, logging.WARNING)
        yield Runtime(config)
