"""Works out whom or what an operator has named."""

import re

from scrubjay.chat import ID_PATTERN
from scrubjay.erasure.plan import Subject
from scrubjay.erasure.purge import PURGES
from scrubjay.errors import Malformed
from scrubjay.layout import Folder, asker_of, channel_id_of, folders_among
from scrubjay.platforms.spec import is_channel_id, is_person_id
from scrubjay.storage.store import Store
from scrubjay.tombstones import TOMBSTONES


def person_named(given: str) -> Subject:
    name = _bare(given)
    if not re.fullmatch(ID_PATTERN, name):
        raise Malformed(f"{given[:60]!r} is not a person's id. Copy the id from their profile.")
    return Subject(kind="user", name=name.upper() if is_person_id(name) else name)


def channel_named(store: Store, given: str) -> Subject:
    match _channels(store, given):
        case [folder]:
            return Subject(kind="channel", name=folder)
        case []:
            raise Malformed(
                f"The workspace has no channel {given[:60]!r}. Give its id, or the folder of its log."
            )
        case folders:
            raise Malformed(f"That could be {' or '.join(folders)}. Give the whole folder.")


def either_named(store: Store, given: str) -> Subject:
    """Discord's people and channels have ids of one shape, so the workspace decides."""
    looks_like_channel = "/" in given or "#" in given or is_channel_id(_bare(given))
    if looks_like_channel or ("@" not in given and _channels(store, given)):
        return channel_named(store, given)
    return person_named(given)


def _channels(store: Store, given: str) -> list[str]:
    name = _bare(given).casefold()
    unfinished = (Folder(key.removeprefix("channel/")) for key in PURGES.keys(store, "channel"))
    known = {*folders_among(store.list("")), *TOMBSTONES.at(store).read().folders, *unfinished}
    return sorted(f for f in known if not asker_of(f) and name in (f.casefold(), channel_id_of(f).casefold()))


def _bare(given: str) -> str:
    """As people paste them: <@123>, <#C1|general>, or a folder with a slash at its end."""
    return given.strip().strip("\"'<@!#>").partition("|")[0].removeprefix("./").strip("/")
