import pytest

from scrubjay.platforms.discord.api import is_discords
from scrubjay.platforms.discord.messages import attachment_of
from scrubjay.platforms.platform import PlatformError
from tests.standins.server import Reply, StandIn

PAGE = b"<!DOCTYPE html><title>Sign in</title>"


@pytest.fixture
def fetch(discord, platform):
    return lambda *file, **options: list(
        platform.download(attachment_of(discord.attachment(*file, **options)))
    )


def redirect(url):
    return Reply(302, None, {"Location": url})


def test_a_file_comes_in_chunks_through_a_redirect(discord, fetch):
    data = bytes(range(256)) * 1000
    chunks = fetch("a.bin", data, reply=redirect(discord.attachment("b.bin", data)["url"]))
    assert b"".join(chunks) == data
    assert len(chunks) > 1


def test_a_redirect_to_another_host_is_not_followed(discord, fetch):
    elsewhere = discord.attachment("b.png", b"x")["url"].replace("127.0.0.1", "localhost")
    with pytest.raises(PlatformError, match="not on Discord's own servers"):
        fetch("a.png", b"x", reply=redirect(elsewhere))
    assert len(discord.calls) == 1


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        (Reply(200, PAGE, {"Content-Type": "text/html"}), "web page"),
        (Reply(200, PAGE, {"Content-Type": "image/png"}), "web page"),
        (Reply(404), "no longer"),
        (Reply(None), "failed"),
        (redirect("?hm=signature"), "more than 5 times"),
    ],
)
def test_nothing_else_is_given_in_a_files_place(fetch, reply, reason):
    with pytest.raises(PlatformError, match=reason):
        fetch("a.png", b"x", reply=reply)


@pytest.mark.parametrize("name", ["page.html", "page.txt"])
def test_html_that_was_really_uploaded_is_given(fetch, name):
    assert fetch(name, PAGE) == [PAGE]


def test_which_addresses_are_discords():
    good = ["https://cdn.discordapp.com/a?ex=1", "https://MEDIA.discordapp.net/a"]
    bad = [
        "",
        "http://cdn.discordapp.com/a",
        "https://cdn.discordapp.com.example/a",
        "https://cdn.discordapp.com@a.example/",
        "https://a.example\\@cdn.discordapp.com/",
        "https://[",
    ]
    assert [url for url in good + bad if is_discords(url, "https://discord.com/api/v10")] == good


class Proxy(StandIn):
    def handle(self, call):
        return Reply(200, b"by proxy")


def test_a_download_goes_through_the_environments_proxy(fetch, monkeypatch):
    with Proxy() as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        monkeypatch.setenv("no_proxy", "")
        assert fetch("a.bin", b"direct") == [b"by proxy"]
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        assert fetch("a.bin", b"direct") == [b"direct"]
