"""A web site on loopback. The bot reaches it only when `fetchHosts` lists its `host`."""

import zlib

from tests.standins.server import Reply, StandIn


class Site(StandIn):
    def __init__(self):
        self._pages = {}
        self.has_etags = False
        super().__init__()
        self.host = self.url.removeprefix("http://")

    def page(self, path, body, headers=None, status=200):
        """Returns its address. Text is served as HTML, unless `headers` has another Content-Type."""
        kind = {"Content-Type": "text/html; charset=utf-8"} if isinstance(body, str) else {}
        self._pages[path] = Reply(status, body, kind | (headers or {}))
        return self.url + path

    def remove(self, path):
        del self._pages[path]

    def redirect(self, path, to, headers=None):
        return self.page(path, "", {"Location": to, **(headers or {})}, 302)

    def handle(self, call):
        if call.method != "GET":
            self.violation(call, "a page is only read")
        for name in "Authorization", "Proxy-Authorization", "Cookie", "Referer":
            if name in call.headers:
                self.violation(call, f"it was sent the header {name}")
        reply = self._pages.get(call.path, Reply(404, "Not found"))
        if not (self.has_etags and reply.status == 200):
            return reply
        etag = {"ETag": f'"{zlib.crc32(reply.encoded().body)}"'}
        is_unchanged = call.headers.get("If-None-Match") == etag["ETag"]
        return Reply(304, None, etag) if is_unchanged else Reply(200, reply.body, reply.headers | etag)
