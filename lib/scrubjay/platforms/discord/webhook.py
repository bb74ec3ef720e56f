"""Verify an interaction and decide its acknowledgement. No I/O."""

import hashlib
import re
from collections.abc import Mapping

from nacl.bindings import crypto_sign_BYTES, crypto_sign_open
from nacl.exceptions import BadSignatureError

from scrubjay.core.commands import COMMANDS, GROUPS, MENUS, Given
from scrubjay.core.errors import Malformed
from scrubjay.core.json_text import Json, decode_object, encode
from scrubjay.platforms.discord import SNOWFLAKE
from scrubjay.platforms.webhook import (
    NOT_QUEUED,
    Ack,
    Unauthorized,
    message_job,
    reconnected_job,
    require,
    require_recent,
    retitle_job,
)

EPHEMERAL = 64
NO_PINGS: Json = {"parse": []}
ASK_ABOUT = "Ask Scrubjay"
TARGET = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,94}")
"""The pattern of the target that may follow the command in a button's id."""
_PING, _COMMAND, _CLICK = 1, 2, 3
_OTHER_PEOPLES_DM, _GROUP_DM = 2, 3
_PONG, _MESSAGE, _DEFERRED, _DEFERRED_UPDATE = 1, 4, 5, 6


def read_request(public_key: str, headers: Mapping[str, str], body: bytes) -> Ack:
    _verify(public_key, headers, body)
    return read_interaction(decode_object(body))


def read_interaction(interaction: Json) -> Ack:
    kind = interaction.get("type")
    if type(kind) is not int:
        raise Malformed("The interaction has no type.")
    if kind == _PING:
        return Ack({"type": _PONG})
    match interaction:
        case {"data": {"name": "ask"}} if kind == _COMMAND:
            prompt = options_of(interaction).get("prompt")
            if not isinstance(prompt, str):
                raise Malformed("The command has no prompt.")
            if not prompt.strip():
                return Ack(_notice("Give me something to answer: `/ask prompt: your question`."))
            return _defer(interaction, is_private(interaction))
        case {"data": {"name": name}} if kind == _COMMAND and name == ASK_ABOUT:
            target_of(interaction)
            return _defer(interaction, is_private(interaction))
        case {"data": dict()} if command := command_of(interaction):
            ack = _defer(interaction, private=True)
            # A deferred update shows nothing, and lets the interaction's token edit the clicked message.
            return ack._replace(body={"type": _DEFERRED_UPDATE}) if COMMANDS[command.name].settles else ack
        case {"data": dict()}:
            return Ack(_notice("I don't know that command. Try `/ask`."))
    raise Malformed("The interaction has no data.")


def command_of(interaction: Json) -> Given | None:
    """Return the command or click that the bot obeys itself, or None for anything else."""
    match interaction["data"]:
        case {"custom_id": str(custom_id)} if interaction["type"] == _CLICK:
            return _read_click(custom_id)
        case {"name": str(name), "target_id": target} if name in MENUS and interaction["type"] == _COMMAND:
            require(SNOWFLAKE, target_id=target)
            return Given(MENUS[name], target=target)
        case {"name": str(group), "options": [{"name": str(action)} as data]} if group in GROUPS:
            name = f"{group} {action}"
        case {"name": str(name)} as data:
            pass
        case _:
            return None
    if interaction["type"] != _COMMAND or not (name in COMMANDS and COMMANDS[name].description):
        return None
    if not (option := COMMANDS[name].option):
        return Given(name)
    given, switch = options_of({"data": data}), COMMANDS[name].switch
    words = [switch.name] if switch and given.get(switch.name) is True else []
    return Given(name, " ".join([*words, str(given.get(option.name, ""))]))


def _read_click(custom_id: str) -> Given | None:
    name, has_target, target = custom_id.partition(":")
    if name in COMMANDS and (TARGET.fullmatch(target) if has_target else not COMMANDS[name].description):
        return Given(name, target=target or None)
    return None


def is_private(interaction: Json) -> bool:
    if interaction["data"]["name"] == ASK_ABOUT:
        # A menu has no options, and nobody expects a right-click to post in front of others.
        return not is_bots_dm(interaction)
    return options_of(interaction).get("private") is True


def is_bots_dm(interaction: Json) -> bool:
    match interaction:
        case {"channel": {"type": kind}} if kind == _GROUP_DM:
            return False
    return not interaction.get("guild_id") and interaction.get("context") != _OTHER_PEOPLES_DM


