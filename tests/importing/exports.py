"""Writes what a stand-in holds as Slack and DiscordChatExporter would export it."""

import json
import re
from collections import defaultdict
from datetime import UTC, datetime
from zipfile import ZIP_DEFLATED, ZipFile

CHANNEL_KINDS = {0: "GuildTextChat", 1: "DirectTextChat", 11: "GuildPublicThread", 12: "GuildPrivateThread"}
MESSAGE_KINDS = {0: "Default", 7: "GuildMemberJoin", 19: "Reply"}
SLACK_LISTS = {"channel": "channels.json", "group": "groups.json", "im": "dms.json", "mpim": "mpims.json"}


def exported(chat, **options):
    """Each file's JSON value, by its path."""
    return {"slack": _slack, "discord": _discord}[chat.name](chat.service, **options)


def as_bytes(content):
    return content if isinstance(content, bytes) else json.dumps(content, ensure_ascii=False).encode()


def as_zip(path, files, method=ZIP_DEFLATED):
    with ZipFile(path, "w", method) as archive:
        for name, content in files.items():
            archive.writestr(name, as_bytes(content))
    return path


def as_folder(path, files):
    path.mkdir()
    for name, content in files.items():
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        (path / name).write_bytes(as_bytes(content))
    return path


def _slack(slack):
    files = defaultdict(list, {"users.json": list(slack.users.values()), "integration_logs.json": []})
    for channel, about in slack.channels.items():
        listed = {key: about[key] for key in ("id", "name") if key in about}
        files[SLACK_LISTS[slack.channel_type(channel)]].append(listed)
        for ts, message in sorted(slack.history[channel].items()):
            day = datetime.fromtimestamp(float(ts), UTC).date()
            files[f"{about.get('name', channel)}/{day}.json"].append(dict(message))
    return dict(files)


def _discord(discord, markdown=True):
    def user(raw):
        nickname = raw.get("global_name") or raw["username"]
        return {"id": raw["id"], "name": raw["username"], "nickname": nickname, "isBot": bool(raw.get("bot"))}

    def shown(text):
        if markdown:
            text = re.sub(r"<@(\d+)>", lambda found: f"@{user(discord.users[found[1]])['nickname']}", text)
            text = re.sub(r"<#(\d+)>", lambda found: f"#{discord.channels[found[1]]['name']}", text)
        return text

    def body(raw):
        return {
            "content": shown(raw["content"]),
            "attachments": [{"fileName": f["filename"], "url": f["url"]} for f in raw.get("attachments", [])],
            "embeds": [{**e, "description": shown(e["description"])} for e in raw.get("embeds", [])],
            "stickers": raw.get("sticker_items", []),
        }

    def message(raw):
        forwards, to = raw.get("message_snapshots"), raw.get("message_reference")
        command = raw.get("interaction_metadata")
        return {
            "id": raw["id"],
            "type": MESSAGE_KINDS.get(raw["type"], str(raw["type"])),
            "timestamp": raw["timestamp"],
            "author": user(raw["author"]),
            "mentions": list(map(user, raw["mentions"])),
            **body(raw),
            **({"reference": {"messageId": to["message_id"], "channelId": to["channel_id"]}} if to else {}),
            **({"interaction": {"id": command["id"], "name": "ask"}} if command else {}),
            **({"forwardedMessage": body(forwards[0]["message"])} if forwards else {}),
        }

    return {
        f"Server - [{channel}].json": {
            "guild": {"id": about.get("guild_id", "0"), "name": "Server"},
            "channel": {
                "id": channel,
                "type": CHANNEL_KINDS[about["type"]],
                "categoryId": about.get("parent_id"),
                "name": about.get("name", "ada"),
            },
            "messages": list(map(message, discord.messages(channel))),
        }
        for channel, about in discord.channels.items()
        if about["type"] in CHANNEL_KINDS
    }
