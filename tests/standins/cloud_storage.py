"""One bucket behind Cloud Storage's JSON API, for Google's own client.

    with CloudStorage() as storage:
        ...  # start the product with storage.env
        storage.fail("/compose/.*log.jsonl", None, after=True)  # a lost reply
        assert storage.read("C1/log.jsonl")

Paths are relative to the workspace's prefix. A call's path is rewritten as /OPERATION/PATH, where the
operation is upload, resumable, chunk, compose, download, stat, list or delete.

Uploads and composes to one name are limited to one per `write_interval`, with no allowance for bursts,
and also across a delete. Deletes themselves are not limited.
"""

import base64
import hashlib
import json
import os
import re
import time
from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from urllib.parse import unquote, urlsplit

import google_crc32c

from tests.standins.server import Refusal, Reply, StandIn

BUCKET = "example-bucket"
PREFIX = "workspace/"
MAX_COMPOSE_SOURCES = 32
CHUNK_MULTIPLE_BYTES = 256 * 1024

_ROUTES = {
    "upload": r"POST /upload/storage/v1/b/([^/]+)/o() multipart",
    "resumable": r"POST /upload/storage/v1/b/([^/]+)/o() resumable",
    "chunk": r"PUT /upload/storage/v1/b/([^/]+)/o() resumable",
    "compose": r"POST /storage/v1/b/([^/]+)/o/([^/]+)/compose ",
    "download": r"GET /download/storage/v1/b/([^/]+)/o/([^/]+) ",
    "stat": r"GET /storage/v1/b/([^/]+)/o/([^/]+) ",
    "list": r"GET /storage/v1/b/([^/]+)/o() ",
    "delete": r"DELETE /storage/v1/b/([^/]+)/o/([^/]+) ",
}


@dataclass
class Object:
    data: bytes
    generation: int
    content_type: str
    updated: float
    components: int | None = None  # only a composite object has any

    @cached_property
    def hashes(self):
        digests = {"crc32c": google_crc32c.Checksum(self.data).digest()}
        if not self.components:
            digests["md5"] = hashlib.md5(self.data).digest()
        return {name: base64.b64encode(digest).decode() for name, digest in digests.items()}


def _refusal(status, reason, message, violation=False):
    body = {"error": {"code": status, "message": message, "errors": [{"message": message, "reason": reason}]}}
    return Refusal(status, body, violation=message if violation else None)


def _require(condition, message):
    if not condition:
        raise _refusal(400, "invalid", message, violation=True)


