"""Asks one site for many pages as a good robot: by its robots.txt, one at a time, and not too fast."""

import re
import zlib
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from io import BytesIO
from typing import NamedTuple
from urllib.parse import urldefrag, urljoin

import httpx
from lxml import etree
from markdown_it import MarkdownIt
from protego import Protego

from scrubjay.core.clock import Clock
from scrubjay.core.errors import ScrubjayError, ToolError
from scrubjay.documents import PUBLISHED, Served
from scrubjay.documents.pages.public import refusal, requested

ROBOT = "Scrubjay"
REQUESTS_A_SECOND = 20
MAX_WAIT_SECONDS = 30
"""A site that asks for a longer wait, by Crawl-delay or Retry-After, is left alone.

Limit (Knowledge): A site gets one request at a time, and at most {REQUESTS_A_SECOND} a second. It may ask for
waits of up to {} seconds. Past it, the sync fails, as it does after ten failed requests in a row.
"""
MAX_SITEMAPS = 20
"""Limit (Knowledge): Up to {} sitemaps of a site are read, each as large as a document may be. Past it, the
site's links are followed too.
"""
MAX_ADDRESS_CHARACTERS = 1000
_MAX_LIST_BYTES = 512 * 1024
"""Of robots.txt, as its standard allows, and of llms.txt."""
_HTML = ("text/html", "application/xhtml+xml")


class Unavailable(ScrubjayError):
    """The site gave no answer that says what is at the address. The message holds nothing of its choice."""


class TooLong(Exception):
    """The sitemaps are too many or too large to read."""


class Answer(NamedTuple):
    status: int
    served: Served
    headers: Mapping[str, str]

    @property
    def is_html(self) -> bool:
        return self.served.media_type in _HTML


class Moved(Exception):
    def __init__(self, to: str) -> None:
        self.to = to


class Visitor:
    """Every method raises `Unavailable`."""

    def __init__(self, allowed_hosts: Collection[str], clock: Clock) -> None:
        self._allowed_hosts, self._clock = allowed_hosts, clock
        self._robots: dict[str, Protego] = {}
        self._pause, self._last_request = 1 / REQUESTS_A_SECOND, float("-inf")

    def may_fetch(self, url: str) -> bool:
        return self._rules_for(url).can_fetch(url, ROBOT)

    def page(self, url: str, etag: str = "", modified: str = "") -> Answer:
        """Ask for a page if it has changed. A redirect raises `Moved`, since its target has to be judged."""
        conditions = {"If-None-Match": etag, "If-Modified-Since": modified}
        return self._get(url, {name: value for name, value in conditions.items() if value}, follows=False)

    def sitemap_pages(self, folder: str) -> Iterator[str]:
        """Yield the addresses in a folder's sitemap, or else in those of robots.txt and of the root."""
        own, of_root = urljoin(folder, "sitemap.xml"), urljoin(folder, "/sitemap.xml")
        named = [joined(folder, each) for each in self._rules_for(folder).sitemaps]
        is_found = False
        for address in self._in_sitemaps([own]) if own != of_root else ():
            is_found = True
            yield address
        if not is_found:
            yield from self._in_sitemaps(list(dict.fromkeys(filter(None, [*named, of_root]))))

    def llms_pages(self, folder: str) -> Iterator[str]:
        """Yield the addresses in the llms.txt of a folder, or else of the root."""
        for address in dict.fromkeys(urljoin(folder, name) for name in ("llms.txt", "/llms.txt")):
            if data := self._list(address):
                for line in MarkdownIt().parse(data[:_MAX_LIST_BYTES].decode(errors="replace")):
                    links = (each for each in line.children or () if each.type == "link_open")
                    yield from (joined(address, str(each.attrs["href"])) for each in links)
                return

    def _in_sitemaps(self, sitemaps: list[str]) -> Iterator[str]:
        for sitemap in sitemaps:
            for kind, written in _entries(self._list(sitemap)):
                address = joined(sitemap, written)
                if kind == "url":
                    yield address
                elif address and address not in sitemaps:
                    sitemaps.append(address)
                if len(sitemaps) > MAX_SITEMAPS:
                    break
            if len(sitemaps) > MAX_SITEMAPS:
                raise TooLong

    def _list(self, url: str) -> bytes:
        """Fetch a list of pages. It is empty if there is none, or the site has one page for any address."""
        answer = self._get(url) if self.may_fetch(url) else None
        return answer.served.data if answer and answer.status == 200 and not answer.is_html else b""

    def _rules_for(self, url: str) -> Protego:
        if (address := urljoin(url, "/robots.txt")) not in self._robots:
            answer = self._get(address)
            text = answer.served.data[:_MAX_LIST_BYTES] if answer.status == 200 else b""
            rules = Protego.parse(text.decode("utf-8-sig", "replace"))
            if (delay := rules.crawl_delay(ROBOT) or 0) > MAX_WAIT_SECONDS:
                raise Unavailable(f"Its robots.txt asks for over {MAX_WAIT_SECONDS} seconds between pages.")
            self._robots[address], self._pause = rules, max(self._pause, delay)
        return self._robots[address]

    def _get(self, url: str, headers: Mapping[str, str] | None = None, follows: bool = True) -> Answer:
        answer = self._get_once(url, headers or {}, follows)
        if answer.status == 429:
            wait = answer.headers.get("Retry-After", "5")
            if wait.isdecimal() and float(wait) <= MAX_WAIT_SECONDS:
                self._pause = min(2 * self._pause, MAX_WAIT_SECONDS)
                self._clock.sleep(float(wait))
                answer = self._get_once(url, headers or {}, follows)
        if answer.status in (408, 429) or answer.status >= 500:
            raise Unavailable(refusal(answer.status))
        return answer

    def _get_once(self, url: str, headers: Mapping[str, str], follows: bool) -> Answer:
        hops: list[httpx.URL] = []

        def headers_for(hop: httpx.URL) -> Mapping[str, str]:
            if hops and not follows:
                raise Moved(str(hop))
            hops.append(hop)
            return headers

        if (wait := self._last_request + self._pause - self._clock.monotonic()) > 0:
            self._clock.sleep(wait)
        self._last_request, data = self._clock.monotonic(), bytearray()
        try:
            with requested(url, self._allowed_hosts, headers_for) as response:
                for chunk in response.chunks if response.status == 200 else ():
                    data += chunk
                    # The reader refuses what is over the limit.
                    if len(data) > PUBLISHED.file_bytes:
                        break
        except ToolError as error:
            raise Unavailable(str(error)) from None
        served = Served(str(response.url), response.media_type, response.charset, bytes(data))
        return Answer(response.status, served, response.headers)


