"""What a command runs with: `.env`, the shell's variables on top of it, and the runtime built from them."""

import io
import logging
import os
import re
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from dotenv.parser import Binding, parse_stream

from scrubjay.app.runtime import Runtime
from scrubjay.core.config import EMBEDDED_VARIABLE, Config, read_config, unquoted
from scrubjay.core.errors import ConfigError
from scrubjay.core.logs import configure_logging
from scrubjay.storage.formats import FORMAT
from scrubjay.storage.queues.cloud_tasks import CloudTasksQueue
from scrubjay.storage.queues.queue import Queue, QueueError

if TYPE_CHECKING:
    from scrubjay.turn.services import Services

ENV_FILE = Path(".env")
_SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]


class Setting(NamedTuple):
    line: int
    name: str
    value: str | None
    """None on a line that has no = sign."""


def without_blanks(values: Mapping[str, str | None]) -> dict[str, str]:
    """Drops the quotes and spaces that people paste, and then the names that have no value."""
    cleaned = {name: unquoted(value or "") for name, value in values.items()}
    return {name: value for name, value in cleaned.items() if value}


def read_env_file(path: Path) -> dict[str, str]:
    return without_blanks({setting.name: setting.value for setting in settings_in(path)})


def settings_in(path: Path) -> list[Setting]:
    return [Setting(_number(line), line.key.upper(), line.value) for line in _lines(path) if line.key]


def write_env_file(path: Path, values: Mapping[str, str]) -> None:
    """Set these names in the file, and make it private to its owner.

    dotenv's `set_key` would miss a name in lower case, and write secrets under the file's old mode.
    """
    text, added = "", dict(values)
    for line in _lines(path):
        name, original = (line.key or "").upper(), line.original.string
        if name in values:
            original = original.removesuffix(original.lstrip()) + _line(name, values[name])
            added.pop(name, None)
        text += original
    if text and added and not text.endswith("\n"):
        text += "\n"
    text += "".join(_line(name, value) for name, value in added.items())
    target = path.resolve()
    try:
        if values:
            with tempfile.TemporaryDirectory(dir=target.parent) as folder:
                draft = Path(folder, "env")
                draft.touch(0o600)
                draft.write_text(text, "utf-8")
                draft.replace(target)
        elif target.is_file():
            target.chmod(0o600)
    except OSError as error:
        raise ConfigError(
            f"{path.name} cannot be written ({error.strerror}). Run this where it can be a file of yours."
        ) from None


def _lines(path: Path) -> list[Binding]:
    try:
        text = path.read_text("utf-8-sig")
    except (FileNotFoundError, IsADirectoryError):
        return []
    except UnicodeDecodeError:
        raise ConfigError(f"{path.name} is not UTF-8. Save it again with that encoding.") from None
    except OSError as error:
        raise ConfigError(f"{path.name} cannot be read ({error.strerror}). Check its permissions.") from None
    lines = list(parse_stream(io.StringIO(text)))
    # Passing over a line could start the bot with another agent, or take a platform out of a deploy.
    if number := next((_number(line) for line in lines if line.error), None):
        raise ConfigError(f"Line {number} of {path.name} is not NAME=value. Correct it, and close any quote.")
    return lines


def _number(line: Binding) -> int:
    """Return a setting's line number. dotenv gives that of the blank lines before it."""
    text = line.original.string
    return line.original.line + text.removesuffix(text.lstrip()).count("\n")


def _line(name: str, value: str) -> str:
    if not re.fullmatch(r"[\w.:/@+=-]+", value):
        value = "'" + re.sub(r"['\\]", r"\\\g<0>", value) + "'"
    return f"{name}={value}\n"


def read_environment() -> dict[str, str]:
    return read_env_file(ENV_FILE) | dict(os.environ)


def uses_embedded_letta(environ: Mapping[str, str]) -> bool:
    names = "LETTA_BASE_URL", "LETTA_API_KEY", "LETTA_AGENT_ID"
    return not any(unquoted(environ.get(name, "")) for name in names)


