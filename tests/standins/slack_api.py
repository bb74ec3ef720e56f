"""The Slack stand-in's Web API and response URLs, with their limits and errors."""

import json
import math
import re
from dataclasses import dataclass
from decimal import Decimal

from tests.standins.server import Refusal, Reply
from tests.standins.slack_world import SlackWorld, is_reply, text_of_own

METHODS = {
    "/apps.connections.open": "_open_connection",
    "/auth.test": "_auth_test",
    "/chat.postMessage": "_post_message",
    "/chat.update": "_update",
    "/chat.startStream": "_start_stream",
    "/chat.appendStream": "_append_stream",
    "/chat.stopStream": "_stop_stream",
    "/chat.delete": "_delete",
    "/chat.postEphemeral": "_post_ephemeral",
    "/conversations.history": "_history",
    "/conversations.replies": "_replies",
    "/conversations.info": "_conversation_info",
    "/conversations.join": "_join",
    "/conversations.members": "_conversation_members",
    "/conversations.open": "_open",
    "/conversations.list": "_conversation_list",
    "/files.delete": "_delete_file",
    "/files.info": "_file_info",
    "/files.getUploadURLExternal": "_upload_url",
    "/files.completeUploadExternal": "_complete_upload",
    "/usergroups.list": "_group_list",
    "/users.list": "_user_list",
    "/users.info": "_user_info",
    "/agents.sessions.setStatus": "_set_session_status",
    "/assistant.threads.setStatus": "_set_status",
}
SCOPE_FAMILIES = {"channel": "channels", "group": "groups", "im": "im", "mpim": "mpim"}
SCOPES = {
    *("app_mentions:read", "channels:join", "chat:write", "commands", "users:read"),
    *("files:read", "files:write", "im:write", "usergroups:read"),
    *(f"{family}:{right}" for family in SCOPE_FAMILIES.values() for right in ("history", "read")),
}
PING = re.compile(r"<!(?:channel|here|everyone|subteam)|<@[UW]")
PING_LINE = re.compile(r'(?<=")<@[UW]\w+>( <@[UW]\w+>)*\\n\\n')
"""In JSON, a first line that only mentions people. It is the one way in which the bot may notify them."""
CALL_FOR_HELPERS = re.compile(r'(?<="mrkdwn", "text": ")(<(@[UW]|!subteam\^S)\w+> ?)+(?=")')
"""In JSON, a block that only mentions people and user groups, which is how a call for helpers starts."""


def error(name, violation=None, **fields):
    return Refusal(200, {"ok": False, "error": name, **fields}, violation=violation)


def too_fast(seconds):
    return 429, {"ok": False, "error": "ratelimited"}, {"Retry-After": str(math.ceil(seconds))}


def arguments(call):
    return call.query | (call.body if isinstance(call.body, dict) else {})


def is_on(value):
    return str(value).lower() in ("1", "true")


@dataclass
class ResponseUrl:
    channel: str
    user: str
    posts: int = 0
    expired: bool = False
    source: dict | None = None  # the message whose button was clicked


