import subprocess
import sys

import click

from scrubjay.admin.cli.main import _Commands


def test_the_list_of_commands_is_what_click_would_make_of_them(scrubjay, monkeypatch):
    listed = scrubjay("--help").stdout
    monkeypatch.setattr(_Commands, "format_commands", click.Group.format_commands)
    assert listed == scrubjay("--help").stdout


def test_help_imports_no_command():
    command = [sys.executable, "-X", "importtime", "-m", "scrubjay", "--help"]
    imported = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert imported.count("scrubjay.admin.cli.") == 1 and "pydantic" not in imported
