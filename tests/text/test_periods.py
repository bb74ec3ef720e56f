"""The periods that a question names."""

import subprocess
import sys
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scrubjay.text.languages import language_of
from scrubjay.text.periods import MAX_PERIODS, periods_in, start_of

ZONE = ZoneInfo("America/Los_Angeles")
NOW = datetime(2027, 4, 14, 20, 30, tzinfo=ZONE)  # A Wednesday, when it is Thursday in UTC.

NAMED = {
    "2027-04-13 2027-04-14": [
        *("What did we say [last Tuesday] about it?", "[yesterday]'s outage", "on [Tuesday]", "[last tue]"),
        *("¿Qué decidimos el [martes pasado]?", "¿qué pasó [ayer]?", "Qu'a-t-on décidé [hier] ?"),
        *("[mardi dernier]", "Was war [letzten Dienstag] los?", "o que aconteceu [ontem]?", "[last night]"),
        *("[昨日]何を決めましたか", "我们[昨天]决定了什么", "[어제]는 뭐 했어요", "что было [вчера]"),
        *("в [прошлый вторник]", "[martedì scorso]", "[dün] ne oldu", "ماذا حدث [أمس]", "[13 April 2027]"),
        *("[2027-04-13]", "at [2027-04-13T10:00:00Z]", "[2027年4月13日]に", "am [13.04.2027]", "[4/13/2027]"),
        "[ayer] falló con este error que no entiendo: it is not a file that you can open, and so we stop",
    ],
    "2027-04-14 2027-04-15": ["[today]", "[Wednesday]", "[this morning]", "[aujourd'hui]", "[heute]"],
    "2027-04-07 2027-04-08": ["[last Wednesday]", "[Wednesday last week]", "[先週の水曜日]"],
    "2027-04-11 2027-04-12": ["[3 days ago]", "[three days ago]", "[hace tres días]", "[三天前]", "[3일 전]"],
    "2027-04-05 2027-04-12": [
        *("[last week]", "[a week ago]", "[letzte Woche]", "in der [letzten Woche]", "[la semana pasada]"),
        *(
            "[la semaine dernière]",
            "[先週]",
            "[上周]",
            "[на прошлой неделе]",
            "[vorige week]",
            "[geçen hafta]",
        ),
    ],
    "2027-03-29 2027-04-05": [
        "[2 weeks ago]",
        "[vor zwei Wochen]",
        "[il y a 2 semaines]",
        "[две недели назад]",
    ],
    "2027-03-01 2027-04-01": [
        *("[last month]", "[last March]", "[March 2027]", "[en marzo de 2027]", "[2027-03]", "[2027年3月]"),
    ],
    "2027-03-01 2027-04-01 yearly": [
        *("what broke [in March]?", "[in mar]", "the last week [of March]", "[en mars]", "[im März]"),
        *(
            "[3月]に",
            "[3월]에",
            "[в марте]",
            "[у березні]",
            "[w marcu]",
            "[em março]",
            "[मार्च में]",
            "[Mart'ta]",
        ),
    ],
    "2026-05-01 2026-06-01 yearly": ["[in May] we met", "what broke [in may]?", "[in may] or so"],
    "2026-05-03 2026-05-04 yearly": [
        *("on [May 3rd]", "the [3rd of May]", "[may 3]", "el [3 de mayo]", "am [3. Mai]", "[5月3日]"),
    ],
    "2024-02-29 2024-03-01 yearly": ["[Feb 29]"],
    "2025-05-03 2025-05-04": ["[May 3, 2025]", "[3 May, 2025]", "le [3 mai 2025]"],
    "2026-03-01 2026-04-01": ["[in March last year]", "[去年の3月]"],
    "2026-04-01 2026-05-01": ["[last April]"],
    "2026-01-01 2027-01-01": ["[last year]", "[in 2026]", "[el año pasado]", "[2026年]に"],
    "2027-03-01 now": ["[since March]", "[desde marzo]", "[since last month]"],
    "2027-04-12 now": ["[since Monday]", "[seit Montag]"],
    "2027-04-11T20:30 now": ["in the [last 3 days]", "los [últimos 3 días]", "ces [3 derniers jours]"],
    "2027-04-07T20:30 now": ["over the [past week]"],
}


def moment(text):
    return NOW if text == "now" else datetime.fromisoformat(text).replace(tzinfo=ZONE)