@contextmanager
def with_letta(environ: dict[str, str], *, join: bool = True) -> Iterator[tuple[dict[str, str], str]]:
    """Start an embedded server if no Letta is set. Yields the environment with it, and its model's name."""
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
    from scrubjay.admin.local.embedded import embedded_letta

    with embedded_letta(environ, Path(config.workspace), join=join) as letta:
        yield environ | letta.env | {EMBEDDED_VARIABLE: "1"}, letta.model


def require_workspace(config: Config) -> None:
    """Refuse a missing workspace. Reading would create one, and its empty report would mislead."""
    if has_workspace(config):
        return
    if config.workspace.startswith("gs://"):
        raise ConfigError(f"There is no workspace at {config.workspace} yet. Check SCRUBJAY_WORKSPACE.")
    raise ConfigError(
        f"There is no workspace here: {Path(config.workspace).expanduser().absolute()} does not exist. "
        "Run this in the bot's folder, or check SCRUBJAY_WORKSPACE. `scrubjay serve` starts a new one."
    )


def has_workspace(config: Config) -> bool:
    if not config.workspace.startswith("gs://"):
        try:
            Path(config.workspace).expanduser().stat()
        except OSError as error:
            # The store names any other fault, such as a folder that may not be read.
            return not isinstance(error, FileNotFoundError)
        return True
    store = Runtime(config).store
    return bool(store.stat(FORMAT.path()) or store.list(""))


@contextmanager
def open_runtime(*, with_agent: bool = False, needs_workspace: bool = True) -> Iterator[Runtime]:
    """Yield a command's runtime.

    With `with_agent` and no Letta settings, the embedded Letta server runs until the block ends.
    A command that may start a workspace, or uses none, turns `needs_workspace` off.
    """
    environ = read_environment()
    (config := read_config(environ)).require_valid()
    if needs_workspace:
        require_workspace(config)
    with ExitStack() as stack:
        if with_agent:
            environ, _ = stack.enter_context(with_letta(environ))
        config = read_config(environ)
        configure_logging(config.secrets, sys.stderr, logging.WARNING)
        yield Runtime(config)


@contextmanager
def open_services(*, needs_workspace: bool = True) -> Iterator["Services"]:
    """As `open_runtime`, for a command that needs the workspace upgraded to this release's format."""
    from scrubjay.app.migration import upgrade

    with open_runtime(needs_workspace=needs_workspace) as runtime:
        upgrade(runtime.services)
        yield runtime.services


class _Token(NamedTuple):
    """An access token that is fetched once, outside the queue's time budget. It outlives any command."""

    value: str

    def get(self, timeout_seconds: float) -> str:
        return self.value

    def forget(self) -> None:
        pass


def operator_queue(runtime: Runtime) -> Queue:
    """Return the queue, signed in as the operator where there is no metadata server to give a token."""
    config = runtime.config
    if not config.queue or config.on_cloud_run or read_environment().get("GCE_METADATA_HOST", "").strip():
        return runtime.queue
    credentials = _signed_in()
    return CloudTasksQueue(config, _Token(credentials.token), credentials.quota_project_id or "")


def _signed_in() -> Any:
    import google.auth
    from google.auth.exceptions import GoogleAuthError
    from google.auth.transport.requests import Request

    # google-auth warns of a missing default project, and the queue's name has its own.
    logging.getLogger("google.auth._default").setLevel(logging.ERROR)
    try:
        credentials: Any = google.auth.default(_SCOPES)[0]
        if not credentials.valid:
            credentials.refresh(Request())
    except GoogleAuthError as error:
        raise QueueError(
            f"Google gave no access token for the queue ({type(error).__name__}). "
            "Run `gcloud auth login --update-adc`, or correct GOOGLE_APPLICATION_CREDENTIALS if it is set."
        ) from None
    return credentials
