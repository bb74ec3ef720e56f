"""Turns descriptions into Markdown."""

import re
from collections.abc import Iterable, Sequence


def prose(text: str) -> str:
    """Unwrap the paragraphs and lists of a docstring, and link the pages that it names."""
    blocks = [
        block if block.startswith("```") else re.sub(r"\n(?!- ) *", " ", block)
        for block in text.strip().split("\n\n")
    ]
    linked = re.sub(r"\bdocs/([\w-]+\.md)", r"[\1](../\1)", "\n\n".join(blocks))
    return linked.replace("CHANGELOG.md", "[The changelog](../../CHANGELOG.md)")


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    def line(cells: Sequence[str]) -> str:
        return "| " + " | ".join(" ".join(prose(cell).split()).replace("|", r"\|") for cell in cells) + " |"

    return "\n".join([line(headings), "|" + "---|" * len(headings), *map(line, rows)])


def code(text: object) -> str:
    return f"`{text}`" if text else ""


def number(value: float) -> str:
    return f"{value:,.10g}"


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]
