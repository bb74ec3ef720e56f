"""What a turn may assume of any Platform. A new one adds a class here, and passes the same tests."""

from typing import NamedTuple

import pytest

from scrubjay.admin.playground import world
from scrubjay.admin.playground.page import Page
from scrubjay.admin.playground.typed import job_of, read_typed
from scrubjay.app.runtime import Runtime
from scrubjay.core.chat import Channel, Command, Destination, Incoming, Person, Reminder, Viewer, now
from scrubjay.core.commands import LISTED, Button
from scrubjay.core.config import read_config
from scrubjay.platforms import live_reply
from scrubjay.platforms.live_reply import LiveReply
from scrubjay.platforms.platform import Piece
from scrubjay.platforms.spec import PLATFORMS
from scrubjay.rules.settings import Settings
from tests.standins.discord_world import VIEW_CHANNEL


class Shown(NamedTuple):
    text: str
    is_private: bool


class OnService:
    """Ada is in the private room, and Bob is not."""

    def __init__(self, chat, folder):
        self.chat, self.service, self.clock = chat, chat.service, chat.service.clock
        self.config = read_config(self.service.env | {"SCRUBJAY_WORKSPACE": str(folder)})
        self.platform = Runtime(self.config, self.service.clock).platforms[chat.name]
        self.ada, self.bob = chat.user("ada"), chat.user("bob")
        self.hall, self.room, self.dm = chat.channel(), self.private_room(), chat.dm(self.ada)
        self.asked = []

    def receive(self, payload):
        body, headers = self.service.sign(payload)
        ack = PLATFORMS[self.chat.name].read_request(self.config, headers, body)
        self.acknowledge(payload, ack)
        return self.platform.receive(ack.job.payload["event"])

    def ask(self, channel, text, private=False):
        return self.receive(self.chat.question(channel, self.ada, text, private=private).payloads[-1])

    def command(self, words):
        return self.receive(self.service.command(self.hall, self.ada, words))

    def click(self, channel, person):
        (card,) = self.chat.cards(channel, person)
        return self.receive(self.service.click(card, person, "Approve"))

    def seen_by(self, person, channel):
        return [(m.text, m.ephemeral, self.chat.labels(m)) for m in self.chat.seen_by(channel, person)]

    def told(self, person):
        return self.chat.private_texts(person)


class OnDiscord(OnService):
    def private_room(self):
        room = self.chat.channel(private=True, members=[self.ada])
        self.service.overwrite(room, self.bob, deny=VIEW_CHANNEL)
        return room

    def acknowledge(self, payload, ack):
        self.service.acknowledge(payload, ack.body)
        self.asked.append(payload)

    def shown(self):
        public = [m for channel in (self.hall, self.room) for m in self.service.messages(channel)]
        hidden = [m for each in self.asked for m in self.service.answer(each) if m.ephemeral]
        hidden += self.service.messages(self.dm)
        return [
            Shown(m.text, is_private)
            for is_private, some in enumerate((public, hidden))
            for m in some
            if m.text
        ]


class OnSlack(OnService):
    def private_room(self):
        self.service.absent.add((room := self.chat.channel(private=True), self.bob))
        return room

    def acknowledge(self, payload, ack):
        pass

    def shown(self):
        public = [m for channel in (self.hall, self.room) for m in self.service.bot_messages(channel)]
        hidden = self.service.ephemeral(self.ada) + self.service.bot_messages(self.dm)
        return [Shown(m.text, is_private) for is_private, some in enumerate((public, hidden)) for m in some]


