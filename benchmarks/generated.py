"""Made-up chat, notes and documents, which are the same in every run."""

import random
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta
from itertools import accumulate, product
from pathlib import Path

from scrubjay.core.json_text import Json, encode
from scrubjay.storage.journal import timestamp
from scrubjay.text.terms import STOP_WORDS

PAGE_BYTES = 20_000
LONG_AGO = datetime(2020, 1, 1, tzinfo=UTC)


def log_line(number: int, speaker: str, text: str, start: datetime = LONG_AGO) -> Json:
    date = timestamp(start + timedelta(minutes=number))
    who = {"user": f"U-{speaker}", "userName": speaker}
    return {"date": date, "ts": str(number), **who, "text": text, "attachments": [], "isBot": False}


def as_log(lines: Iterable[Json]) -> bytes:
    return b"".join(encode(line) + b"\n" for line in lines)


class Chatter:
    """Seeded chat among 20 people: 4 to 30 words a line, by Zipf's law, with stop words the commonest."""

    def __init__(self) -> None:
        self._random = random.Random(0)
        syllables = [consonant + vowel for consonant in "bdfgklmnprtvz" for vowel in "aiou"]
        self.words = self._random.sample(list(map("".join, product(syllables, repeat=3))), 50_000)
        self._vocabulary = sorted(STOP_WORDS) + self.words
        self._weights = list(accumulate(1 / (place + 3) for place in range(len(self._vocabulary))))

    def lines(self, count: int, start: datetime = LONG_AGO) -> Iterator[Json]:
        for number in range(count):
            yield log_line(number, self._person(), self.text(self._random.randint(4, 30)), start)

    def notes(self, count: int, length: int = 20) -> Iterator[Json]:
        for number in range(count):
            about = [{"type": "term", "id": self.words[number % 500]}]
            yield {"id": f"m{number}", "content": self.text(length)[:2000], "attached_to": about}

    def question(self) -> str:
        return f"What did {self._person()} say about {self.text(6)}?"

    def _person(self) -> str:
        return f"person{self._random.randrange(20)}"

    def text(self, length: int) -> str:
        return " ".join(self._random.choices(self._vocabulary, cum_weights=self._weights, k=length))


def write_documents(folder: Path, chatter: Chatter, megabytes: float) -> None:
    folder.mkdir()
    for number in range(int(megabytes * 10**6) // PAGE_BYTES):
        page = f"# Page {number}\n"
        while len(page) < PAGE_BYTES:
            page += f"\n## {chatter.text(4)}\n\n{chatter.text(60)}.\n\n{chatter.text(60)}.\n"
        (folder / f"page-{number}.md").write_text(page)
