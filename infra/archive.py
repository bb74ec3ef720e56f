"""The source archive that Google builds the functions from."""

import zipfile
from collections.abc import Mapping
from pathlib import Path

from scrubjay.core.errors import ScrubjayError

_REQUIRED = ("main.py", "requirements.txt", "functions", "lib")


def build_archive(root: Path, destination: Path, added: Mapping[str, bytes] | None = None) -> None:
    """The same files give the same bytes, so deploying unchanged code rebuilds nothing."""
    added = added or {}
    if missing := [name for name in _REQUIRED if not (root / name).exists()]:
        raise ScrubjayError(f"{root} has no {', '.join(missing)}: deploy from the top of a whole checkout.")
    paths = (path for name in _REQUIRED for path in (root / name, *(root / name).rglob("*")))
    names = sorted(path.relative_to(root).as_posix() for path in paths if path.is_file())
    destination.parent.mkdir(parents=True, exist_ok=True)
    # Uncompressed, because zlib's output differs between its builds.
    with zipfile.ZipFile(destination, "w") as archive:
        for name in sorted({*filter(_is_source, names), *added}):
            entry = zipfile.ZipInfo(name, date_time=(2020, 1, 1, 0, 0, 0))
            entry.create_system = 3  # Unix, which gives the mode its meaning.
            entry.external_attr = 0o100644 << 16
            archive.writestr(entry, added[name] if name in added else (root / name).read_bytes())


def _is_source(name: str) -> bool:
    return not any(
        part.startswith(".") or part == "__pycache__" or part.endswith((".pyc", ".env", ".egg-info", "~"))
        for part in name.split("/")
    )
