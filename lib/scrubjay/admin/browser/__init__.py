"""The web application under the playground and the console: their guard, layout, files and routing.

Both show private memory, so they answer only a browser on this machine. Their scripts insert every string
as text. The one exception is the HTML that `render_markdown` makes of the bot's answers.
"""

import hmac
import re
from collections.abc import Callable, Mapping
from functools import cache, lru_cache
from ipaddress import ip_address
from typing import NamedTuple, TypeVar

from flask import Flask, Response, render_template, request
from markdown_it import MarkdownIt
from markdown_it.rules_core import StateCore
from pydantic import BaseModel, ValidationError

from scrubjay.app.handlers import MAX_BODY_BYTES, json_response
from scrubjay.core.errors import Malformed, ScrubjayError
from scrubjay.core.json_text import Json, decode_object

Body = TypeVar("Body", bound=BaseModel)
Handlers = Mapping[str, Callable[[], Json | Response | None]]

_LOCAL_HOST = re.compile(r"(localhost|127(\.\d{1,3}){3}|\[::1\])(:\d{1,5})?", re.IGNORECASE)
# A tunnel's requests come from loopback too, and some tunnels rewrite Host.
_ADDED_BY_A_PROXY = re.compile(
    r"forwarded|(real|client|connecting)-ip|^(via|cdn-loop)$|^(cf|ngrok|tailscale|x-original|x-envoy)-",
    re.IGNORECASE,
)
_SECURITY_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Site(NamedTuple):
    """One page, and the routes that its script calls."""

    name: str
    """The name of its template, its style sheet and its script."""
    home: str
    """The path of the page."""
    prefix: str
    """The first part of the path of every route and file. It may be a secret."""
    refusal: str
    gets: Handlers
    posts: Handlers


def serve_site(site: Site, other_paths: Callable[[], Response] | None = None) -> Flask:
    """Make the site's application. Paths outside the site go to `other_paths`, or else are refused."""
    app = Flask(__name__, static_url_path=f"/{site.prefix}/static")

    def is_in_site() -> bool:
        first = request.path.split("/")[1].encode(errors="replace")
        return hmac.compare_digest(first, site.prefix.encode()) or request.path == site.home == "/"

    @app.before_request
    def guard() -> Response | None:
        if is_in_site() and _is_from_local_browser():
            return None
        if other_paths and not is_in_site():
            return other_paths()
        return json_response({"error": site.refusal}, 403)

    @app.after_request
    def add_security_headers(response: Response) -> Response:
        if is_in_site() or not other_paths:
            response.headers.update(_SECURITY_HEADERS)
        return response

    @app.errorhandler(ScrubjayError)
    def explain(error: ScrubjayError) -> Response:
        return json_response({"error": str(error)}, 400 if isinstance(error, Malformed) else 503)

    @app.get(site.home)
    def page() -> str:
        return render_template(f"{site.name}.html", name=site.name, static=app.static_url_path)

    @app.get(f"/{site.prefix}/<any({','.join(site.gets)}):name>")
    @app.post(f"/{site.prefix}/<any({','.join(site.posts)}):name>")
    def call(name: str) -> Response:
        handlers = site.posts if request.method == "POST" else site.gets
        result = handlers[name]()
        if isinstance(result, Response):
            return result
        return json_response({"ok": True} if result is None else result)

    return app


def parameter(name: str) -> str:
    """Read one parameter of the request's query. A missing one is empty."""
    return request.args.get(name, "")


def json_body(model: type[Body], when_invalid: str) -> Body:
    # No form on another site can send this content type.
    if not request.is_json:
        raise Malformed("Send it as application/json.")
    request.max_content_length = MAX_BODY_BYTES
    try:
        return model.model_validate(decode_object(request.get_data()))
    except ValidationError:
        raise Malformed(when_invalid) from None


def _is_from_local_browser() -> bool:
    headers, host = request.headers, request.headers.get("Host", "")
    # Another site may link to a page at "/", which it can neither read nor frame.
    follows_a_link = (request.method, request.path, headers.get("Sec-Fetch-Dest")) == ("GET", "/", "document")
    return (
        _is_loopback(request.remote_addr or "")
        and bool(_LOCAL_HOST.fullmatch(host))
        and not any(_ADDED_BY_A_PROXY.search(name) for name, _ in headers)
        and headers.get("Origin", f"http://{host}") == f"http://{host}"
        and (headers.get("Sec-Fetch-Site", "none") in ("none", "same-origin") or follows_a_link)
    )


def _is_loopback(address: str) -> bool:
    try:
        return ip_address(address.removeprefix("::ffff:")).is_loopback
    except ValueError:
        return False


# Cached, because a channel's messages are sent again with each step of a growing answer.
@lru_cache(maxsize=512)
def render_markdown(text: str) -> str:
    """Turn Markdown into HTML that can run nothing and load nothing."""
    return str(_parser().render(text))


class _Markdown(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return url.lower().startswith(("https://", "http://", "mailto:"))


def _set_attributes(state: StateCore) -> None:
    for block in state.tokens:
        # The page's content security policy allows no inline style.
        if style := block.attrs.pop("style", None):
            block.attrSet("class", str(style).removeprefix("text-align:"))
        if block.level == 0 and block.nesting == 1:
            block.attrSet("dir", "auto")
        for token in block.children or ():
            if token.type == "link_open":
                token.attrs |= {"target": "_blank", "rel": "noopener noreferrer"}


@cache
def _parser() -> MarkdownIt:
    parser = _Markdown("js-default", {"html": False, "breaks": True}).disable("image")
    parser.core.ruler.push("attributes", _set_attributes)
    return parser
