"""Follows a forum's posts: new ones, their titles, and the tag that says that one is solved.

A new title is stored as an edit of the first message.
"""

from collections.abc import Mapping
from datetime import timedelta
from functools import cache

from scrubjay.app.jobs.helpers_replies import solves
from scrubjay.app.jobs.kind import Delivery, Payload, valid_settings
from scrubjay.core.chat import Channel, Revision
from scrubjay.core.errors import Malformed
from scrubjay.core.layout import Folder, MessageRef, log_path
from scrubjay.memory.desk.kept import Kept, Key, Mark, Said, ends_of
from scrubjay.memory.history.history import History
from scrubjay.memory.history.revisions import Revisions
from scrubjay.platforms.backlog import Listed, Post, ThreadChannels
from scrubjay.platforms.platform import PlatformError
from scrubjay.rules.settings import Settings, load_settings
from scrubjay.storage.queues.queue import Job
from scrubjay.storage.store import Store
from scrubjay.turn.load import is_open_to_log
from scrubjay.turn.services import Services

_NOBODY = "nobody"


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
        post = backlog.post_of(channel)
        note_title(services.store, settings, channel, post.title)
        if is_tag_new(services, settings, channel, post):
            # The backfill notes the tag, once the log has the whole post.
            target = {"platform": channel.platform, "channel": channel.folder}
            services.queue.put(Job(f"{delivery.job.name}/tags", "backfill", target))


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


def posts_to_read(services: Services, platform: str, name: str) -> list[Folder] | None:
    """A watched forum's posts that have no log, or a new tag. None for any other channel, and for a log."""
    backlog = services.backlogs[platform]
    if "/" in name or not isinstance(backlog, ThreadChannels):
        return None
    try:
        posts = backlog.posts_in(name)
    except PlatformError:
        # The channel's own backfill meets the fault too, and reports it.
        return None
    if posts is None:
        return None
    settings, solved = load_settings(services.store), cache(services.kept_answers.of)

    def needs_reading(listed: Listed) -> bool:
        channel = listed.place.channel
        if _is_solved(settings, listed.post) != bool(_tag_marks(solved(channel.server), channel)):
            return True
        return listed.is_open and services.store.stat(log_path(channel.folder)) is None

    return [each.place.channel.folder for each in posts if needs_reading(each)]


def is_tag_new(services: Services, settings: Settings, channel: Channel, post: Post) -> bool:
    """Whether a post has become solved, or is no longer so."""
    marks = _tag_marks(services.kept_answers.of(channel.server), channel) if post.title else []
    return _is_solved(settings, post) != bool(marks)


def note_tags(services: Services, settings: Settings, channel: Channel, post: Post) -> None:
    """Keep a solved post's replies as the answer to its first message, or stop doing so."""
    kept, folder = services.kept_answers, channel.folder
    known, wanted = _tag_marks(kept.of(channel.server), channel), []
    if _is_solved(settings, post):
        history = History(services.store, settings, edit_bytes=None)
        said = history.current(sorted(history.log(folder).recent(), key=lambda each: each.order), folder)
        opening = next((Said.of(each, folder) for each in said if each.ts == channel.id), None)
        replies = ends_of([Said.of(each, folder) for each in said if each.ts != channel.id and solves(each)])
        now = services.clock.now()
        # A post that has lost its first message is still noted, so that it is not read again in every run.
        question = opening or Said(ref=MessageRef(folder, channel.id), author=_NOBODY, date=now)
        wanted = [Mark(question=question, answers=tuple(replies) if opening else (), how="tagged", date=now)]
        kept.add(channel.server, wanted[0])
    if stale := {each.id for each in known} - {each.id for each in wanted}:
        kept.remove(channel.server, lambda mark: mark.id in stale)


def _is_solved(settings: Settings, post: Post) -> bool:
    return not set(map(_letters_of, post.tags)).isdisjoint(map(_letters_of, settings.solved_tags))


def _letters_of(tag: str) -> str:
    return "".join(filter(str.isalnum, tag.casefold())) or tag


def _tag_marks(solved: Mapping[Key, Kept], post: Channel) -> list[Mark]:
    return [
        mark
        for (ts, _), kept in solved.items()
        if ts == post.id
        for mark in kept.marks
        if mark.how == "tagged"
    ]
