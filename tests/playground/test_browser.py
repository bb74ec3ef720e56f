"""The page in a real Chromium, on `scrubjay serve`."""

import json
import re
import threading
from contextlib import contextmanager
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect
from werkzeug.serving import make_server

from scrubjay.commands import Button
from scrubjay.config import read_config
from scrubjay.platforms.platform import Extra, Sending
from scrubjay.playground.routes import create_app
from scrubjay.playground.typed import read_typed
from scrubjay.playground.world import Seat
from scrubjay.runtime import Runtime
from tests.browser import chromium
from tests.letta_peer.agent import RestAgentUnderTest, remember, script
from tests.playground.served import logged, serving
from tests.processes import stop_serving

HOSTILE = "<img src=x onerror=window.hacked=1><script>window.hacked=1</script>"


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=60_000)
    with chromium() as launched:
        yield launched


@pytest.fixture(scope="module")
def scripted(peer, tmp_path_factory):
    letta = RestAgentUnderTest(peer)
    with serving(tmp_path_factory.mktemp("scripted"), **letta.env) as served:
        served.model = letta.model
        yield served


@contextmanager
def opened(browser, served, seat="", **options):
    """Fails if the page meets an error, breaks its own security policy or asks another site for anything."""
    faults, requested = [], []
    with browser.new_context(**options) as context:
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("console", lambda line: "Security Policy" in line.text and faults.append(line.text))
        page.on("request", lambda request: requested.append(request.url))
        page.goto(f"{served.url}/#{seat}")
        expect(page.locator("#place")).not_to_be_empty()
        yield page
        assert page.evaluate("window.hacked") is None
    assert faults == []
    assert [url for url in requested if not url.startswith(f"{served.url}/")] == []


def say(page, text):
    page.get_by_label("Message", exact=True).fill(text)
    page.keyboard.press("Enter")


def answer(page, count):
    answers = page.locator("article:has(.why)")
    expect(answers).to_have_count(count)
    return answers.last


def open_trace(article):
    article.get_by_text("Why did it say that?").click()
    return article.locator(".trace")


def test_with_no_setting_the_tour_shows_that_it_remembers_and_keeps_secrets(browser, tmp_path):
    with serving(tmp_path) as served, opened(browser, served) as page:
        expect(page.locator("#model")).to_contain_text("no AI")
        steps = page.locator("#tour button")
        for step in (0, 1):
            steps.nth(step).click()
            expect(open_trace(answer(page, 1))).to_contain_text("Called update_user_memory")

        steps.nth(2).click()
        trace = open_trace(answer(page, 2))
        expect(answer(page, 2).locator(".body")).to_contain_text("I keep bees")
        for shown in ("MENTION", "I keep bees", "Until the first words", " in, "):
            expect(trace).to_contain_text(shown)
        expect(page.locator("main")).not_to_contain_text("surprise")

        steps.nth(3).click()
        expect(answer(page, 2).locator(".body")).to_contain_text("surprise party")

        steps.nth(4).click()
        expect(answer(page, 3)).to_contain_text("That is all 100 lines.")
        parts = [line["text"] for line in logged(tmp_path, "general") if "squared" in line["text"]]
        expect(page.locator(".body pre")).to_have_count(page.locator(".continued").count() + 1)
        assert page.locator(".continued").count() > 0
        assert all(len(part) <= 2000 for part in parts)


def test_hostile_names_answers_and_tool_calls_stay_text(browser, scripted):
    log = scripted.folder / "workspace/playground/planning/log.jsonl"
    said = (
        f"{HOSTILE} [a](javascript:window.hacked=1) ![b](http://127.0.0.1:1/b.png) **bold**\n\n|x|\n|-:|\n|1|"
    )
    line = {"date": "2026-01-02T09:15:00.000Z", "ts": "1", "user": "u", "userName": HOSTILE, "text": "hi"}
    with opened(browser, scripted, "cy/planning") as page:
        log.parent.mkdir(parents=True)
        log.write_text(json.dumps(line) + "\n")
        expect(page.locator("article b").first).to_have_text(HOSTILE)

        say(page, HOSTILE + script(remember(HOSTILE), {"say": [said]}))
        expect(answer(page, 1).locator(".body")).to_contain_text(HOSTILE)
        expect(answer(page, 1).locator("strong")).to_have_text("bold")
        expect(open_trace(answer(page, 1)).locator(".row", has_text=HOSTILE)).to_have_count(2)
        say(page, "again")
        expect(open_trace(answer(page, 2)).locator(".known li")).to_have_text(HOSTILE)
        expect(page.locator("#messages :is(img, script, [href^=javascript])")).to_have_count(0)


