"""The README's examples work, and the manual's links lead somewhere."""

import doctest
import os
import re
import shlex
import subprocess

import pytest
import requests

from tests.bot import ROOT
from tests.processes import free_port, listening, running, wait_until

README = ROOT / "README.md"


@pytest.mark.server
def test_the_commands(tmp_path):
    port = free_port()
    env = {name: value for name, value in os.environ.items() if not name.startswith(("LETTA_", "MAKE"))}
    env |= {"PORT": str(port), "SCRUBJAY_WORKSPACE": str(tmp_path / "workspace"), "SCRUBJAY_MODEL": "demo"}
    lines = "".join(re.findall(r"```sh\n(.*?)```", README.read_text(), re.DOTALL)).splitlines()
    run, test, *others = (shlex.split(line, comments=True) for line in lines)
    assert (run, test) == (["make", "run"], ["make", "test"])

    # From another folder, so that a developer's own .env stays out of it.
    (tmp_path / ".venv").symlink_to(ROOT / ".venv")
    with running(
        [*run, "-f", ROOT / "Makefile", "-o", ".venv/.local"], tmp_path / "log", env=env, cwd=tmp_path
    ) as server:
        wait_until(lambda: listening(port), 120, server)
        assert "Scrubjay" in requests.get(f"http://127.0.0.1:{port}", timeout=60).text
        printed = [subprocess.check_output(words, env=env, cwd=tmp_path, text=True) for words in others]
    assert "keep bees" in printed[1]


def test_the_python_example():
    assert doctest.testfile(str(README), module_relative=False) == (0, 2)


def test_links():
    pages = [README, ROOT / "CONTRIBUTING.md", ROOT / "CHANGELOG.md", *(ROOT / "docs").rglob("*.md")]
    links = [
        (page, link) for page in pages for link in re.findall(r"\]\((?!http|#)([\w./-]+)", page.read_text())
    ]
    assert len(links) > 30
    assert [(page.name, link) for page, link in links if not (page.parent / link).exists()] == []
    for page in pages:
        for file, anchor in re.findall(r"\]\(([\w./-]*)#([\w-]+)\)", page.read_text()):
            headings = re.findall(r"^#+ (.*)", (page.parent / (file or page.name)).read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings], (
                page
            )
