"""From starting a process to its acknowledgement of one signed request."""

import compileall
import http.client
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path

from benchmarks.rig import mebibytes, rig
from benchmarks.rounds import interleaved, report, report_limit
from tests.bot import ROOT, bot_process
from tests.processes import listening, wait_until
from tests.standins.cloud_tasks import CloudTasks

PEERS = Path(__file__).parent / "peers"
ROUNDS = 15


def cold_ack(bench, chat, target, source, env):
    body, headers = chat.service.sign(chat.question(chat.channel(), chat.user(), "hello").payloads[0])
    env = bench.env | {"SCRUBJAY_WORKSPACE": tempfile.mkdtemp(dir=bench.folder)} | env
    start = time.monotonic()
    with bot_process(env, bench.folder, target, source, wait=False) as bot:
        wait_until(lambda: listening(bot.port), process=bot.process, every=0.002)
        connection = http.client.HTTPConnection("127.0.0.1", bot.port)
        connection.request("POST", "/", body, headers)
        response = connection.getresponse()
        answer = response.read()
        seconds, memory = time.monotonic() - start, mebibytes(bot.process)
        connection.close()
        assert response.status == 200, answer
        assert chat.name == "slack" or b'"type":5' in answer.replace(b" ", b""), answer
    return seconds, memory


def main():
    # Google's build compiles the source too.
    for folder in ("lib", "functions"):
        compileall.compile_dir(ROOT / folder, quiet=1)
    with rig() as bench:
        tasks = bench.enter(CloudTasks(["http://127.0.0.1/worker"]))
        tasks.hold()
        certificate = tasks.use_tls(bench.folder)
        # A folder of certificates under their hashes, as Debian and Ubuntu keep them.
        digest = subprocess.check_output(
            ["openssl", "x509", "-noout", "-hash", "-in", certificate], text=True
        )
        certificate.with_name(f"{digest.strip()}.0").symlink_to(certificate)
        cloud = tasks.env | {"SSL_CERT_DIR": str(certificate.parent)}
        ours, run = ROOT / "main.py", partial(partial, cold_ack, bench)
        results = interleaved(
            ROUNDS,
            {
                "empty": run(bench.discord, "app", PEERS / "empty.py", {}),
                "Discord, embedded queue": run(bench.discord, "discord_interactions", ours, {}),
                "Discord, Cloud Tasks": run(bench.discord, "discord_interactions", ours, cloud),
                "Slack, Cloud Tasks": run(bench.slack, "slack_events", ours, cloud),
                "flask-discord-interactions": run(
                    bench.discord, "app", PEERS / "discord_interactions.py", {}
                ),
                "slack-bolt": run(bench.slack, "app", PEERS / "bolt.py", {}),
            },
        )
        assert len(tasks.tasks) == 2 * (ROUNDS + 1)
    floor = [seconds for seconds, _ in results.pop("empty")]
    for name, rounds in results.items():
        targets = (1.2, 1.1) if "Tasks" in name else (1.2,) if "queue" in name else ()
        report(f"Cold ack: {name}", [seconds for seconds, _ in rounds], floor, targets)
    most = max(memory for name in results if ", " in name for _, memory in results[name])
    report_limit("Webhook process at its first ack", most, "MiB", 60)


if __name__ == "__main__":
    main()
