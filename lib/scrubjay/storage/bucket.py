"""A workspace in a Cloud Storage bucket. A file is an object, and its version is the generation."""

import logging
import mimetypes
import os
import random
import re
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import PurePosixPath
from typing import BinaryIO, TypeVar
from weakref import WeakValueDictionary

import requests
from cachetools import LRUCache
from google.api_core.exceptions import (
    GoogleAPICallError,
    NotFound,
    PreconditionFailed,
    RequestRangeNotSatisfiable,
    TooManyRequests,
)
from google.auth.exceptions import GoogleAuthError, TransportError
from google.cloud.storage import Blob, Client
from google.cloud.storage.exceptions import DataCorruption
from requests.adapters import HTTPAdapter
from tenacity import RetryCallState, Retrying, retry_if_exception, stop_before_delay, wait_random_exponential

from scrubjay.core.errors import ConfigError, Malformed
from scrubjay.storage.store import ABSENT, DRAFTS, Conflict, Stat, Stored, StoreError, checked, fits, listed

logger = logging.getLogger(__name__)

MAX_CONNECTIONS = 32
"""This many connections are kept open. A busier moment opens more, and closes them again."""
CHUNK_BYTES = 2 * 1024 * 1024
REWRITE_BYTES = 256 * 1024
"""A file up to this size is appended to by writing it again: one billed write, where composing is two."""
_URL = r"(?i:gs)://([a-z0-9][a-z0-9._-]{1,220}[a-z0-9])(/.*)?"
_CONTENT_TYPES = {".jsonl": "application/x-ndjson", ".md": "text/markdown; charset=utf-8"}


TIMEOUT_SECONDS = (3, 10)
"""The timeouts for connecting, and for the pause between two reads."""

_CONNECTION_ERRORS = (
    ConnectionError,
    DataCorruption,
    TransportError,
    requests.ConnectionError,
    requests.Timeout,
    requests.exceptions.ChunkedEncodingError,
)
_TEMPORARY_STATUSES = (408, 429, 500, 502, 503, 504)

Result = TypeVar("Result")


