"""Reads kept answers again before they are given, where a platform may not tell of edits and deletions.

No later turn may ever happen in a solved post, so nothing else would notice.
"""

import logging
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from scrubjay.core.chat import Channel, Message, Revision
from scrubjay.core.layout import channel_id_of
from scrubjay.memory.archive import Found
from scrubjay.memory.history.history import History
from scrubjay.memory.history.revisions import Edit, Revisions, withdrawal_job
from scrubjay.memory.workspace import Workspace
from scrubjay.platforms.backlog import Polled
from scrubjay.platforms.platform import PlatformError

logger = logging.getLogger(__name__)

MAX_CHANNELS = 6
"""Limit (The help desk): A turn asks Discord again about the kept answers in the best {} channels or threads,
with one page of messages for each. Past it, a change shows once the relay or a later turn there reports it.
"""


def reread(workspace: Workspace, history: History, here: Channel, matches: Sequence[Found]) -> bool:
    """Record what has changed in the kept answers among the matches. Returns whether anything has."""
    changes = changes_in(workspace, history, here, matches)
    for channel, revisions in changes.items():
        with Revisions(workspace.store, channel.folder) as recorded:
            recorded.record(revisions)
        history.note_seen(channel.folder, {each.ts: Edit.to(each) for each in revisions})
        for each in revisions:
            workspace.queue.put(withdrawal_job(each))
    return bool(changes)


def changes_in(
    workspace: Workspace, history: History, here: Channel, matches: Sequence[Found]
) -> dict[Channel, list[Revision]]:
    """Find the edits and deletions that the log lacks, in the kept answers among the matches."""
    if not (here.server and isinstance(backlog := workspace.backlogs.get(here.platform), Polled)):
        return {}
    logged: dict[Channel, dict[str, Message]] = {}
    for line in (line for match in matches if match.is_kept for line in match.exchange):
        channel = here.model_copy(update={"id": channel_id_of(line.folder)})
        if channel.folder == line.folder and not (line.message.is_command or line.message.has_audio):
            logged.setdefault(channel, {})[line.message.ts] = line.message
    with ThreadPoolExecutor(MAX_CHANNELS) as pool:
        check = partial(_changes_of, workspace, history, backlog)
        found = pool.map(check, list(logged)[:MAX_CHANNELS], logged.values())
        return {revisions[0].channel: revisions for revisions in found if revisions}


def _changes_of(
    workspace: Workspace, history: History, backlog: Polled, channel: Channel, logged: dict[str, Message]
) -> list[Revision]:
    platform, now = workspace.platforms[channel.platform], workspace.clock.now()
    positions = {ts: position for ts in logged if (position := backlog.position_of(ts))}
    try:
        entries = backlog.poll(channel, min(positions.values()) - 1).entries if positions else []
    except PlatformError as error:
        logger.info("A kept answer is given as it was logged. %s", error)
        return []
    shown, revisions = {each.message.ts: each.message for each in entries if each.message}, []
    for ts in positions:
        if not (message := shown.get(ts)):
            if platform.is_deleted(channel, ts):
                revisions.append(Revision(channel=channel, ts=ts, text=None, date=now))
        elif _is_reworded(message, logged[ts]) and history.rule.may_record(channel.folder, message):
            revisions.append(Revision.to(message, channel, now))
    return revisions


def _is_reworded(shown: Message, logged: Message) -> bool:
    """A link's preview that came later is no edit, and a blank text has been withheld."""
    return bool(shown.text) and {shown.text, shown.typed}.isdisjoint([logged.text, logged.typed])
