"""The deployed shape: webhook and worker processes, a bucket, and a queue that delivers every job twice."""

import json
from concurrent.futures import ThreadPoolExecutor

from tests.letta_peer.agent import script
from tests.standins.cloud_tasks import CloudTasks


def test_two_workers_answer_a_mention_once_and_log_40_concurrent_messages_once_each(
    on_slack, slack, spawn, bucket, letta
):
    with CloudTasks(twice=True) as tasks:
        cloud = bucket.env | tasks.env | {"SCRUBJAY_WORKER_URL": f"{tasks.url}/worker", "THREADS": "48"}
        workers = [spawn("worker", **cloud) for _ in range(2)]
        webhook = spawn("slack_events", **cloud)
        tasks.workers = [worker.url for worker in workers]
        channel, ada = slack.channel(), slack.user()

        def deliver(envelope):
            assert slack.deliver(webhook.url, envelope).status_code == 200

        question = on_slack.question(channel, ada, "hello" + script({"say": "Hello there"}))
        for envelope in question.payloads:
            deliver(envelope)
        tasks.idle(120)
        assert question.texts == ["Hello there"]
        assert len(letta.model.requests()) == 1

        messages = [slack.say(channel, ada, f"chatter {n}") for n in range(40)]
        with ThreadPoolExecutor(40) as pool:
            list(pool.map(deliver, [envelope for message in messages for envelope in slack.events(message)]))
        tasks.idle(120)

    logged = [json.loads(line)["ts"] for line in bucket.read(f"{channel}/log.jsonl").splitlines()]
    assert sorted(logged) == sorted(slack.history[channel])
    assert len(logged) == 42
    assert bucket.paths(".state/unfolded") + bucket.paths(".state/inbox") == []
    for task in (task for task in tasks.tasks.values() if task.job["kind"] != "learn"):
        assert sorted(task.deliveries) == sorted((worker.url, 200) for worker in workers)
    assert tasks.violations == []