class BucketStore:
    def __init__(self, url: str, *, write_interval: float = 1.0, retry_seconds: float = 15.0) -> None:
        name, self._prefix = _parse(url)
        self.write_interval = write_interval
        self._calls = BucketCalls(name, write_interval, retry_seconds)
        self._lock = threading.Lock()
        self._writable_at: dict[str, float] = {}
        self._small: LRUCache[str, str] = LRUCache(1000)
        """The version at which each file was last seen to be within REWRITE_BYTES."""
        self._appending: WeakValueDictionary[str, threading.Lock] = WeakValueDictionary()
        # Otherwise the client reads the bucket's metadata on a thread, at first use and after each 404.
        os.environ.setdefault("DISABLE_GCS_PYTHON_CLIENT_OTEL_BUCKET_METADATA", "true")
        with self._calls.explained():
            # Given STORAGE_EMULATOR_HOST, the client is anonymous and looks for no credentials.
            client = Client(project=None)
            for scheme in ("https://", "http://"):
                client._http.mount(scheme, HTTPAdapter(pool_maxsize=MAX_CONNECTIONS))
        self._bucket = client.bucket(name)

    def read(self, path: str) -> Stored | None:
        def download(**options: object) -> Stored:
            blob = self._blob(path)
            return Stored(blob.download_as_bytes(**options), str(blob.generation))

        with self._calls.explained(NotFound):
            return self._calls.run(download)
        return None

    def read_range(self, path: str, start: int, end: int) -> bytes:
        def download(**options: object) -> bytes:
            return bytes(
                self._blob(path).download_as_bytes(start=start, end=end - 1, checksum=None, **options)
            )

        with self._calls.explained(NotFound, RequestRangeNotSatisfiable):
            return self._calls.run(download) if start < end else b""
        return b""

    def stat(self, path: str) -> Stat | None:
        blob = self._blob(path)
        with self._calls.explained(NotFound):
            self._calls.run(blob.reload)
            if (stat := _stat(blob)).size <= REWRITE_BYTES:
                with self._lock:
                    self._small[path] = stat.version
            return stat
        return None

    def write(self, path: str, data: bytes, *, expect: str | None = None) -> str:
        maybe_written = False

        def send(**options: object) -> str:
            nonlocal maybe_written
            try:
                return self._send(path, data, expect, **options)
            except Exception as error:
                maybe_written |= not isinstance(error, PreconditionFailed | TooManyRequests)
                raise

        time.sleep(self._wait_seconds(path))
        with self._calls.explained(PreconditionFailed), self._writing(path):
            return self._calls.run(send)
        if maybe_written and (stored := self.read(path)) and stored.data == data:
            return stored.version
        raise Conflict(path)

    def upload(self, path: str, source: BinaryIO, *, expect: str | None = None) -> None:
        size = source.seek(0, os.SEEK_END)

        def send(**options: object) -> None:
            blob = self._blob(path)
            blob.chunk_size = CHUNK_BYTES
            # Told the size, the client would read up to 8 MiB at once.
            told = size if size <= CHUNK_BYTES else None
            blob.upload_from_file(
                source, rewind=True, size=told, if_generation_match=_number(expect), **options
            )

        time.sleep(self._wait_seconds(path))
        with self._calls.explained(PreconditionFailed), self._writing(path):
            return self._calls.run(send)
        raise Conflict(path)

    def append(self, path: str, data: bytes, *, expect: str) -> None:
        # Of the threads that race for one file, only one could win, and the others would be billed.
        with self._lock:
            appending = self._appending.setdefault(checked(path), threading.Lock())
        if self._wait_seconds(path) or not appending.acquire(blocking=False):
            raise Conflict(path)
        try:
            self._append(path, data, expect)
        finally:
            appending.release()

    def _append(self, path: str, data: bytes, expect: str) -> None:
        target = self._blob(path)
        with self._lock:
            is_small = self._small.get(path) == expect
        if is_small or expect == ABSENT:
            # If the read finds another version, the write's precondition fails.
            whole = stored.data + data if is_small and (stored := self.read(path)) else data
            with self._calls.explained(PreconditionFailed, TooManyRequests), self._writing(path):
                self._calls.run(lambda **options: self._send(path, whole, expect, **options), wait_out=False)
                return
        else:
            with (
                self._draft(data) as draft,
                self._calls.explained(PreconditionFailed, TooManyRequests, NotFound),
                self._writing(path),
            ):
                self._calls.run(
                    lambda **options: target.compose(
                        [target, draft], if_generation_match=int(expect), **options
                    ),
                    wait_out=False,
                )
                return
        raise Conflict(path)

    def delete(self, path: str, *, expect: str | None = None) -> None:
        blob = self._blob(path)
        with self._calls.explained(NotFound):
            try:
                self._calls.run(lambda **options: blob.delete(if_generation_match=_number(expect), **options))
            except PreconditionFailed:
                raise Conflict(path) from None

    def find(self, pattern: str) -> dict[str, Stat]:
        start, _, end = checked(pattern).replace("**", "*").partition("*")

        def stats(**options: object) -> dict[str, Stat]:
            # The glob only spares the pages of other files, so the workspace's prefix needs no escaping.
            blobs = self._bucket.list_blobs(
                prefix=self._prefix + start,
                match_glob=f"**{end}",
                fields="items(name,size,generation,updated),nextPageToken",
                **options,
            )
            return {blob.name.removeprefix(self._prefix): _stat(blob) for blob in blobs}

        with self._calls.explained():
            found = self._calls.run(stats)
        return {path: stat for path, stat in found.items() if fits(path, pattern) and not path.endswith("/")}

    def list(self, folder: str) -> list[str]:
        prefix = self._prefix + (f"{checked(folder)}/" if folder else "")

        def paths(**options: object) -> list[str]:
            blobs = self._bucket.list_blobs(prefix=prefix, fields="items(name),nextPageToken", **options)
            # The console's "Create folder" makes an empty object whose name ends in a slash.
            return [blob.name.removeprefix(self._prefix) for blob in blobs if not blob.name.endswith("/")]

        with self._calls.explained():
            found = self._calls.run(paths)
        return listed(folder, found)

    def _blob(self, path: str) -> Blob:
        """Make a new Blob for each call, since a used one sends its old generation and checksum along."""
        blob = self._bucket.blob(self._prefix + checked(path))
        blob.content_type = _content_type(path)
        return blob

    def _send(self, path: str, data: bytes, expect: str | None, **options: object) -> str:
        blob = self._blob(path)
        blob.upload_from_string(data, blob.content_type, if_generation_match=_number(expect), **options)
        return str(blob.generation)

    @contextmanager
    def _draft(self, data: bytes) -> Iterator[Blob]:
        path = f"{DRAFTS}/{os.urandom(12).hex()}"
        try:
            # Nobody else knows the name, so a 412 means that an earlier try arrived.
            with self._calls.explained(PreconditionFailed):
                self._calls.run(lambda **options: self._send(path, data, ABSENT, **options))
            yield self._blob(path)
        finally:
            try:
                self.delete(path)
            except StoreError as error:
                logger.warning("%s was left behind: %s", path, error)

    def _wait_seconds(self, path: str) -> float:
        """Say how long this process's own last write still blocks the file, which saves a refused call."""
        with self._lock:
            return max(0.0, self._writable_at.get(path, 0.0) - time.monotonic())

    @contextmanager
    def _writing(self, path: str) -> Iterator[None]:
        yield
        with self._lock:
            now = time.monotonic()
            self._writable_at = {other: at for other, at in self._writable_at.items() if at > now}
            self._writable_at[path] = now + self.write_interval


