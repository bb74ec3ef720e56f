"""Documents from a site or a git repository, kept in step, and the links and options of any source."""

import gzip
import json
import os
import zlib

import pytest

from scrubjay.documents import PUBLISHED, published
from scrubjay.documents.pages.visitor import REQUESTS_A_SECOND, Visitor
from scrubjay.memory.knowledge.sources import Source
from scrubjay.storage.bucket import BucketStore
from tests.letta_peer.agent import everything
from tests.search.server import DAY, Server
from tests.standins.embeddings import Embeddings
from tests.standins.git_host import GitHost
from tests.standins.site import Site

TEXT, XML = {"Content-Type": "text/plain"}, {"Content-Type": "application/xml"}
HTML = {"Content-Type": "text/html"}
FRUITS = ("quince", "medlar", "damson", "sloe")


def page(text, *links):
    menu = "".join(f'<a href="{each}">Menu</a>' for each in links)
    main = f"<h1>Orchard</h1><h2 id='care'>Care</h2><p>{text}</p>"
    return f"<title>Site</title><div>{menu}</div><main>{main}</main>"


def sitemap(*addresses, kind="url"):
    entries = "".join(f"<{kind}><loc>{each}</loc></{kind}>" for each in addresses)
    return f'<urlset xmlns="http://www.sitemaps.org/schemas/sitemap/0.9">{entries}</urlset>'


class Operator:
    def __init__(self, guild, scrubjay):
        self.guild, self.env, self._scrubjay = guild, guild.bot.env, scrubjay

    def run(self, *words, exits=0):
        return self._scrubjay("knowledge", *map(str, words), env=self.env, exits=exits).output

    def add(self, address, *words, exits=0):
        return self.run("add", address, "--server", self.guild.id, *words, exits=exits)

    def stored(self, without=""):
        """Each link, with the text that cites it."""
        lines = self.guild.bot.lines(".state/knowledge", f"{self.guild.id}.jsonl")
        return {each["link"].removeprefix(without): each["text"] for each in lines}


@pytest.fixture
def guild(on_discord, bot, letta):
    return Server(on_discord, bot, letta)


@pytest.fixture
def operator(guild, scrubjay):
    return Operator(guild, scrubjay)


@pytest.fixture
def site(guild, monkeypatch):
    monkeypatch.setattr("scrubjay.documents.pages.visitor.REQUESTS_A_SECOND", 10_000)
    with Site() as site:
        site.has_etags, site.docs = True, f"{site.url}/docs/"
        guild.configure(fetchHosts=[site.host])
        yield site
    assert site.violations == []


@pytest.fixture
def orchard(site):
    site.page("/docs/", page("Welcome.", *(f"{each}.html" for each in FRUITS)))
    for each in FRUITS:
        site.page(f"/docs/{each}.html", page(f"Prune the {each} in March.", "index.html"))
    return site


def test_a_site_is_read_by_its_links_within_its_address_and_its_rules(guild, operator, site):
    left_out = (
        "/blog/",
        "../docs-old/",
        "drafts/a.html",
        "secret.html",
        "_sources/a.rst.txt",
        "a.png",
        "genindex.html",
    )
    site.page(
        "/robots.txt", "User-agent: *\nDisallow: /\n\nUser-agent: scrubjay\nDisallow: /docs/secret", TEXT
    )
    site.redirect("/docs", "/docs/")
    site.page(
        "/docs/", page("Welcome.", "old", "sneaky", "index.html", "copy.html", "gone.html?a=1", *left_out)
    )
    site.page("/docs/copy.html", page("Welcome."))
    site.redirect("/docs/old", "/docs/guide/quince/")
    site.redirect("/docs/sneaky", "/docs/secret.html")
    site.page("/docs/guide/quince/", page("Prune the quince in March."))

    output = operator.add(f"{site.url}/docs", "--exclude", "drafts")

    assert "Pages: 2 added." in output and f"{site.docs}gone.html: The site has no such page" in output
    assert operator.stored(site.docs) == {
        "#care": "Welcome.",
        "guide/quince/#care": "Prune the quince in March.",
    }
    asked = " ".join(call.target for call in site.calls)
    assert not [each for each in ("?", *left_out) if each.strip("./") in asked]
    prompt = guild.prompt("When do I prune a quince?")
    assert f'"Orchard > Care", at {site.docs}guide/quince/#care' in prompt and "Menu" not in prompt


