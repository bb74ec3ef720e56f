"""Tells which kind of export the files are, or what they are instead."""

from collections.abc import Sequence

import filetype

from scrubjay.importing.discord import OTHER_FORMATS, read_discord
from scrubjay.importing.export import Export
from scrubjay.importing.files import BadExport, File
from scrubjay.importing.json_stream import start_of
from scrubjay.importing.slack import CHANNEL_LISTS, DAY, PEOPLE_LISTS, read_slack
from scrubjay.platforms.directory import Directory
from scrubjay.storage.store import Store

_WANTED = "Give a Slack export (the zip or its folder) or DiscordChatExporter's JSON."
_DATA_PACKAGE = ("messages/index.json", "account/user.json")
_STARTS = {"<": "HTML", "AuthorID": "CSV", '"AuthorID': "CSV", "=====": "plain text"}


def read_export(name: str, files: Sequence[File], store: Store, bot_id: str | None, app_id: str) -> Export:
    # First, because it has a channels.json too.
    if any("/".join(file.path.parts[-2:]).lower() in _DATA_PACKAGE for file in files):
        raise BadExport(
            f"{name} is Discord's data package, which holds only one person's side of each conversation. "
            "Export the channels with DiscordChatExporter, as JSON."
        )
    if any(file.path.name in CHANNEL_LISTS and start_of(file)[:1] != "{" for file in files):
        export = read_slack(files, bot_id)
    else:
        # A bot has its application's id, unless it is very old.
        export = read_discord(files, bot_id or app_id, Directory(store, "discord"))
    if not export.parts:
        raise BadExport(f"{name} {_what_instead(files)}")
    return export


def _what_instead(files: Sequence[File]) -> str:
    if not any(file.size for file in files):
        return f"is empty. {_WANTED}"
    start = start_of(files[0]) if len(files) == 1 else ""
    has_list = any(file.path.name in CHANNEL_LISTS for file in files)
    day = next((file for file in files if DAY.fullmatch(file.path.name)), None)
    if has_list and day:
        return (
            f"has messages in {day.path.parent}, but no channel in Slack's lists has that name. "
            "Give the zip as Slack made it."
        )
    if has_list and len(files) > 1:
        return (
            "has Slack's list of channels, but no folder of messages for any of them. "
            "Give the whole export, and check the dates that it was made for."
        )
    if start.startswith("[") and '"Contents"' in start:
        return "is from Discord's data package. Export the channel with DiscordChatExporter, as JSON."
    has_people = any(file.path.name in PEOPLE_LISTS for file in files)
    if has_list or has_people or day or (start.startswith("[") and '"ts"' in start):
        return (
            "is only a part of a Slack export. "
            "Give the whole zip, or the folder that has channels.json beside the channels' folders."
        )
    formats = [kind for sign, kind in _STARTS.items() if start.startswith(sign)]
    formats += filter(None, (OTHER_FORMATS.get(file.path.suffix.lower()) for file in files))
    if formats and not start.startswith(("{", "[")):
        return (
            f"holds {formats[0]}, and only JSON has the ids that an import needs. Export it again as JSON: "
            "in DiscordChatExporter, with `--format Json`."
        )
    if inner := next((file for file in files if file.path.suffix.lower() == ".zip" and not start), None):
        return f"holds the zip {inner.path}. Give that zip itself."
    if start:
        with files[0].open() as stream:
            kind = filetype.guess_extension(stream.read(8192))
        if kind in ("zip", "gz", "tar", "7z", "rar", "bz2", "xz", "zst"):
            return f"holds a {kind} archive. Unpack it, and give what is in it."
        if files[0].is_json and not start.startswith(("{", "[")):
            return f"is not JSON: it starts with {start[:12]!r}. Use the file as it was exported."
    return f"is no export that Scrubjay knows. {_WANTED}"