class SlackApi(SlackWorld):
    prefix = "/api"

    def __init__(self):
        super().__init__()
        self.token = f"xoxb-stand-in-{self.bot_id}"
        self.app_token = f"xapp-stand-in-{self.bot_id}"
        self.socket_url, self.tickets = "ws://127.0.0.1:0/link", set()
        self.scopes = set(SCOPES)
        self.absent = set()  # (channel, user); everyone else is in every channel
        self.page_size = 1000  # lower it for pages shorter than the client asked for
        # (calls, seconds) for the workspace, but per channel for chat.postMessage; remove one to lift it
        self.limits = {
            "chat.postMessage": (5, 5),
            **dict.fromkeys(("chat.update", "chat.delete"), (50, 60)),
            **dict.fromkeys(
                ("conversations.history", "conversations.replies", "conversations.join"), (50, 60)
            ),
            **dict.fromkeys(("chat.startStream", "chat.stopStream"), (20, 60)),
            **dict.fromkeys(("conversations.list", "users.list"), (20, 60)),
            **dict.fromkeys(("files.getUploadURLExternal", "files.completeUploadExternal"), (100, 60)),
            "chat.appendStream": (100, 60),
        }
        self.statuses = {}  # (channel id, thread_ts) -> the status now showing
        self.pinged = []  # each user whom a new message has notified
        self.is_agent = False
        self.has_old_status = True  # Slack has deprecated assistant.threads.setStatus; False is once it ends
        self.sessions = {}  # (channel id, thread_ts) -> its status, which no post clears
        self.streams = {}  # (channel id, ts) -> mode, for each open stream; clear it to expire them
        self.response_urls = {}  # path -> ResponseUrl

    def rate_limit(self, match, retry_after=1, times=1):
        """Slack counts `retry_after` in whole seconds, so it is rounded up."""
        self.fail(match, *too_fast(retry_after), times=times)

    def retry_key(self, call):
        # Another turn has not seen this turn's 429, so its calls are no retries.
        given = arguments(call)
        return call.path, *(str(given.get(name)) for name in ("channel", "ts", "thread_ts", "user"))

    def handle(self, call):
        if call.method == "POST" and call.path in self.response_urls:
            return self._respond(call, self.response_urls[call.path])
        if call.method == "POST" and call.path.startswith("/upload/v1/"):
            return self._take_upload(call)
        if call.method == "GET" and (call.path == "/" or call.path.startswith("/files-pri/")):
            return self._serve_file(call)
        if call.path not in METHODS or not call.target.startswith(self.prefix):
            raise error("unknown_method", "unknown route")
        if isinstance(call.body, bytes):
            raise error("invalid_json", "the body is neither JSON nor a form")
        given, method = arguments(call), call.path[1:]
        token = call.headers.get("Authorization", "").removeprefix("Bearer ") or given.get("token")
        if not token or "token" in call.query:
            raise error("not_authed", "no token in the header or body")
        if token != (self.app_token if method == "apps.connections.open" else self.token):
            raise error("invalid_auth")
        if limit := self.limits.get(method):
            left, reset = self.spend((method, method == "chat.postMessage" and given.get("channel")), *limit)
            if left < 0:
                raise Refusal(*too_fast(reset))
        result = getattr(self, METHODS[call.path])(call, given)
        return Reply(200, {"ok": True, **result}, {"x-oauth-scopes": ",".join(sorted(self.scopes))})

    def _open_connection(self, call, given):
        self.tickets.add(ticket := self.new_ts())
        return {"url": f"{self.socket_url}?ticket={ticket}"}

    def _need(self, scope):
        if scope not in self.scopes:
            raise error("missing_scope", needed=scope, provided=",".join(sorted(self.scopes)))

    def _find(self, channel, right):
        """Check that the bot may "read", see the "history" of, or "write" in a conversation."""
        if channel not in self.channels:
            raise error("channel_not_found")
        kind = self.channel_type(channel)
        self._need("chat:write" if right == "write" else f"{SCOPE_FAMILIES[kind]}:{right}")
        if not self.is_member(channel) and kind != "channel":
            raise error("channel_not_found")
        if not self.is_member(channel) and right != "read":
            raise error("not_in_channel")
        if right == "write" and self.channels[channel]["is_archived"]:
            raise error("is_archived")
        return channel

    # Writing

    def _checked(self, call, given):
        """The text and other parts that this post or edit carries."""
        parts = {
            name: json.loads(value) if isinstance(value, str) else value
            for name in ("blocks", "attachments", "metadata")
            if (value := given.get(name))
        }
        text, markdown = given.get("text") or "", given.get("markdown_text") or ""
        blocks = parts.get("blocks", [])
        if markdown and (text or blocks):
            raise error("markdown_text_conflict", "markdown_text beside text or blocks")
        if len(markdown) > 12_000:
            raise error("msg_too_long", f"markdown_text has {len(markdown)} characters, over 12,000")
        if call.path == "/chat.update" and len(text.encode()) > 4000:
            raise error("msg_too_long", f"text has {len(text.encode())} bytes, over 4000")
        if len(blocks) > 50 or any(len(_section_text(block)) > 3000 for block in blocks):
            raise error("invalid_blocks", "over 50 blocks, or a section over 3000 characters")
        if sum(len(block["text"]) for block in blocks if block["type"] == "markdown") > 12_000:
            raise error("msg_blocks_too_long", "markdown blocks are over 12,000 characters")
        if not ((text or markdown).strip() or blocks or "attachments" in parts):
            raise error("no_text", "empty message")
        if "metadata" in parts and not {"event_type", "event_payload"} <= parts["metadata"].keys():
            raise error("invalid_metadata_schema", "metadata needs event_type and event_payload")
        if len(text) > 4000:
            self.violation(call, f"text has {len(text)} characters, so Slack would split or cut it")
        if any(len(block.get("block_id", "")) > 255 for block in blocks):
            raise error("invalid_blocks", "a block_id is over 255 characters")
        shown = json.dumps([text, markdown, list(map(_without_literals, blocks)), parts.get("attachments")])
        if PING.search(CALL_FOR_HELPERS.sub("", PING_LINE.sub("", shown), 1)) or is_on(
            given.get("link_names")
        ):
            self.violation(call, "a raw mention or link_names leaves pings enabled")
        return text or markdown, parts

    def _post_message(self, call, given):
        channel, thread_ts = given.get("channel"), given.get("thread_ts")
        channel = self._find(self.im(channel) if channel in self.users else channel, "write")
        text, parts = self._checked(call, given)
        root = self.history[channel].get(thread_ts)
        if thread_ts and (not root or is_reply(root)):
            self.violation(call, "thread_ts is not the ts of a thread's root")
            thread_ts = root and root["thread_ts"]
        if thread_ts and is_on(given.get("reply_broadcast")):
            parts["subtype"] = "thread_broadcast"
        message = self._say_as_bot(channel, self.bot_user_id, text, thread_ts, **parts)
        self.pinged += re.findall(r"<@(\w+)>", message.text)
        self.statuses.pop((channel, thread_ts), None)
        return {"channel": channel, "ts": message["ts"], "message": message}

    def _say_as_bot(self, channel, user, text, thread_ts=None, **parts):
        message = self.say(channel, user, text, thread_ts, **parts)
        message.versions[0] = message.versions[0]._replace(text=text_of_own(text, parts.get("blocks")))
        return message

    def _own_message(self, given, refusal):
        message = self.history[self._find(given.get("channel"), "write")].get(given.get("ts"))
        if not message or message.deleted:
            raise error("message_not_found")
        if message.get("user") != self.bot_user_id:
            raise error(refusal, "changes a message that the bot user did not post")
        return message

    def _update(self, call, given):
        message = self._own_message(given, "cant_update_message")
        if (message.channel, message["ts"]) in self.streams:
            raise error("streaming_state_conflict")
        text, parts = self._checked(call, given)
        if "text" in given or "blocks" in given:  # otherwise the old blocks are retained
            message.pop("blocks", None)
        message.update(parts, text=text, edited={"user": self.bot_user_id, "ts": self.new_ts()})
        message.revise(text_of_own(text, message.get("blocks")))
        return {"channel": message.channel, "ts": message["ts"], "text": text, "message": message}

    def _delete(self, call, given):
        message = self._own_message(given, "cant_delete_message")
        message.deleted = True
        if is_reply(message) and (root := self.history[message.channel].get(message["thread_ts"])):
            root["reply_count"] -= 1
        return {"channel": message.channel, "ts": message["ts"]}

    def _post_ephemeral(self, call, given):
        channel = self._find(given.get("channel"), "write")
        if given.get("user") not in self.users:
            raise error("user_not_in_channel")
        text, parts = self._checked(call, given)
        message = self.whisper(channel, given["user"], text, thread_ts=given.get("thread_ts"), **parts)
        return {"message_ts": message["ts"]}

    def _set_session_status(self, call, given):
        if not self.is_agent:
            raise error("not_authorized")
        if given.get("status") not in ("active", "processing", "suspended", "closed"):
            raise error("invalid_arguments", "a session's status is one of four words")
        self.sessions[self._find(given.get("channel_id"), "write"), given["thread_ts"]] = given["status"]
        return {}

    def _set_status(self, call, given):
        if not self.has_old_status:
            raise error("method_deprecated")
        channel = self._find(given.get("channel_id"), "write")
        if given.get("thread_ts") not in self.history[channel]:
            raise error("invalid_thread_ts", "thread_ts names no message")
        self.statuses.pop((channel, given["thread_ts"]), None)
        if given.get("status"):
            self.statuses[channel, given["thread_ts"]] = given["status"]
        return {}

    def _respond(self, call, target):
        if target.expired:
            raise Refusal(404, "expired_url")
        if target.posts >= 5:
            raise Refusal(404, "used_url", violation="over five posts to a response_url")
        self.show_response(call, target)
        target.posts += 1
        return Reply(200, "ok")

    def show_response(self, call, target):
        """Show a command's response. A click's replaces the clicked message, unless it says not to."""
        given = arguments(call)
        if "markdown_text" in given:
            raise Refusal(400, "no_text", violation="a command's response cannot be markdown_text")
        try:
            text, parts = self._checked(call, given)
        except Refusal as refusal:
            raise Refusal(400, refusal.reply.body["error"], violation=refusal.violation) from None
        if target.source is not None and is_on(given.get("replace_original", True)):
            target.source.pop("blocks", None)
            target.source.update(parts, text=text)
            target.source.revise(text_of_own(text, parts.get("blocks")))
        elif given.get("response_type") == "in_channel":
            self._say_as_bot(target.channel, None, text, subtype="bot_message", bot_id=self.bot_id, **parts)
        else:
            self.whisper(target.channel, target.user, text, **parts)

    # Reading

    def _history(self, call, given):
        messages = self.messages(self._find(given.get("channel"), "history"))
        # With `oldest` alone, paging starts from the old end. Each page is still newest first.
        forwards = Decimal(given.get("oldest") or 0) and not given.get("latest")
        page, rest = self._page(messages if forwards else messages[::-1], given, 100, forwards)
        return self._listing(page[::-1] if forwards else page, rest, given)

    def _replies(self, call, given):
        channel = self._find(given.get("channel"), "history")
        thread = self.messages(channel, given["ts"]) if given.get("ts") else []
        if not thread:
            raise error("thread_not_found")
        page, rest = self._page(thread[1:], given, 1000, forwards=True)
        return self._listing([thread[0], *page], rest, given)

    def _page(self, messages, given, default_limit, forwards):
        oldest, latest = Decimal(given.get("oldest") or 0), Decimal(given.get("latest") or "Infinity")
        edges = (oldest, latest) if is_on(given.get("inclusive")) else ()
        found = [m for m in messages if oldest < (ts := Decimal(m["ts"])) < latest or ts in edges]
        if cursor := given.get("cursor"):
            if not re.fullmatch(r"next_ts:\d+\.\d+", cursor):
                raise error("invalid_cursor", "a cursor that Slack did not give")
            start, sign = Decimal(cursor.removeprefix("next_ts:")), 1 if forwards else -1
            found = [m for m in found if (Decimal(m["ts"]) - start) * sign >= 0]
        size = min(int(given.get("limit") or 0) or default_limit, self.page_size, 999)
        return found[:size], found[size:]

    def _listing(self, page, rest, given):
        hidden = () if is_on(given.get("include_all_metadata")) else ("metadata",)
        messages = [{key: value for key, value in m.items() if key not in hidden} for m in page]
        messages = [
            m | {"blocks": list(map(_stored, m["blocks"]))} if m.get("blocks") else m for m in messages
        ]
        more = {"response_metadata": {"next_cursor": f"next_ts:{rest[0]['ts']}"}} if rest else {}
        return {"messages": messages, "has_more": bool(rest), **more}

    def _conversation_info(self, call, given):
        return {"channel": self.channels[self._find(given.get("channel"), "read")]}

    def _conversation_members(self, call, given):
        channel = self._find(given.get("channel"), "read")
        return self._list("members", [u for u in self.users if (channel, u) not in self.absent], given)

    def _user_info(self, call, given):
        self._need("users:read")
        if given.get("user") not in self.users:
            raise error("user_not_found")
        return {"user": self.users[given["user"]]}

    def _open(self, call, given):
        self._need("im:write")
        if given.get("users") not in self.users:
            raise error("user_not_found")
        return {"channel": {"id": self.im(given["users"])}}

    def _join(self, call, given):
        self._need("channels:join")
        channel = self._find(given.get("channel"), "read")
        if self.channel_type(channel) != "channel":
            raise error("method_not_supported_for_channel_type", "only a public channel can be joined")
        if self.channels[channel]["is_archived"]:
            raise error("is_archived")
        if self.is_member(channel):
            return {"channel": self.channels[channel], "warning": "already_in_channel"}
        self.channels[channel]["is_member"] = True
        self.say(
            channel, self.bot_user_id, f"<@{self.bot_user_id}> has joined the channel", subtype="channel_join"
        )
        return {"channel": self.channels[channel]}

    def _user_list(self, call, given):
        self._need("users:read")
        return self._list("members", list(self.users.values()), given)

    def _conversation_list(self, call, given):
        kinds = {"public_channel": "channel", "private_channel": "group", "im": "im", "mpim": "mpim"}
        wanted = [kinds[name] for name in given.get("types", "public_channel").split(",")]
        for kind in wanted:
            self._need(f"{SCOPE_FAMILIES[kind]}:read")
        found = [
            payload
            for channel, payload in self.channels.items()
            if (kind := self.channel_type(channel)) in wanted
            and (kind == "channel" or self.is_member(channel))
        ]
        return self._list("channels", found, given)

    def _list(self, key, items, given):
        start = int(given.get("cursor") or 0)
        end = start + min(int(given.get("limit") or 100), self.page_size)
        return {key: items[start:end], "response_metadata": {"next_cursor": str(end) * (end < len(items))}}

    def _group_list(self, call, given):
        self._need("usergroups:read")
        listed = is_on(given.get("include_users"))
        groups = [
            {"id": group, "handle": "helpers", "date_delete": int(group in self.disabled_groups)}
            | ({"users": users} if listed else {})
            for group, users in self.groups.items()
        ]
        return {
            "usergroups": [g for g in groups if is_on(given.get("include_disabled")) or not g["date_delete"]]
        }

    def _delete_file(self, call, given):
        self._need("files:write")
        if not self.files.pop(given.get("file"), None):
            raise error("file_not_found")
        return {}

    def _file_info(self, call, given):
        self._need("files:read")
        if given.get("file") not in self.files:
            raise error("file_not_found")
        return {"file": self.files[given["file"]][0]}

    def _serve_file(self, call):
        """Without access, Slack redirects to a sign-in page, whose status is 200."""
        if call.path == "/":
            return Reply(200, b"<!DOCTYPE html><title>Sign in</title>", {"Content-Type": "text/html"})
        if call.headers.get("Authorization") != f"Bearer {self.token}" or "files:read" not in self.scopes:
            return Reply(302, headers={"Location": f"{self.url}/?redir=%2Ffiles-pri"})
        if not (found := self.files.get(call.path.split("/")[2].partition("-")[2])):
            raise Refusal(404)
        served_as = "text/html; charset=utf-8" if found[0]["mode"] == "quip" else found[0]["mimetype"]
        return Reply(200, found[1], {"Content-Type": served_as})

    def _auth_test(self, call, given):
        return {
            "url": f"{self.url}/", "team": "Aviary", "team_id": self.team_id, "user": "scrubjay",
            "user_id": self.bot_user_id, "bot_id": self.bot_id, "is_enterprise_install": False,
            **({"enterprise_id": self.enterprise_id} if self.enterprise_id else {}),
        }  # fmt: skip


def _stored(block):
    """Slack keeps a markdown block as rich text."""
    if block.get("type") != "markdown":
        return block
    section = {"type": "rich_text_section", "elements": [{"type": "text", "text": block["text"]}]}
    return {"type": "rich_text", "elements": [section]}


def _section_text(block):
    return block.get("text", {}).get("text", "") if block["type"] == "section" else ""


def _without_literals(block):
    """Slack reads no markup in rich text's runs of text."""
    if block.get("type") == "text":
        return {}
    return block | {"elements": list(map(_without_literals, block.get("elements", [])))}
