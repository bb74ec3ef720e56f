"""The page in a real Chromium, on `scrubjay serve`."""

import json
import os
import re
import threading
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect
from werkzeug.serving import make_server

from scrubjay.admin.playground.page import create_app
from scrubjay.admin.playground.typed import job_of, read_typed
from scrubjay.admin.playground.world import Seat
from scrubjay.app.runtime import Runtime
from scrubjay.core.commands import Button
from scrubjay.core.config import read_config
from scrubjay.memory.desk.kept import KeptAnswers
from scrubjay.memory.desk.questions import questions_of
from scrubjay.platforms.platform import Piece
from scrubjay.rules.settings import Settings
from scrubjay.turn.load import log_message
from scrubjay.turn.pending import PendingTurn, PendingTurns
from tests.acting.office import write_tools
from tests.browser import HOSTILE, PHONE, is_too_wide, tab_to, watched_page
from tests.letta_peer.agent import RestAgentUnderTest, call, remember, script
from tests.playground.served import logged, run, serving
from tests.processes import free_port, stop_serving, wait_until


@pytest.fixture(scope="module")
def scripted(peer, tmp_path_factory):
    letta = RestAgentUnderTest(peer)
    with serving(tmp_path_factory.mktemp("scripted"), **letta.env) as served:
        served.model = letta.model
        yield served


@contextmanager
def opened(browser, served, seat="", **options):
    with watched_page(browser, served.url, f"/#{seat}", **options) as page:
        expect(page.locator("#place")).not_to_be_empty()
        yield page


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


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("demo")) as served:
        yield served


def outcomes(served):
    store = Runtime(read_config({"SCRUBJAY_WORKSPACE": str(served.folder / "workspace")})).store
    return [each.outcome for each in questions_of(store, KeptAnswers(store), "sandbox")]


def gaps(page, served):
    """Run the command that the tour's step names."""
    result = run(served.folder, *page.locator("#desk-steps code").inner_text().split()[1:])
    assert result.returncode == 0
    return result.stdout


def test_with_no_setting_the_tour_walks_the_help_desks_loop(browser, demo):
    with opened(browser, demo, viewport={"width": 1100, "height": 790}) as page:
        steps = page.locator("#desk-steps button")
        steps.nth(1).click()
        expect(page.get_by_role("alert")).to_contain_text("Send step 1 first")
        steps.nth(0).click()
        expect(answer(page, 1).locator(".body")).to_have_text(re.compile("^I could not find that"))
        expect(page.locator("article", has_text="needs a person").locator(".ping")).to_have_text(
            "Notifies @Ada"
        )
        wait_until(lambda: outcomes(demo) == ["handed_over"])
        assert "exporter crash" in gaps(page, demo)

        steps.nth(1).click()
        expect(page.get_by_role("button", name="Mark as the answer")).to_be_visible()
        steps.nth(2).click()
        expect(answer(page, 2)).to_contain_text("Ada (an admin) answered this")
        expect(answer(page, 2).locator("blockquote")).to_contain_text("Delete the stale lock file")
        assert outcomes(demo) == ["solved", "answered"]
        assert "No public question" in gaps(page, demo)
        expect(page.locator("#stop")).to_be_hidden()
        if path := os.environ.get("SCRUBJAY_TEST_SCREENSHOT"):
            page.screenshot(path=path)

        page.reload()
        page.get_by_role("button", name="Helpful").click()
        expect(page.locator(".notice")).to_contain_text("noted that it helped")
        assert outcomes(demo) == ["solved", "helpful"]


def test_with_no_setting_the_tour_shows_that_it_remembers_and_keeps_secrets(browser, demo):
    with opened(browser, demo) as page:
        expect(page.locator("#model")).to_contain_text("no AI")
        steps = page.locator("#memory-steps button")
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
        expect(page.locator(".body pre")).to_have_count(1)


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
        expect(open_trace(answer(page, 1)).locator(".row", has_text=HOSTILE)).to_have_count(4)
        say(page, "again")
        expect(open_trace(answer(page, 2)).locator("section:has-text('Memories') .typed").first).to_have_text(
            HOSTILE
        )
        expect(page.locator("#messages :is(img, script, [href^=javascript])")).to_have_count(0)