class OnPlayground:
    ada, bob, hall, room, dm = "ada", "bo", "general", "planning", "dm-ada"

    def __init__(self, folder):
        runtime = Runtime(read_config({"SCRUBJAY_WORKSPACE": str(folder)}))
        self.clock = runtime.clock
        self.page = Page(runtime, "none")
        self.platform = runtime.platforms[world.PLATFORM]

    def click(self, channel, person):
        return read_typed(world.Seat.of(person, channel), "/approve", target="12")

    def seen_by(self, person, channel):
        cards = self.page._cards(world.Seat.of(person, channel))
        return [(c.message.text, bool(c.only_for), [button.label for button in c.buttons]) for c in cards]

    def told(self, person):
        return [text for text, is_private, _ in self.seen_by(person, self.hall) if is_private]

    def ask(self, channel, text, private=False):
        typed = read_typed(world.Seat.of(self.ada, channel), text, private)
        return self.platform.receive(job_of(typed).payload["event"])

    def command(self, words):
        return self.ask(self.hall, f"/{words}")

    def shown(self):
        seats = (world.Seat.of(self.ada, channel) for channel in (self.hall, self.room))
        cards = (card for seat in seats for card in self.platform.board.seen_from(seat))
        return [Shown(card.message.text, bool(card.only_for)) for card in cards]


@pytest.fixture(params=[*PLATFORMS, "playground"])
def on(request, tmp_path):
    if request.param == "playground":
        return OnPlayground(tmp_path)
    kind = {"discord": OnDiscord, "slack": OnSlack}[request.param]
    return kind(request.getfixturevalue(f"on_{request.param}"), tmp_path)


@pytest.fixture
def reply_to(on, clock):
    return lambda trigger: LiveReply(
        on.platform.surface(trigger.destination), [], save=list, guard=lambda: None, clock=clock
    )


def tell(on, to, text):
    live_reply.tell(on.platform, to, text, on.clock)


def send(on, to, name, text, buttons=(), resumed=False):
    reply = LiveReply(on.platform.surface(to.as_follow_up(name)), resumed=resumed, clock=on.clock)
    reply.finish(text, buttons=buttons)
    return reply.posted


def access(on, channel, person):
    return on.platform.access(Viewer(channel=channel, person=person), Settings())


def test_a_question_is_read_with_its_author_and_survives_being_stored(on):
    asked = on.ask(on.hall, "is it *tea* time? ☕")
    assert (asked.message.text, asked.sender.id, asked.channel.id) == (
        "is it *tea* time? ☕",
        on.ada,
        on.hall,
    )
    assert asked.expects_answer
    assert asked.sender.id != on.platform.bot().id
    assert Incoming.model_validate_json(asked.model_dump_json()) == asked


@pytest.mark.parametrize("command", [each.name for each in LISTED])
def test_every_listed_command_is_understood_and_answered_privately(on, command):
    given = on.command(command)
    assert (type(given), given.name) == (Command, command)
    tell(on, given.incoming.destination, "Done.")
    assert on.shown() == [Shown("Done.", is_private=True)]


def test_each_place_writes_its_own_book_and_reads_only_wider_ones(on):
    hall, room, dm = (
        on.platform.place(on.ask(each, "hi").channel, Settings()) for each in (on.hall, on.room, on.dm)
    )
    assert (hall.is_public, room.is_public, dm.is_public) == (True, False, False)
    assert (hall.books, room.books, dm.books) == ((hall.channel.server,), (on.room, *hall.books), (on.dm,))


def test_an_unknown_channel_is_private_and_out_of_reach(on):
    asked = on.ask(on.hall, "hi")
    gone, ada = Channel(**dict(asked.channel) | {"id": "99"}), asked.message.author
    assert not on.platform.place(gone, Settings()).is_public
    assert (access(on, asked.channel, ada).has_bot(), access(on, gone, ada).has_bot()) == (True, False)
    assert not access(on, gone, ada).can_see()


def test_only_a_member_can_see_a_private_room(on):
    hall, room = (on.ask(each, "hi").channel for each in (on.hall, on.room))
    ada, bob = (Person(id=each, name=each.title()) for each in (on.ada, on.bob))
    sees = [access(on, channel, person).can_see() for channel in (hall, room) for person in (ada, bob)]
    assert sees == [True, True, True, False]
    assert not access(on, hall, ada).is_guest()


def test_an_outsider_is_a_guest(on):
    asked = on.ask(on.hall, "hi").destination.model_copy(update={"outside_team": "T0THER"})
    assert on.platform.access(asked, Settings()).is_guest()


