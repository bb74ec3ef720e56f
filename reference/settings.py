"""The page of `settings.json`, from the fields of `Settings` and their docstrings."""

import json
from collections.abc import Iterator

from pydantic.fields import FieldInfo

from reference.markdown import code, number, prose, table
from reference.source import details, required, sources
from scrubjay.rules import settings
from scrubjay.rules.settings import Section, Server, Settings

INTRODUCTION = """\
The workspace's `settings.json` tunes how the bot behaves. Edit it by hand, or with \
[`scrubjay settings`](commands.md#scrubjay-settings). Addresses and secrets are [variables](variables.md).

```json
{
  "admins": ["123456789012345678"],
  "deny": {"channels": ["C0123ABCDEF"]},
  "instructions": {"C0456ABCDEF": "Answer in French."},
  "retentionDays": 365 // a year
}
```"""
_BOUNDS = {"gt": "more than", "ge": "at least", "le": "at most"}


def blocks() -> Iterator[str]:
    yield from ("# Settings", INTRODUCTION, prose(details(settings)))
    source = sources()["rules.settings"]
    fields = source.assignments("Settings")
    for heading, introduction, names in source.groups((fields[n].node, n) for n in Settings.model_fields):
        rows = [row for name in names for row in _rows(Settings, name)]
        yield from (f"## {heading}", prose(introduction), table(("Key", "Default", "Meaning"), rows))


def _rows(model: type[Section], name: str, prefix: str = "") -> Iterator[tuple[str, str, str]]:
    """Yield a key's row. An object that has no description of its own has a row for each of its keys."""
    field = model.model_fields[name]
    key, is_object = f"{prefix}{field.alias}", isinstance(field.default, Section)
    meaning = sources()["rules.settings"].assignments(model.__name__)[name].docstring
    if key == "servers" or (is_object and not meaning):
        inner, prefix = (type(field.default), f"{key}.") if is_object else (Server, "servers.ID.")
        for each in inner.model_fields:
            yield from _rows(inner, each, prefix)
    else:
        default = field.default.model_dump(by_alias=True) if is_object else field.default
        shown = "" if model is Server else code(json.dumps(default))
        if is_object and model is Settings:
            key, shown = "`, `".join(f"{key}.{each}" for each in default), "`[]`"
        yield code(key), shown, required(meaning, f"The setting {key}") + _bounds(field)


def _bounds(field: FieldInfo) -> str:
    """Word a number's range. That it cannot be negative goes without saying."""
    words = [
        f"{phrase} {number(value)}"
        for name, phrase in _BOUNDS.items()
        for rule in field.metadata
        if (value := getattr(rule, name, None)) is not None and (name, value) != ("ge", 0)
    ]
    return f" It must be {' and '.join(words)}." if words else ""
