"""What follows an answer on Slack, and the settling of a card."""

from contextlib import suppress

from scrubjay.chat import Destination, now
from scrubjay.platforms.platform import (
    Extra,
    PlatformError,
    Posted,
    Sending,
    SentFile,
    Unavailable,
    retry_briefly_on,
)
from scrubjay.platforms.slack import files
from scrubjay.platforms.slack.api import SlackApi
from scrubjay.platforms.slack.cards import body_of, name_of
from scrubjay.platforms.slack.messages import date_of
from scrubjay.platforms.slack.responses import NOT_A_MEMBER, SPARES_URL, goes_by_dm, respond, tell
from scrubjay.platforms.slack.surfaces import own_since
from scrubjay.text.json_text import Json

SHARE_PAUSES_SECONDS = (0.3, 0.7, 1, 2)
"""An upload's message appears a moment after the call that shares it."""


def send(api: SlackApi, to: Destination, extra: Extra, sending: Sending, bot_id: str) -> Posted:
    to = to.model_copy(update={"route": to.route | {SPARES_URL: True}})
    if extra.file:
        return _send_file(api, to, extra.file, sending)
    in_dm = goes_by_dm(to)
    thread = None if in_dm else to.thread
    body = body_of(extra.text, sending.name, extra.buttons, thread)
    if in_dm or not to.private:
        channel = api.dm_with(to.person.id) if in_dm else to.channel.id
        try:
            ts = sending.may_be_posted and _find(api, to, channel, thread, sending.name, bot_id)
            ts = ts or api.call("chat.postMessage", channel=channel, thread_ts=thread, **body)["ts"]
            return Posted(ts=ts, date=date_of(ts))
        except PlatformError as error:
            if error.code not in NOT_A_MEMBER or "url" not in to.route:
                raise
    respond(api, to, 0, body, public=not to.private)
    return _without_id(to, sending)


def settle(api: SlackApi, click: Destination, text: str) -> None:
    """A response URL takes only five posts, so it is kept for the cards that nothing else can change."""
    body, retrying = body_of(text, "settled"), retry_briefly_on(api.clock)
    if card := click.route.get("card"):
        try:
            retrying(api.call, "chat.update", channel=click.channel.id, ts=card, **body)
            return
        except Unavailable:
            raise
        except PlatformError:
            pass  # It was posted through a response URL, or is gone.
    if url := click.route.get("url"):
        retrying(api.respond, url, body | {"replace_original": True})


def _find(api: SlackApi, to: Destination, channel: str, thread: str | None, name: str, bot_id: str) -> str:
    try:
        own = own_since(api, channel, thread, to.date, bot_id)
    except Unavailable:
        raise
    except PlatformError:
        return ""
    return next((raw["ts"] for raw in own if name_of(raw) == name), "")


def _send_file(api: SlackApi, to: Destination, file: SentFile, sending: Sending) -> Posted:
    """No upload is ephemeral, so a private one goes to the person's DM."""
    in_dm = to.private and not to.channel.is_dm
    channel, thread = (api.dm_with(to.person.id), None) if in_dm else (to.channel.id, to.thread)
    if not (upload := sending.upload):
        sending.save_upload(upload := files.upload(api, file.name, file.content.encode()))
    if not (ts := sending.upload and _message_of(api, upload, channel)):
        shared = [{"id": upload, "title": file.name}]
        api.call("files.completeUploadExternal", files=shared, channel_id=channel, thread_ts=thread)
        with suppress(PlatformError):
            ts = _message_of(api, upload, channel)
    if in_dm and not goes_by_dm(to):
        with suppress(PlatformError):
            tell(api, to, f"📎 I sent `{file.name}` to you in a direct message.", ())
    return Posted(ts=ts, date=date_of(ts)) if ts else _without_id(to, sending)


def _message_of(api: SlackApi, upload: str, channel: str) -> str:
    """The `ts` of the message that shows the file, or "" if none appears."""
    for pause in SHARE_PAUSES_SECONDS:
        api.clock.sleep(pause)
        try:
            shares: Json = api.get("files.info", file=upload)["file"].get("shares") or {}
        except Unavailable:
            raise
        except PlatformError:
            break
        if found := [share["ts"] for kind in shares.values() for share in kind.get(channel, [])]:
            return str(found[0])
    return ""


def _without_id(to: Destination, sending: Sending) -> Posted:
    return Posted(ts=f"{to.ts}-{sending.name}", date=now())