def test_only_a_public_channel_that_the_settings_leave_open_is_readable(on):
    asked, ids = on.ask(on.hall, "hi").destination, [on.hall, on.room, "99", "../x"]
    for settings, expected in (Settings(), [on.hall]), (Settings(deny={"channels": [on.hall]}), []):
        assert list(filter(on.platform.access(asked, settings).readable(ids).get, ids)) == expected


def test_a_question_is_not_its_own_history_and_its_author_has_no_role(on):
    asked = on.ask(on.hall, "hi")
    assert on.platform.history(asked.destination, 20) == []
    assert on.platform.access(asked.destination, Settings()).roles() == set()


@pytest.mark.parametrize("private", [False, True])
def test_a_growing_answer_ends_as_one_message_for_the_right_eyes(on, reply_to, private):
    reply = reply_to(on.ask(on.hall, "hi", private))
    reply.update(lambda: "It is")
    reply.finish("It is time.")
    assert on.shown() == [Shown("It is time.", private)]


@pytest.mark.parametrize("private", [False, True])
def test_an_answer_that_follows_nothing_reaches_the_right_eyes(on, reply_to, private):
    asked = on.ask(on.hall, "hi", private)
    message = asked.message.model_copy(update={"ts": "event-1", "date": now(), "is_command": False})
    reply_to(Reminder(channel=asked.channel, message=message, private=private, book="any")).finish("Tea!")
    assert on.shown() == [Shown("Tea!", private)]


def test_an_answer_that_ends_empty_leaves_nothing(on, reply_to):
    reply = reply_to(on.ask(on.hall, "hi"))
    reply.update(lambda: "Let me")
    reply.finish("")
    assert on.shown() == []


def test_a_long_answer_is_laid_out_whole_and_only_its_last_piece_runs(on):
    words = [f"w{number}" for number in range(4000)]
    pieces = on.platform.surface(on.ask(on.hall, "hi").destination).lay_out(
        Piece(text=" ".join(words), running=True)
    )
    assert " ".join(piece.text for piece in pieces).split() == words
    assert [piece.running for piece in pieces] == [False] * (len(pieces) - 1) + [True]
    assert (len(pieces) == 1) == isinstance(on, OnPlayground)


CARD = """Run this?
```
{"to": "<!channel> <@U1> @everyone *a* _b_ &amp; https://example.com",
| a | b |
|---|---|
  "n": 1}
```"""
BUTTONS = (Button("Approve", "approve", "12"), Button("Deny", "deny", "12"))
LABELS = ["Approve", "Deny"]


def test_what_the_playground_is_told_in_one_millisecond_keeps_its_order(tmp_path, monkeypatch):
    on, moment = OnPlayground(tmp_path), now()
    asked = on.ask(on.hall, "hi")
    monkeypatch.setattr("scrubjay.admin.playground.board.now", lambda: moment)
    for number in range(20):
        tell(on, asked.destination, str(number))
    assert on.told(on.ada) == list(map(str, range(20)))


def follow(on, click, asked):
    known = {"ts": click.ts, "date": click.date, "follows": "command", "route": click.route}
    return Destination.model_validate(dict(asked.destination) | known)


