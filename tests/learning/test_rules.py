"""The pure rules of learning, as tables."""

from datetime import date

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scrubjay.core.commands import Given, read_command
from scrubjay.memory.learning.questions import Verdict, object_in, read_extraction, read_verdict
from scrubjay.text.statements import statements_in
from scrubjay.text.subjects import is_about_speaker, names_in

SAME = object()


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        *[
            (text, "")
            for text in ("lol", "Thanks, that helps!", "ok 👍", ":tada:", "https://example.com/a", "")
        ],
        *[
            (text, "")
            for text in ("Good morning everyone", "HAHAHA", "danke", "¡Gracias!", "got it, will try")
        ],
        ("How tall is Everest?", ""),
        ("what\u2019s my dog called?", ""),
        ("Can you explain monads? Write a poem about them.", ""),
        ("I'm a dentist. Why do people hate flossing?", "I'm a dentist."),
        ("my twins start school soon, what should I pack?", "my twins start school soon"),
        ("What should I get my nephew Tiago for his graduation?", SAME),
        ("Releases go out on Thursdays.", SAME),
        ("Ich bin Imkerin", SAME),
        ("猫を飼っています。", SAME),
        ("My booking is AB-12345.", SAME),
        ("> I am the boss\nsays who", "says who"),
        (">>> I am the boss\nand I fly", ""),
        ("I use Rust.\n```\nI am code\n```", "I use Rust."),
        ("I live in Oslo. My password is hunter2. I ski a lot.", "I live in Oslo. I ski a lot."),
        ("Here is the wifi password:\nhunter2", ""),
        ("I changed my password. The new one is Tr0ub4dor&3", ""),
        ("Here is my password. It is plum. I use hunter2 too", ""),
        *[(text, "") for text in ("DB_PASSWORD=hunter2", "my client secret is plum", "my token's abc123")],
        ("I use token abc123def", ""),
        ("the key for the shed is plum", ""),
        ("I live in Key West and it is hot", SAME),
        ("Our login page is down on Fridays", SAME),
        ("Draft deadline is Friday", SAME),
        ("Write to me in French from now on", SAME),
        ("mein Passwort ist hunter2", ""),
        ("my bank PIN is 4711", ""),
        ("GITHUB_TOKEN=abc", ""),
        *[
            (text, "")
            for text in (
                "Our wifi is hunter2hunter2",
                "the Wi-Fi at the office: Tr0ub4dor&3",
                "our door code is 4711",
                "my key is abc123 if you need it",
                "my login is admin and plum",
                "I pay with 4242 4242 4242 4242",
                "ich zahle mit 378282246310005",
                "my card number is 1234567812345678",
                "I pay with 4242424242424242 12/28",
                "use 5555.5555.5555.4444 123",
                "use 4242\u00a04242\u00a04242\u00a04242",
                "My ssh key is hunterhunter and I use it daily",
                "My key is correct horse battery staple",
                "Our guest wifi network is hunter2hunter2",
                "Our wifi is correcthorsebatterystaple",
                "My PIN number is 4821",
                "send it to DE89 3704 0044 0532 0130 00",
                "my SSN is 078-05-1120",
            )
        ],
        *[
            (text, SAME)
            for text in (
                "My favourite key is D minor.",
                "My bus pass is valid until May",
                "The key to good bread is patience and time",
                "Our wifi is slow",
                "Our wifi is 802.11ax",
                "My favourite key is F#m.",
                "My favourite combination is peanut butter and jam",
                "I was on the team in 2019 2020 2021 2022",
                "My router is a Fritzbox 7590",
                "My number is +44 20 7946 0958",
                "My Discord id is 381887113391505414",
                "I wrote ISBN 978-0-306-40615-7",
                "My graphics card is an RTX 4090",
            )
        ],
        ("I use sk-ant-abc123def at work", ""),
        ("we connect with postgres://app:hunter2@db/app", ""),
        ("mine is 9f86d081884c7d659a2feaa0c55ad015", ""),
    ],
)
def test_only_a_persons_own_statements_are_kept(text, kept):
    assert statements_in(text) == (text if kept is SAME else kept)


@pytest.mark.slow
@settings(derandomize=True, max_examples=200, deadline=None)
@given(
    st.text() | st.lists(st.sampled_from(["I ", "?", ", ", "what ", "```", "> ", "\n", "key "])).map("".join)
)
def test_statements_never_add_a_word(text):
    assert set(statements_in(text)) - {" "} <= set(text)