def test_a_site_is_read_by_its_sitemaps_and_llms_txt(operator, site):
    site.page("/robots.txt", f"Sitemap: {site.url}/maps.xml", TEXT)
    site.page("/maps.xml", sitemap(f"{site.url}/map.xml.gz", kind="sitemap"), XML)
    site.page("/map.xml.gz", gzip.compress(sitemap(f"{site.docs}a/", f"{site.url}/blog/").encode()))
    site.page("/docs/llms.txt", "# Docs\n- [A](a/index.md)\n- [B](b.html.md): more\n- [C](c.md)", TEXT)
    site.page("/docs/a/", page("Quince.", "../unlisted.html"))
    site.page("/docs/b.html", page("Medlar."))
    for name in "a/index.md", "b.html.md", "c.md", "unlisted.html":
        site.page(f"/docs/{name}", f"# Copy\nThe text of {name}", TEXT)
    for _ in range(2):
        operator.add(site.docs)
        assert operator.stored(site.docs) == {
            "a/#care": "Quince.",
            "b.html#care": "Medlar.",
            "c.md": "The text of c.md",
        }


def test_a_site_that_lists_only_its_versions_is_read_by_its_links(operator, site):
    site.page("/sitemap.xml", sitemap(f"{site.url}/latest/"), XML)
    site.redirect("/", "/latest/")
    for names in ["a"], ["a", "b"]:
        site.page("/latest/", page("Welcome.", *names))
        site.page(f"/latest/{names[-1]}", page(names[-1]))
        operator.add(site.url)
        assert list(operator.stored().values())[-1] == names[-1]


def test_a_sync_of_unchanged_pages_embeds_and_rewrites_nothing(guild, operator, orchard):
    def versions():
        found = guild.bot.store.find("**").items()
        return {path: stat.version for path, stat in found if path != ".state/sources.json"}

    with Embeddings() as model:
        operator.env = operator.env | model.env
        operator.add(orchard.docs)
        assert any("quince" in each for each in model.texts)
        operator.run("sync")
        before, model.texts, orchard.calls = versions(), [], []
        assert "Pages: 5 unchanged." in operator.run("sync")
        assert [call.status for call in orchard.calls_to(r"docs/(\w+\.html)?$")] == [304] * 5
        assert versions() == before and model.texts == []

        # A new build changes every page's markup, and none of the text.
        orchard.page("/docs/sloe.html", page("Prune the sloe in March.") + "<footer>Built today</footer>")
        assert "Pages: 5 unchanged." in operator.run("sync") and model.texts == []


def test_the_scheduled_run_keeps_a_site_in_step_daily_in_steps(guild, operator, orchard, clock, monkeypatch):
    operator.add(orchard.docs)
    orchard.page("/docs/quince.html", page("Prune the quince in June.", "fig.html"))
    orchard.page("/docs/fig.html", page("Wrap the fig."))
    orchard.remove("/docs/sloe.html")
    orchard.calls.clear()
    guild.bot.run_schedule()
    assert orchard.calls == []

    monkeypatch.setattr("scrubjay.memory.knowledge.sync.STEP_BYTES", 1)
    monkeypatch.setattr("scrubjay.app.jobs.sync.PAUSE_SECONDS", 0)
    clock.advance(DAY + 1)
    guild.bot.run_schedule()
    assert len(orchard.calls_to("robots.txt")) > 1 and len(orchard.calls_to("quince")) == 1
    prompt = guild.prompt("When do I prune the quince, the fig or the sloe?")
    assert "in June" in prompt and "Wrap the fig." in operator.stored().values()
    assert guild.bot.files_holding("quince in March") == guild.bot.files_holding("sloe in March") == []


