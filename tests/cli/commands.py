"""Runs `scrubjay` inside the test's process, in an empty folder and with nothing of the developer's."""

import logging
import os

import pytest
from click.testing import CliRunner

from scrubjay.admin.cli.main import main


@pytest.fixture
def scrubjay(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # With this, Google's libraries stop at a missing file and look for no metadata server.
    bare = {"PATH": os.environ["PATH"], "GOOGLE_APPLICATION_CREDENTIALS": str(tmp_path / "google.json")}

    def run(*words, env=(), stdin=None, exits=0):
        root, own = logging.getLogger(), logging.getLogger("scrubjay")
        before = root.handlers[:], own.level
        environ = dict.fromkeys(os.environ) | bare | dict(env)
        try:
            result = CliRunner().invoke(main, words, stdin, environ, catch_exceptions=False)
        finally:
            root.handlers[:] = before[0]
            own.setLevel(before[1])
            logging.captureWarnings(False)
        assert result.exit_code == exits, result.output
        return result

    return run