class CloudStorage(StandIn):
    def __init__(self, write_interval=1.0):
        self.write_interval = write_interval
        self.page_size = 1000
        self.objects = {}  # by full name
        self.downloaded_bytes = 0
        self._written_at, self._sessions, self._generation = {}, {}, 0
        super().__init__()

    @property
    def env(self):
        return {
            "STORAGE_EMULATOR_HOST": self.url,
            "SCRUBJAY_WORKSPACE": f"gs://{BUCKET}/{PREFIX.rstrip('/')}",
            "NO_GCE_CHECK": "true",
        }

    @property
    def operations(self):
        """Calls by operation, refused ones included. `calls.clear()` starts the count again."""
        return Counter(call.path.split("/")[1] for call in list(self.calls))

    @property
    def class_a(self):
        return sum(self.operations[name] for name in ("upload", "resumable", "compose", "list"))

    @property
    def class_b(self):
        return sum(self.operations[name] for name in ("download", "stat"))

    def read(self, path):
        found = self.objects.get(PREFIX + path)
        return found.data if found else None

    def write(self, path, data):
        """Place an object as if it had been there for a while."""
        with self.lock:
            self._keep(PREFIX + path, data, "application/octet-stream").updated -= self.write_interval

    def paths(self, start=""):
        with self.lock:
            return sorted(name[len(PREFIX) :] for name in self.objects if name.startswith(PREFIX + start))

    def serve(self, call):
        call.operation = None
        request = f"{call.method} {urlsplit(call.target).path} {call.query.get('uploadType', '')}"
        for operation, route in _ROUTES.items():
            if match := re.fullmatch(route, request):
                call.operation, call.bucket = operation, match[1]
                call.name = unquote(match[2]) or self._name_in(call)
                call.path = f"/{operation}/{call.name.removeprefix(PREFIX)}"
        return super().serve(call)

    def handle(self, call):
        _require(call.operation, "The product has no need of this call.")
        try:
            if call.bucket != BUCKET:
                raise _refusal(404, "notFound", "The specified bucket does not exist.")
            return getattr(self, f"_{call.operation}")(call)
        except Refusal as refusal:
            if call.operation == "download":
                refusal.reply.body = refusal.reply.body["error"]["message"]
            raise

    def _name_in(self, call):
        if call.operation == "upload":
            return _multipart(call)[0]["name"]
        if call.operation == "resumable":
            return call.body["name"]
        if call.operation == "chunk":
            return self._sessions[call.query["upload_id"]][0].name
        return call.query.get("prefix", "")

    def _upload(self, call):
        metadata, content_type, data = _multipart(call)
        crc32c = Object(data, 0, "", 0, 1).hashes["crc32c"]
        _require(metadata.get("crc32c", crc32c) == crc32c, "The CRC32C does not match the data.")
        return self._replace(call, data, metadata.get("contentType", content_type))

    def _resumable(self, call):
        self._check_precondition(call)
        upload_id = os.urandom(8).hex()
        self._sessions[upload_id] = call, bytearray()
        location = f"{self.url}/upload/storage/v1/b/{BUCKET}/o?uploadType=resumable&upload_id={upload_id}"
        return Reply(200, None, {"Location": location})

    def _chunk(self, call):
        first, data = self._sessions[call.query["upload_id"]]
        start, total = re.fullmatch(
            r"bytes (?:(\d+)-\d+|\*)/(\d+|\*)", call.headers["Content-Range"]
        ).groups()
        _require(int(start or len(data)) == len(data), "The chunk does not start where the last one ended.")
        data += call.raw
        if total == str(len(data)):
            return self._replace(first, bytes(data), first.headers["X-Upload-Content-Type"])
        _require(len(call.raw) % CHUNK_MULTIPLE_BYTES == 0, "A chunk must be a multiple of 256 KiB.")
        return Reply(308, None, {"Range": f"bytes=0-{len(data) - 1}"} if data else {})

    def _compose(self, call):
        wanted = call.body["sourceObjects"]
        _require(1 <= len(wanted) <= MAX_COMPOSE_SOURCES, "Compose takes from 1 to 32 source objects.")
        sources = [self._find(source["name"], source.get("generation")) for source in wanted]
        for source, found in zip(wanted, sources, strict=True):
            _check_generation(source.get("objectPreconditions", {}), found)
        return self._replace(
            call,
            b"".join(source.data for source in sources),
            call.body.get("destination", {}).get("contentType", "application/octet-stream"),
            sum(source.components or 1 for source in sources),
        )

    def _download(self, call):
        found = self._find(call.name, call.query.get("generation"))
        self._check_precondition(call)
        status, data, size = 200, found.data, len(found.data)
        headers = {
            "Content-Type": found.content_type,
            "X-Goog-Generation": found.generation,
            "X-Goog-Hash": ",".join(f"{name}={digest}" for name, digest in found.hashes.items()),
            "X-Goog-Stored-Content-Length": size,
            "X-Goog-Stored-Content-Encoding": "identity",
        }
        if match := re.fullmatch(r"bytes=(\d*)-(\d*)", call.headers.get("Range", "")):
            start = int(match[1]) if match[1] else max(0, size - int(match[2]))
            end = min(size, int(match[2]) + 1) if match[1] and match[2] else size
            if start >= end:
                raise _refusal(416, "requestedRangeNotSatisfiable", "Request range not satisfiable")
            status, data = 206, data[start:end]
            headers["Content-Range"] = f"bytes {start}-{end - 1}/{size}"
        self.downloaded_bytes += len(data)
        return Reply(status, data, headers)

    def _stat(self, call):
        self._find(call.name, call.query.get("generation"))
        self._check_precondition(call)
        return Reply(200, self._resource(call.name))

    def _list(self, call):
        _require("delimiter" not in call.query, "The stand-in lists without a delimiter only.")
        after = bytes.fromhex(call.query.get("pageToken", "")).decode()
        names = sorted(name for name in self.objects if name.startswith(call.name) and name > after)
        ending = call.query.get("matchGlob", "**").removeprefix("**")
        _require(not set(ending) & set("*?[{\\"), "The stand-in takes only globs of the form **ending.")
        names = [name for name in names if name.endswith(ending)]
        page = names[: min(self.page_size, int(call.query.get("maxResults", self.page_size)))]
        body = {"items": [self._resource(name) for name in page]} if page else {}
        if len(page) < len(names) and "nextPageToken" in call.query.get("fields", "nextPageToken"):
            body["nextPageToken"] = page[-1].encode().hex()
        return Reply(200, body)

    def _delete(self, call):
        self._find(call.name, call.query.get("generation"))
        self._check_precondition(call)
        del self.objects[call.name]
        return Reply(204)

    def _find(self, name, generation):
        found = self.objects.get(name)
        if not found or int(generation or found.generation) != found.generation:
            raise _refusal(404, "notFound", f"No such object: {BUCKET}/{name}")
        return found

    def _check_precondition(self, call):
        _check_generation(call.query, self.objects.get(call.name))

    def _replace(self, call, data, content_type, components=None):
        name = call.name
        _require(0 < len(name.encode()) <= 1024 and not re.search("[\r\n]", name), "Invalid object name.")
        self._check_precondition(call)
        if time.monotonic() < self._written_at.get(name, float("-inf")) + self.write_interval:
            message = f"The object {BUCKET}/{name} exceeded the rate limit for object mutation operations."
            raise _refusal(429, "rateLimitExceeded", message)
        self._written_at[name] = time.monotonic()
        self._keep(name, data, content_type, components)
        return Reply(200, self._resource(name))

    def _keep(self, name, data, content_type, components=None):
        self._generation = max(self._generation + 1, time.time_ns() // 1000)
        self.objects[name] = Object(data, self._generation, content_type, time.time(), components)
        return self.objects[name]

    def _resource(self, name):
        found = self.objects[name]
        hashes, updated = found.hashes, datetime.fromtimestamp(found.updated, UTC)
        return {
            "kind": "storage#object",
            "bucket": BUCKET,
            "name": name,
            "generation": str(found.generation),
            "metageneration": "1",
            "size": str(len(found.data)),
            "contentType": found.content_type,
            "updated": updated.isoformat(timespec="milliseconds").replace("+00:00", "Z"),
            "crc32c": hashes["crc32c"],
            **({"componentCount": found.components} if found.components else {"md5Hash": hashes["md5"]}),
        }


def _check_generation(conditions, found):
    wanted = conditions.get("ifGenerationMatch")
    if wanted is not None and int(wanted) != (found.generation if found else 0):
        raise _refusal(
            412, "conditionNotMet", "At least one of the pre-conditions you specified did not hold."
        )


def _multipart(call):
    """An upload's metadata, content type and data."""
    _, metadata, media, _ = (b"\r\n" + call.raw).split(b"\r\n--" + call.headers.get_boundary().encode())
    headers, _, data = media.partition(b"\r\n\r\n")
    return json.loads(metadata.partition(b"\r\n\r\n")[2]), headers.partition(b":")[2].strip().decode(), data