@pytest.mark.parametrize(
    ("match", "reply", "reason"),
    [
        ("", {"status": None}, "broke off"),
        ("robots.txt", {"status": 503}, "HTTP 503"),
        ("robots.txt", {"status": 200, "body": "User-agent: *\nDisallow: /"}, "keeps Scrubjay out"),
        ("quince", {"status": 500}, "quince.html: The site did not give"),
        ("quince", {"status": 403}, "keeps bots out"),
        ("quince", {"status": 200, "body": "", "headers": HTML}, "no text"),
        ("sitemap", {"status": 200, "body": "<urlset><url><loc>http"}, "cut off"),
        (
            "html",
            {"status": 200, "body": "<h1>Back soon</h1>", "headers": HTML},
            "Most of its pages are gone",
        ),
        ("", {"status": 200, "body": page("Back soon."), "headers": HTML}, "Most of its pages are gone"),
        ("html", {"status": 404}, "Most of its pages are gone"),
        ("html", {"status": 302, "headers": {"Location": "/login"}}, "Most of its pages are gone"),
    ],
)
def test_a_site_that_is_down_or_half_answers_removes_nothing(guild, operator, orchard, match, reply, reason):
    operator.add(orchard.docs)
    before = operator.stored()
    orchard.remove("/docs/sloe.html")
    orchard.fail(match, times=None, **reply)

    assert reason in operator.run("sync", exits=1) and reason in operator.run("list")
    assert operator.stored() == before
    check, health = guild.bot.run_schedule().json()["checks"]["knowledge"], guild.bot.health()
    assert not check["ok"] and orchard.docs in check["detail"]
    assert health.ok and "last sync failed: 1" in health.text and orchard.host not in health.text

    orchard.heal()
    assert "1 dropped" in operator.run("sync") and "Failed" not in operator.run("list")


def test_a_notice_replaces_no_page_however_long_it_stands(operator, orchard, monkeypatch):
    monkeypatch.setattr("scrubjay.memory.knowledge.site.MAX_MISSES", 0)
    operator.add(orchard.docs)
    before = operator.stored()
    orchard.fail("sitemap", 503, times=1)
    orchard.fail("", 200, page("Back soon."), headers=HTML, times=None)
    for _ in range(2):
        operator.run("sync", exits=1)
        assert operator.stored() == before


def test_a_page_of_links_alone_is_still_followed_after_many_syncs(operator, site, monkeypatch):
    monkeypatch.setattr("scrubjay.memory.knowledge.site.MAX_MISSES", 1)
    site.page("/docs/", page("Welcome.", "trees"))
    site.page("/docs/trees", "<main><h1>Trees</h1></main>")
    operator.add(site.docs)
    operator.run("sync")
    site.page("/docs/trees", '<nav><a href="fig">Fig</a></nav><main><h1>Trees</h1></main>')
    site.page("/docs/fig", page("Wrap the fig."))
    assert "1 added" in operator.run("sync")


def test_what_is_removed_stays_out_until_it_is_added_again(guild, operator, orchard):
    operator.add(orchard.docs)
    operator.run("remove", f"{orchard.docs}sloe.html")
    assert "Pages: 4 unchanged." in operator.run("sync")
    assert "1 added" in operator.add(orchard.docs)
    assert "2 dropped" in operator.add(orchard.docs, "--exclude", "/docs/s*", "--exclude", "quince.*")
    assert "Pages: 3 unchanged." in operator.add(orchard.docs)
    operator.run("remove", orchard.docs)
    assert "nothing to read" in operator.run("sync") and guild.bot.files_holding(orchard.docs) == []


def test_a_page_with_a_secret_is_left_out(guild, operator, orchard):
    orchard.page("/docs/sloe.html", page(guild.bot.env["SCRUBJAY_KEY"]))
    assert "4 added, 1 left out" in operator.add(orchard.docs)
    assert guild.bot.files_holding(guild.bot.env["SCRUBJAY_KEY"]) == []


def test_the_limits_of_depth_and_pages_are_told(operator, site, monkeypatch):
    site.page("/docs/", page("Start", "1"))
    for number in range(1, 13):
        site.page(f"/docs/{number}", page(number, number + 1))
    output = operator.add(site.docs)
    assert "past 10 links deep" in output and "11 added" in output
    operator.run("remove", site.docs)
    monkeypatch.setattr("scrubjay.memory.knowledge.site.MAX_PAGES", 3)
    output = operator.add(site.docs)
    assert "past 3 addresses" in output and "3 added" in output


