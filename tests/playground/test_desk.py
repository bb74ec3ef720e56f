"""The help desk through the page's routes, with the scripted agent."""

import pytest

from scrubjay.admin.playground.page import create_app
from scrubjay.admin.playground.typed import OwnJobs
from scrubjay.app.runtime import Runtime
from scrubjay.core.config import read_config
from scrubjay.platforms.kept_cards import CARDS
from scrubjay.storage.collection import Erasure
from tests.letta_peer.agent import script

UNKNOWN = "How do I export?" + script({"say": "[UNKNOWN] I could not find that."})
KNOWN = "How do I export?" + script({"say": "Press the red button."})


class NoSharedJobs:
    """Stands where the cloud's queue would, whose worker has no playground."""

    def put(self, job, delay_seconds=0):
        assert job.kind not in ("message", "turn", "handover", "withdraw")


class Visitor:
    """Each request's jobs have run by the time that it returns."""

    def __init__(self, env):
        self.runtime, self.jobs = Runtime(read_config(env)), []
        self.runtime.queue.close()
        self.runtime.queue = OwnJobs(NoSharedJobs(), lambda job, delay: self.jobs.append(job))
        self.client = create_app(self.runtime, "none").test_client()

    def post(self, person, channel, text, path="messages", **more):
        body = {"person": person, "channel": channel, "text": text, **more}
        response = self.client.post(f"/playground/{path}", json=body)
        while self.jobs:
            self.runtime.run_job(self.jobs.pop(0))
        return response

    def say(self, person, channel, text, **more):
        assert self.post(person, channel, text, **more).status_code == 202
        return self.shown(person, channel)

    def shown(self, person, channel):
        return self.client.get(f"/playground/messages?person={person}&channel={channel}").json["messages"]

    def click(self, person, channel, label):
        *_, (on, button) = (
            (m["ts"], each)
            for m in self.shown(person, channel)
            for each in m["buttons"]
            if each["label"] == label
        )
        return self.say(person, channel, f"/{button['command']}", target=button["target"], on=on)

    def kept(self):
        return [
            each.author
            for kept in self.runtime.services.kept_answers.of("sandbox").values()
            for each in kept.answers
        ]


@pytest.fixture
def page(env):
    return Visitor(env)


def test_the_author_is_answered_in_their_post_until_a_helper_joins(page):
    post = page.say("bo", "help", KNOWN)[0]["ts"]
    page.say("cy", "help", "Another matter" + script({"say": "Yes."}))
    page.say("bo", "help", "Which red button?" + script({"say": "The left one."}), on=post)
    page.say("cy", "help", "I wonder about the button too", on=post)
    page.say("ada", "help", "It is under the desk.", on=post)
    page.say("bo", "help", "Which desk?", on=post)
    shown = page.say("bo", "help", "@Scrubjay which desk?" + script({"say": "Hers."}), on=post)
    assert [each["person"] for each in shown] == (
        ["bo", "scrubjay", "bo", "scrubjay", "cy", "ada", "bo", "bo", "scrubjay", "cy", "scrubjay"]
    )
    assert all(each["settled"] for each in shown)


def test_a_helpers_wrong_and_the_buttons_outlast_a_restart_and_the_correction_is_kept(page, env):
    page.say("bo", "help", KNOWN)
    assert page.click("ada", "help", "Wrong")[1]["settled"]
    page = Visitor(env)
    _, answer = page.shown("cy", "help")
    assert "marked this answer as wrong" in answer["text"]
    assert answer["text"].endswith("Press the red button.")
    assert [each["label"] for each in answer["buttons"]] == ["Helpful", "Wrong"]
    page.say("ada", "help", "Press the green button.", on=answer["ts"])
    assert page.kept() == ["ada"]
    assert page.click("ada", "help", "Helpful")[1]["text"] == "Press the red button."


def test_outside_the_forum_a_click_calls_the_helpers_of_the_settings_whose_reply_is_kept(page):
    page.runtime.store.write("settings.json", b'{"helpers": ["cy"]}')
    assert len(page.say("bo", "general", UNKNOWN)) == 2
    (call,) = [each for each in page.click("bo", "general", "Ask a person") if each["pings"]]
    assert call["pings"] == ["cy"]
    assert page.say("cy", "general", "Use the menu at the top.", on=call["ts"])[-1]["person"] == "cy"
    assert page.kept() == ["cy"]


def test_a_question_from_a_dm_reaches_a_helper_once_confirmed_and_goes_with_its_asker(page):
    page.say("bo", "dm-bo", UNKNOWN)
    page.click("bo", "dm-bo", "Ask a person")
    assert page.shown("ada", "dm-ada") == []
    page.click("bo", "dm-bo", "Confirm")
    (call,) = page.shown("ada", "dm-ada")
    assert "How do I export?" in call["text"]
    CARDS.personal.erase(page.runtime.store, CARDS, Erasure(person="bo"))
    assert page.shown("ada", "dm-ada") == []
    assert CARDS.at(page.runtime.store, "playground").read().answers == {}


def test_nobody_changes_anothers_message_or_quotes_a_private_one(page):
    public, _, private, _ = (
        page.say("bo", "general", KNOWN),
        page.say("bo", "general", KNOWN, private=True),
    )[1]
    refused = [
        page.post("ada", "general", None, "revisions", on=public["ts"]),
        page.post("bo", "general", "So?", on=private["ts"]),
        page.post("bo", "general", "Edited", "revisions", on=private["ts"]),
    ]
    assert [each.status_code for each in refused] == [400] * 3
