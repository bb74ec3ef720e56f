"""Keeps a logged forum post's title up to date. A new title is stored as an edit of the first message."""

from datetime import timedelta

from scrubjay.app.jobs.kind import Delivery, Payload, valid_settings
from scrubjay.core.chat import Channel, Revision
from scrubjay.core.errors import Malformed
from scrubjay.core.layout import log_path
from scrubjay.memory.history.history import History
from scrubjay.memory.history.revisions import Revisions
from scrubjay.platforms.backlog import ThreadChannels
from scrubjay.rules.settings import Settings
from scrubjay.storage.store import Store
from scrubjay.turn.load import is_open_to_log


class Retitled(Payload):
    channel: Channel


def run_retitle(delivery: Delivery, payload: Retitled) -> None:
    """Ask for the title of a thread that has changed, since events arrive in no order."""
    services, channel = delivery.services, payload.channel
    if not isinstance(backlog := services.backlogs.get(channel.platform), ThreadChannels):
        raise Malformed("The job names no platform that is set up.")
    settings = valid_settings(services.store)
    if (
        settings
        and services.store.stat(log_path(channel.folder))
        and is_open_to_log(services, settings, channel)
    ):
        note_title(services.store, settings, channel, backlog.title_of(channel))


def note_title(store: Store, settings: Settings, post: Channel, title: str) -> None:
    """Record the title, if the post's first message is logged with another one or with none."""
    found = (
        History(store, settings, edit_bytes=None).find([post.id], post.folder).get(post.id) if title else None
    )
    if found and found.message and found.message.title != title:
        with Revisions(store, post.folder) as revisions:
            # Dated just after the text that it repeats, so that an edit which is still on its way wins.
            date = (revisions.last_edited(post.id) or found.message.date) + timedelta(milliseconds=1)
            revisions.record([Revision.to(found.message.model_copy(update={"title": title}), post, date)])
