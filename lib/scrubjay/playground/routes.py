"""The web application of `scrubjay serve`: the page, and the `app` target's routes."""

from io import BytesIO

from flask import Flask, Response, request, send_file
from pydantic import BaseModel, ValidationError

from scrubjay.chat import Id
from scrubjay.errors import Malformed, ScrubjayError
from scrubjay.playground.guard import is_local
from scrubjay.playground.page import Page
from scrubjay.playground.typed import read_typed
from scrubjay.playground.world import Seat
from scrubjay.runtime import Runtime
from scrubjay.text.json_text import decode_object
from scrubjay.web.handlers import MAX_BODY_BYTES, json_response
from scrubjay.web.targets import route

_HEADERS = {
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


class _Typed(BaseModel):
    person: str
    channel: str
    text: str
    private: bool = False
    target: Id | None = None


def create_app(runtime: Runtime, model: str) -> Flask:
    app = Flask(__name__, static_url_path="/playground/static")
    page = Page(runtime, model)

    @app.before_request
    def guard_or_pass_on() -> Response | None:
        if not _is_for_page():
            return route(runtime, request)
        if not is_local(request):
            return json_response(
                {"error": "The playground opens only on its own machine, at localhost."}, 403
            )
        return None

    @app.after_request
    def confine(response: Response) -> Response:
        if _is_for_page():
            response.headers.update(_HEADERS)
        return response

    @app.errorhandler(ScrubjayError)
    def explain(error: ScrubjayError) -> Response:
        return json_response({"error": str(error)}, 400 if isinstance(error, Malformed) else 503)

    @app.get("/")
    def index() -> Response:
        return app.send_static_file("index.html")

    @app.get("/playground/world")
    def world() -> Response:
        return json_response(page.world())

    @app.get("/playground/messages")
    def messages() -> Response:
        return json_response(page.messages(_seat(), request.args.get("version", "")))

    @app.post("/playground/messages")
    def send() -> Response:
        typed = _read_body()
        page.send(read_typed(Seat.of(typed.person, typed.channel), typed.text, typed.private, typed.target))
        return json_response({"ok": True}, 202)

    @app.get("/playground/trace")
    def trace() -> Response:
        return json_response({"trace": page.trace(_seat(), request.args.get("turn", ""))})

    @app.get("/playground/file")
    def file() -> Response:
        if not (found := page.file(_seat(), request.args.get("ts", ""))):
            return json_response({"error": "There is no such file here."}, 404)
        # Whatever its name says, a browser must save it and never show it: the model wrote it.
        name, data = found
        return send_file(BytesIO(data), "application/octet-stream", as_attachment=True, download_name=name)

    return app


def _is_for_page() -> bool:
    return request.path == "/" or request.path.startswith("/playground/")


def _seat() -> Seat:
    return Seat.of(request.args.get("person"), request.args.get("channel"))


def _read_body() -> _Typed:
    # No form on another site can send this type.
    if not request.is_json:
        raise Malformed("Send the message as application/json.")
    request.max_content_length = MAX_BODY_BYTES
    try:
        return _Typed.model_validate(decode_object(request.get_data()))
    except ValidationError:
        raise Malformed("A message needs a person, a channel and a text.") from None