@pytest.mark.parametrize(
    ("robots", "pause"), [("", 1 / REQUESTS_A_SECOND), ("User-agent: *\nCrawl-delay: 7", 7)]
)
def test_requests_keep_their_distance_and_wait_when_told_to(clock, robots, pause):
    with Site() as site:
        site.clock, visitor = clock, Visitor([site.host], clock)
        site.page("/robots.txt", robots, TEXT)
        site.fail("/b", 429, headers={"Retry-After": "20"})
        start = clock.monotonic()
        assert visitor.may_fetch(site.url) and visitor.page(site.page("/a", "a")).status == 200
        assert clock.monotonic() - start >= pause
        assert visitor.page(site.page("/b", "b")).status == 200
    assert site.violations == []


@pytest.mark.parametrize("path", ["/docs/", "/manual.git"])
def test_a_private_address_needs_fetch_hosts(guild, operator, orchard, path):
    guild.configure()
    assert "fetchHosts" in operator.add(orchard.url + path, exits=1)
    assert orchard.calls == [] and guild.bot.files_holding(orchard.host) == []


def test_no_redirect_or_sitemap_leads_to_a_host_that_is_not_listed(operator, orchard):
    with Site() as other:
        orchard.page("/robots.txt", f"Sitemap: {other.url}/sitemap.xml", TEXT)
        orchard.redirect("/docs/sloe.html", f"{other.url}/docs/sloe.html")
        orchard.redirect("/manual.git/info/refs", f"{other.url}/manual.git/info/refs")
        assert "fetchHosts" in operator.add(orchard.docs, exits=1)
        assert "fetchHosts" in operator.add(f"{orchard.url}/manual.git", exits=1)
        assert other.calls == []


@pytest.mark.parametrize(
    ("address", "reason"),
    [
        ("git@localhost:a/b.git", "over https"),
        ("http://ada:hunter2@localhost/docs", "no space or password"),
        ("ftp://localhost/docs", "https://"),
    ],
)
def test_an_address_that_cannot_be_read_is_refused(operator, address, reason):
    output = operator.add(address, exits=1)
    assert reason in output and "hunter2" not in output


@pytest.mark.parametrize("served_as", ["git", "git that filters", "plain files", "a path"])
def test_a_repository_is_kept_in_step_with_no_git_program(guild, operator, tmp_path, monkeypatch, served_as):
    (tmp_path / "outside.md").write_text("Private.")
    with GitHost(tmp_path / "host", is_plain=served_as == "plain files") as host:
        host.git("config", "uploadpack.allowFilter", str(served_as == "git that filters"))
        guild.configure(fetchHosts=[host.host])
        operator.env = operator.env | {"PATH": ""}
        files = {f"docs/{each}.md": f"# Care\nPrune the {each}." for each in FRUITS}
        files |= {"docs/link.md": tmp_path / "outside.md", "README.md": "Outside."}
        host.commit(files | {"docs/copy/.state/format": "3", "docs/copy/memory.md": "Private."})
        address = host.repository.as_uri() if served_as == "a path" else host.address
        monkeypatch.setattr("scrubjay.memory.knowledge.sync.STEP_BYTES", 400)

        assert "Files: 3 added." in operator.add(
            f"{address}#main:docs", "--exclude", "damson.md", "--base-url", host.url
        )
        assert "Files: 3 unchanged." in operator.run("sync")
        host.commit({"docs/quince.md": "# Care\nWater it.", "docs/sloe.md": None})
        assert "Files: 1 unchanged, 1 updated, 1 dropped." in operator.run("sync")
        expected = {"/medlar.md#care": "Prune the medlar.", "/quince.md#care": "Water it."}
        assert operator.stored(host.url) == expected

        host.repository.rename(tmp_path / "moved")
        assert "nothing of it was removed" in operator.run("sync", exits=1)
        assert operator.stored(host.url) == expected


