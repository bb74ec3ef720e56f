"""Which files of a workspace the product has declared."""

from scrubjay.app.jobs.catalog import COLLECTIONS
from scrubjay.core import layout
from scrubjay.memory import workspace_memory
from scrubjay.rules.settings import PATH as SETTINGS_PATH
from scrubjay.storage.store import fits


def is_claimed(path):
    """Whether a purge knows what to do with this file of the workspace."""
    is_public = path in (SETTINGS_PATH, workspace_memory.PATH) or path.startswith(f"{layout.NOTES}/")
    is_public |= fits(path, workspace_memory.path_of("*"))
    return is_public or bool(layout.folder_of(path)) or any(each.claims(path) for each in COLLECTIONS)
