"""Which audio is transcribed, and whose words it then is.

A voice message that the sender recorded becomes the first line of their message. Any other audio stays the
text of a file, which is neither logged nor learned.
"""

import logging
import time
from collections.abc import Collection
from itertools import chain

from scrubjay.core.chat import Attachment, Incoming, Message, Revision, Transcription, now
from scrubjay.core.layout import Folder
from scrubjay.documents import ATTACHED, Unreadable
from scrubjay.memory.history.attachments import held_in_memory, save_attachments
from scrubjay.memory.history.log import RECENT_BYTES, ChannelLog
from scrubjay.memory.history.revisions import Revisions
from scrubjay.memory.history.transcription import transcribe
from scrubjay.storage.store import Store
from scrubjay.turn.pending import PendingTurns
from scrubjay.turn.state import Turn

logger = logging.getLogger(__name__)

MAX_RECORDINGS = 3
"""Limit (Files): Up to {} recordings of a question are heard, if they are begun within
{LISTENING_SECONDS} seconds. Past it, the rest are not heard, and the answer says so.
"""
LISTENING_SECONDS = 60
"""No further recording is begun after this."""


def hear(turn: Turn) -> None:
    """Transcribe the recordings of an admitted turn.

    The words are saved, so a second attempt pays nothing.
    """
    asked, services = turn.trigger, turn.services
    if not (isinstance(asked, Incoming) and asked.expects_answer) or turn.pending.stopped:
        return
    may_quote = asked.quoted and turn.context.history.rule.may_record(asked.channel.folder, asked.quoted)
    quoted = asked.quoted if may_quote else None
    files = (*asked.message.attachments, *(quoted.attachments if quoted else ()))
    if not any(file.is_audio and file.hearing is None for file in files):
        return
    if not services.config.transcribe_url:
        logger.warning("A voice message was not heard. Set SCRUBJAY_TRANSCRIBE_URL to have them transcribed.")
        return
    listener = _Listener(turn)
    if quoted and (known := spoken_in(services.store, asked.channel.folder, quoted.ts)):
        listener.heard |= {
            file.url: Transcription(words=known) for file in quoted.attachments if not file.is_forwarded
        }
    message = listener.listen_to(asked.message)
    changes = {"quoted": listener.listen_to(quoted) if quoted else asked.quoted, "may_lack_files": False}
    # A command about a message carries that message's files.
    others = {file.url for file in (asked.quoted.attachments if asked.quoted else ())}
    heard = _with_own_words(asked.model_copy(update=changes), message, others)
    turn.guard()
    turn.save(lambda saved: setattr(saved, "trigger", heard))
    turn.trigger = heard
    if heard.message.spoken and not heard.private:
        _add_to_edit(services.store, heard)


def spoken_in(store: Store, folder: Folder, ts: str) -> str:
    """Return a recent message's transcribed words.

    No platform knows them, so they must be added to each edit.
    """
    waiting = [turn.trigger for turn in PendingTurns(store).each(folder, ts)]
    known = chain((trigger.message for trigger in waiting), ChannelLog(store, folder).recent())
    return next((message.spoken for message in known if message.ts == ts), "")


class _Listener:
    def __init__(self, turn: Turn) -> None:
        self._turn = turn
        self._deadline = time.monotonic() + LISTENING_SECONDS
        self._left = MAX_RECORDINGS
        self.heard: dict[str, Transcription] = {}
        """By the file's address."""

    def listen_to(self, message: Message) -> Message:
        turn = self._turn
        files = list(
            save_attachments(turn.services.store, turn.platform, turn.log.folder, message).attachments
        )
        for index, file in enumerate(files):
            if file.is_audio:
                self.heard[file.url] = self.heard.get(file.url) or self._hearing(file)
                files[index] = file.model_copy(update={"hearing": self.heard[file.url]})
        return message.model_copy(update={"attachments": tuple(files)})

    def _hearing(self, file: Attachment) -> Transcription:
        if not self._left:
            return Transcription(problem=f"I listen to only {MAX_RECORDINGS} recordings at a time")
        if time.monotonic() >= self._deadline:
            return Transcription(problem="I ran out of time")
        self._left -= 1
        try:
            with held_in_memory(self._turn.services.store, file) as data:
                words = transcribe(self._turn.services.config, data, file.name)
        except Unreadable as reason:
            return Transcription(problem=str(reason))
        return Transcription(words=words[: ATTACHED.characters], is_cut=len(words) > ATTACHED.characters)


def _with_own_words(asked: Incoming, message: Message, others: Collection[str]) -> Incoming:
    files, said = list(message.attachments), []
    for index, file in enumerate(files):
        is_theirs = file.is_voice_message and not (file.is_forwarded or file.url in others)
        if is_theirs and file.hearing and file.hearing.words:
            said.append(file.hearing.words)
            files[index] = file.model_copy(update={"hearing": file.hearing.model_copy(update={"words": ""})})
    words, typed = " ".join(said), message.text if asked.typed is None else asked.typed
    # Beside a text, the model must be able to tell which part was the recording.
    spoken = f"(spoken) {words}" if words and message.text else words
    return asked.model_copy(
        update={
            "message": message.model_copy(update={"attachments": tuple(files)}).saying(spoken),
            "typed": "\n".join(filter(None, [words, typed])),
        }
    )


def _add_to_edit(store: Store, heard: Incoming) -> None:
    """Add the spoken words to an edit that came before they were known, which would otherwise hide them."""
    folder, message = heard.channel.folder, heard.message
    with Revisions(store, folder) as revisions:
        if (edit := revisions.edits(RECENT_BYTES).get(message.ts)) and edit.text is not None:
            edited = edit.applied_to(message)
            revisions.record([Revision.to(edited.saying(message.spoken), heard.channel, now())])
