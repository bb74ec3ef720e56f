"""What the operator has added to each server: a folder, a site or a repository, and which paths it covers."""

import hashlib
import re
from collections.abc import Callable
from fnmatch import fnmatchcase
from pathlib import PurePosixPath
from typing import Literal
from urllib.parse import quote, unquote, urlsplit

from pydantic import BaseModel

from scrubjay.core.json_text import encode
from scrubjay.documents import OFFICE_SUFFIXES
from scrubjay.memory.knowledge.anchors import Generator
from scrubjay.storage.collection import nothing_personal
from scrubjay.storage.records import Records
from scrubjay.storage.store import Store

PAGES = (".md", ".markdown", ".mdx", ".rst", ".html", ".htm")
"""The kinds of file that a site may serve under another ending."""
SUFFIXES = (*PAGES, ".txt", ".text", ".ipynb", ".pdf", *OFFICE_SUFFIXES)
PASSED_OVER = (".*", "~$*", "__MACOSX", "node_modules")
"""Hidden files, and what other programs keep among documents."""
DUPLICATES = (
    *("_sources", "_static", "_modules", "_build", "genindex", "genindex*.html", "py-modindex*"),
    *("/404.html", "/print.html", "/print_page*", "llms.txt", "llms-full.txt"),
)
"""What a site's generator makes beside the pages: their sources, indexes, and all of them on one page."""
FORGES = {"github.com": "blob", "gitlab.com": "-/blob", "codeberg.org": "src", "bitbucket.org": "src"}
"""Hosts of repositories, with the part of a file's address that comes before its branch."""


class Source(BaseModel, frozen=True):
    server: str
    address: str
    """An absolute path, or the address of a site or a repository."""
    base_url: str = ""
    drops_extension: bool = False
    page_suffix: str | None = None
    """What takes the place of a dropped extension, if the operator has said."""
    exclude: tuple[str, ...] = ()
    removed: tuple[str, ...] = ()
    """Its files that the operator has removed, which stay out until it is added again."""
    synced: float = 0
    """When it was last read to its end with no fault."""
    due: float = 0
    fault: str = ""

    @property
    def kind(self) -> Literal["folder", "site", "repository"]:
        if not is_address(self.address):
            return "folder"
        url = urlsplit(self.address)
        is_on_forge = url.hostname in FORGES and url.path.strip("/").count("/") == 1
        is_git = url.scheme in ("file", "git+http", "git+https") or url.path.rstrip("/").endswith(".git")
        return "repository" if is_git or is_on_forge else "site"

    @property
    def key(self) -> str:
        return f"{self.server}/{hashlib.sha256(encode(self.address)).hexdigest()[:16]}"

    def excludes(self, path: str) -> bool:
        """Whether the whole path of a page's address fits a pattern that has a slash."""
        return _matches(path, tuple(each for each in self.exclude if "/" in each.rstrip("/")))

    def leaves_out(self, path: str) -> bool:
        """Whether a path within the source is excluded, hidden or a duplicate."""
        return _matches(path, (*self.exclude, *DUPLICATES, *PASSED_OVER))

    def generator(self, has_file: Callable[[str], bool]) -> Generator:
        """Tell what builds the pages that are linked, by the files in and beside the source's folder."""
        if not self.drops_extension:
            return ""
        if has_file("conf.py"):
            return "sphinx"
        return "mkdocs" if any(map(has_file, ("../mkdocs.yml", "../mkdocs.yaml"))) else ""

    def link(self, path: str, generator: Generator = "") -> str:
        """Make the link of a path within the source. Without a base URL, it stays a path."""
        file = PurePosixPath(path)
        if self.drops_extension and file.suffix.lower() in PAGES:
            is_sphinx = generator == "sphinx" or file.suffix.lower() == ".rst"
            usual = ".html" if is_sphinx else "/" if generator == "mkdocs" else ""
            suffix = usual if self.page_suffix is None else self.page_suffix
            folder = f"{file.parent}/" if file.parent.parts else ""
            if file.stem.lower() in (("index",) if is_sphinx else ("index", "readme")):
                path = (
                    f"{folder}index.html" if suffix == ".html" else folder if suffix else folder.rstrip("/")
                )
            else:
                path = f"{folder}{file.stem}{suffix}"
        if not self.base_url:
            return path
        is_of_the_file = self.address.endswith(f"/{file}") and unquote(self.base_url).endswith(f"/{path}")
        return self.base_url if is_of_the_file else f"{self.base_url.rstrip('/')}/{quote(path)}"


class Sources(BaseModel):
    sources: list[Source] = []


class Page(BaseModel):
    """What is known of one address of a site."""

    depth: int = 0
    etag: str = ""
    modified: str = ""
    body: str = ""
    """The hash of what was served, for a site that answers no conditional request."""
    digest: str = ""
    """The hash of its text. It is empty if the address has no document."""
    misses: int = 0
    """How many syncs in a row have found nothing there, and no link to it."""
    markdown: str = ""
    """The address that llms.txt gives for it, to read if this one has no document."""


class Progress(BaseModel):
    """What the last sync of a site or a repository has seen, and how far one under way has come."""

    recipe: str = ""
    """The options and the version of the cuts that it was read with."""
    waiting: list[str] = []
    """The addresses or paths that the sync under way has yet to read."""
    commit: str = ""
    pages: dict[str, Page] = {}
    follows_links: bool = False
    lists_only_versions: bool = False
    documents_before: int = 0
    faults: int = 0
    first_fault: str = ""


SOURCES = Records("sources", nothing_personal, Sources)
"""Where the documents come from, with their options and their last sync. If it is lost, nothing is kept in
step until you add them again.
"""
PROGRESS = Records("syncs", nothing_personal, Progress)
"""How far each sync has come. If it is lost, it is made again."""


def is_address(text: str) -> bool:
    return bool(re.match(r"(?i)[a-z][a-z+]+://", text))


def is_document(path: str) -> bool:
    return path.lower().endswith(SUFFIXES)


def is_under(file: str, folder: str) -> bool:
    return f"{file}/".startswith(f"{folder.rstrip('/')}/")


def _matches(path: str, patterns: tuple[str, ...]) -> bool:
    """A pattern with no slash fits a name at any depth. One that fits a folder covers all that is in it."""
    names = path.strip("/").split("/")
    folders = ["/".join(names[: count + 1]) for count in range(len(names))] + [
        f"{path.strip('/')}/"
    ] * path.endswith("/")
    for pattern in filter(None, patterns):
        glob, parts = pattern.removeprefix("./").strip("/"), folders if "/" in pattern.rstrip("/") else names
        if any(fnmatchcase(part, each) for each in {glob, glob.replace("**/", "")} for part in parts):
            return True
    return False


def find_source(store: Store, key: str) -> Source | None:
    return next((each for each in SOURCES.at(store).read().sources if each.key == key), None)


def save_source(store: Store, source: Source) -> None:
    def put(saved: Sources) -> None:
        by_key = {each.key: each for each in (*saved.sources, source)}
        saved.sources = list(by_key.values())

    SOURCES.at(store).update(put)


def forget_source(store: Store, source: Source) -> None:
    def drop(saved: Sources) -> None:
        saved.sources = [each for each in saved.sources if each.key != source.key]

    SOURCES.at(store).update(drop)
    store.delete(PROGRESS.path(source.key))
