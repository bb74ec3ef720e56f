"""`make bench`, or `make bench ARGS="cold_ack turns"` for some. Those on a real model run if named.

The words after `everything`, `retrieval`, `sync` or `answers` choose its parts, as in
`make bench ARGS="retrieval words"`.
"""

import os
import platform
import subprocess
import sys

BENCHMARKS = ["cold_ack", "turns", "prefix", "scale", "cloud", "conversation", "listening", "search", "load"]
BENCHMARKS += ["server", "meaning", "knowledge", "passages", "documents", "past", "tools", "everything"]
BENCHMARKS += ["sync", "gaps", "retrieval"]
WITH_PARTS = "everything", "retrieval", "sync", "answers"

if __name__ == "__main__":
    print(f"Python {platform.python_version()} on {os.cpu_count()} {platform.machine()} cores", flush=True)
    statuses, words = [], iter(sys.argv[1:] or BENCHMARKS)
    for name in words:
        print(f"\n== {name}", flush=True)
        module = f"benchmarks.{name.replace('-', '_')}"
        parts = list(words) if name in WITH_PARTS and sys.argv[1:] else []
        statuses.append(subprocess.run([sys.executable, "-m", module, *parts], check=False).returncode)
    sys.exit(max(statuses))