def test_the_keyboard_alone_changes_seat_asks_stops_and_opens_a_trace(browser, scripted):
    with opened(browser, scripted) as page:
        expect(page.locator("#text")).to_be_focused()
        tab_to(page, "[name=person]")
        page.keyboard.press("ArrowDown")
        expect(page.get_by_role("radio", name="planning")).to_have_count(0)
        tab_to(page, "[name=channel]", "Tab")
        page.keyboard.press("ArrowUp")
        expect(page.locator("#audience")).to_contain_text("Private to Bo")
        tab_to(page, "#text", "Tab")
        page.keyboard.type("one")
        page.keyboard.press("Shift+Enter")
        steps = script({"say": "first words and the rest", "gate": scripted.model.gate(), "after": 2})
        page.keyboard.insert_text(f"two{steps}")
        page.keyboard.press("Enter")

        expect(page.locator("[aria-busy=true] .body")).to_have_text("first words")
        tab_to(page, "#stop", "Tab")
        page.keyboard.press("Enter")
        expect(answer(page, 1).locator(".body")).to_have_text("first words (Stopped.)")
        scripted.model.open()
        tab_to(page, ".why > summary")
        page.keyboard.press("Enter")
        expect(page.locator(".trace b").first).to_have_text("DM")
        assert logged(scripted.folder, "dm-bo")[0]["text"].startswith("one\ntwo")


def test_on_a_phone_a_private_question_and_a_command_are_for_one_person(browser, scripted):
    with opened(browser, scripted, "ada/general", **PHONE) as page:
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
        assert not is_too_wide(page)

        page.get_by_role("radio", name="Bo").check()
        expect(page.locator("#welcome")).to_be_visible()
        page.get_by_role("radio", name="Ada").check()
        confirm.click()
        expect(page.locator(".notice")).to_have_text([re.compile("erased")])
        expect(open_trace(answer(page, 1))).to_contain_text("forgotten")
        expect(page.locator(".trace")).not_to_contain_text("moths")


@pytest.fixture
def in_process(env, tmp_path):
    runtime = Runtime(read_config(env | write_tools(tmp_path)))
    server = make_server("127.0.0.1", 0, create_app(runtime, "none"), threaded=True)
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    runtime.queue.resume()
    yield SimpleNamespace(url=f"http://127.0.0.1:{server.port}", runtime=runtime)
    stop_serving(server)
    runtime.queue.close(wait_seconds=2)


@pytest.mark.parametrize("page_moves", [False, True])
def test_a_double_click_on_the_older_of_two_cards_approves_that_one(browser, in_process, page_moves):
    with opened(browser, in_process, "ada/general", viewport={"width": 900, "height": 500}) as page:
        buttons = page.get_by_role("button", name="Approve")
        for count, item in enumerate(("apples", "pears"), 1):
            say(page, "order" + script(call("order", item=item), {"say": "Waiting."}))
            expect(buttons).to_have_count(count)
            answer(page, count)
        # The older card's button is put where the newer one's is when the page is at its end.
        page.evaluate("scroller.scrollTop = scroller.scrollHeight")
        older, newer = (each.bounding_box() for each in buttons.all())
        page.evaluate("by => scroller.scrollTop -= by", newer["y"] - older["y"])
        sent = []
        page.on("request", lambda request: request.method == "POST" and sent.append(request.post_data_json))
        page.mouse.move(newer["x"] + 10, newer["y"] + 10)
        # The first click is held back, so that both cards still wait when the second one comes.
        held = held_posts(page)
        page.mouse.down()
        page.mouse.up()
        if page_moves:
            page.evaluate("scroller.scrollTop = scroller.scrollHeight")
        # A slow double click counts as two single ones.
        page.mouse.down(click_count=2 if page_moves else 1)
        page.mouse.up(click_count=2 if page_moves else 1)
        wait_until(lambda: page.evaluate("1") and held)
        for route in held:
            route.continue_()
        answer(page, 3)
        assert len({each["target"] for each in sent}) == 1
        expect(page.locator("article:has(.buttons)")).to_have_text([re.compile("pears")])


def test_a_file_downloads_and_a_card_shows_all_of_its_text(browser, in_process):
    served, runtime = in_process, in_process.runtime
    with opened(browser, served, "ada/general") as page:
        file = {"calls": [["send_file", {"name": "a.html", "content": HOSTILE}]]}
        page.fill("#text", "a page" + script(file, {"say": "Here."}))
        page.press("#text", "Enter")
        with page.expect_download() as download:
            page.get_by_role("link", name="Download a.html").click()
        assert download.value.path().read_text() == HOSTILE

        playground, seat = runtime.platforms["playground"], Seat.of("ada", "general")
        card = Piece(text=f"```\n{HOSTILE * 9}\n```", buttons=(Button("Approve", "approve", "1"),))
        playground.surface(read_typed(seat, "hi").destination.as_follow_up("a1")).post(0, card)
        expect(code := page.locator("article pre")).to_have_text(HOSTILE * 9)
        assert code.evaluate("pre => pre.scrollWidth <= pre.clientWidth")
        playground.settle(read_typed(seat, "/approve 1").incoming.destination, "Approved.")
        expect(page.get_by_role("button", name="Approve")).to_have_count(0)