def test_a_repository_gives_its_default_branch_or_a_tag(guild, operator, tmp_path):
    with GitHost(tmp_path / "host") as host:
        guild.configure(fetchHosts=[host.host])
        host.commit({"a.md": "Old."})
        host.git("tag", "-am", "First", "v1")
        host.commit({"a.md": "New."})
        for choice, text in ("", "New."), ("#v1", "Old."):
            operator.add(host.address + choice)
            assert operator.stored() == {"a.md": text}
            operator.run("remove", host.address + choice)
        for choice in "", "#v1":
            operator.add(host.address + choice)
        operator.run("remove", host.address)
        assert operator.stored() == {"a.md": "Old."}
        operator.run("remove", host.address)
        assert operator.stored() == {}
        assert "no such branch" in operator.add(f"{host.address}#v2", exits=1)


def test_only_the_documents_of_a_large_repository_are_downloaded(guild, operator, tmp_path, monkeypatch):
    monkeypatch.setattr("scrubjay.documents.pages.git.MAX_DOWNLOAD_BYTES", 20_000)
    with GitHost(tmp_path / "host") as host:
        guild.configure(fetchHosts=[host.host])
        host.commit({"a.md": "Quince.", "large.bin": os.urandom(50_000).hex()})
        assert "a download of over" in operator.add(host.address, exits=1)
        host.git("config", "uploadpack.allowFilter", "true")
        assert "1 added" in operator.add(host.address)


@pytest.mark.parametrize("kept_as", ["git", "plain files", "a plain pack"])
def test_a_file_that_unpacks_to_too_much_is_not_unpacked(guild, operator, tmp_path, monkeypatch, kept_as):
    monkeypatch.setattr("scrubjay.documents.pages.git.MAX_DOWNLOAD_BYTES", 20_000)
    with GitHost(tmp_path / "host", is_plain="plain" in kept_as) as host:
        guild.configure(fetchHosts=[host.host])
        host.commit({"a.md": "Quince.", "log.txt": "a" * 30_000})
        if kept_as == "a plain pack":
            host.git("repack", "-qad")
        assert "a file of over" in operator.add(host.address, exits=1)


def test_a_small_difference_that_makes_a_huge_file_is_not_applied(guild, operator, tmp_path):
    with GitHost(tmp_path / "host", is_plain=True) as host:
        guild.configure(fetchHosts=[host.host])
        host.commit({"a.md": "Quince."})
        host.git("repack", "-qad")
        # A pack of one entry: six bytes of difference, which make 2 ** 28 bytes of a file of one byte.
        entry = b"\x76" + bytes(20) + zlib.compress(b"\x01\x80\x80\x80\x80\x01")
        host.fail(r"\.pack$", 200, b"PACK\0\0\0\2\0\0\0\1" + entry + bytes(20))
        assert "a file of over 50 MiB" in operator.add(host.address, exits=1)


def test_a_repository_of_too_many_files_is_refused(operator, tmp_path, monkeypatch):
    monkeypatch.setattr("scrubjay.documents.pages.git.MAX_PATHS", 3)
    with GitHost(tmp_path / "host") as host:
        host.commit({f"{each}.md": each for each in FRUITS})
        assert "over 3 files" in operator.add(host.repository.as_uri(), exits=1)


@pytest.fixture
def docs(tmp_path):
    (tmp_path / "docs/guide").mkdir(parents=True)
    for each in FRUITS:
        (tmp_path / f"docs/guide/{each}.md").write_text(f"Prune the {each}.")
    return tmp_path / "docs"


def test_a_part_of_a_folder_that_is_added_again_keeps_its_links(operator, docs):
    operator.add(docs, "--base-url", "https://example.com/docs", "--drop-extension")
    before = operator.stored()
    assert operator.add(docs / "guide/sloe.md") == "Files: 1 unchanged.\n"
    (docs / "guide/sloe.md").write_text("Water it.")
    assert operator.add(docs / "guide/sloe.md") == "Files: 1 updated.\n"
    assert operator.add(docs / "guide") == "Files: 4 unchanged.\n"
    assert operator.stored() == before | {"https://example.com/docs/guide/sloe": "Water it."}


def test_a_sync_keeps_the_documents_of_a_folder_that_is_empty_now(operator, docs):
    operator.add(docs)
    (docs / "guide").rename(docs.with_name("unmounted"))
    assert "no documents" in operator.run("sync", exits=1) and len(operator.stored()) == 4


