"""What the webhook queued, as an Incoming, a Command or a Revision."""

import threading
from contextlib import suppress

from cachetools import TTLCache, cached

from scrubjay.core.chat import Channel, Command, Incoming, Message, Revision, now
from scrubjay.core.commands import COMMANDS
from scrubjay.core.json_text import Json
from scrubjay.platforms.discord.api import DiscordApi
from scrubjay.platforms.discord.messages import (
    REPLY,
    THREAD_STARTER,
    Names,
    attachment_of,
    channel_of,
    date_of,
    mentioned_ids,
    message_of,
    person_of,
    read_mentions,
    role_ids,
)
from scrubjay.platforms.discord.webhook import (
    ASK_ABOUT,
    EPHEMERAL,
    caller_of,
    channel_id_of,
    command_of,
    is_bots_dm,
    is_private,
    options_of,
    target_of,
)
from scrubjay.platforms.platform import PlatformError

ABOUT_THIS_MESSAGE = "Help me with the quoted message: answer it if it is a question, or else explain it."


class PlainMessages:
    """Reads ordinary messages, polled or relayed, and the edits and deletions that the relay reports."""

    def __init__(self, api: DiscordApi) -> None:
        self._api = api
        self._own_role = cached(TTLCache(10_000, ttl=3600), lock=threading.Lock())(self._fetch_own_role)

    def incoming(self, raw: Json, names: Names) -> Incoming | None:
        if raw["author"]["id"] == names.bot_id or raw.get("type") == THREAD_STARTER:
            return None
        raw = self._with_role_as_bot(raw, names.bot_id)
        if not (message := message_of(raw, names)):
            return None
        target = self._replied_to(raw)
        typed = read_mentions(raw.get("content") or "", names, raw.get("mentions") or [])[0]
        return Incoming(
            channel=_channel(raw),
            message=message,
            # Not `mentions`, which also lists whoever a reply pings.
            mentions_bot=names.bot_id in mentioned_ids(raw.get("content") or ""),
            replies_to_bot=target is not None and target["author"]["id"] == names.bot_id,
            quoted=message_of(target, names) if target else None,
            reply_route={"roles": role_ids(raw.get("member"))},
            typed=None if typed == message.text else typed,
        )

    def edit(self, raw: Json, names: Names) -> Revision | None:
        if "author" not in raw or "content" not in raw:
            return None
        message = message_of(self._with_role_as_bot(raw, names.bot_id), names)
        # A blank one was withheld for want of the Message Content intent, not emptied.
        if not message or message.is_own or message.is_blank:
            return None
        return Revision.to(message, _channel(raw), raw["edited_timestamp"])

    def deletion(self, raw: Json) -> Revision:
        return Revision(channel=_channel(raw), ts=raw["id"], text=None, date=now())

    def _replied_to(self, raw: Json) -> Json | None:
        if raw.get("type") != REPLY:
            return None
        # Null means deleted, and absent means not loaded.
        target: Json | None = raw.get("referenced_message")
        target_id = str((raw.get("message_reference") or {}).get("message_id"))
        if "referenced_message" not in raw and target_id.isdecimal():
            with suppress(PlatformError):
                target = self._api.get(f"/channels/{raw['channel_id']}/messages/{target_id}")
        return target

    def _with_role_as_bot(self, raw: Json, bot_id: str) -> Json:
        """Treat a mention of the bot's own role, which has the bot's name, as a mention of the bot."""
        if raw.get("mention_roles") and raw.get("guild_id"):
            with suppress(PlatformError):
                if role := self._own_role(raw["guild_id"], bot_id):
                    return raw | {"content": raw["content"].replace(f"<@&{role}>", f"<@{bot_id}>")}
        return raw

    def _fetch_own_role(self, guild_id: str, bot_id: str) -> str | None:
        roles = self._api.get(f"/guilds/{guild_id}/roles")
        return next((role["id"] for role in roles if (role.get("tags") or {}).get("bot_id") == bot_id), None)


def _channel(raw: Json) -> Channel:
    return channel_of(raw["channel_id"], raw.get("guild_id"), is_dm=not raw.get("guild_id"))


def is_user_install(interaction: Json) -> bool:
    """Whether only the caller has the app, so that there is no bot in the channel."""
    return list(interaction.get("authorizing_integration_owners") or ()) == ["1"]


def interaction_of(interaction: Json, app_id: str, names: Names) -> Incoming | Command:
    member = interaction.get("member")
    incoming = Incoming(
        channel=channel_of(channel_id_of(interaction), interaction.get("guild_id"), is_bots_dm(interaction)),
        message=Message(
            ts=interaction["id"],
            date=date_of(interaction["id"]),
            author=person_of(caller_of(interaction), member),
            text="",
            is_command=True,
        ),
        mentions_bot=True,
        can_post_later=not is_user_install(interaction),
        reply_route={
            "app": app_id or interaction["application_id"],
            "token": interaction["token"],
            "user_install": is_user_install(interaction),
            "roles": role_ids(member),
        },
    )
    if command := command_of(interaction):
        route = _click_route(interaction) if COMMANDS[command.name].settles else {"command": True}
        # Without the relay, the log may lack the message that was chosen.
        chosen = (
            message_of(target_of(interaction), names)
            if command.name == "mark" and "resolved" in interaction["data"]
            else None
        )
        incoming = incoming.model_copy(update={"reply_route": incoming.reply_route | route, "quoted": chosen})
        return Command.model_validate({**command._asdict(), "incoming": incoming})
    resolved = interaction["data"].get("resolved") or {}
    if interaction["data"]["name"] == ASK_ABOUT:
        # Someone picked it, so even a system notice counts.
        quoted = message_of(target_of(interaction) | {"type": 0, "flags": 0}, names)
        said = {"text": ABOUT_THIS_MESSAGE, "attachments": quoted.attachments if quoted else ()}
    else:
        quoted, options = None, options_of(interaction)
        file = (resolved.get("attachments") or {}).get(options.get("file"))
        text, mentions = read_mentions(options["prompt"], names, (resolved.get("users") or {}).values())
        said = {"text": text, "mentions": mentions, "attachments": (attachment_of(file),) if file else ()}
    message = incoming.message.model_copy(update=said)
    typed = "" if interaction["data"]["name"] == ASK_ABOUT else None
    return incoming.model_copy(
        update={"message": message, "quoted": quoted, "private": is_private(interaction), "typed": typed}
    )


def _click_route(interaction: Json) -> Json:
    """Note who clicked, and the card's id if the bot's own token can edit it."""
    card = interaction.get("message") or {}
    is_in_channel = str(card.get("id")).isdecimal() and not card.get("flags", 0) & EPHEMERAL
    reachable = is_in_channel and not is_user_install(interaction)
    return {"clicker": caller_of(interaction)["id"], "card": card["id"] if reachable else None}
