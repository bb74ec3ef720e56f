"""The console in a real Chromium."""

import re
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

from scrubjay.app.jobs.worker import Worker
from scrubjay.platforms.webhook import message_job
from scrubjay.storage.queues.failed import failed_jobs, retry, set_aside
from scrubjay.storage.store import StoreError
from tests.acting.office import write_tools
from tests.browser import HOSTILE, PHONE, is_too_wide, tab_to, watched_page
from tests.letta_peer.agent import call, remember, script
from tests.processes import wait_until
from tests.review.console import console_on

LONG = HOSTILE + "x" * 200


@pytest.fixture
def env(env, tmp_path):
    return env | write_tools(tmp_path)


@contextmanager
def opened(browser, here, folder, **options):
    with (
        console_on(folder, here.bot.env) as console,
        watched_page(browser, console.origin, console.path, **options) as page,
    ):
        page.on("dialog", lambda dialog: dialog.accept())
        yield page


def visit(page, view):
    page.get_by_role("link", name=view, exact=True).click()
    expect(page.locator("nav [aria-current]")).to_have_text(view)
    expect(page.locator("#view [aria-busy=true]")).to_have_count(0)
    return page.locator("#view")


def test_on_a_phone_every_view_fits_and_stored_text_stays_text(browser, guild, tmp_path, scrubjay):
    guild.bot.configure(learning=False)
    guild.chat.service.guilds[guild.chat.server]["name"] = HOSTILE
    user = guild.chat.user(HOSTILE)
    steps = (
        remember(LONG),
        call("create_memory", content=LONG),
        call("schedule_event", text=LONG, cron="0 9 * * *", timezone="UTC"),
        call("order", item=LONG),
    )
    guild.request(LONG + script(*steps, {"say": [LONG]}), guild.general, user)
    guild.bot.run_schedule()
    (tmp_path / "<img src=x>.md").write_text(LONG)
    scrubjay("knowledge", "add", "<img src=x>.md", "--server", guild.chat.server, env=guild.bot.env)
    set_aside(guild.bot.store, message_job("discord", "1", "2", {}), LONG)
    with opened(browser, guild, tmp_path, **PHONE) as page:

        def check(text):
            expect(page.locator("#view")).to_contain_text(text)
            expect(page.locator("#view :is(img, script)")).to_have_count(0)
            assert not is_too_wide(page)

        page.locator(".why > summary").click()
        check("Called order")
        for view in "People", "Notes":
            visit(page, view).get_by_role("link", name=HOSTILE).click()
            page.get_by_text("1 source").click()
            expect(page.locator(".cards .cards")).to_contain_text("#general")
            check(LONG)
        visit(page, "Claims")
        check(LONG)
        page.get_by_role("button", name="Confirm").click()
        check("No claim waits.")
        expect(visit(page, "Waiting").locator("li", has_text=HOSTILE)).to_have_count(2)
        expect(page.locator("#hiding")).to_be_visible()
        page.get_by_label("Show what is private").check()
        expect(page.locator("#view li", has_text=HOSTILE)).to_have_count(3)
        expect(page.locator("#hiding")).to_be_hidden()
        check("order")
        page.get_by_role("button", name="Cancel").click()
        check("No reminder is set.")
        for view, text in (
            ("Knowledge", "<img src=x>.md"),
            ("Health", "Jobs are set aside: 1"),
            ("Use", HOSTILE),
        ):
            visit(page, view)
            check(text)
        assert page.locator(".chart > div:last-child i").bounding_box()["height"] > 190


def test_the_keyboard_alone_filters_opens_corrects_and_deletes(browser, guild, tmp_path):
    guild.bot.configure(learning=False)
    guild.request("public" + script(remember("keeps bees")), guild.general)
    guild.request("broken" + script({"status": 401}), guild.general, guild.bob)
    guild.request("hush" + script(remember("fears moths")), guild.chat.dm(guild.ada))
    with opened(browser, guild, tmp_path) as page:

        def press(selector, key="Enter", way="Tab"):
            expect(page.locator(selector).first).to_be_attached()
            tab_to(page, selector, way)
            page.keyboard.press(key)

        turns, view = page.locator(".why"), page.locator("#view")
        expect(turns).to_have_count(2)
        press("#private", "Space")
        expect(turns).to_have_count(3)
        page.keyboard.press("Space")
        press(".filters input", "Space")
        expect(turns).to_have_count(1)
        press(".why > summary")
        expect(page.locator(".trace")).to_contain_text("Model failed")
        expect(page.locator(".tag.danger")).to_have_text("model failed")
        page.reload()
        expect(turns).to_have_count(1)

        press("[href='#people']")
        press("#view a")
        expect(view).to_contain_text("keeps bees")
        expect(view).not_to_contain_text("moths")
        press("button:text('Correct')")
        page.keyboard.press("ControlOrMeta+a")
        page.keyboard.type("keeps wasps")
        press("button:text('Save')")
        press("summary:text('1 earlier version')")
        expect(page.locator(".cards .cards").last).to_contain_text("keeps bees")
        assert "keeps wasps" in guild.prompt()
        press("#view > div > .cards > li > .actions > .danger")
        expect(view).to_contain_text("Nothing to show.")
        assert (guild.texts(), guild.texts(earlier=True)) == (["fears moths"], [])