def test_a_sync_does_not_bring_back_a_file_whose_published_page_took_its_place(operator, docs, site):
    operator.add(docs, "--base-url", site.docs, "--drop-extension")
    operator.add(site.page("/docs/guide/sloe", page("As published.")))
    before = operator.stored()
    operator.run("sync")
    assert operator.stored() == before and "Prune the sloe." not in before.values()


@pytest.mark.parametrize("as_repository", [False, True])
def test_the_source_of_an_mkdocs_site_gets_its_addresses_and_anchors(operator, tmp_path, as_repository):
    text = "# Café & bar\nA\n## Set-up -- now\nB\n## Set-up now\nC\n## Мир\nD\n## Own { #mine .wide }\nE"
    with GitHost(tmp_path / "host") as host:
        host.commit({"mkdocs.yml": "site_name: Jay", "docs/a.md": text})
        address = f"{host.repository.as_uri()}#:docs" if as_repository else tmp_path / "host/tree/docs"
        operator.add(address, "--base-url", "https://x.org")
        assert next(iter(operator.stored())) == "https://x.org/a.md#caf%C3%A9--bar"
        operator.add(address, "--drop-extension")
    anchors = ["cafe-bar", "set-up-now", "set-up-now_1", "_1", "mine"]
    assert list(operator.stored("https://x.org/a/#")) == anchors


def test_a_sync_reads_a_folder_that_an_older_release_added(guild, operator, docs):
    line = {
        "title": "",
        "anchor": "",
        "text": "Old.",
        "link": "https://example.com/guide/sloe",
        "digest": "0.2",
    }
    line |= {"file": f"{docs}/guide/sloe.md", "source": str(docs)}
    line |= {"base_url": "https://example.com", "drops_extension": True}
    guild.bot.store.write(f".state/knowledge/{guild.id}.jsonl", json.dumps(line).encode())
    assert "3 added, 1 updated" in operator.run("sync")
    assert set(operator.stored("https://example.com/guide/")) == set(FRUITS)
    docs.rename(docs.with_name("elsewhere"))
    assert "not on this machine" in operator.run("sync") and len(operator.stored()) == 4


def test_a_change_in_a_bucket_keeps_the_other_documents(operator, docs, quick_bucket):
    operator.env = operator.env | quick_bucket.env
    operator.add(docs)
    (docs / "guide/medlar.md").write_text("Water it.")
    operator.add(docs)
    stored = BucketStore(operator.env["SCRUBJAY_WORKSPACE"]).read(
        f".state/knowledge/{operator.guild.id}.jsonl"
    )
    texts = [json.loads(line)["text"] for line in stored.data.splitlines()]
    assert texts == ["Prune the damson.", "Prune the quince.", "Prune the sloe.", "Water it."]


@pytest.mark.parametrize(
    ("path", "is_sphinx", "suffix", "link"),
    [
        ("guide/setup.rst", False, None, "guide/setup.html"),
        ("guide/index.rst", False, None, "guide/index.html"),
        ("README.rst", False, None, "README.html"),
        ("guide/setup.md", True, None, "guide/setup.html"),
        ("guide/setup.md", False, None, "guide/setup"),
        ("guide/README.md", False, None, "guide"),
        ("guide/v1.2.rst", False, "/", "guide/v1.2/"),
        ("guide/index.rst", False, "/", "guide/"),
        ("guide/README.md", False, ".html", "guide/index.html"),
        ("guide/a.pdf", True, ".html", "guide/a.pdf"),
    ],
)
def test_a_dropped_extension_gives_the_sites_own_address(path, is_sphinx, suffix, link):
    source = Source(
        server="", address="/docs", base_url="https://x.org", drops_extension=True, page_suffix=suffix
    )
    assert source.link(path, "sphinx" * is_sphinx) == f"https://x.org/{link}"


