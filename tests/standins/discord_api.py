"""The Discord stand-in's REST routes, with their limits and errors."""

import json
import math
import os
import re
from dataclasses import dataclass, field, replace
from email import policy
from email.parser import BytesParser

from tests.standins import discord_account, discord_threads
from tests.standins import discord_world as world
from tests.standins.discord_account import error, invalid
from tests.standins.discord_openapi import load_spec
from tests.standins.discord_threads import DiscordThreads
from tests.standins.discord_world import EPHEMERAL, LOADING, SUPPRESS_EMBEDS
from tests.standins.server import Refusal, Reply

WEBHOOK = r"/webhooks/(\d+)/([^/]+)"
ROUTES = {
    rf"POST {WEBHOOK}": "_follow_up",
    rf"(?:GET|PATCH|DELETE) {WEBHOOK}/messages/(@original|\d+)": "_webhook_message",
    r"POST /interactions/(\d+)/([^/]+)/callback": "_callback",
    r"GET /channels/(\d+)": "_get_channel",
    r"GET /channels/(\d+)/messages": "_list_messages",
    r"POST /channels/(\d+)/messages": "_create_message",
    r"(?:GET|PATCH|DELETE) /channels/(\d+)/messages/(\d+)": "_channel_message",
    r"GET /channels/(\d+)/thread-members/(\d+)": "_get_thread_member",
    r"POST /channels/(\d+)/typing": "_typing",
    **discord_account.ROUTES,
    **discord_threads.ROUTES,
}
PARTS = ("embeds", "components", "attachments")
CALL_FOR_HELPERS = re.compile(r"🙋( <@&?\d+>)+")


def too_fast(seconds, headers):
    body = {"message": "You are being rate limited.", "retry_after": seconds, "global": False}
    return 429, body, {**headers, "Retry-After": str(math.ceil(seconds)), "X-RateLimit-Scope": "user"}


@dataclass
class Webhook:
    """What an interaction's token gives access to."""

    interaction: dict
    messages: list = field(default_factory=list)  # the original first
    acknowledged: bool = False
    expired: bool = False
    clicked: dict | None = None  # the original, once a click is acknowledged with type 6


