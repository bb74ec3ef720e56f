"""Reads the descriptions that stand beside definitions, which Python does not keep.

- The string below an assignment describes it.
- In a table, where no string can stand, the `#:` comment above a row describes it.
- A `##` comment starts a group. Its first line is the heading, and any others introduce the group.
"""

import ast
import inspect
from collections.abc import Iterable, Iterator
from functools import cache
from importlib import import_module
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

ROOT = Path(__file__).parent.parent
PACKAGE = ROOT / "lib/scrubjay"


class Undescribed(Exception):
    """A definition lacks its description, or has one that the manual cannot use."""


class Assignment(NamedTuple):
    name: str
    node: ast.stmt
    docstring: str


class Source:
    """One module of the package."""

    def __init__(self, path: Path) -> None:
        self.name = ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")
        self.text = path.read_text(encoding="utf-8")

    @property
    def values(self) -> dict[str, Any]:
        return vars(import_module(self.name))

    @property
    def body(self) -> list[ast.stmt]:
        return _parsed(self.text).body

    def definition(self, name: str) -> ast.ClassDef | ast.FunctionDef:
        return next(n for n in self.body if isinstance(n, ast.ClassDef | ast.FunctionDef) and n.name == name)

    def assignments(self, class_name: str = "") -> dict[str, Assignment]:
        """Return what the module assigns, or one of its classes. `A, B = 1, 2` goes by its first name."""
        found = {}
        body = self.definition(class_name).body if class_name else self.body
        for node, below in pairwise([*body, ast.Pass()]):
            if isinstance(node, ast.Assign | ast.AnnAssign):
                target = node.targets[0] if isinstance(node, ast.Assign) else node.target
                name = next(each.id for each in ast.walk(target) if isinstance(each, ast.Name))
                text = (
                    below.value.value
                    if isinstance(below, ast.Expr) and isinstance(below.value, ast.Constant)
                    else ""
                )
                found[name] = Assignment(name, node, inspect.cleandoc(str(text)))
        return found

    def comment_above(self, node: ast.stmt | ast.expr, mark: str = "#:") -> list[str]:
        lines = []
        for line in map(str.strip, reversed(self.text.split("\n")[: node.lineno - 1])):
            if not line.startswith("#"):
                break
            if line.startswith(mark):
                lines.append(line.removeprefix(mark).strip())
        return lines[::-1]

    def groups(self, rows: Iterable[tuple[ast.stmt | ast.expr, Any]]) -> Iterator[tuple[str, str, list[Any]]]:
        """Yield each group's heading, its introduction and its rows. A row is given with its place here."""
        groups: list[tuple[str, str, list[Any]]] = []
        for node, row in rows:
            if lines := self.comment_above(node, "##"):
                groups.append((lines[0], " ".join(lines[1:]), []))
            groups[-1][2].append(row)
        return iter(groups)


@cache
def _parsed(text: str) -> ast.Module:
    return ast.parse(text)


@cache
def sources() -> dict[str, Source]:
    """Return every module, by its name without `scrubjay.`."""
    found = map(Source, sorted(PACKAGE.rglob("*.py"), key=Path.as_posix))
    return {each.name.removeprefix("scrubjay."): each for each in found}


def details(described: object) -> str:
    """Return a docstring without its first paragraph."""
    text = described if isinstance(described, str) else inspect.getdoc(described)
    return (text or "").partition("\n\n")[2]


def required(description: str, subject: str) -> str:
    if not description.strip():
        raise Undescribed(f"{subject} has no description. reference/source.py says where to write it.")
    return description
