"""Reads the pages of a site under one address, a step at a time.

A sync asks for every address that the last one knew, and for those that are newly listed or linked. A page
is dropped only when the site says that it is gone, and only after a sync in which all the site answered.
"""

import mimetypes
import re
from collections.abc import Callable
from pathlib import PurePosixPath
from urllib.parse import unquote, urlsplit

from scrubjay.documents import PUBLISHED, Document, Served, Unreadable, read_document, read_published
from scrubjay.documents.pages.public import refusal
from scrubjay.documents.pages.visitor import Answer, Links, Moved, TooLong, Unavailable, Visitor, joined
from scrubjay.memory.knowledge.changes import Changes, digest_of
from scrubjay.memory.knowledge.sources import Page, Progress, is_address, is_document

MAX_PAGES = 10_000
"""Limit (Knowledge): A site is read up to {} addresses, and {MAX_DEPTH} links deep. Past it, the rest is not
read, and the command says so.
"""
MAX_DEPTH = 10
MAX_FAULTS_IN_A_ROW = 10
MAX_MISSES = 30
"""An address with nothing at it is still asked for, since the unchanged page that links it is not read."""
_STANDS_FOR_FOLDER = re.compile(r"(?<=/)(index\.html?|llms\.txt|sitemap\.xml)$")
_INDEX = re.compile(r"(?<=/)index\.html?$")
_PAGE_ENDING = re.compile(r"(/index)?(\.html?)?(\.mdx?)?/?$")
_MARKDOWN_COPY = re.compile(r"((?<=/)index(\.html)?)?\.mdx?$")
_ASSETS = ("image/", "audio/", "video/", "font/", "text/css", "application/zip", "application/x-tar")
_SUFFIXES = {"application/pdf": ".pdf", "text/markdown": ".md"}