def test_a_failed_job_is_run_again(browser, guild, tmp_path):
    question = guild.chat.question(guild.general, guild.ada, "hello")
    [interaction] = question.payloads
    guild.chat.service.acknowledge(interaction)
    job = message_job("discord", question.ts, guild.general, {"interaction": interaction})
    set_aside(guild.bot.store, job, "Letta cannot be reached.")
    guild.bot.runtime.queue.resume()
    with opened(browser, guild, tmp_path) as page:
        button = visit(page, "Waiting").get_by_role("button", name="Run again")
        # The second click of a double click on the job above, which has just left the list.
        assert not button.evaluate("b => b.dispatchEvent(new MouseEvent('click', {detail: 2})) && b.ariaBusy")
        button.click()
        expect(page.locator("#view")).to_contain_text("No public job is set aside.")
        wait_until(lambda: question.texts == ["ok"])


def test_each_run_of_a_question_opens_its_own_record_with_its_cause(browser, guild, tmp_path, monkeypatch):
    def fail(*_):
        raise StoreError("The disk is full.")

    bot = guild.bot
    bot.configure(learning=False)
    question, jobs = guild.chat.question(guild.general, guild.ada, "hello"), []
    with monkeypatch.context() as patch:
        patch.setattr(bot.runtime.queue, "put", lambda job, *delay: jobs.append(job))
        guild.chat.send(bot, question)
        patch.setattr("scrubjay.turn.drain.take_turn", fail)
        worker = Worker(bot.runtime.services)
        for _ in range(2):
            while jobs:
                worker.run(jobs.pop())
            [set_by] = failed_jobs(bot.store)
            assert set_by.reason == "Its turn failed 5 times. The disk is full."
            retry(bot.store, bot.runtime.queue, set_by)
    worker.run(jobs.pop())
    with opened(browser, guild, tmp_path) as page:
        turns = page.locator(".why")
        expect(turns).to_have_count(3)
        expect(turns.locator(".tag.danger")).to_have_text(["set aside"] * 2)
        for turn, has_failed in zip(turns.all(), (False, True, True), strict=True):
            turn.locator("summary").click()
            expect(turn.locator(".trace")).to_contain_text("hello")
            shown = turn.locator(".trace").text_content()
            assert ("The disk is full." in shown, "Answerok" in shown) == (has_failed, not has_failed)


def test_it_hides_nothing_loses_no_draft_and_shows_the_cost(browser, guild, tmp_path):
    guild.bot.configure(learning=False)
    steps = remember("keeps bees"), remember("fears moths"), call("order", item="tea\u202e\u200b\U000e0041")
    guild.request("go" + script(*steps), guild.general)
    # As if that turn had been a hosted model's.
    store, [day] = guild.bot.store, guild.bot.store.list(".state/usage")
    priced = re.sub(rb'(?<="models":\{")[^"]+', b"anthropic/claude-haiku-4-5", store.read(day).data)
    store.write(day, priced)
    reminder = call("schedule_event", text="hush", at="2099-01-01T00:00:00Z")
    guild.request("go" + script(reminder), guild.chat.dm(guild.ada))
    escaped = r"tea\u202e\u200b\udb40\udc41"
    with opened(browser, guild, tmp_path) as page:
        page.locator(".why > summary").click()
        expect(page.locator(".trace .row", has_text="Called order")).to_contain_text(escaped)
        view = visit(page, "Waiting")
        expect(view.locator("code")).to_contain_text(escaped)
        expect(view).to_contain_text("No public reminder is set.")

        visit(page, "People").get_by_role("link").click()
        page.locator("li", has_text="keeps bees").get_by_role("button", name="Correct").click()
        page.get_by_label("The memory's text").fill("keeps wasps")
        page.get_by_role("button", name="Delete").click()
        expect(view).not_to_contain_text("moths")
        expect(page.get_by_label("The memory's text")).to_have_value("keeps wasps")
        page.get_by_role("button", name="Save").click()
        expect(page.get_by_label("The memory's text")).to_have_count(0)
        assert guild.texts() == ["keeps wasps"]

        total = visit(page, "Use").locator("tr", has_text="Total")
        expect(total.locator("td").nth(4)).to_have_text(re.compile(r"^\$0\.\d*[1-9]"))
        expect(view).not_to_contain_text("No price")
        page.get_by_label("Show what is private").check()
        expect(total).to_contain_text("at least $0.")
        expect(view).to_contain_text("No price is known for")
