"""Only public addresses and listed hosts are dialled, and nothing of the bot's goes with a request."""

import json

import pytest

from scrubjay.core.errors import ConfigError, ToolError
from scrubjay.documents.pages import fetch_page
from scrubjay.documents.pages.public import downloaded
from scrubjay.rules.settings import parse_settings

PUBLIC, OTHER_PUBLIC = "93.184.216.34", "2606:2800:220:1::1"
NOT_PUBLIC = """
127.0.0.1 127.8.9.1 0.0.0.0 10.0.0.1 172.16.0.1 192.168.1.1 169.254.1.1 100.64.0.1 192.0.0.100 198.18.0.1
224.0.0.1 240.0.0.1 255.255.255.255 :: ::1 fe80::1 fec0::1 fd00::1 ff0e::1 ::ffff:127.0.0.1 ::ffff:100.64.0.1
::10.0.0.1 ::ffff:0:10.0.0.1 64:ff9b::10.0.0.1 64:ff9b:1::1 2002:a00:1:: 2001::1 2001:db8::1
"""


def get(url, *hosts):
    with downloaded(url, hosts) as served:
        return served


def refused(url, *hosts):
    with pytest.raises(ToolError) as caught:
        fetch_page(url, hosts)
    return str(caught.value)


def hosts_in(value):
    return parse_settings(json.dumps({"fetchHosts": value}).encode())[0].fetch_hosts


def test_no_private_address_is_dialled_by_name_by_number_or_by_redirect(site, network):
    network.names["public.test"] = [[PUBLIC]]
    for address in NOT_PUBLIC.split():
        network.names["inside.test"] = [[address]]
        for url in "http://inside.test/", f"https://[{address}]/" if ":" in address else f"http://{address}/":
            site.redirect("/go", url)
            assert "is not public" in refused(url), address
            assert "is not public" in refused("http://public.test/go"), address
    assert set(network.dialled) == {PUBLIC}


def test_no_odd_spelling_is_dialled(network):
    network.names["public.test"] = [[PUBLIC]]
    for host in (
        *(
            "2130706433",
            "0x7f000001",
            "0177.0.0.1",
            "127.1",
            "0",
            "127.0.0.1.",
            "%31%32%37.0.0.1",
            "①②⑦.0.0.1",
        ),
        *("[::ffff:7f00:1]", "[fe80::1%25lo]", "public.test@127.0.0.1", "public.test:80\\@127.0.0.1"),
        *(
            "127.0.0.1#@public.test",
            "",
            "a" * 300,
            "a..b",
            "xn--",
            "[",
            "public.test:99999",
            "public.test:-1",
        ),
        *("public.test/\r\nCookie: a", "public.test\0", "\ud800"),
    ):
        refused(f"http://{host}/", "public.test")
    assert network.dialled == []


@pytest.mark.parametrize(
    "url", ["file:///nothing", "ftp://public.test/", "ws://public.test", "javascript:go()"]
)
def test_only_http_and_https(site, url):
    assert "http:// or https://" in refused(url)
    assert "not an http or https address" in refused(site.redirect("/", url), site.host)


@pytest.mark.parametrize("address", [PUBLIC, OTHER_PUBLIC, f"64:ff9b::{PUBLIC}"])
def test_a_public_site_is_read(site, network, address):
    network.names["public.test"] = [[address]]
    site.page("/é", "hello")
    assert get(" HTTP://Public.test/é?a=1#part ").url == "http://public.test/%C3%A9?a=1"
    assert site.calls[0].headers["Host"] == "public.test"


def test_a_name_that_changes_its_answer_gains_nothing(site, network):
    network.names["turn.test"] = [[PUBLIC], ["10.0.0.1"]]
    site.redirect("/", "/again")
    assert "is not public" in refused("http://turn.test/")
    assert network.dialled == [PUBLIC]


def test_of_several_addresses_the_public_ones_are_tried_in_turn(site, network):
    network.names["many.test"], network.dead = [["10.0.0.1", OTHER_PUBLIC, PUBLIC]], {OTHER_PUBLIC}
    site.page("/", "hello")
    assert get("http://many.test").data == b"hello"
    assert network.dialled == [OTHER_PUBLIC, PUBLIC]


def test_a_listed_host_opens_only_itself(site, network):
    network.names = {name: [["10.0.0.1"]] for name in ("wiki.test", "a.wiki.test", "xn--bcher-kva.test")}
    site.page("/", "hello")
    site.redirect("/out", "http://10.0.0.1/")
    assert get("http://WIKI.test:81/", "wiki.test").data == get("http://wiki.test/", "wiki.test:80").data
    assert get("http://bücher.test/", *hosts_in("Bücher.test")).data == b"hello"
    assert get("http://[0::1]:81/", *hosts_in("::1")).data == b"hello"
    for url in "http://wiki.test:81/", "https://wiki.test/", "http://a.wiki.test/", "http://wiki.test/out":
        assert "fetchHosts" in refused(url, "wiki.test:80")


def test_no_credential_cookie_or_proxy_is_used(site, network, monkeypatch, tmp_path):
    (tmp_path / ".netrc").write_text("default login ada password hunter2")
    monkeypatch.setenv("NETRC", str(tmp_path / ".netrc"))
    for name in "http_proxy", "HTTP_PROXY", "ALL_PROXY":
        monkeypatch.setenv(name, "http://ada:hunter2@10.0.0.1:3128")
    network.names["public.test"] = [[PUBLIC]]
    site.redirect("/", "http://ada:hunter2@public.test/in", {"Set-Cookie": "session=1"})
    site.page("/in", "hello")
    assert get("http://ada:hunter2@public.test/").url == "http://public.test/in"
    assert network.dialled == [PUBLIC] * 2
    assert {name for call in site.calls for name in call.headers} == {
        *("Host", "User-Agent", "Accept", "Accept-Encoding")
    }


def test_fetch_hosts_are_taken_as_people_paste_them():
    pasted = [
        " Wiki.Test. ",
        "https://ada:pw@Docs.test:8443/a?b",
        "a.test, b.test:81/",
        "[::1]:80",
        "10.0.0.1",
    ]
    assert hosts_in(pasted) == ("wiki.test", "docs.test:8443", "a.test", "b.test:81", "[::1]:80", "10.0.0.1")


@pytest.mark.parametrize(
    ("value", "cause"),
    [("*.a.test", "wildcards"), ("10.0.0.0/8", "ranges"), ("a.test:http", "host:port"), ([80], "in quotes")],
)
def test_a_bad_entry_is_refused_with_its_cause(value, cause):
    with pytest.raises(ConfigError, match=f"fetchHosts: .*{cause}"):
        hosts_in(value)
