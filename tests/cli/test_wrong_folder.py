"""Which commands may start a workspace."""

from pathlib import Path

import pytest


@pytest.mark.parametrize(
    "line",
    [
        *("usage", "usage --json", "jobs", "jobs retry --all", "jobs discard --all", "search C1 bees"),
        *("settings unset showTools", "why C1/1.2", "console", "gaps --server 8"),
        *("memory list --user 7", "memory edit m1 bees", "memory delete m1"),
        *("knowledge list", "knowledge remove guide.md", "export --user 7 out.zip", "purge --user 7 --yes"),
        *("learn", "migrate", "backfill"),
    ],
)
def test_a_command_on_stored_data_says_that_there_is_none_and_creates_nothing(scrubjay, line):
    assert "There is no workspace here" in scrubjay(*line.split(), exits=1).stderr
    assert list(Path().iterdir()) == []


@pytest.mark.parametrize(
    "line",
    [
        "settings set showTools true",
        "settings upload memory.md guide.md",
        "memory add --user 7 --server 8 bees",
        "knowledge add guide.md --server 8",
    ],
)
def test_a_command_that_brings_data_starts_one(scrubjay, line):
    Path("guide.md").write_text("Bees need water.")
    scrubjay(*line.split())
    scrubjay("usage")


def test_a_bucket_is_a_workspace_once_it_holds_a_file(scrubjay, storage):
    assert "There is no workspace at gs://" in scrubjay("usage", env=storage.env, exits=1).stderr
    scrubjay("settings", "set", "showTools", "true", env=storage.env)
    scrubjay("usage", env=storage.env)


@pytest.mark.parametrize("line", ["settings", "settings check"])
def test_the_default_settings_are_shown_with_a_warning(scrubjay, line):
    assert "There is no workspace" in scrubjay(*line.split()).stderr
    assert list(Path().iterdir()) == []
