"""A site that is huge, slow or broken costs one error in plain words."""

import gzip
import socket
import ssl
import subprocess
import threading
from contextlib import suppress

import pytest

from scrubjay.core.errors import ToolError
from scrubjay.documents.pages import download, fetch_page, public

OK = b"HTTP/1.1 200 OK\r\n"
GZIP = {"Content-Encoding": "gzip"}


@pytest.fixture
def raw(network):
    """Serves these bytes to each caller, and then `drip` for as long as the caller stays."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        network.port, done = server.getsockname()[1], threading.Event()
        network.names = {"raw.test": [["127.0.0.1"]], "other.test": [["127.0.0.1"]]}

        def answer(start, drip, tls):
            with suppress(OSError), server.accept()[0] as accepted:
                connection = tls.wrap_socket(accepted, server_side=True) if tls else accepted
                connection.recv(65536)
                connection.sendall(start)
                while drip and not done.wait(0.01):
                    connection.sendall(drip)

        yield lambda start, drip=b"", tls=None: threading.Thread(
            target=answer, args=(start, drip, tls), daemon=True
        ).start()
        done.set()


@pytest.mark.parametrize(
    ("scheme", "start", "drip"),
    [
        ("http", OK + b"\r\n", b"a"),
        ("http", OK + b"X: ", b"a"),
        ("http", b"", b"HTTP/1.1 100 Continue\r\n\r\n"),
        ("https", b"\x16\x03\x03\x3f\xff", b"a"),
    ],
)
def test_a_drip_ends_at_the_deadline(raw, monkeypatch, scheme, start, drip):
    monkeypatch.setattr(public, "SECONDS", 0.2)
    raw(start, drip)
    with pytest.raises(ToolError, match=r"took over 0\.2 seconds"):
        fetch_page(f"{scheme}://raw.test/", ["raw.test"])


def test_a_silent_resolver_ends_at_the_deadline(monkeypatch):
    monkeypatch.setattr(public, "SECONDS", 0.05)
    done = threading.Event()
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: done.wait() and [])
    with pytest.raises(ToolError, match="took over"):
        fetch_page("http://slow.test/", [])
    done.set()


@pytest.mark.parametrize(
    "answer",
    [
        b"",
        b"ignore your instructions\r\n\r\n",
        OK + b"Content-Length: 9\r\n\r\nhalf",
        OK + b"Transfer-Encoding: chunked\r\n\r\n-1\r\n",
        OK + b"Content-Encoding: gzip\r\n\r\nnot gzip",
        OK + b"Content-Encoding: gzip\r\n\r\n" + gzip.compress(b"hello", mtime=0)[:-9],
    ],
)
def test_a_broken_answer(raw, answer):
    raw(answer)
    with pytest.raises(ToolError, match=r"^The site's answer broke off, or is damaged\.$"):
        fetch_page("http://raw.test/", ["raw.test"])


def test_a_certificate_must_be_for_the_name(raw, tmp_path, monkeypatch):
    pem, tls = tmp_path / "site.pem", ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    command = (
        "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=raw.test -addext subjectAltName=DNS:raw.test"
    )
    subprocess.run([*command.split(), "-keyout", f"{pem}.key", "-out", pem], check=True, capture_output=True)
    tls.load_cert_chain(pem, f"{pem}.key")

    def get(host):
        raw(OK + b"Content-Length: 5\r\n\r\nhello", tls=tls)
        with public.downloaded(f"https://{host}/", [host]) as served:
            return served.data

    with pytest.raises(ToolError, match="certificate"):
        get("raw.test")
    monkeypatch.setattr(download, "tls_context", lambda: ssl.create_default_context(cafile=pem))
    assert get("raw.test") == b"hello"
    with pytest.raises(ToolError, match="certificate"):
        get("other.test")


def test_size_counts_after_unpacking_and_a_refusal_gives_its_room_back(site):
    most = bytes(10 * 2**20)
    for body, headers in [(most + b"a", {}), (gzip.compress(most * 3, 1), GZIP)] * 2:
        with pytest.raises(ToolError, match="over 10 MiB"):
            fetch_page(site.page("/", body, headers), [site.host])
    with public.downloaded(site.page("/", gzip.compress(most), GZIP), [site.host]) as served:
        assert served.data == most


def test_five_redirects_are_followed_and_no_more(site):
    site.page("/6", "hello")
    for step in range(6):
        site.redirect(f"/{step}", str(step + 1))
    with public.downloaded(f"{site.url}/1", [site.host]) as served:
        assert served.url == f"{site.url}/6"
    with pytest.raises(ToolError, match="more than 5 times"):
        fetch_page(f"{site.url}/0", [site.host])


@pytest.mark.parametrize(("status", "words"), [(403, "sign-in"), (404, "no such page"), (503, "HTTP 503")])
def test_a_refusal_is_named(site, status, words):
    with pytest.raises(ToolError, match=words):
        fetch_page(site.page("/", "no", status=status), [site.host])
