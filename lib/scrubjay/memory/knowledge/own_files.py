"""Tells the bot's own files, which hold private words or secrets, from documents."""

import os
import re
from collections.abc import Iterable
from functools import cache, cached_property
from pathlib import Path

from scrubjay.core.config import Config
from scrubjay.memory.knowledge.library import StoredPassage
from scrubjay.memory.knowledge.sources import is_address
from scrubjay.storage.formats import FORMAT

MIN_SECRET_CHARACTERS = 16
"""A shorter value, such as `ollama` or `changeme`, may be an ordinary word of a document."""
_SECRET_VARIABLE = re.compile(r"\w*(?<!PUBLIC)_(KEY|TOKEN|SECRET|PASSWORD)")
_SECRETS_FILE = re.compile(r"\.env(?!\.example$|\.sample$)(\..*)?|\.?mcp\.json|.*\.tfstate(\..*)?")
_WORKSPACE_PATH = re.compile(
    r"/attachments/\d{9,}(\.\d+)?_\d\d?_[^/]*$"
    r"|/(workspace|servers/(\d+|T[A-Z0-9]+|sandbox))/memory\.md$"
)
"""Knows a workspace's file by its path alone, since it may have been added on another machine."""


class OwnFiles:
    def __init__(self, config: Config) -> None:
        is_bucket = config.workspace.startswith("gs://")
        self._workspace = None if is_bucket else _real(config.workspace)
        self._secret_paths = {
            _real(path)
            for path in (config.mcp_file, dict(config.variables).get("GOOGLE_APPLICATION_CREDENTIALS"))
            if path
        }
        # The environment also has the keys of the model's provider and of added tools.
        named = (value for name, value in config.variables if _SECRET_VARIABLE.fullmatch(name))
        self._secrets = {each for each in (*config.secrets, *named) if len(each) >= MIN_SECRET_CHARACTERS}

    def is_in_a_workspace(self, path: Path) -> bool:
        """Whether the path leads into this workspace or any other, such as a backup. It need not exist."""
        real = _real(path)
        folders = {real, *real.parents, *path.parents}
        return (
            any(each == self._workspace or _has_format_file(each) for each in folders)
            or any(_WORKSPACE_PATH.search(each.as_posix()) for each in (path, real))
            or self._is_hard_link_into_workspace(real)
        )

    def includes(self, file: Path) -> bool:
        """Whether the file is a workspace's, or is one in which the bot's secrets are kept."""
        real = _real(file)
        return (
            self.is_in_a_workspace(file)
            or real in self._secret_paths
            or any(_SECRETS_FILE.fullmatch(name) for name in (file.name, real.name))
        )

    def has_secret(self, text: str) -> bool:
        return any(secret in text for secret in self._secrets)

    def among(self, passages: Iterable[StoredPassage]) -> set[str]:
        """Names those of the passages' files that are the bot's own or hold a secret."""
        is_own = cache(lambda file: not is_address(file) and self.includes(Path(file)))
        return {p.file for p in passages if is_own(p.file) or self.has_secret(f"{p.title}\n{p.text}")}

    def _is_hard_link_into_workspace(self, path: Path) -> bool:
        return (identity := _identity_if_linked(path)) is not None and identity in self._linked_in_workspace

    @cached_property
    def _linked_in_workspace(self) -> set[tuple[int, int] | None]:
        walk = os.walk(self._workspace) if self._workspace else ()
        return {_identity_if_linked(Path(folder, name)) for folder, _, names in walk for name in names}


def _real(path: str | Path) -> Path:
    """Follows every link. Unlike `Path.resolve`, it does not fail on a loop."""
    return Path(os.path.realpath(Path(path).expanduser()))


def _has_format_file(folder: Path) -> bool:
    try:
        return (folder / FORMAT.path()).is_file()
    except OSError:
        return False


def _identity_if_linked(path: Path) -> tuple[int, int] | None:
    """The device and inode of a file that has several names."""
    try:
        stat = path.stat()
    except OSError:
        return None
    return (stat.st_dev, stat.st_ino) if stat.st_nlink > 1 and path.is_file() else None
