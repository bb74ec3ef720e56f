"""Ollama on loopback, serving SmolLM3-3B as `smol`, with tools, and as `smol-plain`, without.

    python -m benchmarks.smol.ollama COMMAND...

runs COMMAND with the server's address in OLLAMA_BASE_URL and SCRUBJAY_BENCH_OLLAMA, and then stops it.
Both are installed once, under the user's cache folder. That needs 10 GB for a while, and keeps 4.
"""

import asyncio
import os
import re
import signal
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import rattler
from uv import find_uv_bin

from tests.processes import free_port, listening, running, wait_until

HERE = Path(__file__).parent
VARIABLE = "SCRUBJAY_BENCH_OLLAMA"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "scrubjay-tests" / "ollama"
PROGRAM = CACHE / "env/bin/ollama"


@contextmanager
def ollama():
    if VARIABLE in os.environ:
        yield os.environ[VARIABLE]
        return
    if not PROGRAM.exists():
        asyncio.run(install_ollama())
    port = free_port()
    env = {
        "PATH": os.environ["PATH"],
        "HOME": str(CACHE),
        "OLLAMA_HOST": f"127.0.0.1:{port}",
        "OLLAMA_NO_CLOUD": "1",
        "OLLAMA_CONTEXT_LENGTH": "8192",
        "OLLAMA_KEEP_ALIVE": "1h",
        "OLLAMA_NUM_PARALLEL": "2",
    }
    with running([PROGRAM, "serve"], CACHE / "ollama.log", env=env) as process:
        wait_until(lambda: listening(port), process=process)
        if subprocess.run([PROGRAM, "show", "smol-plain"], env=env, capture_output=True).returncode:
            create_models(env)
        yield f"http://127.0.0.1:{port}"


async def install_ollama():
    machine = rattler.VirtualPackage.detect()
    records = await rattler.solve(["conda-forge"], ["ollama ==0.24.0 cpu*"], virtual_packages=machine)
    await rattler.install(records, CACHE / "env", show_progress=False)


def create_models(env):
    print("Downloading and converting SmolLM3-3B. This happens once.", flush=True)
    with_tools = (HERE / "Modelfile").read_text()
    plain = re.sub(r"(?s)\{\{ if \.Tools }}.*?\{\{ end }}(?=## Custom)", "", with_tools)
    with tempfile.TemporaryDirectory(dir=CACHE) as folder:
        convert = [find_uv_bin(), "run", "-q", HERE / "to_gguf.py", "weights", "smollm3.gguf"]
        subprocess.run(convert, cwd=folder, check=True)
        for name, modelfile in ("smol", with_tools), ("smol-plain", plain):
            Path(folder, "Modelfile").write_text(modelfile)
            subprocess.run([PROGRAM, "create", name], cwd=folder, env=env, check=True, capture_output=True)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    with ollama() as url:
        status = subprocess.run(sys.argv[1:], env={**os.environ, VARIABLE: url, "OLLAMA_BASE_URL": url})
    sys.exit(status.returncode)
