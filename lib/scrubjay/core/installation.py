"""How this copy was installed, so that a message names files and commands that its reader has."""

import hashlib
import sysconfig
from pathlib import Path

_PACKAGE = Path(__file__).parent.parent
_ROOT = _PACKAGE.parent.parent


def manual_folder() -> Path:
    return (_ROOT if _is_clone() else Path(sysconfig.get_path("data"), "share/doc/scrubjay")) / "docs"


def manual_page(name: str) -> Path:
    return manual_folder() / f"{name}.md"


def missing_extra(name: str) -> str:
    if _is_clone():
        fix = f'In the clone, run: .venv/bin/pip install -e ".[{name}]"'
    else:
        fix = f"Install Scrubjay again with `{name}` among the extras in its brackets"
    return f"The extra scrubjay[{name}] is not installed. {fix}."


def build_id() -> str:
    """A digest of the code. It is the same in a clone, a wheel and an image, none of which needs git."""
    digest = hashlib.sha256()
    for path in sorted(_PACKAGE.rglob("[!.]*")):
        if path.is_file() and "__pycache__" not in path.parts:
            digest.update(path.relative_to(_PACKAGE).as_posix().encode() + path.read_bytes())
    return digest.hexdigest()[:8]


def _is_clone() -> bool:
    return (_ROOT / "pyproject.toml").is_file()
