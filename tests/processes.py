"""Start, await and stop the processes that tests need."""

import os
import signal
import socket
import subprocess
import time
from contextlib import contextmanager, suppress


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def stop_serving(server):
    """`shutdown` alone waits for the server's next poll. On Linux, a socket that is shut ends the poll."""
    with suppress(OSError):
        server.socket.shutdown(socket.SHUT_RDWR)
    server.shutdown()
    server.server_close()


def wait_until(condition, seconds=60, process=None, every=0.02):
    """Return the condition's first true value. The time limit only ends a test that would hang.

    A costly condition is asked less often, so that waiting leaves the CPU to what is waited for.
    """
    deadline = time.monotonic() + seconds
    while True:
        asked = time.monotonic()
        if value := condition():
            return value
        if process and process.poll() is not None:
            raise AssertionError(f"{process.args} ended early:\n{process.log.read_text()[-4000:]}")
        if time.monotonic() > deadline:
            raise AssertionError(f"Still not true after {seconds} s")
        time.sleep(max(every, min(5 * (time.monotonic() - asked), 0.25)))


@contextmanager
def running(command, log, stop=signal.SIGTERM, **options):
    """Run a command in a process group of its own, which is gone when the block ends."""
    with log.open("ab") as output:
        process = subprocess.Popen(
            [str(word) for word in command],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
            **options,
        )
    process.log = log
    try:
        yield process
    finally:
        if process.poll() is None:
            process.send_signal(stop)
            with suppress(subprocess.TimeoutExpired):
                process.wait(10)
        kill(process)


def kill(process):
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