def joined(base: str, address: str) -> str:
    """Resolve a link to one spelling, without its anchor. It is empty if it leads to no web page."""
    with suppress(httpx.InvalidURL, ValueError):
        url = httpx.URL(urldefrag(urljoin(base, address.strip())).url)
        if url.scheme in ("http", "https") and url.host and not url.userinfo:
            whole = str(url.copy_with(raw_path=url.raw_path))
            return whole if len(whole) <= MAX_ADDRESS_CHARACTERS else ""
    return ""


class Links:
    """The links of a page. It is lxml's target, so that no tree is built outside the reader's process."""

    def __init__(self, served: Served) -> None:
        self._base, self._written = served.url, dict[str, None]()
        self.refresh = ""
        """Where the page sends its reader at once."""
        with suppress(etree.LxmlError, LookupError):
            etree.fromstring(served.data, etree.HTMLParser(target=self, encoding=served.charset or "utf-8"))

    def __iter__(self) -> Iterator[str]:
        return (joined(self._base, each) for each in self._written)

    def start(self, tag: str, attributes: Mapping[str, str]) -> None:
        if tag == "a" and "href" in attributes:
            # A query makes endless views of one page.
            self._written[re.split("[?#]", attributes["href"])[0]] = None
        elif tag == "base":
            self._base = joined(self._base, attributes.get("href", "")) or self._base
        elif tag == "meta" and attributes.get("http-equiv", "").lower() == "refresh":
            target = re.match(r"(?i)\s*0\s*;\s*url\s*=\s*['\"]?([^'\"]+)", attributes.get("content", ""))
            self.refresh = joined(self._base, target[1]) if target else ""

    def close(self) -> None:
        pass


def _entries(sitemap: bytes) -> Iterator[tuple[str, str]]:
    """Yield each address of a sitemap, after its kind: `url` or `sitemap`."""
    try:
        if sitemap.startswith(b"\x1f\x8b"):
            sitemap = zlib.decompressobj(zlib.MAX_WBITS | 16).decompress(sitemap, PUBLISHED.file_bytes + 1)
        if len(sitemap) > PUBLISHED.file_bytes:
            raise TooLong
        if not (sitemap := sitemap.removeprefix(b"\xef\xbb\xbf").lstrip()).startswith(b"<"):
            lines = sitemap.decode(errors="replace").splitlines()
            yield from (("url", line) for line in lines if line.startswith("http"))
            return
        tags = "{*}url", "{*}sitemap"
        for _, entry in etree.iterparse(BytesIO(sitemap), tag=tags, resolve_entities=False):
            yield etree.QName(entry).localname, entry.findtext("{*}loc") or ""
            entry.clear()
    except (etree.LxmlError, zlib.error):
        raise Unavailable("A sitemap is damaged, or cut off.") from None
