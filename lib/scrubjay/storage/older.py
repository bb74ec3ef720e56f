"""Turns what older releases stored into today's form, as it is read. No I/O.

What cannot wait until it is read is moved once, by the migration.
"""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from scrubjay.core.json_text import Json
from scrubjay.text.wordings import hash_of_term

ANY_FOLDER = "*"
"""Stands in where an older release did not say which channel a message is in."""
UNKNOWN = "unknown"
"""The source of a reference that an older release recorded by its id alone."""

_STORED_ID = re.compile(r"\b(?:memory|fact|event)-[0-9a-f]{12,16}\b")
_MESSAGE_ID = re.compile(r"(?<![\w.])\d{6,20}(?:\.\d{6})?(?!\w)")


def memory(line: Json) -> Json:
    """Drop the fields that format 2 added, whose names an operator's note in format 1 was free to use."""
    later = "scope", "owner", "author_name", "parent", "source", "date", "origin", "superseded_by"
    return {name: value for name, value in line.items() if name not in later}


def pending_turn(saved: Any) -> Any:
    """Format 1 had one kind of trigger, and format 2 had another name for the taint."""
    match saved:
        case {"incoming": {"is_event": True} as event, "book": book}:
            return saved | {"trigger": event | {"book": book}}
        case {"incoming": incoming}:
            return saved | {"trigger": incoming}
        case {"exposure": taint}:
            return saved | {"taint": taint}
    return saved


def conversation_state(saved: Any) -> Any:
    """A conversation that was stored before `heard_others` existed may hold anyone's words."""
    return {"heard_others": True} | saved if isinstance(saved, dict) and saved.get("by_book") else saved


def letta_conversations(state: Json) -> list[str]:
    """List the Letta conversations that formats 1 and 2 kept for one of ours."""
    current = [each.get("id") for each in state.get("by_book", {}).values()]
    return [each for each in (*current, *state.get("retired", ())) if each and isinstance(each, str)]


def folders_by_ts(saved: Any) -> Any:
    """Format 1's purges kept bare ids, and format 2's forgetting kept FOLDER/TS."""
    if not isinstance(saved, list):
        return saved
    found: dict[str, list[str]] = {}
    for folder, _, ts in (name.rpartition("/") for name in saved):
        found.setdefault(ts, []).append(folder or ANY_FOLDER)
    return found


def forgetting(saved: Any) -> Any:
    """Format 2 kept the forgotten memories' terms themselves, and had erased the memories by then."""
    if not (isinstance(saved, dict) and "ids" in saved):
        return saved
    repeats = [" ".join(sorted(map(hash_of_term, words))) for words in saved.get("wordings", ())]
    return saved | {"records": saved["ids"], "repeats": repeats}


def turn_record(record: Any) -> Any:
    """Format 2 had a list for each kind of thing that a turn was given."""
    if not isinstance(record, dict) or "given" in record:
        return record
    people = record.get("people", ())
    named = [*record.get("pinged", ()), *(person["id"] for person in people)]
    return record | {"given": list(_given(record)), "named": named}


def _given(record: Json) -> Iterator[Json]:
    for rule in record.get("rules", ()):
        yield {"source": "rules", "id": f"{rule['kind']}:{rule.get('place', '')}", "version": rule["digest"]}
    for person in record.get("people", ()):
        for fact in person.get("facts", ()):
            owner = {"label": person["name"], "people": [person["id"]], "message": fact.get("said")}
            yield {"source": "facts", "id": fact["id"], "version": fact.get("date", ""), **owner}
    for note in record.get("notes", ()):
        yield {"source": "notes", "id": note["id"], "version": note.get("date", ""), "label": note["book"]}
    for passage in record.get("passages", ()):
        yield {
            "source": "documents",
            "id": passage["link"],
            "label": passage["title"],
            "version": passage["digest"],
        }
    for message in record.get("past", ()):
        yield {"source": "past", "message": message}


def unrecorded_references(lines: Sequence[Json]) -> Iterator[Json]:
    """Yield what an older turn may have been given besides its record: any id that its tools' lines hold."""
    record = lines[-1].get("record")
    if isinstance(record, dict) and "given" in record:
        return
    recalled = lines[-1].get("recalled")
    for folder, _, name in (
        str(each).rpartition("/") for each in (recalled if isinstance(recalled, list) else ())
    ):
        yield {"source": UNKNOWN, **({"message": {"folder": folder, "ts": name}} if folder else {"id": name})}
    text = " ".join(f"{line.get('arguments', '')} {line.get('content', '')}" for line in lines)
    for name in set(_STORED_ID.findall(text)):
        yield {"source": UNKNOWN, "id": name}
    for ts in set(_MESSAGE_ID.findall(text)):
        yield {"source": UNKNOWN, "message": {"folder": ANY_FOLDER, "ts": ts}}
