import pytest

from scrubjay.admin.playground.typed import from_event, job_of, read_typed
from scrubjay.admin.playground.world import BO, Seat

SEAT = Seat.of("ada", "general")


def test_mentions_name_people_and_the_bots_own_is_dropped():
    message = read_typed(SEAT, "@scrubjay, is @bo's address me@cy.example, @Bob?").message
    assert (message.text, message.mentions) == ("is @bo's address me@cy.example, @Bob?", (BO,))


@pytest.mark.parametrize(
    ("text", "name"),
    [(" /Memory  SHOW\r\n", "memory show"), ("@Scrubjay /new", "new"), ("Memory forget", "memory forget")],
)
def test_a_command_is_read_however_it_is_typed(text, name):
    command = from_event(job_of(read_typed(SEAT, text, private=True)).payload["event"])
    assert (command.name, command.incoming.private) == (name, False)


@pytest.mark.parametrize(
    "text", ["/usr/bin is full", "/tmp is full", "/etc", "/new is broken", "/top is slow", "help"]
)
def test_a_path_is_no_command(text):
    assert read_typed(SEAT, text).message.text == text


@pytest.mark.parametrize("opening", ["", "\n \n", "@Scrubjay\n", " @scrubjay: \r\n\n"])
def test_pasted_code_keeps_its_first_lines_indentation(opening):
    assert read_typed(SEAT, f"{opening}    a = 1\n    b = 2\n").message.text == "    a = 1\n    b = 2"
