"""A web site on loopback. The bot reaches it only when `fetchHosts` lists its `host`."""

from tests.standins.server import Reply, StandIn


class Site(StandIn):
    def __init__(self):
        self._pages = {}
        super().__init__()
        self.host = self.url.removeprefix("http://")

    def page(self, path, body, headers=None, status=200):
        """Returns its address. Text is served as HTML, unless `headers` has another Content-Type."""
        kind = {"Content-Type": "text/html; charset=utf-8"} if isinstance(body, str) else {}
        self._pages[path] = Reply(status, body, kind | (headers or {}))
        return self.url + path

    def redirect(self, path, to, headers=None):
        return self.page(path, "", {"Location": to, **(headers or {})}, 302)

    def handle(self, call):
        if call.method != "GET":
            self.violation(call, "a page is only read")
        for name in "Authorization", "Proxy-Authorization", "Cookie", "Referer":
            if name in call.headers:
                self.violation(call, f"it was sent the header {name}")
        return self._pages.get(call.path, Reply(404, "Not found"))