def target_of(interaction: Json) -> Json:
    match interaction["data"]:
        case {"target_id": str(target), "resolved": {"messages": dict(messages)}}:
            if isinstance(message := messages.get(target), dict):
                return message
    raise Malformed("The command names no message.")


def options_of(interaction: Json) -> Json:
    try:
        return {option["name"]: option.get("value") for option in interaction["data"].get("options", [])}
    except (KeyError, TypeError, AttributeError):
        raise Malformed("The command's options are malformed.") from None


def caller_of(interaction: Json) -> Json:
    match interaction:
        case {"member": {"user": dict(user)}} | {"user": dict(user)}:
            return user
    raise Malformed("The interaction names no user.")


def channel_id_of(interaction: Json) -> str:
    match interaction:
        case {"channel": {"id": str(channel_id)}} | {"channel_id": str(channel_id)}:
            return channel_id
    raise Malformed("The interaction names no channel.")


def _defer(interaction: Json, private: bool) -> Ack:
    channel_id = channel_id_of(interaction)
    require(SNOWFLAKE, id=interaction.get("id"), channel=channel_id, user=caller_of(interaction).get("id"))
    require(SNOWFLAKE, guild_id=interaction.get("guild_id") or "0")
    require(r"[\w.=:-]+", token=interaction.get("token"))
    job = message_job("discord", interaction["id"], channel_id, {"interaction": interaction})
    deferral = {"type": _DEFERRED, "data": {"flags": EPHEMERAL}} if private else {"type": _DEFERRED}
    return Ack(dict(deferral), job, _notice(NOT_QUEUED))


def _notice(text: str) -> Json:
    return {"type": _MESSAGE, "data": {"content": text, "flags": EPHEMERAL, "allowed_mentions": NO_PINGS}}


def _verify(public_key: str, headers: Mapping[str, str], body: bytes) -> None:
    timestamp = headers.get("X-Signature-Timestamp", "")
    require_recent(timestamp)
    try:
        signature = bytes.fromhex(headers.get("X-Signature-Ed25519", ""))
        # The signature and the message are passed as one, so a long signature could supply part of the body.
        if not public_key or len(signature) != crypto_sign_BYTES:
            raise Unauthorized
        crypto_sign_open(signature + timestamp.encode() + body, bytes.fromhex(public_key))
    except (ValueError, BadSignatureError):
        raise Unauthorized from None


def read_relayed(body: bytes) -> Ack:
    """Read a gateway event from the relay, whose key the caller has checked."""
    return read_event(decode_object(body))


def read_event(event: Json) -> Ack:
    match event:
        case {"t": "MESSAGE_CREATE", "d": dict(message)}:
            return _queue(message, "message")
        case {"t": "MESSAGE_DELETE", "d": dict(message)}:
            return _queue(message, "deleted", "/deleted")
        # An update with no time of edit is a link's preview or a pin.
        case {"t": "MESSAGE_UPDATE", "d": {"edited_timestamp": str(edited)} as message}:
            version = hashlib.sha256(encode([edited, message.get("content")])).hexdigest()[:16]
            return _queue(dict(message), "edited", f"/edited/{version}")
        case {"t": "THREAD_UPDATE", "d": dict(thread)}:
            require(SNOWFLAKE, id=thread.get("id"), guild_id=thread.get("guild_id"))
            return Ack(job=retitle_job("discord", thread["guild_id"], thread["id"]))
        case {"t": "READY", "d": {"missed": True}}:
            return Ack(job=reconnected_job("discord"))
        case {"t": str(), "d": dict()}:
            return Ack()
    raise Malformed("The body is not a gateway event.")


def _queue(message: Json, kind: str, suffix: str = "") -> Ack:
    require(SNOWFLAKE, id=message.get("id"), channel_id=message.get("channel_id"))
    require(SNOWFLAKE, guild_id=message.get("guild_id") or "0")
    # An edit waits with the message that it changes. A deletion may have an answer to stop.
    name, can_wait = message["id"] + suffix, kind != "deleted" and is_chatter(message)
    return Ack(job=message_job("discord", name, message["channel_id"], {kind: message}, can_wait))


def is_chatter(message: Json) -> bool:
    """Whether it is in a server, names nobody, and is neither a reply nor a forum post's opening."""
    is_addressed = any(map(message.get, ("mentions", "mention_roles", "message_reference")))
    return bool(message.get("guild_id")) and not is_addressed and message["id"] != message.get("channel_id")