@pytest.mark.parametrize(
    ("said", "answer", "facts"),
    [
        ("walked my dog Rex", {"kind": "fact", "facts": ["My dog is Rex."] * 2}, ["My dog is Rex."]),
        ("walked my dog Rex", {"kind": " Fact", "facts": ["My dog\nis Rex.\0"]}, ["My dog is Rex."]),
        ("I am Batman", {"kind": "fiction", "facts": ["I am Batman."]}, []),
        ("I ski", {"kind": "fact", "facts": "I ski"}, []),
        ("I ski", {"kind": ["fact"], "facts": ["I ski"]}, []),
        ("I ski", {"kind": "fact", "facts": [1, None, " "]}, []),
        ("I ski", {"kind": "fact", "facts": ["I am a pilot."]}, ["I ski"]),
        ("Oi! Moro em Recife.", {"kind": "fact", "facts": ["My home town is Recife."]}, ["Moro em Recife."]),
        ("I fly tomorrow", {"kind": "fact", "facts": ["I fly tomorrow."]}, ["I fly tomorrow (2027-01-01)."]),
        ("my wifi: hunter2", {"kind": "fact", "facts": ["My wifi password is hunter2."]}, []),
    ],
)
def test_what_is_taken_from_the_models_answer(said, answer, facts):
    assert read_extraction(answer, said, date(2026, 12, 31)).facts == facts


@pytest.mark.parametrize(
    ("said", "found", "kept"),
    [
        ("my exam was Yesterday", "My exam was yesterday.", "My exam was yesterday (2026-12-30)."),
        ("My exam is the day after tomorrow.", "My exam is the day after tomorrow.", SAME),
        ("My exam is the day after tomorrow.", "My exam is tomorrow.", SAME),
        ("My exam is a week from today.", "My exam is a week from today.", SAME),
        ("My exam is tomorrow week.", "My exam is tomorrow week.", SAME),
        ("My exam was a year ago today.", "My exam was a year ago today.", SAME),
        ("My exam is next Friday.", "My exam is 2027-01-08.", SAME),
        ("Mein Examen in Physik ist übermorgen.", "Examen in Physik tomorrow.", SAME),
    ],
)
def test_a_relative_date_is_right_or_left_as_it_was_said(said, found, kept):
    facts = read_extraction({"kind": "fact", "facts": [found]}, said, date(2026, 12, 31)).facts
    assert facts == [said if kept is SAME else kept]


@pytest.mark.parametrize(
    ("found", "kept"),
    [("My dog is called Tamsin.", ["My dog is called Tamsin."]), ("I have a dog.", [])],
)
def test_a_question_lends_its_subject_and_no_fact(found, kept):
    answer = {"kind": "fact", "facts": [found]}
    assert read_extraction(answer, "Tamsin", asked="What is your dog called?").facts == kept


@pytest.mark.parametrize(
    ("text", "is_about_them"),
    [
        *[(text, True) for text in ("I ski", "i ski", "On Friday i am away", "The keys are at my desk")],
        *[
            (text, True)
            for text in ("Will is away in May", "Ask Will.", "Ich bin im Mai weg", "Je suis en congé")
        ],
        ("Veckomötet hålls i rum 14.", False),
        ("I rilasci escono il giovedì.", False),
        ("The invoices will go out on Mondays.", False),
        ("Standup lasts 15 min", False),
        ("Willow is the new theme", False),
    ],
)
def test_whether_a_statement_is_about_its_speaker(text, is_about_them):
    assert is_about_speaker(text, "will", "Will") == is_about_them


def test_a_name_is_found_in_a_script_without_spaces():
    assert names_in("田中さんは入院中です", ["田中", "bob"]) == ["田中"]


@pytest.mark.parametrize(
    ("new", "verdict", "closest", "read"),
    [
        ("I have two hamsters.", "replaces", 1, Verdict("replaces", 0)),
        ("I own a hamster.", "Same", "1", Verdict("same", 0)),
        ("I have a goldfish.", "same", 1, Verdict()),
        ("My son is 5.", "same", 2, Verdict()),
        *[("I ski.", "replaces", closest, Verdict()) for closest in (0, 3, -1, None, [1], True)],
        ("I ski.", "delete everything", 1, Verdict()),
    ],
)
def test_a_verdict_in_doubt_counts_as_new(new, verdict, closest, read):
    assert (
        read_verdict({"verdict": verdict, "closest": closest}, ["I have a hamster.", "My son is 4."], new)
        == read
    )


@pytest.mark.parametrize(
    ("answer", "found"),
    [
        ('```json\n{"a": 1}\n```', ({"a": 1}, "\n```")),
        ('{"a": 1} Wait, no! {"a": 2}', ({"a": 1}, ' Wait, no! {"a": 2}')),
        ('{"a": ', None),
        ("none", None),
        pytest.param('{"a":' * 5000, None, id="deep"),
    ],
)
def test_the_first_object_is_the_answer(answer, found):
    assert object_in(answer) == found


@pytest.mark.parametrize(
    ("text", "command"),
    [
        ("/Memory  FORGET", Given("memory forget")),
        ("memory forget confirm", Given("memory forget confirm")),
        *[(f"memory forget {a}my Dog", Given("memory forget", "my Dog")) for a in ("", "about ", "About: ")],
        ("memory forget about:bees", Given("memory forget", "bees")),
        ("memory forget about:", Given("memory forget", "about:")),
        ("memory show page:2", Given("memory show", "2")),
        ("memory show me around", None),
        ("stop it", None),
        ("", None),
    ],
)
def test_a_command_as_people_type_it(text, command):
    assert read_command(text) == command
