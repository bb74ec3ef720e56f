"""The console in a real Chromium."""

from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

from scrubjay.platforms.webhook import message_job
from scrubjay.storage.queues.failed import set_aside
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
        expect(page.locator(".trace")).to_contain_text("AgentError")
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
        expect(page.locator("#view")).to_contain_text("No job is set aside.")
        wait_until(lambda: question.texts == ["ok"])
