"""The wheel, installed outside the checkout."""

import re
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
import requests
from uv import find_uv_bin

from scrubjay.core.installation import build_id
from tests.bot import ROOT
from tests.playground.served import logged, only_error, processes_in, run, serving

pytestmark = pytest.mark.server


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """Each environment borrows this one's dependencies, so that nothing large is downloaded."""

    def uv(*words):
        subprocess.run([find_uv_bin(), "--quiet", *words], check=True)

    def into_new_environment(without=(), source=None):
        venv = tmp_path_factory.mktemp("venv")
        uv("venv", "--python", sys.executable, venv)
        uv("pip", "install", "--python", venv, "--no-deps", source or next(dist.glob("*.whl")))
        [site] = venv.glob("lib/*/site-packages")
        for package in Path(sysconfig.get_path("purelib")).iterdir():
            if "scrubjay" not in package.name and not package.name.startswith(("_virtualenv", *without)):
                (site / package.name).symlink_to(package)
        return [venv / "bin/scrubjay"]

    dist = tmp_path_factory.mktemp("dist")
    uv("build", "--wheel", "--python", sys.executable, "--out-dir", dist, ROOT)
    return into_new_environment


@pytest.mark.parametrize("source", [None, f"scrubjay @ git+{ROOT.as_uri()}"], ids=["wheel", "git"])
def test_it_holds_a_conversation_and_learns_a_fact(installed, tmp_path, source):
    command = installed(source=source)
    assert run(tmp_path, "chat", "I live in Ghent.", command=command).returncode == 0
    assert "Memories stored: 1." in run(tmp_path, "learn", command=command).stdout
    assert "Ghent" in run(tmp_path, "chat", "what do you know about me?", command=command).stdout


def test_in_an_empty_folder_it_answers_remembers_and_serves_its_page(installed, tmp_path):
    command = installed()
    told = run(tmp_path, "chat", "remember that I keep bees", command=command)
    assert (told.returncode, told.stderr) == (0, "")
    assert "I keep bees" in run(tmp_path, "chat", "what do you know about me?", command=command).stdout
    assert [line["isBot"] for line in logged(tmp_path, "dm-guest")] == [False, True, False, True]
    assert processes_in(tmp_path) == []
    assert list((tmp_path / "home").iterdir()) == []

    with serving(tmp_path, command) as served:
        assert "Scrubjay playground" in requests.get(served.url).text
        for file in (ROOT / "lib/scrubjay/admin/browser/static").iterdir():
            assert served.get(f"static/{file.name}").content == file.read_bytes()


def test_a_missing_extra_is_one_line(installed, tmp_path):
    command = installed(without=["letta_code"])
    for words in (["chat", "hello"], ["serve", "--port", "0"]):
        error = only_error(run(tmp_path, *words, command=command))
        assert "scrubjay[local]" in error and "clone" not in error


def test_it_names_a_manual_that_it_has(installed, tmp_path):
    said = run(tmp_path, "settings", "--help", command=installed()).stdout
    page = Path(re.search(r"described in (\S+)\.", said)[1])
    assert (
        not page.is_relative_to(ROOT)
        and page.read_text() == (ROOT / "docs/reference/settings.md").read_text()
    )
    # The guides link to it for the steps of an upgrade.
    assert (page.parents[1] / "../CHANGELOG.md").read_text() == (ROOT / "CHANGELOG.md").read_text()


def test_the_version_is_that_of_the_code_however_it_was_installed(installed, tmp_path):
    def build(command):
        return run(tmp_path, "--version", command=command).stdout.partition("+")[2]

    command = installed()
    assert build(command) == build_id() + "\n"
    [module] = command[0].parents[1].glob("lib/*/site-packages/scrubjay/core/errors.py")
    # Replaced and not edited, since uv links the file to its cache.
    module.unlink()
    module.write_text((ROOT / "lib/scrubjay/core/errors.py").read_text() + "# A later release.\n")
    assert build(command) not in ("", build_id() + "\n")


def test_the_terminals_person_is_exported_and_purged_by_the_name_that_is_shown(installed, tmp_path):
    command = installed()
    run(tmp_path, "chat", "remember that I keep bees", command=command)
    assert (
        "Nothing was found" not in run(tmp_path, "export", "--user", "Guest", "a.zip", command=command).stdout
    )
    assert run(tmp_path, "purge", "--user", "Guest", "--yes", command=command).returncode == 0
    assert "Nothing was found" in run(tmp_path, "export", "--user", "guest", "a.zip", command=command).stdout
