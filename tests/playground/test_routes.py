"""Who may reach the page, and what it refuses. No agent is needed."""

import pytest

from scrubjay.admin.playground.page import create_app
from scrubjay.app.runtime import Runtime
from scrubjay.core.config import read_config

MESSAGE = {"person": "ada", "channel": "general", "text": "hello"}
READS = [
    "/",
    "/playground/static/playground.js",
    "/playground/world",
    "/playground/messages?person=ada&channel=dm-ada",
    "/playground/trace?person=ada&channel=dm-ada&turn=1",
]


@pytest.fixture
def client(tmp_path):
    runtime = Runtime(read_config({"SCRUBJAY_WORKSPACE": str(tmp_path)}))
    runtime.queue.close()
    return create_app(runtime, "none").test_client()


def statuses(client, **options):
    responses = [client.get(path, buffered=True, **options) for path in READS]
    responses.append(client.post("/playground/messages", json=MESSAGE, **options))
    return {response.status_code for response in responses}


@pytest.mark.parametrize("host", ["localhost:8080", "127.0.0.1:9", "[::1]:8080", "localhost"])
def test_a_local_browser_is_answered(client, host):
    headers = {"Host": host, "Origin": f"http://{host}", "Sec-Fetch-Site": "same-origin"}
    assert statuses(client, headers=headers) == {200, 202}


@pytest.mark.parametrize(
    "header",
    [
        "Host: bot.example",
        "Host: localhost.bot.example",
        "Host: 127.0.0.1.bot.example:8080",
        "Origin: https://bot.example",
        "Origin: http://localhost:3000",
        "Origin: null",
        "Sec-Fetch-Site: cross-site",
        "Sec-Fetch-Site: same-site",
        "Forwarded: for=192.0.2.1",
        "X-Forwarded-For: 127.0.0.1",
        "X-Forwarded-Proto: https",
        "X-Real-IP: 192.0.2.1",
        "CF-Connecting-IP: 192.0.2.1",
        "True-Client-IP: 192.0.2.1",
        "Tailscale-Funnel-Request: ?1",
        "Via: 1.1 proxy",
    ],
)
def test_a_foreign_or_forwarded_request_is_refused_and_queues_nothing(client, tmp_path, header):
    assert statuses(client, headers=[header.split(": ")]) == {403}
    assert not (tmp_path / ".state/queue").exists()


def test_another_machine_is_refused(client):
    assert statuses(client, environ_base={"REMOTE_ADDR": "192.0.2.1"}) == {403}


def test_another_site_may_link_to_the_page_and_to_nothing_else(client):
    link = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}
    assert [client.get(path, headers=link, buffered=True).status_code for path in READS] == [200] + [403] * 4
    assert "frame-ancestors 'none'" in client.get("/", buffered=True).headers["Content-Security-Policy"]


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"person": "bo", "channel": "planning"}, "not in that channel"),
        ({"person": "bo", "channel": "dm-ada"}, "not in that channel"),
        ({"channel": "../general"}, "not in that channel"),
        ({"text": " \n"}, "empty"),
        ({"text": "x" * 40_001}, "40,000 characters"),
        ({"text": None}, "needs a person, a channel and a text"),
    ],
)
def test_a_bad_message_is_refused_with_its_reason(client, change, reason):
    response = client.post("/playground/messages", json=MESSAGE | change)
    assert response.status_code == 400
    assert reason in response.json["error"]


def test_a_form_cannot_send_a_message(client):
    assert client.post("/playground/messages", data='{"text": "hi"}').status_code == 400


def test_a_question_shows_at_once_to_those_who_may_see_it(client):
    def seen_by(person):
        messages = client.get(f"/playground/messages?person={person}&channel=general").json["messages"]
        return [(message["text"], message["html"]) for message in messages]

    client.post("/playground/messages", json=MESSAGE)
    client.post("/playground/messages", json=MESSAGE | {"text": "hush", "private": True})
    assert seen_by("ada") == [("hello", None), ("hush", None)]
    assert seen_by("bo") == [("hello", None)]