@pytest.mark.parametrize("private", [False, True])
def test_a_card_is_shown_unaltered_and_changed_only_by_settling(on, reply_to, clock, private):
    asked = on.ask(on.hall, "hi", private)
    reply_to(asked).finish("Let me ask.")
    send(on, asked.destination, "a1", text=CARD, buttons=BUTTONS)
    answer, card = ("Let me ask.", private, []), (CARD, private, LABELS)
    assert on.seen_by(on.bob, on.hall) == [answer, card] * (not private)
    assert on.platform.surface(asked.destination).find_posted([])[1:] == []

    clock.advance(23 * 3600)
    command = on.click(on.hall, on.ada)
    click = command.incoming.destination
    assert (command.name, command.target) == ("approve", "12")
    tell(on, click, "Not yet.")
    assert on.seen_by(on.ada, on.hall) == [answer, card, ("Not yet.", True, [])]
    for text in "Running", "Running", f"Approved\n{CARD}":
        on.platform.settle(click, text)

    to = follow(on, click, asked)
    reply = LiveReply(on.platform.surface(to), [], save=list, guard=lambda: None, resumed=True, clock=clock)
    reply.finish("")
    reply.finish("Done.")
    send(on, to, "b2", resumed=True, text="And this?", buttons=BUTTONS)
    tell(on, to, "Saved.")
    seen = on.seen_by(on.ada, on.hall)
    assert seen == [
        answer,
        (f"Approved\n{CARD}", private, []),
        ("Not yet.", True, []),
        ("Done.", private, []),
        ("And this?", private, LABELS),
        ("Saved.", True, []),
    ]
    assert on.seen_by(on.bob, on.hall) == [each for each in seen if not each[1]]


@pytest.mark.parametrize("private", [False, True])
def test_an_answer_can_carry_buttons_that_can_be_clicked(on, reply_to, private):
    reply = reply_to(on.ask(on.hall, "hi", private))
    reply.update(lambda: "It is")
    reply.finish("It is time.", buttons=BUTTONS)
    assert on.seen_by(on.ada, on.hall) == [("It is time.", private, LABELS)]
    assert on.click(on.hall, on.ada).target == "12"


@pytest.mark.parametrize("on", ["discord"], indirect=True)
def test_the_roles_that_come_with_a_click_are_not_the_askers(on):
    asked = on.ask(on.hall, "hi")
    send(on, asked.destination, "a1", CARD, BUTTONS)
    click = on.click(on.hall, on.bob).incoming.destination
    click = click.model_copy(update={"route": click.route | {"roles": ["7"]}})
    assert on.platform.access(click, Settings()).roles() == {"7"}
    assert on.platform.access(follow(on, click, asked), Settings()).roles() == set()


def test_after_another_persons_click_a_notice_still_goes_to_the_asker(on, reply_to):
    asked = on.ask(on.hall, "hi")
    reply_to(asked).finish("Let me ask.")
    send(on, asked.destination, "a1", text=CARD, buttons=BUTTONS)
    click = on.click(on.hall, on.bob).incoming.destination
    tell(on, click, "For Bob.")
    tell(on, follow(on, click, asked), "For Ada.")
    assert (on.told(on.ada), on.told(on.bob)) == (["For Ada."], ["For Bob."])


def test_a_card_that_may_be_posted_is_not_posted_again_and_is_no_part_of_history(on, reply_to):
    asked = on.ask(on.hall, "hi")
    reply_to(asked).finish("Let me ask.")
    first = send(on, asked.destination, "a1", CARD, BUTTONS)
    assert send(on, asked.destination, "a1", CARD, BUTTONS, resumed=True) == first
    assert len(on.seen_by(on.bob, on.hall)) == 2
    later = on.ask(on.hall, "and?").destination.model_copy(update={"thread": asked.answer_thread})
    assert not any("Run this?" in m.text for m in on.platform.history(later, None if later.thread else 20))


@pytest.mark.parametrize("on", PLATFORMS, indirect=True)
def test_what_follows_a_click_on_a_private_reminders_card_stays_in_the_dm(on, clock):
    asked = on.ask(on.hall, "hi")
    message = asked.message.model_copy(update={"ts": "event-1", "date": now(), "is_command": False})
    due = Reminder(channel=asked.channel, message=message, private=True, book="any")
    send(on, due.destination, "a1", text=CARD, buttons=BUTTONS)
    click = on.click(on.dm, on.ada).incoming.destination
    on.platform.settle(click, "Approved")
    to = follow(on, click, due)
    LiveReply(on.platform.surface(to), [], save=list, guard=lambda: None, clock=clock).finish("Done.")
    send(on, to, "b2", text="More")
    tell(on, to, "Saved.")
    assert [text for text, *_ in on.seen_by(on.ada, on.dm)] == ["Approved", "Done.", "More", "Saved."]
