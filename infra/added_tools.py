"""What a deploy carries for the operator's own tools and MCP servers."""

import ast
import copy
import hashlib
import json
import re
import sys
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from importlib.metadata import packages_distributions
from pathlib import Path

from infra.variables import is_local, is_reserved
from scrubjay.core.errors import ConfigError
from scrubjay.core.json_text import Json
from scrubjay.tools.extensions.mcp_file import (
    DEFAULT_PATH,
    URL_KEYS,
    Server,
    expand,
    parse_server,
    read_entries,
)
from scrubjay.tools.extensions.secrecy import secret_values
from scrubjay.tools.extensions.tools_file import variables_in

REQUIREMENTS = "requirements-tools.txt"
TOOLS_PATH = "added/tools.py"
_ONLY_A_REFERENCE = re.compile(r"((Bearer|Basic|Token) )?\$\{(env:|input:)?[\w-]+\}|")


@dataclass
class Added:
    files: dict[str, bytes] = field(default_factory=dict)
    """By path in the archive."""
    settings: dict[str, str] = field(default_factory=dict)
    secrets: dict[str, str] = field(default_factory=dict)


def gather(root: Path, values: Mapping[str, str], saved: Collection[str]) -> Added:
    """`saved` holds the names in .env. Names every problem at once."""
    added, problems = Added(), []
    requirements = _read(root / "requirements.txt") if (root / "requirements.txt").exists() else b""
    if (root / REQUIREMENTS).exists():
        extra = _read(root / REQUIREMENTS)
        text = extra.decode(json.detect_encoding(extra), "replace")
        if secret_values({"": text}):
            problems.append(f"{REQUIREMENTS} has a password, and is not stored as a secret: remove it.")
        requirements = added.files["requirements.txt"] = requirements + b"\n" + text.encode()
    packages = {_normal(name) for name in re.findall(r"(?m)^\s*(\w[\w.-]*)", requirements.decode())}

    if name := values.get("SCRUBJAY_TOOLS"):
        source = added.files[TOOLS_PATH] = _read(Path(name).expanduser())
        problems += _source_problems(name, source, packages, values)
        added.settings["SCRUBJAY_TOOLS"] = TOOLS_PATH
        # Not the shell's too: a word in a comment must not upload what .env never held.
        named = variables_in(source, {key: values[key] for key in saved})
        added.secrets |= {key: value for key, value in named.items() if not is_reserved(key)}

    name, entries = values.get("SCRUBJAY_MCP", ""), {}
    for title, written in read_entries(name).items():
        try:
            server = parse_server(title, written, values)
            _require_runnable(server, packages)
            entries[title] = _without_secrets(server, written, values, added.secrets)
        except ConfigError as error:
            problems.append(f"The server {title} in {name or DEFAULT_PATH} cannot be deployed. {error}")
    if entries:
        # Written anew, since a comment or a disabled server may hold a secret.
        added.files[DEFAULT_PATH] = json.dumps({"mcpServers": entries}, indent=2).encode()
        added.settings["SCRUBJAY_MCP"] = DEFAULT_PATH
    if problems:
        raise ConfigError("\n".join(problems))
    return added


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise ConfigError(f"{path} cannot be read ({error.strerror}), so it cannot be deployed.") from None


def _normal(package: str) -> str:
    return re.sub(r"[-_.]+", "-", package).lower()


def _is_installed(module: str, packages: Collection[str]) -> bool:
    top = module.partition(".")[0]
    if top in sys.stdlib_module_names or top == "scrubjay" or _normal(top) in packages:
        return True
    return any(_normal(each) in packages for each in packages_distributions().get(top, []))


def _source_problems(
    name: str, source: bytes, packages: set[str], values: Mapping[str, str]
) -> Iterator[str]:
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):
        yield f"{name} is not valid Python. `scrubjay doctor` says where."
        return
    modules = [alias.name for node in tree.body if isinstance(node, ast.Import) for alias in node.names]
    modules += [node.module or "." for node in tree.body if isinstance(node, ast.ImportFrom)]
    for module in modules:
        if not _is_installed(module, packages):
            yield (
                f"{name} imports {module}, which the function lacks: install its package here and list it in "
                f"{REQUIREMENTS}, or move your own code into {name}."
            )
    if any(len(secret) > 11 and secret.encode() in source for secret in secret_values(values)):
        yield f"{name} holds a secret of .env, and is not stored as one: read it from os.environ."


def _require_runnable(server: Server, packages: Collection[str]) -> None:
    entry = server.entry
    if entry.url:
        host = re.split("[/?#]", entry.url.partition("://")[2])[0].rpartition("@")[2]
        if is_local(re.sub(r":\d+$", "", host).strip("[]")):
            raise ConfigError(
                'Google Cloud cannot reach its "url": use a public one, or add "disabled": true.'
            )
        return
    is_module = entry.command in ("python", "python3") and entry.args[:1] == ["-m"] and len(entry.args) > 1
    is_package = _normal(entry.command) in packages and entry.command not in ("uv", "docker")
    if entry.cwd or not (_is_installed(entry.args[1], packages) if is_module else is_package):
        raise ConfigError(
            "The function cannot run its command: it has Python, but no npx, uvx, docker or folder of yours. "
            f'Use the server\'s "url", or list its Python package in {REQUIREMENTS} and run it with '
            '"python" and ["-m", "MODULE"], or add "disabled": true.'
        )


def _without_secrets(
    server: Server, written: Json, values: Mapping[str, str], secrets: dict[str, str]
) -> Json:
    """Whatever may be a secret goes into `secrets`, and a reference to it takes its place."""
    known = {secret for secret in server.secrets if len(secret) > 3}

    def moved(place: str, value: object, *, always: bool = False) -> str:
        text, used = value if isinstance(value, str) else json.dumps(value), dict[str, str]()
        filled = expand(text, values, used)
        is_literal = not _ONLY_A_REFERENCE.fullmatch(text) if always else any(s in text for s in known)
        if filled and (is_literal or any(map(is_reserved, used))):
            mark = hashlib.sha256(f"{server.name}/{place}".encode()).hexdigest()[:8].upper()
            secrets[f"MCP_{mark}"] = filled
            return f"${{MCP_{mark}}}"
        secrets.update(used)
        return text

    entry = {
        key: copy.copy(value) for key, value in written.items() if key not in (server.entry.model_extra or {})
    }
    for key in ("env", "headers"):
        for name, value in entry.get(key, {}).items():
            entry[key][name] = moved(f"{key}/{name}", value, always=True)
    for index, value in enumerate(entry.get("args", [])):
        entry["args"][index] = moved(f"args/{index}", value)
    return entry | {key: moved(key, entry[key]) for key in ("command", *URL_KEYS) if key in entry}
