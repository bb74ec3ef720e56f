"""`scrubjay serve`, and the HTTP server that `scrubjay console` uses too."""

import logging
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

import click
from cheroot.wsgi import Server

from scrubjay.admin.cli import mistakes
from scrubjay.admin.cli.connections import Connector, connectable
from scrubjay.admin.cli.display import warn
from scrubjay.admin.cli.environment import read_environment, with_letta
from scrubjay.app.handlers import Entrance
from scrubjay.app.runtime import Runtime
from scrubjay.core.config import VARIABLES, read_config, read_variable
from scrubjay.core.errors import ConfigError, ScrubjayError
from scrubjay.core.logs import configure_logging
from scrubjay.models.agent import AgentUnavailable
from scrubjay.storage.queues.embedded import EmbeddedQueue
from scrubjay.storage.queues.queue import Job

logger = logging.getLogger(__name__)

SCHEDULE_SECONDS = 15 * 60
FINISH_SECONDS = 5
"""How long running turns get at exit. The next start resumes the others."""
THREADS = 64


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--port", type=click.IntRange(0, 65535), help="Default: PORT, or 8080. 0 takes a free one.")
@click.option(
    "--connect/--no-connect",
    default=None,
    help="Connect to Discord and Slack, with no public address. Default: SCRUBJAY_CONNECT.",
)
@click.option(
    "--no-playground", is_flag=True, help="Leave out the chat page, as on a machine that others use."
)
def serve(host: str, port: int | None, connect: bool | None, no_playground: bool) -> None:
    """Run the bot here, with the playground.

    This serves the webhooks, the worker and /health, and a chat page for a browser on this machine.
    With no Letta settings it also starts a private Letta server.
    """
    from scrubjay.admin.playground.page import create_app, create_app_without_page
    from scrubjay.models.outages import forget_outages

    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    environ = read_environment()
    # Only a warning, so that a fault in one platform's settings does not stop the other.
    for fault in mistakes.faults_in(environ):
        warn(fault)
    if connect is not None:
        environ["SCRUBJAY_CONNECT"] = str(connect)
    to_connect = connectable(config) if (config := read_config(environ)).connects else []
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        server = stack.enter_context(listening(host, _port(environ) if port is None else port))
        config.require_valid()
        configure_logging(config.secrets, sys.stderr)
        runtime, started = Runtime(config), threading.Event()
        server.wsgi_app = entrance = Entrance(runtime)
        stack.callback(entrance.stop_waiting)
        threading.Thread(target=server.serve, name="http", daemon=True).start()
        connector = Connector(runtime, to_connect, started)
        # Join no Letta server that another command started, since it would end with that command.
        environ, model = stack.enter_context(with_letta(environ, join=False))
        # Only the store and the queue may have been built so far, and neither reads Letta's variables.
        runtime.config = read_config(environ)
        configure_logging(runtime.config.secrets, sys.stderr)
        forget_outages(runtime.store)
        stack.enter_context(_queue(runtime))
        model = model or _check_agent(runtime)
        app = create_app_without_page(runtime) if no_playground else create_app(runtime, model)
        extensions = runtime.services.extensions
        for problem in extensions.load(logs_problems=False).problems:
            warn(problem)
        # So that the first question need not wait for an MCP server's list.
        threading.Thread(target=extensions.warm_up, name="tool lists", daemon=True).start()
        threading.Thread(target=_load_embeddings, args=[runtime], name="embeddings", daemon=True).start()
        runtime.queue.resume()
        stack.enter_context(_schedule(runtime))
        entrance.open(app)
        started.set()
        stack.callback(server.stop)
        click.echo(f"Scrubjay is at {address(*server.bind_addr[:2])}\nModel: {model}\nCtrl-C stops it.")
        connector.wait_until_all_refuse()


def _port(environ: dict[str, str]) -> int:
    if (port := int(read_variable(environ, "PORT"))) > 65535:
        raise ConfigError(f"PORT is malformed: {VARIABLES['PORT'].format.fix}.")
    return port


def _check_agent(runtime: Runtime) -> str:
    """Describe the agent. A wrong token or id ends the command, but a server that is down may come back."""
    try:
        return f"your agent's own. {runtime.services.models.agent.check()}"
    except AgentUnavailable as error:
        logger.error("%s", error)
        return "your agent's own, on a Letta server that did not answer at start"


def _load_embeddings(runtime: Runtime) -> None:
    """Load the embeddings model, and download it if need be, so that the first question need not."""
    try:
        if embeddings := runtime.services.embeddings:
            logger.info("Search by meaning is ready. %s", embeddings.check())
    except ScrubjayError as error:
        logger.warning("Search is by words alone until the embeddings model answers. %s", error)


@contextmanager
def _queue(runtime: Runtime) -> Iterator[None]:
    from scrubjay.admin.playground.typed import OwnJobs

    def run_here(job: Job, delay_seconds: float) -> None:
        timer = threading.Timer(delay_seconds, runtime.run_job, [job])
        timer.daemon = True
        timer.start()

    queue = runtime.queue
    if not isinstance(queue, EmbeddedQueue):
        runtime.queue = OwnJobs(queue, run_here)
    try:
        yield
    finally:
        if isinstance(queue, EmbeddedQueue):
            queue.close(FINISH_SECONDS)


@contextmanager
def _schedule(runtime: Runtime) -> Iterator[None]:
    from scrubjay.app.jobs.schedule import start_run

    stopping = threading.Event()

    def repeat() -> None:
        while not stopping.is_set():
            try:
                start_run(runtime.services)
            except Exception as error:
                expected = isinstance(error, ScrubjayError)
                logger.error("The scheduled run did not start. %s", error, exc_info=not expected)
            stopping.wait(SCHEDULE_SECONDS)

    threading.Thread(target=repeat, name="schedule", daemon=True).start()
    try:
        yield
    finally:
        stopping.set()


def address(host: str, port: int) -> str:
    name = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{name}]:{port}/" if ":" in name else f"http://{name}:{port}/"


class _Server(Server):
    def error_log(self, msg: str = "", level: int = logging.INFO, traceback: bool = False) -> None:
        logger.log(level, "%s", msg, exc_info=traceback)


@contextmanager
def listening(host: str, port: int) -> Iterator[Server]:
    """Holds the port from now on. Requests wait until the server has its application."""
    server = _Server((host, port), None, THREADS, request_queue_size=128, shutdown_timeout=2)
    try:
        server.prepare()
    except (OSError, ValueError) as error:
        if "in use" in str(error):
            raise ConfigError(
                f"Port {port} is in use. Stop what uses it, or choose another with --port or PORT."
            ) from None
        raise ConfigError(f"Cannot listen on {host!r}, port {port}. Choose another --host or PORT.") from None
    try:
        yield server
    finally:
        server.stop()
