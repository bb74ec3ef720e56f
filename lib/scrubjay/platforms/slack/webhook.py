"""Verify an event, slash command or click and decide its acknowledgement. No I/O."""

import hashlib
import hmac
import re
import time
from collections.abc import Mapping
from urllib.parse import parse_qsl

from scrubjay.core.commands import COMMANDS, MENUS, Given, listed_in_words, read_command
from scrubjay.core.errors import Malformed
from scrubjay.core.json_text import Json, decode_object
from scrubjay.platforms.webhook import NOT_QUEUED, Ack, Unauthorized, message_job, require, require_recent

SPOKEN_SUBTYPES = (None, "me_message", "file_share", "thread_broadcast", "bot_message")
_ID = r"[A-Za-z0-9][\w.-]{0,127}"
TS = r"\d{1,11}\.\d{1,9}"
URL = r"https?://[\w-]{1,63}(\.[\w-]{1,63})*(:\d{1,5})?/[!-~]*"
USAGE = (
    "Ask with `/scrubjay ask your question`, or `/scrubjay ask private your question` for your eyes only. "
    f"I also know {listed_in_words('`{}`')}. In a thread, type them after mentioning me."
)
_PRIVATE_FLAG = re.compile(
    r"\A((--|—)?private(:\s*true|=true|:)?)(\s|\Z)|\s((--|—)private|private(:\s?|=)true)\Z", re.IGNORECASE
)


def read_request(signing_secret: str, headers: Mapping[str, str], body: bytes) -> Ack:
    is_form = "x-www-form-urlencoded" in headers.get("Content-Type", "")
    # Slack's certificate check is not signed, and its answer does nothing.
    if is_form and b"ssl_check=1" in body.split(b"&", 3)[:3]:
        return Ack()
    _verify(signing_secret, headers, body)
    if is_form:
        return _read_form(dict(parse_qsl(body.decode(errors="replace"))))
    return _read_event(decode_object(body))


def read_envelope(envelope: Json) -> Ack:
    """Read an envelope from Socket Mode, which needs no signature."""
    match envelope:
        case {"type": "events_api", "payload": dict(event)}:
            return _read_event(event)
        case {"type": "slash_commands", "payload": dict(form)}:
            return _read_form({name: value for name, value in form.items() if isinstance(value, str)})
        case {"type": "interactive", "payload": dict(payload)}:
            return _read_click(payload)
    return Ack()


def _read_event(envelope: Json) -> Ack:
    match envelope:
        case {"type": "url_verification", "challenge": str(challenge)}:
            return Ack({"challenge": challenge})
        case {"type": "event_callback", "event": {"type": "message" | "app_mention" as kind} as event}:
            if event.get("subtype") in ("message_changed", "message_deleted"):
                return _read_revision(envelope, event)
            if event.get("subtype") not in SPOKEN_SUBTYPES or _is_own(envelope, event):
                return Ack()
            require(_ID, channel=event.get("channel"), user=event.get("user") or event.get("bot_id") or "bot")
            require(TS, ts=event.get("ts"), thread_ts=event.get("thread_ts") or event.get("ts"))
            if not isinstance(event.get("text") or "", str):
                raise Malformed("The field text is malformed.")
            name = f"{event['ts']}/{kind}"
            return Ack(job=message_job("slack", name, event["channel"], envelope, _is_chatter(event)))
        case {"type": "event_callback", "event": {"type": str()}}:
            return Ack()
        case {"type": str(kind)} if kind not in ("event_callback", "url_verification"):
            return Ack()
    raise Malformed("The body is not a Slack event.")


def _is_chatter(event: Json) -> bool:
    """Whether it can wait. A reply in a thread may be a question, and a mention's second copy has files."""
    may_ask = event["type"] == "app_mention" or event.get("channel_type") == "im" or event.get("thread_ts")
    return not (may_ask or ("<@" in (event.get("text") or "") and event.get("files")))


def _read_revision(envelope: Json, event: Json) -> Ack:
    match event:
        case {"subtype": "message_deleted"}:
            ts = event.get("deleted_ts")
        case {"message": {"subtype": "tombstone", "ts": ts}}:
            pass
        case {"message": dict(message)}:
            # Unfurls, new replies and every update of our own answers arrive as changes too.
            if _is_own(envelope, message) or not _is_reworded(message, event.get("previous_message")):
                return Ack()
            ts = message.get("ts")
        case _:
            raise Malformed("The field message is missing or malformed.")
    require(_ID, channel=event.get("channel"))
    require(TS, ts=ts, event_ts=event.get("ts"))
    name, edited = f"{ts}/{event['subtype']}/{event['ts']}", event.get("message")
    # An edit waits with the message that it changes. A deletion may have an answer to stop.
    is_edit = isinstance(edited, dict) and edited.get("subtype") != "tombstone"
    can_wait = is_edit and _is_chatter(event | {"thread_ts": event["message"].get("thread_ts")})
    return Ack(job=message_job("slack", name, event["channel"], envelope, can_wait))


