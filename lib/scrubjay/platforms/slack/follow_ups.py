"""The files and cards that follow an answer on Slack."""

from contextlib import suppress
from functools import cached_property

from scrubjay.core.chat import Destination, now
from scrubjay.core.json_text import Json
from scrubjay.platforms.platform import (
    Piece,
    PlatformError,
    Posted,
    Surface,
    Unavailable,
    retry_briefly_on,
)
from scrubjay.platforms.slack import files
from scrubjay.platforms.slack.access import People
from scrubjay.platforms.slack.api import NOT_A_MEMBER, SlackApi
from scrubjay.platforms.slack.layout import body_of, escaped, name_of, section
from scrubjay.platforms.slack.messages import date_of
from scrubjay.platforms.slack.surfaces import (
    SPARES_URL,
    goes_by_dm,
    own_since,
    respond,
    where_notices_show,
)

SHARE_PAUSES_SECONDS = (0.3, 0.7, 1, 2)
"""An upload's message appears a moment after the call that shares it."""


class FollowUpSurface(Surface):
    """A card, or a file. Posting a file only uploads it, and the edit that follows shows it."""

    def __init__(self, api: SlackApi, to: Destination, people: People) -> None:
        self._api, self._people = api, people
        self._to = to.model_copy(update={"route": to.route | {SPARES_URL: True}})
        self._in_dm = goes_by_dm(to)
        self._thread = None if self._in_dm else to.thread
        self._may_be_shared = True

    def post(self, index: int, piece: Piece) -> Posted:
        api, to = self._api, self._to
        if piece.file:
            upload = files.upload(api, piece.file.name, piece.file.content.encode())
            self._may_be_shared = False
            return Posted(ts=upload, date=now(), is_upload=True)
        body = body_of(piece.text, to.name, piece.buttons, self._thread)
        if to.pings:
            names = (f"<!subteam^{each}>" if each.startswith("S") else f"<@{each}>" for each in to.pings)
            body["blocks"].insert(0, section(" ".join(names)))
        if self._in_dm or not to.private:
            try:
                ts = api.call("chat.postMessage", channel=self._channel, thread_ts=self._thread, **body)["ts"]
                return self._posted(ts, piece)
            except PlatformError as error:
                if error.code not in NOT_A_MEMBER or "url" not in to.route:
                    raise
        respond(api, to, 0, body, public=not to.private)
        return self._posted("", piece)

    def edit(self, posted: Posted, piece: Piece) -> Posted:
        if not (posted.is_upload and piece.file):
            return posted
        api, to, upload = self._api, self._to, posted.ts
        # No upload is ephemeral, so a private one goes to the person's DM.
        in_dm = to.private and not to.channel.is_dm
        channel, thread = (api.dm_with(to.person.id), None) if in_dm else (to.channel.id, to.thread)
        ts = _message_of(api, upload, channel) if self._may_be_shared else ""
        self._may_be_shared = True
        if not ts:
            shared = [{"id": upload, "title": piece.file.name}]
            api.call("files.completeUploadExternal", files=shared, channel_id=channel, thread_ts=thread)
            with suppress(PlatformError):
                ts = _message_of(api, upload, channel)
        if in_dm and not self._in_dm:
            notice = {"text": escaped(f"📎 I sent `{piece.file.name}` to you in a direct message.")}
            with suppress(PlatformError):
                retry_briefly_on(api.clock)(respond, api, where_notices_show(to), 0, notice)
        return self._posted(ts, piece)

    def find_posted(self, pieces: list[Piece]) -> list[Posted]:
        [piece], to = pieces, self._to
        if piece.file or (to.private and not self._in_dm):
            return []
        own = own_since(self._api, self._channel, self._thread, to.date, self._people.bot().id)
        return [self._posted(raw["ts"], piece) for raw in own if name_of(raw) == to.name]

    @cached_property
    def _channel(self) -> str:
        return self._api.dm_with(self._to.person.id) if self._in_dm else self._to.channel.id

    def _posted(self, ts: str, piece: Piece) -> Posted:
        """Slack gives no `ts` for a response, or for a file whose message is slow to appear."""
        if ts:
            return Posted(ts=ts, date=date_of(ts), piece=piece)
        return Posted(ts=f"{self._to.ts}-{self._to.name}", date=now(), piece=piece)


def settle(api: SlackApi, click: Destination, text: str) -> None:
    """Replace a card. A response URL takes only five posts, so it is used only where an edit fails."""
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


def _message_of(api: SlackApi, upload: str, channel: str) -> str:
    """Wait for the `ts` of the message that shows the file, or "" if none appears."""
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
