"""`make bench`, or `make bench ARGS="cold_ack turns"` for some. Those on a real model run if named.

The words after a benchmark's name choose its parts, as in `make bench ARGS="retrieval words"`.
"""

import os
import platform
import subprocess
import sys

BENCHMARKS = ["cold_ack", "turns", "cloud", "conversation", "prefix", "scale", "search", "server", "load"]
BENCHMARKS += ["documents", "sync", "gaps", "retrieval", "everything"]
ON_A_REAL_MODEL = ["answers", "decisions", "real_model", "acting"]


def commands_in(words):
    commands = []
    for word in words:
        if (name := word.replace("-", "_")) in BENCHMARKS + ON_A_REAL_MODEL:
            commands.append([name])
        elif commands:
            commands[-1].append(word)
        else:
            sys.exit(f"Unknown benchmark {word!r}. Choose from {', '.join(BENCHMARKS + ON_A_REAL_MODEL)}.")
    return commands


if __name__ == "__main__":
    print(f"Python {platform.python_version()} on {os.cpu_count()} {platform.machine()} cores", flush=True)
    has_failed = False
    for name, *parts in commands_in(sys.argv[1:] or BENCHMARKS):
        print("\n==", name, *parts, flush=True)
        command = [sys.executable, "-m", f"benchmarks.{name}", *parts]
        has_failed |= subprocess.run(command, check=False).returncode != 0
    sys.exit(has_failed)
