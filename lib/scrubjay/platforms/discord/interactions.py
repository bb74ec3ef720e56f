"""Commands and clicks as Incoming questions and Commands. No I/O."""

from scrubjay.chat import Channel, Command, Incoming, Message
from scrubjay.commands import COMMANDS
from scrubjay.platforms.discord.messages import (
    Names,
    attachment_of,
    channel_of,
    date_of,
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
from scrubjay.text.json_text import Json

ABOUT_THIS_MESSAGE = "Help me with the quoted message: answer it if it is a question, or else explain it."


def is_user_install(interaction: Json) -> bool:
    """Only the caller has the app, so there is no bot in the channel."""
    return list(interaction.get("authorizing_integration_owners") or ()) == ["1"]


def interaction_of(interaction: Json, app_id: str, names: Names) -> Incoming | Command:
    member = interaction.get("member")
    incoming = Incoming(
        channel=_channel(interaction),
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
        incoming = incoming.model_copy(update={"reply_route": incoming.reply_route | route})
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
    """`clicker` says that the token's original is a card, and who sees its ephemeral follow-ups."""
    card = interaction.get("message") or {}
    is_in_channel = str(card.get("id")).isdecimal() and not card.get("flags", 0) & EPHEMERAL
    reachable = is_in_channel and not is_user_install(interaction)
    return {"clicker": caller_of(interaction)["id"], "card": card["id"] if reachable else None}


def _channel(interaction: Json) -> Channel:
    return channel_of(channel_id_of(interaction), interaction.get("guild_id"), is_bots_dm(interaction))
