"""Reads the files of a git repository's newest commit through the guarded downloader, with no git program."""

import tempfile
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from io import BytesIO
from stat import S_ISREG
from types import SimpleNamespace
from typing import Any
from urllib.parse import urlsplit
from urllib.request import url2pathname

from dulwich.client import AbstractHttpGitClient
from dulwich.dumb import DumbRemoteHTTPRepo
from dulwich.object_store import BaseObjectStore, ObjectStoreGraphWalker, iter_tree_contents, peel_sha
from dulwich.objects import Commit, ObjectID
from dulwich.refs import Ref
from dulwich.repo import Repo

from scrubjay.core.errors import ScrubjayError
from scrubjay.documents.document import MIB
from scrubjay.documents.pages.public import refusal, requested
from scrubjay.documents.pages.visitor import Unavailable

MAX_DOWNLOAD_BYTES = 50 * MIB
SECONDS = 120
"""For one download."""


class _Client(AbstractHttpGitClient):
    """Dulwich's client, with every request made by the guarded downloader."""

    def __init__(self, url: str, allowed_hosts: Collection[str]) -> None:
        super().__init__(url, thin_packs=False, quiet=True)
        self._allowed_hosts = allowed_hosts
        self.downloaded_bytes = 0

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
        self.downloaded_bytes += received.tell()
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

    @property
    def downloaded_bytes(self) -> int:
        return self._client.downloaded_bytes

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
            return {
                each.path.decode(errors="replace"): each.sha.decode()
                for each in iter_tree_contents(self._objects, found.tree)
                if S_ISREG(each.mode)
            }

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
        return listed.refs, listed.symrefs.get(Ref(b"HEAD"), b"")

    def _names(self) -> list[bytes]:
        return [f"refs/{kind}/{self._branch}".encode() for kind in ("heads", "tags") if self._branch]

    def _fetch(self, ids: Sequence[str], **options: Any) -> None:
        wanted = [ObjectID(each.encode()) for each in dict.fromkeys(ids)]
        if not (self._copy and (missing := [each for each in wanted if each not in self._objects])):
            return
        pack, keep, _ = self._copy.object_store.add_pack()
        # Told of no commit that is here, the server sends just what is asked for.
        walker = ObjectStoreGraphWalker([], lambda _: [])
        self._client.fetch_pack(
            b"", lambda refs, depth=None: missing, walker, pack.write, ref_prefix=[b"HEAD"], **options
        )
        keep()


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except ScrubjayError as error:
        raise Unavailable(str(error)) from None
    except Exception:
        # Dulwich raises anything at a bad answer, and its message may quote the server.
        raise Unavailable("It is not a git repository, or its answer is damaged.") from None
