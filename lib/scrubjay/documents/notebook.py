"""A Jupyter notebook as Markdown: its prose, its code, and what the code printed."""

import json
import re
from typing import Any

from scrubjay.documents import plain
from scrubjay.documents.document import Document, Limits, left_out
from scrubjay.text.split import clipped, fenced

MAX_OUTPUT_CHARACTERS = 2000
"""A long log would otherwise take the place of every later cell.

Limit (Files): Each output in a notebook is read up to {} characters. Past it, it is cut, and the answer says
so.
"""
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_INLINE_PICTURE = re.compile(r"!\[([^\]\n]*)\]\((?:data|attachment):[^)]*\)")


def read(data: bytes, limits: Limits) -> Document:
    notebook = json.loads(plain.decode(data))
    if "cells" not in notebook:  # A format from before 2015.
        return plain.read(data, limits)
    blocks, unread = [], set()
    for cell in notebook["cells"]:
        source = "".join(cell.get("source", ""))
        if cell["cell_type"] == "markdown":
            source, pictures = _INLINE_PICTURE.subn(r"[image: \1]", source)
            unread |= {"pictures"} if pictures else set()
            blocks.append(source)
        elif source.strip():
            blocks.append(fenced(source))
        for output in cell.get("outputs", ()):
            if any(kind.startswith("image/") for kind in output.get("data", ())):
                unread.add("pictures")
            if text := _COLOUR.sub("", _text(output)).strip("\n"):
                unread |= {"long outputs"} if len(text) > MAX_OUTPUT_CHARACTERS else set()
                blocks.append(fenced(f"Output:\n{clipped(text, MAX_OUTPUT_CHARACTERS)}"))
    return Document("\n\n".join(blocks), "", False, left_out(unread))


def _text(output: dict[str, Any]) -> str:
    if output["output_type"] == "error":
        return f"{output['ename']}: {output['evalue']}"
    forms = output.get("data", {})
    shown = (forms.get(f"text/{kind}") for kind in ("markdown", "latex", "plain", "html"))
    return "".join(next(filter(None, shown), output.get("text", "")))
