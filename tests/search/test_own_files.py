"""The bot's own files never become documents."""

import json

import pytest

from scrubjay.memory.knowledge.library import StoredPassage
from scrubjay.storage.folder import FolderStore
from tests.letta_peer.agent import everything
from tests.review.console import console_on

DIARY = "My diary: the walnut is buried under the shed."
PROVIDER_KEY = "sk-0123456789abcdef0123"


@pytest.fixture
def attachment(here, tmp_path):
    """A DM's file, in the workspace that lies in the bot's folder beside one real document."""
    (tmp_path / "guide.md").write_text("A walnut has a hard shell.")
    question = here.chat.file_question(
        here.chat.dm(here.bob), here.bob, "look", "diary.txt", DIARY.encode(), "text/plain"
    )
    here.chat.send(here.bot, question)
    here.bot.idle()
    [path] = (path for path in here.bot.store.list("") if "/attachments/" in path)
    return here.bot.workspace / path


@pytest.fixture
def add(here, scrubjay):
    env = here.bot.env | {"OPENAI_API_KEY": PROVIDER_KEY, "OLLAMA_API_KEY": "walnut"}
    return lambda path, exits=0: scrubjay("knowledge", "add", path, "--server", here.id, env=env, exits=exits)


def stored_files(here):
    return {
        each["file"].rpartition("/")[2] for each in here.bot.lines(".state/knowledge", f"{here.id}.jsonl")
    }


def test_no_path_or_link_leads_into_a_workspace(here, attachment, add, tmp_path):
    here.bot.store.write("memory.md", b"The walnut is for the operator.")
    for path in ".state/format", "memory.md":
        FolderStore(tmp_path / "backup").write(path, here.bot.store.read(path).data)
    (tmp_path / "soft.txt").symlink_to(attachment)
    (tmp_path / "hard.txt").hardlink_to(attachment)
    (tmp_path / "files").symlink_to(attachment.parent)
    (tmp_path / "again").symlink_to(here.bot.workspace)

    assert add(".").stdout.startswith("Files: 1 added")
    for path in "workspace", "backup/memory.md", "soft.txt", "hard.txt", "files", "again", str(attachment):
        assert "is in a workspace" in add(path, exits=1).stderr
    assert stored_files(here) == {"guide.md"}
    prompt = here.prompt("Where is the walnut?")
    assert "hard shell" in prompt and "shed" not in prompt


def test_no_file_with_the_bots_secrets_is_read(here, add, tmp_path):
    (tmp_path / "guide.md").write_text("A walnut has a hard shell.")
    (tmp_path / ".env").write_text("OLD_PASSWORD=hunter2\n")
    (tmp_path / "env.txt").symlink_to(".env")
    (tmp_path / "google.json").write_text('{"private_key": "hunter2"}')
    (tmp_path / "key.txt").write_text(f"The key is {here.bot.env['SCRUBJAY_KEY']}")
    (tmp_path / "model.md").write_text(f"Use `{PROVIDER_KEY}`.")

    result = add(".")
    assert (
        "1 added" in result.stdout and "2 left out" in result.stdout and "key.txt: it holds" in result.stderr
    )
    assert PROVIDER_KEY not in result.output
    for path in ".env", "env.txt", "google.json", here.bot.env["SCRUBJAY_MCP"]:
        assert "files of secrets" in add(path, exits=1).stderr
    assert stored_files(here) == {"guide.md"}


@pytest.mark.slow
def test_what_an_earlier_release_stored_is_gone_before_the_first_turn(here, attachment, add, start, tmp_path):
    add("guide.md")
    (tmp_path / "soft.txt").symlink_to(attachment)
    elsewhere = f"/another/machine/data/{attachment.relative_to(here.bot.workspace)}"
    files = {
        str(attachment): DIARY,
        str(tmp_path / "soft.txt"): DIARY,
        elsewhere: DIARY,
        f"/another/machine/data/servers/{here.id}/memory.md": DIARY,
        "/another/machine/.env": DIARY,
        "/another/machine/key.txt": f"{DIARY} {here.bot.env['SCRUBJAY_KEY']}",
        "/another/machine/docs/memory.md": "A walnut helps the memory.",
        "/another/machine/docs/attachments/20270101_1_plan.txt": "A walnut is planned.",
    }
    with (here.bot.workspace / f".state/knowledge/{here.id}.jsonl").open("a") as stored:
        for file, text in files.items():
            passage = StoredPassage(title="", text=text, link=file, file=file, digest="", source="/")
            print(passage.model_dump_json(), file=stored)
    with console_on(tmp_path, here.bot.env) as console:
        assert "diary" not in json.dumps(console.get("documents"))

    here.bot = start()
    seen = everything(here.request("Where is the walnut?"))
    assert "hard shell" in seen and "shed" not in seen
    assert stored_files(here) == {"guide.md", "memory.md", "20270101_1_plan.txt"}
