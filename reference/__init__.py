"""Writes docs/reference/ from the descriptions in the code. `make reference` runs it.

It is no part of the installed package. It reads descriptions from the source text, where they cost a running
bot nothing, and imports the modules only for values.
"""

from reference import commands, limits, settings, storage, tools, variables
from reference.source import ROOT

FOLDER = ROOT / "docs/reference"
_NOTICE = "<!-- `make reference` writes this page from the code. Change the description there. -->"


def pages() -> dict[str, str]:
    """Return the text of each page, by its file's name."""
    return {
        f"{page.__name__.rpartition('.')[2]}.md": "\n\n".join(filter(None, [*page.blocks(), _NOTICE])) + "\n"
        for page in (settings, variables, commands, tools, limits, storage)
    }