class DiscordApi(DiscordThreads):
    prefix = "/api/v10"

    def __init__(self):
        super().__init__()
        self.token = f"discord-token-{self.bot_id}"
        self.limits = {"channel": (5, 5), "webhook": (5, 2)}  # (writes, seconds); remove one to lift it
        self.webhooks = {}
        self.absent = set()  # (thread or guild, user); everyone else is in every one
        self._nonces = {}
        self.pinged = []  # each user and role that a new message has notified
        self._spec = load_spec(path) if (path := os.environ.get("DISCORD_OPENAPI")) else None

    def rate_limit(self, match, retry_after=0.2, times=1):
        self.fail(match, *too_fast(retry_after, {}), times=times)

    def retry_after(self, reply):
        if isinstance(reply.body, dict) and "retry_after" in reply.body:
            return reply.body["retry_after"]
        return super().retry_after(reply)

    def handle(self, call):
        if call.path.startswith("/attachments/"):
            return self._serve_file(call)
        if call.headers.get_content_type() == "multipart/form-data":
            self._take_uploads(call)
        # The comma is documented, but discord.py does without it.
        if not re.match(r"DiscordBot \(\S+ \S+\)", call.headers.get("User-Agent", "")):
            raise error(403, 40333, "internal network error", "User-Agent is not 'DiscordBot (url, version)'")
        route, arguments = self._route(call)
        needs_token = not call.path.startswith(("/webhooks/", "/interactions/"))
        if needs_token and (given := call.headers.get("Authorization", "")) != f"Bot {self.token}":
            raise error(401, 0, "401: Unauthorized", None if given.startswith("Bot ") else "no bot token")
        if self._spec and (problem := self._spec.problem(call)):
            raise invalid(f"OpenAPI: {problem}")
        headers = self._meter(call)
        try:
            body = route(call, *arguments)
        except Refusal as refusal:
            refusal.reply.headers.update(headers)
            raise
        return Reply(204 if body is None else 200, body, headers)

    def _serve_file(self, call):
        if "Authorization" in call.headers:
            self.violation(call, "a token went to the CDN")
        signed = call.query.get("hm") == "signature"
        return (signed and self.files.get(call.path)) or Reply(404, "This content is no longer available.")

    def _take_uploads(self, call):
        """Leaves the JSON in `call.body`, and each file's bytes in `call.uploads`."""
        head = f"Content-Type: {call.headers['Content-Type']}\r\n\r\n".encode()
        parts = {
            part.get_param("name", header="content-disposition"): part.get_payload(decode=True)
            for part in BytesParser(policy=policy.HTTP).parsebytes(head + call.raw).iter_parts()
        }
        call.body, call.uploads = json.loads(parts.pop("payload_json")), parts
        if set(parts) != {f"files[{file['id']}]" for file in call.body.get("attachments", [])}:
            raise invalid("attachments do not match the uploaded files")
        if any(len(data) > 10 * 1024 * 1024 for data in parts.values()):
            raise error(413, 40005, "Request entity too large", "an upload is over 10 MiB")

    def file_of(self, message):
        """The bytes of the message's one attachment."""
        (file,) = message["attachments"]
        return self.files[f"/attachments/{file['id']}/{file['filename']}"].body

    def _get_thread_member(self, call, thread, user):
        self._get_channel(call, thread)
        if (thread, user) in self.absent:
            raise error(404, 10007, "Unknown Member")
        return {"id": thread, "user_id": user, "join_timestamp": world.timestamp(thread), "flags": 0}

    def _route(self, call):
        for pattern, name in ROUTES.items():
            found = re.fullmatch(pattern, f"{call.method} {call.path}")
            if found and call.target.startswith(self.prefix):
                return getattr(self, name), found.groups()
        raise error(404, 0, "404: Not Found", "unknown route")

    def _meter(self, call):
        found = re.match(r"/(channel)s/(\d+)/messages|/(webhook)s/\d+/([^/]+)", call.path)
        if call.method == "GET" or not found:
            return {}
        kind, owner = filter(None, found.groups())
        if not self.limits.get(kind):
            return {}
        left, reset = self.spend(owner, *self.limits[kind])
        reset = math.ceil(reset * 1000) / 1000
        headers = {
            "X-RateLimit-Bucket": kind,
            "X-RateLimit-Limit": self.limits[kind][0],
            "X-RateLimit-Remaining": max(left, 0),
            "X-RateLimit-Reset": f"{self.clock.time() + reset:.3f}",
            "X-RateLimit-Reset-After": reset,
        }
        if left < 0:
            raise Refusal(*too_fast(reset, headers))
        return headers

    # What a message may hold

    def _checked(self, call, body, current=None):
        """The text and other parts that this create or edit leaves in the message."""
        if not isinstance(body, dict):
            raise invalid("the body is not a JSON object")
        merged = (current or {}) | body
        text, parts = merged.get("content") or "", {part: merged.get(part) or [] for part in PARTS}
        if len(text) > 2000:
            raise invalid(f"content has {len(text)} code points, over 2000")
        if not text.strip() and not any(parts.values()):
            raise error(400, 50006, "Cannot send an empty message", "empty message")
        for button in (button for row in parts["components"] for button in row["components"]):
            if not 1 <= len(button["custom_id"]) <= 100:
                raise invalid("custom_id is outside 1 to 100 characters")
        if uploads := getattr(call, "uploads", None):
            files = parts["attachments"]
            parts["attachments"] = [
                self.attachment(f["filename"], uploads[f"files[{f['id']}]"]) for f in files
            ]
        allowed = body.get("allowed_mentions")
        if allowed and not allowed.get("parse") and (start := CALL_FOR_HELPERS.match(text)):
            named = {f"<@{each}>" for each in allowed.get("users", ())}
            if not named | {f"<@&{each}>" for each in allowed.get("roles", ())} <= set(start[0].split()):
                self.violation(call, "allowed_mentions has someone whom the call does not start with")
        elif allowed is None or any(allowed.get(kind) for kind in ("parse", "roles")):
            self.violation(call, "allowed_mentions leaves pings enabled")
        elif users := allowed.get("users"):
            if len(users) > 100:
                raise invalid("allowed_mentions has over 100 users")
            if not text.startswith(" ".join(f"<@{user}>" for user in users) + "\n\n"):
                self.violation(call, "allowed_mentions has users whom the first line does not mention")
        return text, parts

    def _edit(self, call, message):
        if self.channels[message["channel_id"]].get("thread_metadata", {}).get("archived"):
            raise error(400, 50083, "Thread is archived")
        text, parts = self._checked(call, call.body, message)
        # Of the flags that Scrubjay sends, an edit can change only this one.
        no_previews = call.body.get("flags", message["flags"]) & SUPPRESS_EMBEDS
        message.update(parts, flags=message["flags"] & ~(LOADING | SUPPRESS_EMBEDS) | no_previews)
        self.edit(message, text)

    def _apply(self, call, message):
        """GET, PATCH or DELETE one message."""
        if not message or message.deleted:
            raise error(404, 10008, "Unknown Message")
        if call.method == "DELETE":
            message.deleted = True
            return None
        if call.method == "PATCH":
            self._edit(call, message)
        return self._as_seen(message)

    def _as_seen(self, message):
        """The message as the bot may read it."""
        seen = dict(message)
        if "message_reference" in seen and seen["type"] in (19, 21):
            target = self.referenced(message)
            seen["referenced_message"] = target and self._censored(target)
        return self._censored(seen)

    def _censored(self, message):
        involved = [user["id"] for user in (message["author"], *message["mentions"])]
        in_dm = self.channels[message["channel_id"]]["type"] == world.DM
        if self.message_content_intent or in_dm or self.bot_id in involved:
            return message
        blank = {"content": "", **{part: [] for part in PARTS}}
        return {key: value for key, value in (message | blank).items() if key != "poll"}

    # Interactions

    def _callback(self, call, interaction_id, token):
        webhook = self.webhooks.get(token)
        if not webhook or webhook.expired or webhook.interaction["id"] != interaction_id:
            raise error(404, 10062, "Unknown interaction")
        if webhook.acknowledged:
            raise error(400, 40060, "Interaction has already been acknowledged.")
        kind, data = call.body.get("type"), call.body.get("data") or {}
        flags = data.get("flags") or 0
        if kind == 5 and flags & ~EPHEMERAL:
            raise invalid("a defer may carry only the ephemeral flag")
        if kind == 5:
            self._respond(webhook, "", flags | LOADING)
        elif kind == 4:
            text, parts = self._checked(call, data)
            self._respond(webhook, text, flags, **parts)
        elif kind == 6 and "message" in webhook.interaction:
            asked = webhook.interaction
            webhook.clicked = self.history[asked["channel_id"]][asked["message"]["id"]]
        elif kind != 9:
            raise invalid(f"callback type {kind} does not answer a command")
        webhook.acknowledged = True

    def _respond(self, webhook, text, flags, **parts):
        asked = webhook.interaction
        metadata = {
            "id": asked["id"],
            "type": asked["type"],
            "user": asked.get("member", asked)["user"],
            "authorizing_integration_owners": asked["authorizing_integration_owners"],
        }
        is_original = not (webhook.messages or webhook.clicked)
        message = self.say(
            asked["channel_id"], self.bot_id, text, type=20 if is_original else 0, flags=flags,
            webhook_id=self.app_id, application_id=self.app_id, interaction_metadata=metadata, **parts,
        )  # fmt: skip
        webhook.messages.append(message)
        return message

    def _webhook(self, app_id, token):
        webhook = self.webhooks.get(token)
        if app_id != self.app_id or not webhook or not (webhook.messages or webhook.clicked):
            raise error(404, 10015, "Unknown Webhook")
        if webhook.expired or self.clock.time() - world.created(webhook.interaction["id"]) > 15 * 60:
            raise error(401, 50027, "Invalid Webhook Token")
        return webhook

    def _webhook_message(self, call, app_id, token, message_id):
        webhook = self._webhook(app_id, token)
        by_id = {"@original": webhook.clicked or webhook.messages[0]} | {m["id"]: m for m in webhook.messages}
        return self._apply(call, by_id.get(message_id))

    def _follow_up(self, call, app_id, token):
        webhook = self._webhook(app_id, token)
        original = webhook.clicked or webhook.messages[0]
        if original["flags"] & LOADING:  # overwrites the placeholder, and keeps its visibility
            return self._apply(replace(call, method="PATCH"), original)
        is_user_install = list(webhook.interaction["authorizing_integration_owners"]) == ["1"]
        if not is_user_install:
            self._check_uploads(call, webhook.interaction["channel_id"])
        if is_user_install and len(webhook.messages) + bool(webhook.clicked) > 5:
            message = "This interaction has hit the maximum number of follow up messages"
            raise error(400, 40094, message, "over five follow-ups in a user install")
        text, parts = self._checked(call, call.body)
        return self._respond(webhook, text, call.body.get("flags") or 0, **parts)

    # Channels

    def _access(self, channel):
        if channel not in self.channels:
            raise error(404, 10003, "Unknown Channel")
        bits = self.permissions(channel, self.bot_id)
        if not bits & world.VIEW_CHANNEL:
            raise error(403, 50001, "Missing Access")
        return bits

    def _check_uploads(self, call, channel):
        may_attach = self.permissions(channel, self.bot_id) & world.ATTACH_FILES
        if getattr(call, "uploads", None) and "guild_id" in self.channels[channel] and not may_attach:
            raise error(403, 50013, "Missing Permissions")

    def forget_nonces(self):
        """As Discord does after a few minutes."""
        self._nonces.clear()

    def _get_channel(self, call, channel):
        self._access(channel)
        return self.channels[channel]

    def _typing(self, call, channel):
        self._access(channel)

    def _list_messages(self, call, channel):
        bits, query = self._access(channel), call.query
        anchors = [name for name in ("before", "after", "around") if name in query]
        if len(anchors) > 1 or not all(value.isdigit() for value in query.values()):
            raise invalid("takes numbers, and only one of before, after and around")
        if not 1 <= (limit := int(query.get("limit", 50))) <= 100:
            raise invalid("limit is outside 1 to 100")
        messages = self.messages(channel) if bits & world.READ_MESSAGE_HISTORY else []
        anchor = int(query[anchors[0]]) if anchors else math.inf
        older = [message for message in messages if int(message["id"]) < anchor]
        if "after" in query:
            page = [message for message in messages if int(message["id"]) > anchor][:limit]
        elif "around" in query:
            page = messages[max(len(older) - limit // 2, 0) :][:limit]
        else:
            page = older[-limit:]
        return [self._as_seen(message) for message in reversed(page)]

    def _channel_message(self, call, channel, message_id):
        bits, message = self._access(channel), self.visible(channel, message_id)
        if call.method == "GET" and not bits & world.READ_MESSAGE_HISTORY:
            raise error(403, 50001, "Missing Access")
        if call.method != "GET" and message and message["author"]["id"] != self.bot_id:
            code = 50005 if call.method == "PATCH" else 50013
            raise error(403, code, "Missing Permissions", "changes another user's message")
        return self._apply(call, message)

    def _create_message(self, call, channel):
        bits, place, body = self._access(channel), self.channels[channel], call.body
        if not bits & (world.SEND_MESSAGES_IN_THREADS if "thread_metadata" in place else world.SEND_MESSAGES):
            raise error(403, 50013, "Missing Permissions")
        if place["type"] == world.FORUM:
            raise error(400, 50008, "Cannot send messages in a non-text channel", "posts in a forum")
        self._check_uploads(call, channel)
        text, parts = self._checked(call, body)
        if (nonce := body.get("nonce")) is not None and len(str(nonce)) > 25:
            raise invalid("nonce is over 25 characters")
        if body.get("enforce_nonce") and nonce in self._nonces:
            return self._as_seen(self._nonces[nonce])
        target = self._reply_target(channel, bits, body.get("message_reference"))
        place.get("thread_metadata", {})["archived"] = False
        # Only an interaction can be answered ephemerally; here the flag is ignored.
        message = self.say(channel, self.bot_id, text, target, flags=(body.get("flags") or 0) & ~EPHEMERAL)
        pinged = (body.get("allowed_mentions") or {}).get("users", [])
        message.update(parts, mentions=[self.users[user] for user in pinged if user in self.users])
        roles = {role["id"]: role for role in self.guilds.get(place.get("guild_id"), {}).get("roles", ())}
        message["mention_roles"] = [
            role
            for role in (body.get("allowed_mentions") or {}).get("roles", ())
            if role in roles and (roles[role]["mentionable"] or bits & world.MENTION_EVERYONE)
        ]
        self.pinged += [*pinged, *message["mention_roles"]]
        if nonce is None:
            return self._as_seen(message)
        self._nonces[nonce] = message
        return self._as_seen(message) | {"nonce": nonce}

    def _reply_target(self, channel, bits, reference):
        if not reference:
            return None
        if not bits & world.READ_MESSAGE_HISTORY:
            raise error(403, 160002, "Cannot reply without permission to read message history")
        target = self.visible(channel, reference.get("message_id"))
        if not target and reference.get("fail_if_not_exists") is not False:
            raise invalid(None)  # someone may have just deleted it
        if target and target["type"] not in (0, 19, 20, 23):
            raise invalid("replies to a system message")
        return target
