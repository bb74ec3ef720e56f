"""The anchors that a site gives the headings of a Markdown page. No I/O."""

import re
import unicodedata
from collections import Counter
from typing import Literal

import regex

Generator = Literal["", "sphinx", "mkdocs"]
"""What builds a site from its source files, if that is known."""


class Anchors:
    """Names one page's headings in their order, as MkDocs does or else as GitHub and most others do."""

    def __init__(self, generator: Generator) -> None:
        self._generator, self._seen = generator, Counter[str]()

    def of(self, heading: str) -> str:
        if self._generator == "mkdocs":
            in_ascii = unicodedata.normalize("NFKD", heading).encode("ascii", "ignore").decode()
            slug = re.sub(r"[- ]+", "-", re.sub(r"[^\w\- ]", "", in_ascii).strip().lower())
            # A heading with no letter of ASCII is only numbered.
            mark, number = "_", self._seen[slug] + (not slug)
        else:
            slug = regex.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-")
            mark, number = "-", self._seen[slug]
        self._seen[slug] += 1
        return f"{slug}{mark}{number}" if number else slug
