"""Reads the files of a git repository's newest commit through the guarded downloader, with no git program."""

import hashlib
import re
import tempfile
import zlib
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from io import SEEK_CUR, BytesIO
from itertools import islice
from stat import S_ISREG
from types import SimpleNamespace
from typing import IO, Any
from urllib.parse import urlsplit
from urllib.request import url2pathname

from dulwich.client import AbstractHttpGitClient
from dulwich.dumb import DumbRemoteHTTPRepo
from dulwich.object_store import BaseObjectStore, ObjectStoreGraphWalker, iter_tree_contents, peel_sha
from dulwich.objects import Commit, ObjectID
from dulwich.pack import DELTA_TYPES, read_pack_header, take_msb_bytes, unpack_object
from dulwich.refs import Ref
from dulwich.repo import Repo

from scrubjay.core.errors import ScrubjayError
from scrubjay.documents.document import MIB
from scrubjay.documents.pages.public import refusal, requested
from scrubjay.documents.pages.visitor import Unavailable

MAX_DOWNLOAD_BYTES = 50 * MIB
"""Also of any one file in it, once that is unpacked.

Limit (Knowledge): One download from a repository may have {} MiB and take {SECONDS} seconds. No file in it
may unpack to more. Past it, the sync fails.
"""
MAX_PATHS = 200_000
"""Limit (Knowledge): A repository may have {} files and folders. Past it, the sync fails."""
_CACHE_BYTES = 8 * MIB
SECONDS = 120
"""For one download."""


class _Client(AbstractHttpGitClient):
    """Dulwich's client, with every request made by the guarded downloader."""

    def __init__(self, url: str, allowed_hosts: Collection[str]) -> None:
        super().__init__(url, thin_packs=False, quiet=True)
        self._allowed_hosts = allowed_hosts

    def _http_request(
        self,
        url: str,
        headers: dict[str, str] | None = None,
        data: bytes | Iterator[bytes] | None = None,
        raise_for_status: bool = False,
    ) -> tuple[Any, Callable[[int], bytes]]:
        body, received = data if isinstance(data, bytes | None) else b"".join(data), BytesIO()
        # Some hosts speak git's protocol only to a client whose name starts so.
        sent = {**(headers or {}), "User-Agent": "git/2 (Scrubjay)"}
        with requested(url, self._allowed_hosts, lambda _: sent, SECONDS, body) as response:
            # A plain web server is asked for objects that it may have only in a pack.
            if response.status != 200 and not (response.status == 404 and "/objects/" in url):
                raise Unavailable(refusal(response.status))
            for chunk in response.chunks:
                if received.tell() + received.write(chunk) > MAX_DOWNLOAD_BYTES:
                    raise Unavailable(f"It takes a download of over {MAX_DOWNLOAD_BYTES // MIB} MiB.")
        if response.status == 200 and url.endswith(".pack"):
            _check_pack(received)
        elif response.status == 200 and re.search(r"/objects/\w\w/\w+$", url):
            _check_size(len(zlib.decompressobj().decompress(received.getbuffer(), MAX_DOWNLOAD_BYTES + 1)))
        received.seek(0)
        reply = SimpleNamespace(
            status=response.status,
            content_type=response.media_type,
            redirect_location=str(response.url) if str(response.url) != url else "",
            close=lambda: None,
        )
        return reply, received.read

    def _get_url(self, path: str | bytes) -> str:
        return self._base_url

    @staticmethod
    def _warn_filter_objects() -> None:
        """A server that cannot leave files out sends them all, which is no fault."""


