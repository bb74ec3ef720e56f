"""Run as a script, with our process id, a number of bytes and a stdio server's command.

It ends the server, and all that the server started, when that many bytes are written or our process is gone.
The SDK does so only if we live to close it.
"""

import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress


def main(parent: int, room: int, command: list[str]) -> None:
    if os.getpgrp() != os.getpid():
        os.setpgid(0, 0)
    ending = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: None)
    try:
        server = subprocess.Popen(command, stdout=subprocess.PIPE, bufsize=0)
    except OSError as error:
        sys.exit(f"Its command cannot be run: {error.strerror}.")

    def relay(room: int) -> None:
        with suppress(OSError):
            while server.stdout and (data := server.stdout.read(65536)):
                if (room := room - len(data)) < 0:
                    print("\nIts reply is too large.", file=sys.stderr, flush=True)
                    break
                sys.stdout.buffer.write(data)
                sys.stdout.buffer.flush()
        ending.set()

    threading.Thread(target=relay, args=[room], daemon=True).start()
    while os.getppid() == parent and not ending.wait(0.2):
        pass
    os.killpg(0, signal.SIGTERM)
    deadline = time.monotonic() + 1
    while server.poll() is None and time.monotonic() < deadline:
        time.sleep(0.01)
    os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3:])
