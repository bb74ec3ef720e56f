"""A pass, or forgetting, that is killed at any call to the store and then run again."""

import math
import random
import shutil
from dataclasses import replace
from datetime import timedelta

import pytest

from scrubjay.core.chat import now
from scrubjay.core.layout import PersonRef
from scrubjay.memory.facts.store import Memories, MemoryFile
from scrubjay.memory.learning.channel_pass import ChannelPass
from scrubjay.memory.learning.passes import Pass
from scrubjay.privacy.forget import Choice, Forget
from scrubjay.rules.settings import Settings, load_settings
from scrubjay.rules.tombstones import TOMBSTONES
from scrubjay.storage.folder import FolderStore
from scrubjay.storage.store import StoreError
from tests.faults.gate import KILL_AFTER, KILL_BEFORE, Gate, GatedStore
from tests.faults.workers import ALL_FAULTS
from tests.learning.people import Team
from tests.letta_peer.agent import RestAgentUnderTest, finds, judges, script, settles

pytestmark = [pytest.mark.slow, pytest.mark.both_agents]


def after_each_kill(guild, tmp_path, work, before_retry=lambda: None, before_try=lambda: None):
    """Yields a copy of the workspace on which `work` was killed at one write, and then done twice."""

    # The bot's own pass must not run while its workspace is being copied.
    guild.bot.runtime.queue.close(wait_seconds=10)

    def services(store):
        # The copies share an agent, whose blocks would carry one copy's facts into the next.
        own = guild.bot.runtime.services
        return replace(own, store=store, config=own.config._replace(letta_agent_id=""))

    def killed(number, gate):
        store = FolderStore(shutil.copytree(guild.bot.workspace, tmp_path / f"copy-{number}"))
        before_try()
        try:
            work(services(GatedStore(store, gate)))
        except StoreError:
            assert gate.dead
        for lease in store.list(".state/leases"):
            store.delete(lease)
        return store

    killed("whole", rehearsal := Gate())
    writes = [p for p in rehearsal.points() if p.call not in rehearsal.reads and "/leases/" not in p.call]
    points = [point for point in writes if point.fault in (KILL_BEFORE, KILL_AFTER)]
    assert len(points) >= 12
    # The scripted agent has every point, and real Letta a few.
    if isinstance(guild.letta, RestAgentUnderTest) and not ALL_FAULTS:
        points = random.Random(4).sample(points, 3)
    for number, point in enumerate(points):
        store = killed(number, gate := Gate(point))
        assert gate.struck, point
        before_retry()
        work(services(store))
        work(services(store))
        yield point, store


def test_a_pass_stores_each_fact_once_even_if_the_model_words_it_anew(guild, tmp_path, word):
    ada, old, new, pet, day = PersonRef("discord", guild.ada), word(), word(), word(), word()
    guild.learn(f"I live in {old}")
    guild.tell(f"I moved to {new} with {pet}")
    guild.tell(f"We meet on {day}")

    def answers(end):
        guild.model.teach(
            new, message=finds(f"I moved to {new}{end}", f"I am with {pet}{end}"), new=judges("replaces")
        )
        guild.model.teach(pet, new=judges("unrelated"))
        guild.model.teach(day, message=finds(f"We meet on {day}{end}", kind="team"))

    def learn(services):
        assert Pass(services, Settings(), ada).run(math.inf).fault is None

    for point, store in after_each_kill(guild, tmp_path, learn, lambda: answers(" now"), lambda: answers("")):
        memories = Memories(store)
        current, earlier = (
            str([each.text for file in memories.files() for each in memories.read(pick(file)).oldest_first()])
            for pick in (lambda file: file, lambda file: file.versions)
        )
        assert [current.count(each) for each in (old, new, pet, day)] == [0, 1, 1, 1], point
        assert (earlier.count(old), earlier.count("zq")) == (1, 1), point
        assert store.list(".state/unlearned") + store.list(".state/conversations/private") == [], point


def test_a_pass_stores_each_decision_once_even_if_the_model_words_it_anew(
    on_discord, bot, letta, tmp_path, word
):
    team, old, new, day, hall = Team(on_discord, bot, letta), word(), word(), word(), word()
    team.decides(f"The docs use {old}")
    team.says(team.ada, f"The docs use {new} and calls are on {day}")
    team.says(team.cy, f"Meetups are in {hall}")

    def answers(end):
        found = f"The docs use {new}{end}", f"Calls are on {day}{end}", f"Meetups are in {hall}{end}"
        team.model.teach(new, exchange=settles(*found), new=judges("replaces"))
        for each in day, hall:
            team.model.teach(each, new=judges("unrelated"))

    def learn(services):
        channel = services.backlogs["discord"].channel(on_discord.folder(team.general))
        reader = ChannelPass(services, load_settings(bot.store), channel)
        for exchange in reader.unread_since(now() - timedelta(1)):
            reader.read(exchange)

    for point, store in after_each_kill(team, tmp_path, learn, lambda: answers(" now"), lambda: answers("")):
        memories, file = Memories(store), MemoryFile.of_notes("discord", on_discord.server)
        current, earlier = (
            str([m.text for m in memories.read(f).oldest_first()]) for f in (file, file.versions)
        )
        assert [current.count(each) for each in (old, new, day, hall)] == [0, 1, 1, 1], point
        assert (earlier.count(old), earlier.count("zq")) == (1, 1), point


def test_forgetting_is_finished_by_its_second_try(guild, tmp_path, word):
    ada, old, new = PersonRef("discord", guild.ada), word(), word()
    guild.learn(f"I live in {old}")
    guild.learn(f"I live in {new}", verdict="replaces")
    guild.request("ok" + script({"say": list(new)}))
    guild.tell(f"I love {new}")
    folders = guild.chat.folder(guild.general), guild.chat.folder(guild.other)
    telling = {f"{f}/{line['ts']}" for f in folders for line in guild.bot.lines(f) if "zq" in line["text"]}

    def forget(services):
        Forget(services, ada).run([MemoryFile.of_facts(ada)], Choice(lambda memory: True))

    for point, store in after_each_kill(guild, tmp_path, forget):
        assert (len(telling), telling - TOMBSTONES.at(store).read().messages) == (4, set()), point
        assert [path for path in store.list(".state") if b"zq" in store.read(path).data] == [], point
