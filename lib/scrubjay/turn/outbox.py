"""Posts what follows an answer, in order and each once: files, and cards with buttons."""

import hashlib
import logging

from scrubjay.core.chat import Attachment, Message, now
from scrubjay.core.layout import attachments_path
from scrubjay.platforms.live_reply import LiveReply
from scrubjay.platforms.platform import (
    FollowUp,
    Piece,
    PlatformError,
    Posted,
    Progress,
    SentFile,
    Unavailable,
)
from scrubjay.text.split import fenced, split
from scrubjay.tools.builtin.files import KEY, MAX_FILES, safe_name
from scrubjay.turn.pending import PendingTurn, PendingTurns
from scrubjay.turn.state import Turn

logger = logging.getLogger(__name__)

PATIENCE_SECONDS = 20
LAST_ATTEMPT = 3
"""From this attempt on, a message that keeps failing is skipped: giving up would remove the answer."""
PART_CHARACTERS = 1900
TOO_MANY = f"_(I send at most {MAX_FILES} files with one answer, so I left the others out.)_"


def send_outbox(turn: Turn, outbox: dict[str, FollowUp], is_logged: bool) -> list[Message]:
    """Post each entry, and return the lines to log for the files. A card has none, since its text changes."""
    spare = [key for key in outbox if key.startswith(f"{KEY}-")][MAX_FILES:]
    known, lines = set(turn.state.own_messages), []
    for key, extra in outbox.items():
        delivery = _Delivery(turn, key, extra, known)
        if key in spare[:1]:
            delivery.post("note", Piece(text=TOO_MANY))
        if extra.file and key not in spare:
            lines += delivery.post_file(extra.file, is_logged)
        if extra.text:
            delivery.post("card", Piece(text=extra.text, buttons=extra.buttons))
    return lines if is_logged else []


class _Delivery:
    """One entry of the outbox, which may take several messages."""

    def __init__(self, turn: Turn, key: str, extra: FollowUp, known: set[str]) -> None:
        self._turn = turn
        self._key = key
        self._progress = dict(extra.progress)
        self._known = known

    def post_file(self, file: SentFile, is_logged: bool) -> list[Message]:
        turn, name = self._turn, safe_name(file.name)
        # Named for the question, so that a purge finds it even if its own line is never written.
        local = f"{attachments_path(turn.audience.folder)}/{turn.trigger.message.ts}_{self._name('')}_{name}"
        if is_logged:
            turn.guard()
            turn.services.store.write(local, file.content.encode())
        file = SentFile(name=name, content=file.content, local=local if is_logged else "")
        if posted := self.post("file", Piece(text="", file=file)):
            shown = [(posted, "")]
        else:
            parts = ((self.post(f"text{n}", Piece(text=text)), text) for n, text in enumerate(_as_text(file)))
            shown = [(part, text) for part, text in parts if part]
        if is_logged and not shown:
            turn.services.store.delete(local)
        return [
            turn.trigger.answered_by(turn.platform.bot(), sent.ts, sent.date, text).model_copy(
                update={"attachments": () if index else (Attachment(name=name, local=local),)}
            )
            for index, (sent, text) in enumerate(shown)
        ]

    def post(self, part: str, piece: Piece) -> Posted | None:
        """Post one message, unless an earlier attempt has. Returns None if the platform refuses it."""
        progress = self._progress.get(part, Progress())
        if not (progress.posted or progress.is_refused):
            reply = self._reply(part, progress.upload)
            try:
                reply.finish(piece.text, PATIENCE_SECONDS, buttons=piece.buttons, file=piece.file)
                progress = _progress_of(reply.posted[0])
            except PlatformError as error:
                if isinstance(error, Unavailable) and self._turn.pending.attempts < LAST_ATTEMPT:
                    raise
                if piece.file:
                    logger.warning("A file is sent as text. %s", error)
                else:
                    logger.error("A message that follows an answer could not be delivered. %s", error)
                progress = Progress(is_refused=True)
            self._save(part, progress)
        if progress.posted:
            self._known.add(progress.posted.ts)
        return progress.posted

    def _reply(self, part: str, upload: str) -> LiveReply:
        turn = self._turn
        return LiveReply(
            turn.platform.surface(turn.trigger.destination.as_follow_up(self._name(part))),
            [Posted(ts=upload, date=now(), is_upload=True)] if upload else [],
            save=lambda posted: self._save(part, _progress_of(posted[0])),
            guard=turn.guard,
            resumed=turn.pending.attempts > 1,
            of_other_answers=self._known,
            clock=turn.services.clock,
        )

    def _save(self, part: str, progress: Progress) -> None:
        def note(saved: PendingTurn) -> None:
            saved.outbox[self._key].progress[part] = progress

        if self._progress.get(part) != progress:
            self._turn.guard()
            PendingTurns(self._turn.services.store).update(self._turn.pending.path, note)
            self._progress[part] = progress

    def _name(self, part: str) -> str:
        return hashlib.sha256(f"{self._turn.trigger.ref}/{self._key}/{part}".encode()).hexdigest()[:20]


def _progress_of(posted: Posted) -> Progress:
    return (
        Progress(upload=posted.ts)
        if posted.is_upload
        else Progress(posted=posted.model_copy(update={"piece": None}))
    )


def _as_text(file: SentFile) -> list[str]:
    text = f"I cannot upload files here, so this is what `{file.name}` holds:\n{fenced(file.content)}"
    return split(text, PART_CHARACTERS)
