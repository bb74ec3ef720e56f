"""The cost of adding documents and of keeping them in step. The parts are `site`, `20` and `200` (MB).

The last takes minutes, and runs only if it is named.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks.generated import Chatter, write_documents
from benchmarks.rounds import report_limit
from scrubjay.storage.folder import FolderStore
from tests.standins.embeddings import Embeddings
from tests.standins.site import Site

PAGES = 3000


def knowledge(folder, *words, env=()):
    """Run the command, and print its time and the most memory that it and its reader held together."""
    env = {"PATH": os.environ["PATH"], "SCRUBJAY_WORKSPACE": str(folder / "workspace")} | dict(env)
    command = [sys.executable, "-m", "scrubjay", "knowledge", *words, "--server", "sandbox"]
    start, peak, cpu = time.monotonic(), 0, os.times()
    process = psutil.Popen(command, env=env, cwd=folder, stdout=subprocess.PIPE, text=True)
    while process.poll() is None:
        with suppress(psutil.Error):
            peak = max(peak, sum(each.memory_info().rss for each in (process, *process.children())))
        time.sleep(0.1)
    seconds, cpu = time.monotonic() - start, sum(os.times()[2:4]) - sum(cpu[2:4])
    said = process.stdout.read().strip().rpartition("\n")[2]
    assert process.returncode == 0, said
    print(f"  {words[0]}: {seconds:.1f} s, {cpu:.1f} s of CPU. {said}")
    report_limit("    Its peak", peak / 2**20, "MiB", 512)


def site(folder):
    chatter, store = Chatter(), FolderStore(folder / "workspace")
    with Site() as served, Embeddings() as model:
        served.has_etags = True
        entries = ""
        for number in range(PAGES):
            sections = (f"<h2 id='s{n}'>{chatter.text(3)}</h2><p>{chatter.text(60)}</p>" for n in range(3))
            address = served.page(f"/{number}", f"<main><h1>Page {number}</h1>{''.join(sections)}</main>")
            entries += f"<url><loc>{address}</loc></url>"
        served.page("/sitemap.xml", f"<urlset>{entries}</urlset>", {"Content-Type": "application/xml"})
        store.write("settings.json", json.dumps({"fetchHosts": [served.host]}).encode())
        print(f"A site of {PAGES:,} pages")
        for words in ["add", served.url], ["sync"]:
            before, served.calls, model.calls = store.find("**"), [], []
            knowledge(folder, *words, env=model.env)
            written = [path for path, stat in store.find("**").items() if before.get(path) != stat]
            print(f"    Requests by status: {dict(Counter(call.status for call in served.calls))}")
            print(f"    Calls to the embeddings model: {len(model.calls)}")
            print(f"    Files written: {dict(Counter(path.split('/')[1] for path in written))}")


def files(folder, megabytes):
    write_documents(folder / "docs", Chatter(), megabytes)
    print(f"A folder of {megabytes} MB, by words alone")
    knowledge(folder, "add", "docs", "--base-url", "https://example.com")
    stored = (folder / "workspace/.state/knowledge/sandbox.jsonl").stat().st_size
    print(f"    Its passages take {stored / 2**20:.0f} MiB")
    knowledge(folder, "sync")


if __name__ == "__main__":
    for part in sys.argv[1:] or ["site", "20"]:
        with tempfile.TemporaryDirectory() as temporary:
            site(Path(temporary)) if part == "site" else files(Path(temporary), int(part))
