"""A real Letta REST server with Postgres, Redis and a scripted model, all on loopback.

    python -m tests.letta_peer.peer COMMAND...

runs COMMAND with the server's address in SCRUBJAY_TEST_LETTA, and then stops the server.
The programs are installed once, under the user's cache folder. Their data lasts for one run.
"""

import asyncio
import fcntl
import hashlib
import json
import math
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import requests
from uv import find_uv_bin

from tests.processes import free_port, listening, running, wait_until

HERE = Path(__file__).parent
VARIABLE = "SCRUBJAY_TEST_LETTA"
PASSWORD = "local-test-password"
PROGRAMS = ["postgresql", "pgvector", "redis-server", "python 3.11.*"]
# Letta's "postgres" extra, spelled out without psycopg2, which needs a compiler.
PACKAGES = ["letta[server,redis]==0.16.8", "pgvector", "pg8000", "psycopg2-binary", "asyncpg"]
# Postgres refuses to run as root.
AS_DATABASE_USER = {"user": "nobody"} if os.geteuid() == 0 else {}


def install():
    constraints = HERE / "constraints.txt"
    digest = hashlib.sha256(constraints.read_bytes() + repr(PROGRAMS + PACKAGES).encode()).hexdigest()[:12]
    # Root's home is closed to the user that Postgres runs as.
    cache = Path("/var/cache") if AS_DATABASE_USER else Path.home() / ".cache"
    prefix = cache / "scrubjay-tests" / digest
    prefix.mkdir(parents=True, exist_ok=True)
    with (prefix / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (prefix / "installed").exists():
            print("Installing Letta, Postgres and Redis for the tests. This happens once.", flush=True)
            asyncio.run(install_programs(prefix / "env"))
            python = prefix / "env/bin/python"
            pip = [find_uv_bin(), "pip", "install", "-q", "--compile-bytecode", "-p", python]
            subprocess.run([*pip, "-c", constraints, *PACKAGES], check=True)
            (prefix / "installed").touch()
    return prefix / "env/bin"


async def install_programs(prefix):
    import rattler

    records = await rattler.solve(["conda-forge"], PROGRAMS, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, prefix, show_progress=False)


@contextmanager
def scripted_model(log):
    port = free_port()
    with running([sys.executable, HERE / "model.py", port], log) as process:
        wait_until(lambda: listening(port), process=process)
        yield f"http://127.0.0.1:{port}"


@contextmanager
def letta_peer():
    """Yields the addresses of Letta and of its model, and Letta's key."""
    if VARIABLE in os.environ:
        peer = json.loads(os.environ[VARIABLE])
        wait_for(peer)
        yield peer
        return
    with starting_peer() as (peer, process):
        wait_for(peer, process)
        yield peer


def wait_for(peer, process=None):
    wait_until(lambda: listening(urlsplit(peer["url"]).port), seconds=300, process=process, every=0.1)
    requests.get(f"{peer['url']}/v1/health/", timeout=60).raise_for_status()


@contextmanager
def starting_peer():
    """Yields the addresses and Letta's process, some seconds before Letta listens."""
    programs = install()
    with ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="scrubjay-letta-")))
        model_url = stack.enter_context(scripted_model(home / "model.log"))
        postgres_port = stack.enter_context(postgres(programs, home))
        redis_port, port = free_port(), free_port()
        redis = [programs / "redis-server", "--bind", "127.0.0.1", "--port", redis_port, "--save", ""]
        stack.enter_context(running(redis, home / "redis.log", cwd=home))
        url = f"http://127.0.0.1:{port}"
        # Nothing is inherited, so that no provider key or telemetry address of the user's reaches Letta.
        env = {
            "PATH": f"{programs}:/usr/bin:/bin",
            "HOME": str(home),
            "LETTA_PG_URI": f"postgresql://letta@127.0.0.1:{postgres_port}/postgres?sslmode=disable",
            "LETTA_REDIS_HOST": "127.0.0.1",
            "LETTA_REDIS_PORT": str(redis_port),
            "LETTA_DISABLE_SQLALCHEMY_POOLING": "false",
            "LETTA_POOL_PRE_PING": "false",
            "LETTA_DISABLE_TRACING": "true",
            "LETTA_TRACK_PROVIDER_TRACE": "false",
            "LETTA_TELEMETRY_ENABLE_DATADOG": "false",
            "DD_TRACE_ENABLED": "false",
            "DD_INSTRUMENTATION_TELEMETRY_ENABLED": "false",
            "LETTA_SERVER_SECURE": "true",
            "LETTA_SERVER_PASSWORD": PASSWORD,
            "LETTA_DEFAULT_BASE_URL": url,
            "LETTA_DEFAULT_TOKEN": PASSWORD,
            "OPENAI_API_KEY": "scripted",
            "OPENAI_BASE_URL": f"{model_url}/v1",
        }
        command = [programs / "python", HERE / "serve.py", port]
        letta = stack.enter_context(running(command, home / "letta.log", cwd=home, env=env))
        yield {"url": url, "key": PASSWORD, "model_url": model_url}, letta


@contextmanager
def postgres(programs, home):
    data, port = home / "postgres", free_port()
    data.mkdir()
    if AS_DATABASE_USER:
        home.chmod(0o755)
        shutil.chown(data, **AS_DATABASE_USER)
    options = {"cwd": data, **AS_DATABASE_USER}
    create = [
        programs / "initdb",
        "-D",
        data,
        "-U",
        "letta",
        "-A",
        "trust",
        "-E",
        "UTF8",
        "--no-locale",
        "-N",
    ]
    subprocess.run(create, check=True, stdout=subprocess.DEVNULL, **options)
    serve = [programs / "postgres", "-D", data, "-h", "127.0.0.1", "-p", port, "-k", "", "-F", "-N", 200]
    ready = [programs / "pg_isready", "-q", "-h", "127.0.0.1", "-p", str(port), "-U", "letta"]
    with running(serve, home / "postgres.log", stop=signal.SIGINT, **options) as process:
        wait_until(lambda: subprocess.run(ready, check=False).returncode == 0, process=process)
        yield port


def run_beside_peer(command):
    """The command starts at once. Whatever in it needs Letta waits for it in `letta_peer`."""
    if VARIABLE in os.environ:
        return subprocess.run(command, check=False).returncode
    with (
        starting_peer() as (peer, letta),
        subprocess.Popen(command, env={**os.environ, VARIABLE: json.dumps(peer)}) as process,
    ):
        try:
            wait_until(lambda: process.poll() is not None, seconds=math.inf, process=letta, every=0.2)
        finally:
            process.terminate()
        return process.returncode


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    sys.exit(run_beside_peer(sys.argv[1:]))