def held_posts(page):
    held = []
    page.route("**/playground/messages", lambda route: held.append(route))
    return held


def test_a_reply_is_marked_edited_and_deleted_from_its_menu(browser, in_process):
    kept = in_process.runtime.services.kept_answers
    with opened(browser, in_process, "bo/help") as page:
        say(page, "Why is it slow?" + script({"say": "It is the moon."}))
        answer(page, 1)
        page.get_by_role("radio", name="Cy").check()
        page.get_by_role("button", name="Reply").first.click()
        expect(page.locator("#aim")).to_contain_text("Replying to Bo")
        say(page, "Add an indx.")
        reply = page.locator("article.in-post", has_text="Add an ind")
        page.fill("#text", "half a thought")
        reply.get_by_role("button", name="Edit").click()
        expect(page.locator("#text")).to_have_value("Add an indx.")
        say(page, "Add an index.")
        expect(reply.locator(".body")).to_have_text("Add an index.")
        expect(page.locator("#text")).to_have_value("half a thought")

        page.get_by_role("radio", name="Bo").check()
        expect(reply.get_by_role("button")).to_have_text(["Reply", "Mark as the answer"])
        reply.get_by_role("button", name="Mark as the answer").click()
        expect(page.locator(".notice")).to_contain_text("I have kept that answer")
        assert kept.of("sandbox")
        page.get_by_role("radio", name="Cy").check()
        page.once("dialog", lambda dialog: dialog.accept())
        reply.get_by_role("button", name="Delete").click()
        expect(reply).to_have_count(0)
        wait_until(lambda: not kept.of("sandbox"))


def test_memory_show_keeps_each_group_a_list_and_each_word_as_typed(browser, in_process):
    facts = {"general": "edits __init__.py with *args", "dm-ada": "- likes [tea](x) &amp; <b>"}
    with opened(browser, in_process) as page:
        for channel, fact in facts.items():
            page.locator(f"[name=channel][value={channel}]").check()
            say(page, "ok?" + script(remember(fact)))
            answer(page, 1)
        say(page, "/memory show")
        shown = page.locator(".notice:has(.buttons)")
        for fact in facts.values():
            expect(
                shown.locator("ol > li").filter(has_text=re.compile(f"^{re.escape(fact)} · "))
            ).to_have_count(1)


def test_a_turn_that_an_earlier_process_left_can_be_stopped(browser, in_process):
    runtime, asked = in_process.runtime, read_typed(Seat.of("ada", "general"), "Still there?")
    pending = PendingTurn(job=job_of(asked), trigger=asked, attempts=1)
    log_message(runtime.services, Settings(), asked, lambda: None)
    PendingTurns(runtime.store).add(pending)
    with opened(browser, in_process, "ada/general") as page:
        page.click("#stop")
        expect(page.locator(".notice")).to_contain_text("Stopped.")
        runtime.queue.put(pending.job)
        expect(page.locator("#stop")).to_be_hidden()


def test_a_message_that_the_server_does_not_take_stays_in_sight_and_is_sent_once(browser, in_process):
    with opened(browser, in_process, "ada/general") as page:
        held = held_posts(page)
        say(page, "hello?")
        expect(page.get_by_role("alert")).to_contain_text("still being sent")
        expect(page.locator("#text")).to_have_value("hello?")
        page.keyboard.press("Enter")
        held[0].continue_()
        answer(page, 1)
        expect(page.locator("#text")).to_have_value("")
        expect(page.locator("#problem")).to_be_empty()
        assert len(held) == 1


def test_the_tour_stays_still_and_sends_nothing_in_public_while_private_is_ticked(browser, in_process):
    with opened(browser, in_process, "ada/general") as page:
        sent, step = [], page.locator("#desk-steps button").first
        page.on("request", lambda request: request.method == "POST" and sent.append(request.post_data_json))
        page.check("#private")
        step.click()
        expect(page.get_by_role("alert")).to_contain_text("Untick")
        page.uncheck("#private")
        place = step.bounding_box()
        page.get_by_role("radio", name="Bo").check()
        assert step.bounding_box() == place

        # On a phone, the next step takes the place of the one that is clicked.
        page.set_viewport_size(PHONE["viewport"])
        expect(page.locator("#model")).to_be_in_viewport()
        step.click()
        expect(page.locator("#tour .done")).to_have_count(1)
        answer(page, 1)
        page.locator("#tour .next button").dispatch_event("click", {"detail": 2})
        expect(page.get_by_role("radio", name="Bo")).to_be_checked()
        assert [each["person"] for each in sent] == ["bo"]
        page.get_by_role("radio", name="Ada").check()
        assert not is_too_wide(page)