class Crawl:
    """One step of one sync. It keeps in `progress` all that the next step needs."""

    def __init__(self, changes: Changes, progress: Progress, visitor: Visitor) -> None:
        self._changes, self._progress, self._visitor = changes, progress, visitor
        self._source, self._pages = changes.source, progress.pages
        self._start = _STANDS_FOR_FOLDER.sub("", joined(self._source.address, ""))
        self._folder = f"{self._start.partition('?')[0].rstrip('/')}/"
        self._known = set(map(_name, self._pages))
        waiting = set(progress.waiting)
        self._texts = {page.digest for url, page in self._pages.items() if url not in waiting}
        """Those of the pages that this sync has read, by which it knows one page at two addresses."""

    def step(self, is_over: Callable[[], bool]) -> None:
        """Go on until the step `is_over`. Raises Unavailable at the end of a sync that met a fault."""
        progress, faults_in_a_row = self._progress, 0
        if not progress.waiting:
            self._begin()
        while progress.waiting:
            url = progress.waiting.pop(0)
            try:
                self._visit(url, self._pages[url])
                faults_in_a_row = 0
            except Unavailable as fault:
                self._note_fault(f"{url}: {fault}")
                faults_in_a_row += 1
            self._texts.add(self._pages[url].digest)
            if faults_in_a_row == MAX_FAULTS_IN_A_ROW:
                progress.waiting = []
            elif progress.waiting and is_over():
                return
        self._end()

    def _begin(self) -> None:
        progress, held = self._progress, self._changes.held
        if not self._visitor.may_fetch(self._start):
            raise Unavailable("Its robots.txt keeps Scrubjay out.")
        for url in held:
            self._pages.setdefault(url, Page(digest=self._changes.stored[url].digest))
        for url, page in list(self._pages.items()):
            if (page.misses > MAX_MISSES and url not in held) or not self._covers(url):
                del self._pages[url]
        # Stored pages go first, so that of two addresses with one text the same one is always kept.
        progress.waiting = sorted(self._pages, key=lambda url: url not in held)
        progress.faults, progress.first_fault = 0, ""
        progress.documents_before = len(held & self._pages.keys())
        self._known, self._texts = set(map(_name, self._pages)), set()
        self._find(self._start, 0)
        followed = progress.follows_links
        progress.follows_links = not self._find_listed() or progress.lists_only_versions
        if progress.follows_links and not followed:
            # The links of the pages that were listed have never been looked at.
            for page in self._pages.values():
                page.etag = page.modified = page.body = ""

    def _find_listed(self) -> bool:
        """Take in the pages that the site lists. False if that is not all, so that links must be followed."""
        listed = set()
        try:
            for url in filter(self._covers, self._visitor.sitemap_pages(self._folder)):
                listed.add(_PAGE_ENDING.sub("", _bare(url), 1))
                self._find(url, 0)
            for url in filter(self._covers, self._visitor.llms_pages(self._folder)):
                if (name := _PAGE_ENDING.sub("", _bare(url), 1)) not in listed:
                    listed.add(name)
                    # llms.txt links a page's copy in Markdown, and people are to be sent to the page itself.
                    self._find(page := _MARKDOWN_COPY.sub("", url), 0)
                    if page != url and page in self._pages:
                        self._pages[page].markdown = url
        except Unavailable as fault:
            self._note_fault(f"Its list of pages: {fault}")
            return bool(self._progress.documents_before) and not self._progress.follows_links
        except TooLong:
            return False
        return bool(listed - {_PAGE_ENDING.sub("", _bare(self._start), 1)})

    def _visit(self, url: str, page: Page) -> None:
        stored = self._changes.stored.get(url)
        if not self._visitor.may_fetch(url) or (
            stored and is_address(stored.source) and url not in self._changes.held
        ):
            return self._nothing_at(page)
        is_kept = not page.digest or self._changes.has(url, url, page.digest)
        try:
            answer = self._visitor.page(url, *((page.etag, page.modified) if is_kept else ()))
        except Moved as moved:
            return self._moved(url, page, joined(url, moved.to))
        if is_kept and (
            answer.status == 304 or (answer.status == 200 and digest_of(answer.served.data) == page.body)
        ):
            if page.digest:
                self._changes.outcome.count("unchanged")
            elif page.markdown:
                self._find(page.markdown, page.depth)
        elif answer.status == 200:
            self._read(url, page, answer)
        elif answer.status in (404, 410) or url not in self._changes.held:
            if not page.markdown and (url != self._start or self._progress.follows_links):
                self._changes.outcome.troubles[url] = refusal(answer.status).rstrip(".")
            self._nothing_at(page)
        else:
            raise Unavailable(refusal(answer.status))

    def _read(self, url: str, page: Page, answer: Answer) -> None:
        changes, served = self._changes, answer.served
        if answer.is_html:
            # A page with no text of its own is still asked for, since it may come to link others.
            page.misses = 0
            if (links := Links(served)).refresh not in ("", url):
                return self._moved(url, page, links.refresh)
            for link in links if self._progress.follows_links else ():
                self._find(link, page.depth + 1)
        own_suffix = PurePosixPath(unquote(urlsplit(url).path)).suffix.lower()
        suffix = ".html" if answer.is_html else _SUFFIXES.get(served.media_type, own_suffix)
        if not is_document(suffix):
            return self._nothing_at(page)
        try:
            document = _document(served, suffix)
        except Unreadable as reason:
            if url in changes.held:
                raise Unavailable(f"It cannot be read: {reason}.") from None
            if not page.markdown:
                changes.unreadable(url, str(reason))
            return self._nothing_at(page)
        digest = digest_of(f"{document.title}\n{document.markdown}".encode(errors="replace"))
        has_only_headings = all(line.startswith("#") for line in document.markdown.splitlines() if line)
        if digest in self._texts or has_only_headings:
            return self._nothing_at(page)
        # A file that is served as it is has no anchors, but for a PDF's pages.
        changes.update(url, url, digest, lambda: document, suffix, has_anchors=suffix in (".html", ".pdf"))
        if url not in changes.held:
            self._nothing_at(page)
        page.etag, page.modified = (
            _validator(answer.headers.get(name, "")) for name in ("ETag", "Last-Modified")
        )
        page.body, page.digest, page.misses = digest_of(served.data), digest * (url in changes.held), 0

    def _moved(self, url: str, page: Page, to: str) -> None:
        if url == self._start and not self._covers(to) and self._progress.follows_links:
            raise Unavailable(f"It redirects to {to.partition('?')[0]}, which is not under it.")
        # A site that sends its reader on to one version, as Read the Docs does, lists only its versions.
        if (
            url == self._start
            and to.endswith("/")
            and not any(each.startswith(to) and each != to for each in self._pages)
        ):
            self._progress.follows_links = self._progress.lists_only_versions = True
        self._known.discard(_name(to))
        self._find(to, page.depth)
        self._nothing_at(page)

    def _nothing_at(self, page: Page) -> None:
        page.etag = page.modified = page.body = page.digest = ""
        page.misses += 1
        if page.markdown:
            self._find(page.markdown, page.depth)

    def _find(self, url: str, depth: int) -> None:
        """Take in an address that is listed or linked."""
        if page := self._pages.get(url):
            page.depth, page.misses = min(page.depth, depth), 0
        elif (name := _name(url)) not in self._known and self._covers(url):
            if depth > MAX_DEPTH or len(self._pages) >= MAX_PAGES:
                limit = f"{MAX_DEPTH} links deep" if depth > MAX_DEPTH else f"{MAX_PAGES:,} addresses"
                self._changes.outcome.troubles[self._source.address] = (
                    f"it goes on past {limit}, and the rest was not read"
                )
                return
            self._known.add(name)
            self._pages[url] = Page(depth=depth)
            self._progress.waiting.append(url)

    def _covers(self, url: str) -> bool:
        if _bare(url) == _bare(self._start):
            return url not in self._source.removed
        if not f"{_bare(url)}/".startswith(_bare(self._folder)) or url in self._source.removed:
            return False
        within, whole = unquote(_bare(url)[len(_bare(self._folder)) :]), unquote(urlsplit(url).path)
        # A pattern may also start at the site's root, as the path of a page's address does.
        if self._source.leaves_out(within) or self._source.excludes(whole):
            return False
        return not (mimetypes.guess_type(whole)[0] or "").startswith(_ASSETS)

    def _note_fault(self, fault: str) -> None:
        self._progress.faults += 1
        self._progress.first_fault = self._progress.first_fault or fault

    def _end(self) -> None:
        progress, changes = self._progress, self._changes
        live = {url for url, page in self._pages.items() if page.digest}
        if are_most_gone := 2 * len(live) < progress.documents_before:
            # A notice of maintenance at every address would otherwise take the first page's place.
            changes.discard()
        if progress.faults:
            raise Unavailable(f"Requests that failed: {progress.faults:,}. {progress.first_fault}")
        if not live:
            raise Unavailable("No page with text was found there.")
        if are_most_gone:
            raise Unavailable("Most of its pages are gone. If that is meant, remove it and add it again.")
        changes.drop(changes.held - live)


def _document(served: Served, suffix: str) -> Document:
    if suffix == ".html":
        return read_published(served)
    return read_document(served.data, f"{served.path.stem}{suffix}", PUBLISHED)


def _validator(value: str) -> str:
    """Keep only what can be sent back in a header."""
    return value if re.fullmatch("[ -~]{1,200}", value) else ""


def _name(url: str) -> str:
    """What the spellings of one page's address have in common."""
    return _INDEX.sub("", _bare(url))


def _bare(url: str) -> str:
    """An address without its scheme and `www.`, which a site's lists and redirects often differ in."""
    return url.partition("://")[2].removeprefix("www.")