def _parse(url: str) -> tuple[str, str]:
    if match := re.fullmatch(_URL, url):
        prefix = (match[2] or "").strip("/")
        with suppress(Malformed):
            return match[1], f"{checked(prefix)}/" if prefix else ""
    raise ConfigError(
        "SCRUBJAY_WORKSPACE is malformed: write it as gs://BUCKET or gs://BUCKET/PREFIX, "
        "with the bucket's name in lower case."
    )


def _stat(blob: Blob) -> Stat:
    return Stat(blob.size or 0, str(blob.generation), blob.updated.timestamp())


def _number(version: str | None) -> int | None:
    return None if version is None else int(version)


def _content_type(path: str) -> str:
    suffix = PurePosixPath(path).suffix.lower()
    return (
        _CONTENT_TYPES.get(suffix) or mimetypes.guess_type(f"file{suffix}")[0] or "application/octet-stream"
    )


class BucketCalls:
    """Retries calls to Cloud Storage, and turns their failures into errors that name the fix."""

    def __init__(self, bucket: str, write_interval: float, retry_seconds: float) -> None:
        self._bucket = bucket
        self._write_interval = write_interval
        self._retry_seconds = retry_seconds

    def run(self, call: Callable[..., Result], *, wait_out: bool = True) -> Result:
        """Run `call` with the client's `retry` and `timeout` options, and retry temporary failures.

        Without `wait_out`, a 429 is final. The client's own retries are off, as they hide a lost reply.
        """

        def worth_repeating(error: BaseException) -> bool:
            return _is_temporary(error) and (wait_out or not isinstance(error, TooManyRequests))

        retrying = Retrying(
            retry=retry_if_exception(worth_repeating),
            wait=self._pause,
            stop=stop_before_delay(self._retry_seconds),
            reraise=True,
        )
        return retrying(call, retry=None, timeout=TIMEOUT_SECONDS)

    @contextmanager
    def explained(self, *expected: type[Exception]) -> Iterator[None]:
        """Leave the block quietly on an expected failure, and raise StoreError for any other."""
        try:
            yield
        except (GoogleAPICallError, GoogleAuthError, DataCorruption, OSError) as error:
            # Only the error's message tells a missing bucket from a missing object.
            no_bucket = isinstance(error, NotFound) and "specified bucket does not exist" in str(error)
            if no_bucket or not isinstance(error, expected):
                # Not chained: the client's message holds the URL, which for an upload is a credential.
                raise StoreError(self._advice(error)) from None

    def _pause(self, state: RetryCallState) -> float:
        if state.outcome and isinstance(state.outcome.exception(), TooManyRequests):
            return self._write_interval * random.uniform(0.25, 0.5)
        return wait_random_exponential(0.1, max=self._retry_seconds / 5)(state)

    def _advice(self, error: Exception) -> str:
        status = int(error.code or 0) if isinstance(error, GoogleAPICallError) else 0
        cause = f"HTTP {status}" if status else type(error).__name__
        if status == 404:
            return f"The bucket {self._bucket} does not exist. Create it, or correct SCRUBJAY_WORKSPACE."
        if status == 403:
            return (
                f"The bucket {self._bucket} refused access. Give this account roles/storage.objectUser "
                "on it, and check that the project's billing is on."
            )
        if _is_temporary(error):
            return f"Cloud Storage is busy or out of reach ({cause}). Check the network, and try again."
        if status == 401 or isinstance(error, GoogleAuthError):
            return (
                f"No valid Google credentials were found for the bucket {self._bucket}. "
                "Outside Google Cloud, run `gcloud auth application-default login`."
            )
        return (
            f"The bucket {self._bucket} cannot be used ({cause}). "
            "Check SCRUBJAY_WORKSPACE, and that STORAGE_EMULATOR_HOST is unset or a full URL."
        )


def _is_temporary(error: BaseException) -> bool:
    if isinstance(error, GoogleAPICallError):
        return error.code in _TEMPORARY_STATUSES
    return isinstance(error, _CONNECTION_ERRORS)
