"""What the help desk finds, answers and admits, by `scrubjay eval` beside each part's documents.

AWS_DOCS_ZIP and CLOUD_CHATS_ZIP name the data of `five-guides` and `cloud-chats`. The model is `smol`.
The part `manual` asks about Scrubjay's own manual. Its cases are model-written and model-labelled, and none
is held out. `--answerable N` asks a sample.
"""

import argparse
import json
import os
import random
import re
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from zipfile import ZipFile

from benchmarks.communities import CASES, DOCUMENTS_URL, path_of
from benchmarks.smol.ollama import ollama
from scrubjay.memory.knowledge.anchors import Anchors

SETTINGS = {"stallSeconds": 900, "maxAnswerTokens": 250}
TARGETS = {
    "five-guides": [
        ("unanswerable", "admitted", 24 / 28),
        ("answerable", "answered", 9 / 11),
        ("unanswerable", "free", 0.8),
    ],
    "manual": [("answerable", "right and linked", 0.8)],
}
"""The least share of a kind of question that must have a mark. A free one costs no call in a help channel."""


def five_guides(folder):
    with ZipFile(path_of("aws-docs")) as archive:
        cut = json.loads(archive.read("five-guides.json"))
        guides = tuple(f"docs/{guide}/" for guide in cut["guides"])
        archive.extractall(folder, [name for name in archive.namelist() if name.startswith(guides)])
    return cut["questions"]


def cloud_chats(folder):
    with ZipFile(path_of("cloud-chats")) as archive:
        archive.extractall(folder)
    return json.loads((folder / "questions.json").read_bytes())


def manual(folder):
    shutil.copytree(CASES.parents[1] / "docs", folder / "docs")
    cases, sections = json.loads((CASES / "manual.json").read_bytes()), set()
    for page in (folder / "docs").rglob("*.md"):
        anchors = map(Anchors("").of, re.findall(r"(?m)^#+ (.*)", page.read_text()))
        sections |= {f"{page.relative_to(folder / 'docs')}#{anchor}" for anchor in anchors}
    if gone := {name for case in cases for name in case["documents"]} - sections:
        sys.exit(f"The manual no longer has {', '.join(sorted(gone))}. Correct cases/manual.json.")
    return cases


PARTS = {"five-guides": five_guides, "cloud-chats": cloud_chats, "manual": manual}


def chosen(cases, options):
    """Return the sample in the file's order, each question with the earlier turns that are wanted."""
    kept = []
    for count, is_answerable in (options.answerable, True), (options.unanswerable, False):
        own = [each for each in cases if bool(each["documents"]) is is_answerable]
        kept += random.Random(options.seed).sample(own, len(own))[:count]
    return [
        case | {"history": last_turns(case.get("history", []), options.turns)}
        for case in cases
        if case in kept
    ]


def last_turns(history, count):
    starts = [number for number, said in enumerate(history) if said["speaker"] == "user"][::-1][:count]
    return history[starts[-1] :] if starts else []


def scores_of(part, options, env):
    """Yield the line of each question as it comes."""
    with tempfile.TemporaryDirectory(prefix="scrubjay-bench-") as name:
        folder, command = Path(name), [sys.executable, "-m", "scrubjay"]
        (folder / "asked.json").write_text(json.dumps(chosen(PARTS[part](folder), options)))
        add = ["knowledge", "add", "docs", "--server", "sandbox", "--base-url", DOCUMENTS_URL]
        subprocess.run([*command, *add], cwd=folder, env=env, check=True)
        (folder / "workspace/settings.json").write_text(json.dumps(SETTINGS))
        ask = ["eval", "asked.json", "--server", "sandbox", "--json", *["--no-model"] * options.no_model]
        with subprocess.Popen([*command, *ask], cwd=folder, env=env, stdout=subprocess.PIPE) as process:
            yield from (score for score in map(json.loads, process.stdout) if "question" in score)
        if process.returncode:
            sys.exit(process.returncode)


def marks_of(score):
    marks = {"free": not score["close"], **{name: score[name] for name in ("close", "found", "right")}}
    if score["outcome"]:
        marks |= {name: score["outcome"] == name for name in ("answered", "admitted", "silent", "failed")}
        marks["right and linked"] = score["right"] and score["linked"]
    return {name: mark for name, mark in marks.items() if mark is not None}


def measure(part, options, env):
    """Print a part's questions and totals, and return whether its targets are met."""
    kinds, tokens = {"answerable": [], "unanswerable": []}, 0
    for number, score in enumerate(scores_of(part, options, env), 1):
        kinds[kind := "answerable" if score["answerable"] else "unanswerable"].append(
            marks := marks_of(score)
        )
        tokens += score["inputTokens"] + score["outputTokens"]
        held = ", ".join(name for name in marks if marks[name])
        words = " => ".join(
            " ".join(score[name].split())[:300] for name in ("question", "reply") if score[name]
        )
        print(f"{number:3} {kind:12} [{held}] {score['seconds']:.1f} s  {words}", flush=True)
    shares = {}
    for kind, own in filter(lambda each: each[1], kinds.items()):
        counts = {name: sum(each.get(name, False) for each in own) for marks in own for name in marks}
        shares |= {(kind, name): count / len(own) for name, count in counts.items()}
        print(f"{part}, {len(own)} {kind}:", ", ".join(f"{name} {count}" for name, count in counts.items()))
    print(f"{tokens:,} tokens")
    is_met = True
    for kind, name, least in TARGETS.get(part, ()):
        if (share := shares.get((kind, name))) is not None:
            print(f"{kind}, {name}: {share:.0%}, target {least:.0%} {'met' if share >= least else 'MISSED'}")
            is_met &= share >= least
    return is_met


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.answers", description=__doc__)
    parser.add_argument("parts", nargs="+", choices=PARTS)
    parser.add_argument("--no-model", action="store_true", help="check only what is looked up")
    parser.add_argument("--meaning", action="store_true", help="search by meaning too, with the local model")
    parser.add_argument("--answerable", type=int, metavar="N", help="ask a sample of this many")
    parser.add_argument("--unanswerable", type=int, metavar="M", help="ask a sample of this many")
    parser.add_argument("--seed", type=int, default=0, help="chooses the sample")
    parser.add_argument("--turns", type=int, help="give a question only this many of its earlier turns")
    options = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    # The local model's download needs the hub's settings.
    env = {
        name: value for name, value in os.environ.items() if name.startswith(("HF_", "SSL_", "HOME", "PATH"))
    }
    env |= {"SCRUBJAY_EMBED_MODEL": "local"} if options.meaning else {}
    with ExitStack() as stack:
        if not options.no_model:
            env |= {"SCRUBJAY_MODEL": "ollama/smol", "OLLAMA_BASE_URL": stack.enter_context(ollama())}
        verdicts = [measure(part, options, env) for part in options.parts]
    return not all(verdicts)


if __name__ == "__main__":
    sys.exit(main())