def _is_reworded(message: Json, previous: object) -> bool:
    return message.get("text") != previous.get("text") if isinstance(previous, dict) else "edited" in message


def _is_own(envelope: Json, message: Json) -> bool:
    match envelope:
        case {"authorizations": [{"user_id": str(bot_id), "is_bot": True}, *_]}:
            return message.get("user") == bot_id
    return False


def _read_form(form: dict[str, str]) -> Ack:
    if "payload" in form:
        return _read_click(decode_object(form["payload"]))
    require(r"/\S+", command=form.get("command"))
    require(_ID, **{name: form.get(name) for name in ("channel_id", "user_id", "trigger_id")})
    require(URL, response_url=form.get("response_url"))
    prompt, private = question_in(form.get("text", ""))
    if not (prompt or command_in(form.get("text", ""))):
        return Ack(_notice(USAGE))
    form.pop("token", None)
    command = {"command": form, "prompt": prompt, "private": private, "received": time.time()}
    job = message_job("slack", form["trigger_id"], form["channel_id"], command)
    if not prompt:
        return Ack(None, job, _notice(NOT_QUEUED))
    # "in_channel" with no text shows everyone the question.
    return Ack(_notice("Thinking…") if private else {"response_type": "in_channel"}, job, _notice(NOT_QUEUED))


def _as_click(payload: Json) -> Json:
    """Turn a message's shortcut into a click on a button of it. Anything else stays as it is."""
    match payload:
        case {"type": "message_action", "callback_id": name, "message": {"ts": ts} as message} if (
            name in MENUS.values()
        ):
            thread = message.get("thread_ts") or ""
            action = {"action_id": name, "value": f"{thread if thread != ts else ''}/{ts}"}
            return payload | {"type": "block_actions", "actions": [action]}
    return payload


def _read_click(payload: Json) -> Ack:
    match _as_click(payload):
        case {
            "type": "block_actions",
            "actions": [{"action_id": str(action), "value": value}, *_],
            "user": dict(user),
            "channel": dict(channel),
        } if (name := action.partition("#")[0]) in COMMANDS:
            ids = {
                "user_id": user.get("id"),
                "channel_id": channel.get("id"),
                "trigger_id": payload.get("trigger_id"),
            }
            require(_ID, **ids)
            require(f"({TS})?/({_ID})?", value=value)
            require(f"({URL})?", response_url=payload.get("response_url") or "")
            team = payload.get("team")
            # The same fields as a slash command has, and none of the answer that the button is on.
            click = ids | {
                "action_id": name,
                "value": value,
                "user_name": user.get("username"),
                "user_team": user.get("team_id"),
                "team_id": team.get("id") if isinstance(team, dict) else None,
                "channel_name": channel.get("name"),
                "response_url": payload.get("response_url"),
            }
            if isinstance(container := payload.get("container"), dict) and not container.get("is_ephemeral"):
                click["message_ts"] = container.get("message_ts") or ""
                require(f"({TS})?", message_ts=click["message_ts"])
            queued = {"click": click, "received": time.time()}
            return Ack(job=message_job("slack", payload["trigger_id"], channel["id"], queued))
    return Ack()


def _notice(text: str) -> Json:
    return {"response_type": "ephemeral", "text": text}


def _verify(signing_secret: str, headers: Mapping[str, str], body: bytes) -> None:
    # slack-sdk has a verifier, but importing the SDK would cost more than the whole ack.
    timestamp = headers.get("X-Slack-Request-Timestamp", "")
    require_recent(timestamp)
    digest = hmac.new(signing_secret.encode(), f"v0:{timestamp}:".encode() + body, hashlib.sha256).hexdigest()
    given = headers.get("X-Slack-Signature", "").encode(errors="replace")
    if not signing_secret or not hmac.compare_digest(f"v0={digest}".encode(), given):
        raise Unauthorized


def command_in(text: str) -> Given | None:
    """Return the command that is the whole text. Only a click approves, as the word is too common."""
    given = read_command(re.sub(r"(?i)^\s*/scrubjay\s", "", text))
    return None if given and COMMANDS[given.name].settles else given


def question_in(text: str) -> tuple[str, bool]:
    """Return the question after "ask", empty when there is none, and whether it is private."""
    verb, rest = [*text.strip().split(maxsplit=1), "", ""][:2]
    if verb.lower().removeprefix("/") != "ask":
        return "", False
    question, private = _PRIVATE_FLAG.subn("", rest, count=1)
    return question.strip(), bool(private)
