"""`make bench`, or `make bench ARGS="cold_ack turns"` for some. Those on a real model run if named."""

import os
import platform
import subprocess
import sys

BENCHMARKS = ["cold_ack", "turns", "prefix", "scale", "cloud", "conversation", "listening", "search", "load"]
BENCHMARKS += ["server", "meaning", "knowledge", "passages", "documents", "past", "tools", "console"]

if __name__ == "__main__":
    print(f"Python {platform.python_version()} on {os.cpu_count()} {platform.machine()} cores", flush=True)
    statuses = []
    for name in sys.argv[1:] or BENCHMARKS:
        print(f"\n== {name}", flush=True)
        module = f"benchmarks.{name.replace('-', '_')}"
        statuses.append(subprocess.run([sys.executable, "-m", module], check=False).returncode)
    sys.exit(max(statuses))