@pytest.mark.parametrize(("marked", "span"), [(text, span) for span in NAMED for text in NAMED[span]])
def test_a_named_period(marked, span):
    start, end, *yearly = span.split()
    words = marked[marked.index("[") + 1 : marked.index("]")]
    found = periods_in(marked.replace("[", "").replace("]", ""), NOW)
    assert found == [(moment(start), moment(end), words, bool(yearly))]


@pytest.mark.parametrize(
    "text",
    [
        *("ubuntu 12.04", "in 3.9", "what changed in 3.2.1?", "v2.3.2", "in 2024.10", "CVE-2024-12", "1/2"),
        *("error 0x80070005", "HTTP 404", "port 2022", "on 10.0.0.1:2024", "2048", "in 2048", "in 2000"),
        *("in 2024 ms", "a file of 2024 bytes", "Visual Studio 2022", "logs/today", "$today", "today.txt"),
        *("it takes 3 days", "wait a second", "in 5 minutes", "a timeout of 30s", "2 days before launch"),
        *("may I ask?", "May I ask?", "python 3 may fail", "logging in may take long", "this may be it"),
        *("the sun", "we sat down", "last we spoke", "the long march", "a note from Jan", "life on Mars"),
        *("ask April", "a last minute fix", "the last day of the trial", "years ago", "right now", ""),
        *("next Tuesday", "every Monday", "tomorrow", "el próximo martes", "mardi prochain", "2031-01-01"),
        *("before last week", "31 June", "2027-13-01", "9999 years ago", "Was ist hier los?", "3 out of 5"),
        *("wat is hier de bedoeling", "it is in the hier page", "em dez minutos", "na segunda vez"),
        *("3 Tage vor dem Release", "3ヶ月かかる", "시작일", "what did Domingo say about it?"),
    ],
)
def test_what_names_no_period(text):
    assert periods_in(text, NOW) == []


def test_several_periods_come_in_order_and_are_bounded():
    found = periods_in("Was it yesterday, in March or on 2/3/2027?", NOW)
    assert [f"{each.start:%m-%d}" for each in found] == ["04-13", "03-01", "03-02", "02-03"]
    assert len(periods_in("yesterday, " * 100_000, NOW)) == MAX_PERIODS


@pytest.mark.parametrize(
    ("text", "spans"),
    [
        ("in February", ["2027-02-01 2027-03-01", "2026-02-01 2026-03-01", "2025-02-01 2025-03-01"]),
        ("on 1 January", ["2027-01-01 2027-01-02", "2026-01-01 2026-01-02"]),
        ("Feb 29", ["2024-02-29 2024-03-01"]),
        ("February 2027", ["2027-02-01 2027-03-01"]),
    ],
)
def test_a_date_with_no_year_also_means_earlier_years(text, spans):
    [period] = periods_in(text, NOW)
    assert period.occurrences(moment("2025-02-10")) == [tuple(map(moment, each.split())) for each in spans]


def test_a_change_of_the_clocks():
    [day] = periods_in("March 14", NOW)
    assert day.end.astimezone(UTC) - day.start.astimezone(UTC) == timedelta(hours=23)
    assert start_of("3h", moment("2027-03-14T04:00")) == moment("2027-03-14T00:00")


PIECES = "last next since in of ago March may Tue week days 年 3月 0 3 31 1.5 9999 2026 today , 2027-02"


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from(PIECES.split()) | st.text(max_size=3), max_size=7).map(" ".join))
def test_any_text_gives_only_periods_that_have_begun(text):
    assert all(each.start <= min(NOW, each.end) and each.words in text for each in periods_in(text, NOW))
    assert (start_of(text, NOW) or NOW) <= NOW


def test_only_the_languages_of_a_text_s_script_are_loaded_and_only_when_asked():
    code = """
import sys, datetime
from scrubjay.text.periods import periods_in
assert "dateparser" not in sys.modules
periods_in("вчера", datetime.datetime.now(datetime.UTC))
print(*sorted(name[-2:] for name in sys.modules if "date_translation_data." in name))
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["en", "ru", "uk"]


@pytest.mark.parametrize(
    ("text", "language"),
    [("Ich habe einen Hund", "german"), ("¿Qué decidimos sobre eso?", "spanish"), ("kubectl", "english")],
)
def test_the_language_of_a_text(text, language):
    assert language_of(text) == language
