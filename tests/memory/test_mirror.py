"""Letta's blocks show the workspace's facts, take an operator's edits, and never hold up a turn."""

import threading

import pytest

from scrubjay.core.layout import PersonRef
from scrubjay.memory.facts.holds import Holds
from scrubjay.models.agent import AgentUnavailable
from tests.letta_peer.agent import remember, script, system_prompt
from tests.processes import wait_until
from tests.scripted.blocks import Blocks


@pytest.fixture
def ada(on_discord, bot, letta):
    bot.configure(learning=False)

    class Ada:
        id = on_discord.user("ada")
        label = letta.label("discord", id)

        def ask(self, *steps):
            """Returns the facts that the turn was given."""
            before = len(letta.model.requests())
            assert on_discord.ask(bot, on_discord.channel(), self.id, "hi" + script(*steps)).texts == ["ok"]
            prompt = system_prompt(letta.model.requests()[before])
            return [
                line[2:] for line in prompt.partition("What you know")[2].splitlines() if line[:2] == "> "
            ]

        def edit(self, change):
            blocks = bot.runtime.services.models.agent.blocks
            block = blocks.find([self.label])[self.label]
            blocks.write(block, change(block.value))

        @property
        def block(self):
            return [line.split("] ")[-1] for line in letta.blocks(self.label)[0].value.splitlines()]

    return Ada()


@pytest.mark.both_agents
def test_an_operator_can_add_change_and_delete_lines(ada):
    ada.ask(remember("one"), remember("two"), remember("three"))
    ada.edit(lambda text: "\ufeff" + text.replace("one", "uno").rpartition("\n")[0] + "\r\n\r\n typed \r\n")
    assert sorted(ada.ask(remember("four"))) == ["two", "typed", "uno"]
    assert sorted(ada.ask()) == sorted(ada.block) == ["four", "two", "typed", "uno"]


@pytest.mark.both_agents
def test_a_deleted_block_is_made_again_from_the_workspace(ada, bot):
    ada.ask(remember("one"))
    blocks = bot.runtime.services.models.agent.blocks
    blocks.delete(blocks.find([ada.label])[ada.label])
    assert ada.ask() == ada.block == ["one"]


@pytest.mark.both_agents
def test_a_typed_line_is_shown_and_forgotten_like_any_other(ada, on_discord, bot):
    ada.ask()
    ada.edit(lambda text: "typed")
    channel = on_discord.channel()
    assert "typed" in on_discord.command(bot, channel, ada.id, "memory show")[0].text
    on_discord.click(bot, on_discord.command(bot, channel, ada.id, "memory forget")[0], ada.id)
    bot.idle()
    assert ada.ask() + ada.block + bot.files_holding("typed") == []


@pytest.mark.parametrize("failing", ["find", "find_under", "create", "write", "attach", "detach"])
def test_a_turn_does_not_fail_with_the_mirror_and_nothing_comes_back(ada, monkeypatch, failing):
    def fail(*_):
        raise AgentUnavailable("Letta is failing.")

    if failing != "create":
        ada.ask(remember("old"))
    with monkeypatch.context() as patch:
        patch.setattr(Blocks, failing, fail)
        ada.ask(remember("old"), remember("new", replaces="old"))
        assert ada.ask() == ["new"]
    assert ada.ask() == ada.block == ["new"]


def test_a_write_whose_reply_was_lost_is_not_taken_for_an_operators(ada, monkeypatch):
    write = Blocks.write

    def lose_reply(*arguments):
        write(*arguments)
        raise RuntimeError("killed")

    with monkeypatch.context() as patch:
        patch.setattr(Blocks, "write", lose_reply)
        ada.ask(remember("old"))
        ada.ask(remember("new", replaces="old"))
    assert ada.ask() == ada.block == ["new"]


def test_a_turn_does_not_wait_for_blocks_that_hang(ada, bot, letta, monkeypatch):
    ada.ask(remember("one"))
    released, find = threading.Event(), Blocks.find
    monkeypatch.setattr("scrubjay.memory.facts.mirror.ATTACH_WAIT_SECONDS", 0.1)
    monkeypatch.setattr("scrubjay.memory.facts.mirror.RESPONSIVE_SECONDS", 0.1)
    monkeypatch.setattr(Blocks, "find", lambda *arguments: released.wait() and find(*arguments))
    try:
        assert ada.ask(remember("two")) == ["one"]
        assert [fact.text for fact in bot.runtime.services.memories.facts(PersonRef("discord", ada.id))] == [
            "one",
            "two",
        ]
    finally:
        released.set()
    wait_until(lambda: ada.block == ["one", "two"] and not letta.attached_people())


@pytest.mark.parametrize("stays", [True, False], ids=["and stays", "and is gone again"])
def test_a_turn_may_begin_while_a_block_is_being_detached(ada, bot, letta, monkeypatch, stays):
    ada.ask()
    blocks, detach = bot.runtime.services.models.agent.blocks, Blocks.detach
    block, first, second = blocks.find([ada.label])[ada.label].id, *(Holds(bot.store, blocks) for _ in "12")

    def overtaken(*arguments):
        monkeypatch.setattr(Blocks, "detach", detach)
        if not stays:
            detach(*arguments)
        second.take(block, "second")
        blocks.attach(block)
        detach(*arguments) if stays else second.release(block, "second")

    first.take(block, "first")
    monkeypatch.setattr(Blocks, "detach", overtaken)
    first.release(block, "first")
    assert (letta.attached_people(), len(bot.store.list(".state/holds"))) == ([ada.label] * stays, stays)


def test_the_model_is_asked_before_the_block_is_attached(ada, letta, monkeypatch):
    ada.ask()
    asked, attach = [], Blocks.attach
    monkeypatch.setattr("scrubjay.memory.facts.mirror.HEAD_START_SECONDS", 600)
    monkeypatch.setattr(Blocks, "attach", lambda *a: asked.append(len(letta.model.requests())) or attach(*a))
    ada.ask()
    assert (asked, letta.attached_people()) == ([2], [])