@pytest.mark.parametrize(
    ("pattern", "left_out", "kept"),
    [
        ("drafts", "a/drafts/b.md", "a/drafts.md"),
        ("drafts/", "a/drafts/b.md", "my-drafts/b.md"),
        ("/drafts", "drafts/b.md", "a/drafts/b.md"),
        ("drafts/*", "drafts/", "a/drafts/b.md"),
        ("**/old/**", "old/a/b.md", "older/b.md"),
        ("*.pdf", "a/b.pdf", "a/b.md"),
        ("", "_build/html/a.html", "api/print.html"),
    ],
)
def test_what_a_pattern_leaves_out(pattern, left_out, kept):
    source = Source(server="", address="/docs", exclude=(pattern,))
    assert source.leaves_out(left_out) and not source.leaves_out(kept)


PROSE = "The quince is a hard yellow fruit that turns red when it is cooked for a long time. " * 8


@pytest.mark.parametrize(
    ("body", "markdown"),
    [
        (
            '<div role="main"><div class="section" id="a"><h1>A<a class="headerlink">¶</a></h1>'
            '<p>See <a href="b.html">B</a>, <a href="https://x.org">C</a>.</p></div></div><p>Menu</p>',
            "# A {#a}\n\nSee B, [C](https://x.org).",
        ),
        (
            "<main><p>Menu</p><article><p>The long text.</p><button>Copy</button></article></main>",
            "The long text.",
        ),
        ("<main><p>The long text.</p><article>A card</article></main>", "The long text.\n\nA card"),
        (
            '<main><h2 id="api">API</h2><dl><dt class="sig" id="jay.up"><span class="descname">up</span>(n)'
            "</dt><dd><p>Starts.</p></dd></dl><p>After.</p></main>",
            "## API {#api}\n\n##### `up` {#jay.up}\n\n`up(n)`\n\nStarts.\n\n## API {#api}\n\nAfter.",
        ),
        (
            "<main><h2><button>Why?</button></h2><p class='admonition-title'>Warning</p><p>Hot.</p>"
            "<pre>```\n# Code\n```</pre><div class='toctree-wrapper'>Menu</div></main>",
            "## Why?\n\nWarning: Hot.\n\n````\n```\n# Code\n```\n````",
        ),
        ("<header><h1>A</h1>Menu</header><p>Short.</p><footer>Menu</footer>", "# A\n\nShort."),
        (
            f'<div class="sidebar"><a href="/">Menu</a></div><div><h2 id="b_c">B</h2><p>{PROSE}</p></div>',
            f"## B {{#b_c}}\n\n{PROSE.strip()}",
        ),
        ('<script src="searchindex.js"></script><main>Search</main>', ""),
    ],
)
def test_a_published_page_gives_its_main_text(body, markdown):
    assert published.read(body.encode(), PUBLISHED, "").markdown == markdown


def test_dm_server_gives_its_members_its_documents_and_persona(guild, operator, docs, discord):
    def given(user):
        seen = everything(guild.request("How do I prune a sloe?", discord.dm(user), user))
        return "Prune the sloe." in seen, "a gardener" in seen

    operator.add(docs)
    guild.log(guild.general, "Bob prunes his sloe with a walnut.")
    stranger, banned, unknown, early = (guild.chat.user() for _ in range(4))
    discord.absent.add((guild.id, stranger))
    discord.fail(f"members/{unknown}", 403, {"code": 50001, "message": "Missing Access"}, times=None)
    discord.fail(f"members/{early}", 200, {"roles": [], "pending": True}, times=None)
    settings = {"servers": {guild.id: {"persona": "I am a gardener."}}, "dmServer": guild.id}
    guild.configure(**settings)
    assert given(guild.ada) == (True, True) and "walnut" not in everything(guild.model.requests()[-1])
    assert (
        guild.use("search_knowledge", discord.dm(guild.ada), query="medlar")[0]["link"] == "guide/medlar.md"
    )
    assert given(stranger) == given(unknown) == given(early) == (False, False)
    guild.configure(**settings, deny={"servers": [guild.id]})
    assert given(banned) == (False, False)


def test_the_terminal_answers_from_documents(guild, operator, docs, scrubjay):
    def is_given(*words):
        scrubjay("chat", *words, "How do I prune a sloe?", env=operator.env)
        return "Prune the sloe." in everything(guild.model.requests()[-1])

    operator.add(docs)
    assert not is_given() and is_given("--server", guild.id)
    operator.run("add", docs, "--server", "sandbox")
    assert is_given()
