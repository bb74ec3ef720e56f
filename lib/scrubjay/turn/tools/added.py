"""The operator's tools as the model is offered them: all, or those that fit and a way to the rest. No I/O."""

import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import lru_cache
from math import log
from typing import Any

from pydantic import Field

from scrubjay.agents.agent import ToolSpec
from scrubjay.errors import ToolError
from scrubjay.memory.search.terms import terms
from scrubjay.text.json_text import SHAPE_ERRORS, Json
from scrubjay.turn.tools.exposure import links_in
from scrubjay.turn.tools.tool import Arguments, Reach

MAX_FOUND = 5


class Find(Arguments):
    query: str = Field(min_length=1, max_length=2000)


class Use(Arguments):
    name: str
    arguments: dict[str, Any] = Field(default_factory=dict)


def find_tools(reach: Reach, arguments: Find) -> list[Json]:
    """You have more tools than are listed. Find them by what they do, and call them with use_tool."""
    specs = best_first((tool.spec for tool in reach.added.values()), arguments.query)
    return [vars(spec) for spec in specs[:MAX_FOUND]]


def use_tool(reach: Reach, arguments: Use) -> object:
    """Call a tool that find_tools gave."""
    # The toolbox has put the call that this names in its place, unless there is no such tool.
    raise ToolError("There is no such tool. Call find_tools for the names.")


def best_first(specs: Iterable[ToolSpec], text: str) -> Sequence[ToolSpec]:
    """A word counts for more the fewer tools have it. Otherwise they keep their order."""
    wanted, found = set(terms(text[:2000])), list(specs)
    shared = [wanted & _terms(spec.name, spec.description) for spec in found]
    worth = {
        term: log(1 + len(found) / sum(term in each for each in shared)) for term in set().union(*shared)
    }
    order = sorted(range(len(found)), key=lambda index: -sum(map(worth.__getitem__, sorted(shared[index]))))
    return [found[index] for index in order]


def likeliest_for(specs: Iterable[ToolSpec], text: str) -> str:
    """The name of a tool that a question plainly has to do with, if there is one."""
    if links_in(text):
        return "fetch_url"
    words = set(terms(text[:2000])) - {"get"}
    named = [spec for spec in specs if not words.isdisjoint(_terms(spec.name, ""))] if "?" in text else []
    return best_first(named, text)[0].name if named else ""


def call_in(text: str) -> tuple[str, Json] | None:
    """The name and arguments of a call that a model wrote as JSON in its answer."""
    with suppress(*SHAPE_ERRORS, RecursionError):
        call = json.JSONDecoder().raw_decode(text[text.index("{") :])[0]
        arguments = call.get("arguments", call.get("parameters"))
        if isinstance(call["name"], str) and isinstance(arguments, dict):
            return call["name"], arguments
    return None


@lru_cache(2000)
def _terms(name: str, description: str) -> frozenset[str]:
    return frozenset(terms(f"{name} {description}"))
