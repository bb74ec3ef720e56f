"""The Slack stand-in's uploads: ask for an address, send the bytes, and complete."""

import json

from tests.standins.server import Refusal, Reply
from tests.standins.slack_api import error
from tests.standins.slack_streams import SlackStreams


class SlackUploads(SlackStreams):
    def __init__(self):
        super().__init__()
        self._unfinished = {}  # file id -> the length that was declared

    def file_of(self, message):
        """The bytes of the message's one file."""
        (file,) = message["files"]
        return self.files[file["id"]][1]

    def _upload_url(self, call, given):
        self._need("files:write")
        if call.headers.get_content_type() == "application/json" and call.raw:
            raise error("invalid_arguments", "takes a form, not JSON")
        if not given.get("filename") or not 0 < int(given.get("length") or 0) <= 2**30:
            raise error("invalid_arguments", "needs a filename, and a length from 1 byte to 1 GB")
        file = self.file(given["filename"], b"", shares={})["id"]
        self._unfinished[file] = int(given["length"])
        return {"upload_url": f"{self.url}/upload/v1/{file}", "file_id": file}

    def _take_upload(self, call):
        if (file := call.path.rpartition("/")[2]) not in self._unfinished:
            raise Refusal(404, violation="an address that Slack did not give, or that is used up")
        if len(call.raw) != self._unfinished[file]:
            raise Refusal(400, violation="the length differs from the one declared")
        self.files[file] = self.files[file][0] | {"size": len(call.raw)}, call.raw
        return Reply(200, f"OK - {len(call.raw)}")

    def _complete_upload(self, call, given):
        self._need("files:write")
        (entry,) = json.loads(files) if isinstance(files := given["files"], str) else files
        if entry["id"] not in self._unfinished or not self.files[entry["id"]][1]:
            raise error("file_not_found", "completed twice, or before its bytes were sent")
        channel, payload = self._find(given.get("channel_id"), "write"), self.files[entry["id"]][0]
        del self._unfinished[entry["id"]]
        message = self.say(channel, self.bot_user_id, "", given.get("thread_ts"), files=[payload])
        kind = "public" if self.channel_type(channel) == "channel" else "private"
        payload["shares"] = {kind: {channel: [{"ts": message["ts"]}]}}
        return {"files": [{"id": entry["id"], "title": entry.get("title")}]}
