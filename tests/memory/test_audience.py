"""Each rule by itself, since in a whole turn one rule can cover for another."""

import pytest

from scrubjay.core.chat import Channel, Incoming, Message, Person, Place, now
from scrubjay.core.layout import PersonRef
from scrubjay.memory.facts.audience import Audience
from scrubjay.memory.facts.blocks import BlockRef, blocks_for
from scrubjay.memory.facts.record import Memory, Scope


def audience(*books, is_dm=False, private=False, is_guest=False):
    """Ada's, in the channel C of the server S."""
    channel = Channel(platform="slack", id="C", server="S", is_dm=is_dm)
    message = Message(ts="1", date=now(), author=Person(id="ada", name="ada"), text="hi")
    incoming = Incoming(channel=channel, message=message, private=private)
    return Audience.of(incoming, Place(channel=channel, books=books), is_guest)


PLACES = {
    "public": audience("S"),
    "room": audience("C", "S"),
    "shared": audience("C"),
    "question": audience("S", private=True),
    "dm": audience("D", is_dm=True),
    "guest": audience("S", is_guest=True),
}


def memory(owner, kind, book, channel=""):
    return Memory(id="m", text="x", about=(), scope=Scope(kind=kind, book=book), owner=owner, channel=channel)


@pytest.mark.parametrize(
    ("given", "readers", "changers"),
    [
        (memory("ada", "server", "S"), "public room question dm guest", "public guest"),
        (memory("bob", "server", "S"), "public room question", ""),
        (memory("bob", "server", "S", channel="C"), "public room question guest", ""),
        (memory("ada", "server", "elsewhere"), "dm", ""),
        (memory("bob", "server", "elsewhere"), "", ""),
        (memory("bob", "server", None), " ".join(PLACES), ""),
        (memory("ada", "channel", "C"), "room shared", "room shared"),
        (memory("bob", "channel", "C"), "room shared", ""),
        (memory("ada", "channel", "other"), "", ""),
        (memory("ada", "personal", "dm"), "question dm", "question dm"),
        (memory("ada", "personal", "S-ada"), "question dm", "question dm"),
        (memory("ada", "personal", "elsewhere-ada"), "dm", "dm"),
        (memory("ada", "personal", "S"), "question dm", "question dm"),
        (memory("bob", "personal", "dm"), "", ""),
        (memory("bob", "personal", "S"), "", ""),
        (memory("", "server", "S"), "public room question", "public"),
        (memory("", "server", "S", channel="C"), "public room question guest", "public guest"),
        (memory("", "channel", "C"), "room shared", "room shared"),
        (memory("", "personal", "S-ada"), "question", "question"),
        (memory("", "personal", "D"), "dm", "dm"),
    ],
)
def test_who_may_read_and_change(given, readers, changers):
    assert {name for name, place in PLACES.items() if place.may_read(given)} == set(readers.split())
    assert {name for name, place in PLACES.items() if place.may_change(given)} == set(changers.split())


def test_places_that_read_different_things_share_no_conversation():
    assert len({place.key for place in PLACES.values()}) == len(PLACES)


def test_a_private_block_is_attached_only_for_its_owner_and_only_where_they_are_alone():
    def attached(place, person):
        return [ref.place for ref in blocks_for(PLACES[place], PersonRef("slack", person))]

    assert (attached("public", "ada"), attached("room", "ada")) == ([""], ["", "C"])
    for alone in "dm", "question":
        assert (attached(alone, "ada"), attached(alone, "bob")) == (["", "private"], [""])


def test_only_a_public_turn_writes_the_public_block():
    places = [PLACES[name] for name in ("public", "room", "dm", "question")]
    written = [BlockRef.showing(place.sender, place.fact_scope).place for place in places]
    assert written == ["", "C", "private", "private"]
    assert [place.is_public for place in places] == [True, False, False, False]


def test_a_private_question_has_a_book_and_a_folder_of_its_own():
    assert (PLACES["question"].books, PLACES["question"].folder) == (("S-ada", "S"), "private/slack/S/ada")