@pytest.fixture
def fresh(letta, browser, tmp_path):
    with serving(tmp_path, **letta.env) as served:
        served.model, served.env = letta.model, letta.env
        yield served


def test_typed_text_stays_as_typed_and_a_long_table_stays_whole(browser, fresh):
    typed = "  /tmp is full of __init__.py and *args*\n[1]: https://example.com\n    <b>indented</b>"
    table = "|n|square|\n|-|-|\n" + "".join(f"|{n}|{n * n}|\n" for n in range(400))
    with opened(browser, fresh, "ada/general") as page:
        say(page, typed)
        answer(page, 1)
        assert page.locator(".body").first.inner_text() == typed
        say(page, "שלום, Ada" + script({"say": [f"مرحبا\n\n{table}"]}))
        expect(answer(page, 2).locator("tbody tr")).to_have_count(400)
        assert [each.inner_text()[:4] for each in page.locator(".body p:dir(rtl)").all()] == ["שלום", "مرحب"]


def test_a_draft_and_its_private_tick_outlast_a_reload_and_stay_at_their_seat(browser, fresh):
    with opened(browser, fresh, "ada/general") as page:
        page.fill("#text", "a secret")
        page.check("#private")
        for elsewhere, back in ("Cy", "Ada"), ("planning", "general"):
            page.get_by_role("radio", name=elsewhere).check()
            expect(page.locator("#text")).to_have_value("")
            expect(page.locator("#private")).not_to_be_checked()
            page.get_by_role("radio", name=back).check()
        page.reload()
        expect(page.locator("#text")).to_have_value("a secret")
        expect(page.locator("#private")).to_be_checked()


def test_with_two_asking_each_answer_names_its_asker_and_stop_ends_only_ones_own(browser, fresh):
    with opened(browser, fresh, "ada/general") as page:
        slow = {"say": "first words" + " and more" * 300, "gate": fresh.model.gate(), "after": 2}
        fresh.send("bo", "general", "mine" + script(slow))
        expect(page.locator("[aria-busy=true] .body")).to_have_text("first words")
        expect(page.locator("#stop")).to_be_hidden()
        say(page, "and mine")
        expect(page.locator("#stop")).to_be_visible()
        place = page.locator("#stop").bounding_box()
        page.click("#stop")
        expect(page.locator(".notice")).to_contain_text("Stopped.")
        assert page.locator("#stop").bounding_box() == place
        fresh.model.open()
        expect(answer(page, 2).locator(".body")).to_have_text("(Stopped.)")
        expect(page.locator(".to")).to_have_text(["to Bo", "to Ada"])
        expect(page.locator("article:has(.why) .body").first).to_have_text(slow["say"])
        assert len(fresh.model.requests()) == 1


def test_a_record_outlasts_a_restart_and_anothers_forget_and_a_purge_clears_the_open_page(
    browser, letta, tmp_path
):
    port = str(free_port())
    with ExitStack() as first, ExitStack() as rest:
        served = first.enter_context(serving(tmp_path, PORT=port, **letta.env))
        page = rest.enter_context(opened(browser, served, "ada/general"))
        served.ask("ada", "general", "note" + script(remember("keeps bees")))
        served.ask("bo", "general", "note" + script(remember("plays the oboe")))
        served.ask("ada", "general", "what about @Bo?")
        label = page.locator("#model").inner_text()
        first.close()

        page.locator("#memory-steps button").nth(2).click()
        expect(page.get_by_role("alert")).to_contain_text("not answering")
        expect(page.locator("#tour .done")).to_have_count(0)
        page.get_by_role("radio", name="Ada").check()
        page.evaluate("document.querySelector('#model').textContent = 'stale'")
        served = rest.enter_context(serving(tmp_path, PORT=port, **letta.env))
        expect(page.locator("#model")).to_have_text(label)
        trace = open_trace(answer(page, 3))
        for shown in "keeps bees", "plays the oboe", "Conversation", "tokens in":
            expect(trace).to_contain_text(shown)

        served.send("bo", "general", "/memory forget confirm")
        expect(trace).to_contain_text("Bo (forgotten)")
        expect(trace).to_contain_text("keeps bees")
        say(page, "/memory show")
        expect(page.locator(".notice")).to_contain_text("keeps bees")
        assert run(tmp_path, "purge", "--user", "ada", "--yes", **letta.env).returncode == 0
        expect(page.locator("#messages")).not_to_contain_text("bees")

        page.locator("#memory-steps button").nth(2).click()
        expect(page.locator("#memory-steps li")).to_have_class(["", "", "done", "", ""])
