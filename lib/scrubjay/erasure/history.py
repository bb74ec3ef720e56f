"""Erase lines from one folder, with the files and revisions that hang on them."""

from collections.abc import Iterator
from contextlib import suppress

from scrubjay.erasure.rewrite import LineTest, read_lines, remove_lines
from scrubjay.errors import Malformed
from scrubjay.history.attachments import possible_messages
from scrubjay.history.log import ChannelLog, zone_map_path
from scrubjay.history.revisions import REVISIONS
from scrubjay.layout import Folder, attachments_path, context_path, log_path
from scrubjay.text.json_text import Json
from scrubjay.turn.services import Services


def files_of(line: Json) -> Iterator[str]:
    files = line.get("attachments")
    for file in files if isinstance(files, list) else []:
        if isinstance(file, dict) and isinstance(file.get("local"), str):
            yield file["local"]


def erase_history(services: Services, folder: Folder, should_erase: LineTest) -> None:
    """`should_erase` judges lines of the log, the context and the revisions. The caller then drops the index.

    The lines go last, because a second attempt finds the rest by them.
    """
    store, seconds = services.store, services.config.lease_seconds
    revised = {str(line.get("ts")) for line in read_lines(store, REVISIONS.path(folder))}
    stale: set[str] = set()
    touched: dict[str, str] = {}
    only_named: set[str] = set()
    for path, key in (log_path(folder), "ts"), (context_path(folder), "id"):
        for line in filter(should_erase, filter(None, read_lines(store, path))):
            touched[path] = key
            stale |= revised & {str(line.get("ts"))}
            if line.get("failedAttachments"):
                only_named.add(str(line.get("ts")))
            # A line that was copied in from elsewhere could name any file.
            for file in (file for file in files_of(line) if file.startswith(f"{attachments_path(folder)}/")):
                with suppress(Malformed):
                    store.delete(file)
    # A turn may have fetched such a file since, and a line is never changed to say so.
    for path in store.list(attachments_path(folder)) if only_named else ():
        if not only_named.isdisjoint(possible_messages(folder, path)):
            store.delete(path)
    if revised:
        remove_lines(
            store,
            REVISIONS.path(folder),
            "id",
            lambda line: str(line.get("ts")) in stale or should_erase(line),
            seconds,
        )
    for path, key in touched.items():
        remove_lines(store, path, key, should_erase, seconds)
    if log_path(folder) in touched and store.stat(zone_map_path(folder)):
        ChannelLog(store, folder).update_zone_map()
