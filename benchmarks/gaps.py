"""How long the report of gaps takes, and with HELP_CHAT_JSON how well it groups real questions."""

import json
import os
import tempfile
import time
from collections import defaultdict
from datetime import timedelta
from itertools import combinations
from pathlib import Path

from benchmarks.communities import REWORDINGS, VARIABLES, path_of
from benchmarks.generated import Chatter, write_documents
from scrubjay.admin.console.help_desk import questions_in
from scrubjay.admin.playground.world import BO, ROOMS, SERVER
from scrubjay.app.review.gaps import find_gaps
from scrubjay.app.runtime import Runtime
from scrubjay.core.chat import Message, now
from scrubjay.core.config import read_config
from scrubjay.memory.desk.kept import Said
from scrubjay.memory.desk.questions import QUESTIONS, Cover, Day, Outcome, Question
from scrubjay.memory.desk.subjects import Subjects
from scrubjay.memory.history.history import History
from scrubjay.memory.history.log import ChannelLog
from scrubjay.memory.knowledge.sources import Source
from scrubjay.memory.knowledge.sync import Sync
from scrubjay.memory.search.embeddings import Embeddings
from scrubjay.memory.search.models import embedder_for
from scrubjay.storage.folder import FolderStore
from scrubjay.storage.store import ABSENT

COUNTS, MEGABYTES = (1000, 10_000), 2


def write_questions(store, chatter, count):
    """Store unanswered questions, ten minutes apart, from a time when the server had no documents."""
    channel, days, messages = ROOMS[0].channel, defaultdict(Day), []
    for number in range(count):
        date = now() - timedelta(minutes=10 * (count - number))
        messages.append(message := Message(ts=str(number), date=date, author=BO, text=f"{chatter.text(12)}?"))
        said, cover = Said.of(message, channel.folder), Cover(version=ABSENT, share=0)
        question = Question(
            channel=channel, said=said, is_public=True, result=Outcome.UNKNOWN, documents=cover
        )
        days[f"{date:%Y%m%d}"].questions[str(said.ref)] = question
    for name, day in days.items():
        store.write(QUESTIONS.path(f"{SERVER}/{name}"), day.model_dump_json().encode())
    with ChannelLog(store, channel.folder) as log:
        log.record(messages, History(store).rule)


def timed(services):
    start = time.process_time()
    groups = find_gaps(questions_in(services, SERVER, None)).groups
    return f"{time.process_time() - start:.1f} s for {len(groups):,} groups"


def print_times(count):
    with tempfile.TemporaryDirectory() as folder:
        services, chatter = Runtime(read_config({"SCRUBJAY_WORKSPACE": f"{folder}/ws"})).services, Chatter()
        write_questions(services.store, chatter, count)
        alone = timed(services)
        write_documents(docs := Path(folder, "docs"), chatter, MEGABYTES)
        (sync := Sync(services, SERVER)).read(Source(server=SERVER, address=str(docs)))
        sync.library.prepare(0)
        print(
            f"{count:,} open questions: {alone}. After {MEGABYTES} MB of new pages: {timed(services)}",
            flush=True,
        )


def print_grouping():
    """Each question is there twice, once in other words. Any other two that share a group count as wrong."""
    talks = json.loads(path_of("help-chat").read_bytes())["conversations"]
    asked = [each for talk in talks for each in talk["questions"]]
    texts = [each["question"] for each in asked] + [REWORDINGS[each["asked_in"]] for each in asked]
    with tempfile.TemporaryDirectory() as folder:
        model = Embeddings(FolderStore(folder), embedder_for("", "local", ""))
        for name, embeddings in ("By words", None), ("With meaning", model):
            groups = Subjects(texts, texts, embeddings).groups(range(len(texts)))
            pairs = [
                second - first == len(asked) for each in groups for first, second in combinations(each, 2)
            ]
            print(
                f"{name}: {sum(pairs)} of {len(asked)} with their rewording, {pairs.count(False)} other pairs"
            )


if __name__ == "__main__":
    for each in COUNTS:
        print_times(each)
    if os.environ.get(VARIABLES["help-chat"]):
        print_grouping()