class Repository:
    """One branch or tag. Use it in a `with` block. Every method raises `Unavailable`."""

    def __init__(self, url: str, branch: str, allowed_hosts: Collection[str]) -> None:
        self._url, self._branch = url, branch
        self._client = _Client(url, allowed_hosts)
        self._open = ExitStack()
        self._objects: BaseObjectStore
        self._copy: Repo | None = None
        """Holds what has been fetched from a server that speaks git's own protocol."""

    def __enter__(self) -> "Repository":
        return self

    def __exit__(self, *_: object) -> None:
        self._open.close()

    def newest(self) -> tuple[str, str]:
        """Return the id of the newest commit, and the name of its branch. No file is fetched."""
        with _explained():
            refs, head = self._references()
            names = self._names()
            for name in names or [head, b"HEAD"]:
                if commit := refs.get(Ref(name)):
                    return commit.decode(), self._branch or name.decode().removeprefix("refs/heads/")
        raise Unavailable("The repository has no such branch or tag.")

    def files(self, commit: str) -> dict[str, str]:
        """Return the id of each ordinary file by its path. Links and submodules are left out."""
        with _explained():
            self._fetch([commit], depth=1, filter_spec=b"blob:none")
            found = peel_sha(self._objects, ObjectID(commit.encode()))[1]
            assert isinstance(found, Commit)
            entries = iter_tree_contents(self._objects, found.tree, include_trees=True)
            ids = {
                each.path.decode(errors="replace"): each.sha.decode()
                for each in islice(entries, MAX_PATHS)
                if S_ISREG(each.mode)
            }
            if next(entries, None):
                raise Unavailable(f"It has over {MAX_PATHS:,} files and folders.")
            return ids

    def contents(self, ids: Sequence[str]) -> Iterator[bytes]:
        with _explained():
            self._fetch(ids)
            for each in ids:
                yield self._objects.get_raw(ObjectID(each.encode()))[1]

    def _references(self) -> tuple[dict[Ref, Any], bytes]:
        """Return the references, and the name of the default branch."""
        if self._url.startswith("file:"):
            local = self._open.enter_context(Repo(url2pathname(urlsplit(self._url).path)))
            self._objects = local.object_store
            return local.get_refs(), local.refs.follow(Ref(b"HEAD"))[0][-1]
        listed = self._client.get_refs(b"", ref_prefix=[b"HEAD", *self._names()])
        if self._client.dumb:
            plain = self._open.enter_context(DumbRemoteHTTPRepo(self._url, self._client._http_request))
            self._objects = plain.object_store
            return plain.get_refs(), plain.get_head() or b""
        folder = self._open.enter_context(tempfile.TemporaryDirectory())
        self._copy = self._open.enter_context(Repo.init_bare(folder))
        self._objects = self._copy.object_store
        self._copy.object_store.delta_base_cache_limit = _CACHE_BYTES
        return listed.refs, listed.symrefs.get(Ref(b"HEAD"), b"")

    def _names(self) -> list[bytes]:
        return [f"refs/{kind}/{self._branch}".encode() for kind in ("heads", "tags") if self._branch]

    def _fetch(self, ids: Sequence[str], **options: Any) -> None:
        wanted = [ObjectID(each.encode()) for each in dict.fromkeys(ids)]
        if not (self._copy and (missing := [each for each in wanted if each not in self._objects])):
            return
        pack, keep, _ = self._copy.object_store.add_pack()
        self._open.callback(pack.close)
        # Told of no commit that is here, the server sends just what is asked for.
        walker = ObjectStoreGraphWalker([], lambda _: [])
        self._client.fetch_pack(
            b"", lambda refs, depth=None: missing, walker, pack.write, ref_prefix=[b"HEAD"], **options
        )
        _check_pack(pack)
        keep()


def _check_pack(pack: IO[bytes]) -> None:
    """Refuse a pack that declares too large a file. Dulwich unpacks each one whole, to its declared size."""
    pack.seek(0)
    for _ in range(read_pack_header(pack.read)[1]):
        start = pack.tell()
        first, *rest = take_msb_bytes(pack.read)[0]
        _check_size(first & 0xF | _number(rest) << 4)
        pack.seek(start)
        entry, unused = unpack_object(pack.read, hashlib.sha1, zlib_bufsize=4096)
        pack.seek(-len(unused), SEEK_CUR)
        if entry.pack_type_num in DELTA_TYPES:
            # A difference from another file starts with that one's size, and then its own.
            difference = BytesIO(b"".join(entry.decomp_chunks))
            _check_size(max(_number(take_msb_bytes(difference.read)[0]) for _ in range(2)))


def _number(digits: Sequence[int]) -> int:
    return sum((each & 0x7F) << 7 * place for place, each in enumerate(digits))


def _check_size(size: int) -> None:
    if size > MAX_DOWNLOAD_BYTES:
        raise Unavailable(f"It sends a file of over {MAX_DOWNLOAD_BYTES // MIB} MiB.")


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except ScrubjayError as error:
        raise Unavailable(str(error)) from None
    except Exception:
        # Dulwich raises anything at a bad answer, and its message may quote the server.
        raise Unavailable("It is not a git repository, or its answer is damaged.") from None
