"""Who is admitted and what is recorded, as tables."""

import re
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from scrubjay.core.chat import Channel, Incoming, Message, Person, Place, Reminder
from scrubjay.rules.policy import Asker, LogRule, over_limit, refusal, spent_limit
from scrubjay.rules.settings import Settings
from scrubjay.rules.tombstones import Tombstones

NOW = datetime(2027, 1, 4, 22, tzinfo=UTC)
CHANNEL = Channel(platform="slack", id="C1", server="T1", is_dm=False)
MESSAGE = Message(ts="1.1", date=NOW - timedelta(days=2), author=Person(id="U1", name="ada"), text="tea")
SAID = {"channel": CHANNEL, "message": MESSAGE}
TRIGGERS = {
    "mention": Incoming(**SAID, mentions_bot=True),
    "reply": Incoming(**SAID, replies_to_bot=True),
    "chatter": Incoming(**SAID),
    "single": Reminder(**SAID, book="T1"),
    "private": Reminder(**SAID, book="T1", private=True),
    "repeating": Reminder(**SAID, book="T1", private=True, repeats=True),
}
EVERYONE = " ".join(TRIGGERS)
ASKED = "mention reply"


def situation(settings=(), tombstones=(), asker=(), **changes):
    usual = {
        "books": ("T1",),
        "can_reach": True,
        "tokens_today": 0,
        "askers_tokens_today": 0,
        "recent_turns": (),
    }
    log_rule = LogRule(Settings(**dict(settings)), Tombstones(**dict(tombstones)), NOW)
    return SimpleNamespace(log_rule=log_rule, asker=Asker("U1", **dict(asker)), **usual | changes)


def admit(trigger, given):
    rule, place = given.log_rule, Place(channel=CHANNEL, is_public=True, books=("T1",))
    spent = spent_limit(rule.settings, "T1", given.asker, given.tokens_today, given.askers_tokens_today)
    denied = refusal(trigger, rule, place, given.asker, given.books, given.can_reach)
    return denied or over_limit(trigger, rule, spent, given.recent_turns)


@pytest.mark.parametrize(
    ("given", "denied", "told", "words"),
    [
        (situation(), "", "", ""),
        (situation({"deny": {"channels": "C1"}}), EVERYONE, ASKED, "not available here"),
        (situation({"allow": {"servers": "T2"}}), EVERYONE, ASKED, "not available here"),
        (situation({"deny": {"users": "U1"}}, asker={"is_admin": True}), EVERYONE, "mention", "to you"),
        (situation({"deny": {"roles": "S1"}}, asker={"roles": ["S1"]}), EVERYONE, "mention", "to you"),
        (situation({"deny": {"roles": "S1"}}, asker={"roles": None}), EVERYONE, "mention", "to you"),
        (situation({"allow": {"roles": "S1"}}, asker={"roles": ["S1"]}), "", "", ""),
        (situation({"allow": {"users": "U2"}}, asker={"is_admin": True}), "", "", ""),
        (situation(asker={"outside_team": "T9"}), EVERYONE, "mention", "to you"),
        (situation({"allowOutsiders": ["T9"]}, asker={"outside_team": "T9"}), "", "", ""),
        (situation(tombstones={"people": {"U1": NOW}}), f"{ASKED} chatter", ASKED, "erased"),
        (situation(can_reach=False), "single private repeating", "private", "tea"),
        (situation(books=["C1"]), "single private repeating", "private", "tea"),
        (
            situation({"dailyTokenBudget": 5}, tokens_today=5),
            f"{ASKED} chatter repeating",
            ASKED,
            "in 2 hours",
        ),
        (situation(askers_tokens_today=2_499_999), "", "", ""),
        (situation(askers_tokens_today=2_500_000), EVERYONE, f"{ASKED} single private", "share|tea"),
        (situation(askers_tokens_today=2_500_000, asker={"is_admin": True}), "", "", ""),
        (situation({"dailyTokensPerUser": 0}, askers_tokens_today=2_500_000), "", "", ""),
        (situation({"turnsPerUserPerHour": 1}, recent_turns=[NOW]), ASKED, ASKED, "in 60 minutes"),
        (situation({"turnsPerUserPerHour": 1}, recent_turns=[NOW - timedelta(hours=1)]), "", "", ""),
        (situation({"turnsPerUserPerHour": 0}, recent_turns=[NOW]), "", "", ""),
    ],
)
def test_admit(given, denied, told, words):
    refusals = {name: str(no) for name, trigger in TRIGGERS.items() if (no := admit(trigger, given))}
    assert set(refusals) == set(denied.split())
    assert {name: bool(re.search(words, text)) for name, text in refusals.items() if text} == dict.fromkeys(
        told.split(), True
    )


@pytest.mark.parametrize(
    ("settings", "tombstones", "may"),
    [
        ({}, {}, True),
        ({"deny": {"users": "U1"}}, {}, False),
        ({"deny": {"users": "U2"}}, {}, True),
        ({"retentionDays": 1}, {}, False),
        ({"retentionDays": 3}, {}, True),
        ({}, {"people": {"U1": NOW}}, False),
        ({}, {"people": {"U1": NOW - timedelta(days=3)}}, True),
        ({}, {"folders": {"C1": NOW}}, False),
        ({}, {"messages": {"C1/1.1"}}, False),
        ({}, {"messages": {"C2/1.1"}, "folders": {"C2": NOW}}, True),
    ],
)
def test_may_record(settings, tombstones, may):
    assert situation(settings, tombstones).log_rule.may_record(CHANNEL.folder, MESSAGE) == may
