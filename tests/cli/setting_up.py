"""What the tests of `scrubjay setup` and `scrubjay doctor` share."""

import json
from pathlib import Path

import pytest
from dotenv import dotenv_values

from scrubjay.admin.cli import setup
from scrubjay.admin.local import model_choice
from tests.processes import free_port

ENV = Path(".env")


@pytest.fixture
def bases(discord, slack):
    """Keeps every call on this machine."""
    return {name: value for name, value in (discord.env | slack.env).items() if name.endswith("_BASE")}


@pytest.fixture
def terminal(scrubjay, bases, monkeypatch):
    """Runs `scrubjay setup` with these lines typed, and returns all that it printed."""
    monkeypatch.setattr(setup, "_has_terminal", lambda: True)
    # A developer's own Ollama must not be offered.
    monkeypatch.setattr(model_choice, "_OLLAMA_URL", f"http://127.0.0.1:{free_port()}/v1")

    def run(*typed, flags=(), env=(), exits=0):
        lines = "".join(f"{line}\n" for line in typed)
        return scrubjay("setup", *flags, env=bases | dict(env), stdin=lines, exits=exits).output

    return run


@pytest.fixture
def doctor(scrubjay):
    def run(env, *flags, exits=0):
        checks = json.loads(scrubjay("doctor", "--json", *flags, env=env, exits=exits).stdout)["checks"]
        marks = {name: "warn" if c["warning"] else "ok" if c["ok"] else "FAIL" for name, c in checks.items()}
        return {name: f"{marks[name]} {check['detail']}" for name, check in checks.items()}

    return run


def marked(checks, mark):
    return {name for name, line in checks.items() if line.startswith(mark)}


def saved():
    return dict(dotenv_values(ENV, interpolate=False))