def test_the_keyboard_alone_changes_seat_asks_stops_and_opens_a_trace(browser, scripted):
    def tab_to(selector, key="Shift+Tab"):
        for _ in range(20):
            page.keyboard.press(key)
            if page.locator(f"{selector}:focus").count():
                return
        raise AssertionError(f"{selector} cannot be reached")

    with opened(browser, scripted) as page:
        expect(page.locator("#text")).to_be_focused()
        tab_to("[name=person]")
        page.keyboard.press("ArrowDown")
        expect(page.get_by_role("radio", name="planning")).to_have_count(0)
        tab_to("[name=channel]", "Tab")
        page.keyboard.press("ArrowDown")
        expect(page.locator("#audience")).to_contain_text("Private to Bo")
        tab_to("#text", "Tab")
        page.keyboard.type("one")
        page.keyboard.press("Shift+Enter")
        steps = script({"say": "first words and the rest", "gate": scripted.model.gate(), "after": 2})
        page.keyboard.insert_text(f"two{steps}")
        page.keyboard.press("Enter")

        expect(page.locator("[aria-busy=true] .body")).to_have_text("first words")
        tab_to(".stop")
        page.keyboard.press("Enter")
        expect(answer(page, 1).locator(".body")).to_have_text("first words (Stopped.)")
        scripted.model.open()
        tab_to(".why > summary")
        page.keyboard.press("Enter")
        expect(page.locator(".trace .tag")).to_have_text("DM")
        assert logged(scripted.folder, "dm-bo")[0]["text"].startswith("one\ntwo")


def test_on_a_phone_a_private_question_and_a_command_are_for_one_person(browser, scripted):
    phone = {"viewport": {"width": 360, "height": 700}, "color_scheme": "dark"}
    with opened(browser, scripted, "ada/general", **phone) as page:
        say(page, "/memry show")
        expect(page.get_by_role("alert")).to_contain_text("The commands are")
        expect(page.locator("#text")).to_have_value("/memry show")

        page.get_by_label("Private question").check()
        say(page, "hush" + script(remember("is afraid of moths"), {"say": "m" * 300}))
        expect(answer(page, 1)).to_contain_text("Only you can see this")
        say(page, "/memory show")
        expect(page.locator(".notice", has_text="is afraid of moths")).to_be_visible()
        say(page, "/memory forget")
        confirm = page.get_by_role("button", name="Confirm")
        expect(confirm).to_be_visible()
        too_wide = (
            "[...document.querySelectorAll('html, #scroller')].some(e => e.scrollWidth > e.clientWidth)"
        )
        assert not page.evaluate(too_wide)

        page.get_by_role("radio", name="Bo").check()
        expect(page.locator("#welcome")).to_be_visible()
        page.get_by_role("radio", name="Ada").check()
        confirm.click()
        expect(page.locator(".notice")).to_have_text([re.compile("erased")])
        expect(open_trace(answer(page, 1))).to_contain_text("This is what context.jsonl has")


def test_a_file_downloads_and_a_card_shows_all_of_its_text(browser, env):
    runtime = Runtime(read_config(env))
    server = make_server("127.0.0.1", 0, create_app(runtime, "none"), threaded=True)
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    runtime.queue.resume()
    served = SimpleNamespace(url=f"http://127.0.0.1:{server.port}")
    try:
        with opened(browser, served, "ada/general") as page:
            file = {"calls": [["send_file", {"name": "a.html", "content": HOSTILE}]]}
            page.fill("#text", "a page" + script(file, {"say": "Here."}))
            page.press("#text", "Enter")
            with page.expect_download() as download:
                page.get_by_role("link", name="Download a.html").click()
            assert download.value.path().read_text() == HOSTILE

            playground, seat = runtime.platforms["playground"], Seat.of("ada", "general")
            card = Extra(text=f"```\n{HOSTILE * 9}\n```", buttons=(Button("Approve", "approve", "1"),))
            playground.send(read_typed(seat, "hi").destination, card, Sending("a1"))
            expect(code := page.locator("article pre")).to_have_text(HOSTILE * 9)
            assert code.evaluate("pre => pre.scrollWidth <= pre.clientWidth")
            playground.settle(read_typed(seat, "/approve 1").incoming.destination, "Approved.")
            expect(page.get_by_role("button", name="Approve")).to_have_count(0)
    finally:
        stop_serving(server)
        runtime.queue.close(wait_seconds=2)
