"""`scrubjay mcp`"""

import socket
from contextlib import suppress

import click

from scrubjay.admin.cli.display import server_named, warn_if_not_joined
from scrubjay.admin.cli.environment import open_runtime
from scrubjay.core.config import Config
from scrubjay.core.errors import ConfigError
from scrubjay.storage.formats import require_known_format

LEAST_TOKEN_CHARACTERS = 16


@click.command()
@click.option("--server", metavar="ID", required=True, help="The Discord server or Slack workspace.")
@click.option(
    "--http", "port", metavar="PORT", type=click.IntRange(0, 65535), help="Serve HTTP. 0 takes a free port."
)
@click.option("--host", default="127.0.0.1", show_default=True, help="With --http, the address to listen on.")
def command(server: str, port: int | None, host: str) -> None:
    """Let an editor or an agent search a server's documents, kept answers, decisions and public history.

    This is a read-only MCP server, which gives only what every ordinary member may read. It speaks over
    standard input and output, or with --http to whoever has SCRUBJAY_MCP_TOKEN.
    """
    import uvicorn

    from scrubjay.admin.mcp_server import PATH, Guarded, create_server

    with suppress(KeyboardInterrupt), open_runtime() as runtime:
        require_known_format(runtime.store)
        warn_if_not_joined(runtime.services.backlogs, server := server_named(server))
        mcp = create_server(runtime.services, server)
        if port is None:
            return mcp.run("stdio")
        app = Guarded(mcp, _token(runtime.config), runtime.clock)
        with _listening(host, port) as listener:
            name = f"[{host}]" if ":" in host else host
            click.echo(
                f"The MCP server is at http://{name}:{listener.getsockname()[1]}{PATH}\nCtrl-C stops it."
            )
            config = uvicorn.Config(app, log_config=None, ws="none", timeout_graceful_shutdown=2)
            uvicorn.Server(config).run([listener])


def _token(config: Config) -> str:
    # Members are given this token, so it must open nothing else.
    if len(config.mcp_token) < LEAST_TOKEN_CHARACTERS or config.secrets.count(config.mcp_token) > 1:
        raise ConfigError(
            f"--http needs SCRUBJAY_MCP_TOKEN: at least {LEAST_TOKEN_CHARACTERS} random characters that are "
            "no other key of the bot's. `openssl rand -hex 32` makes some."
        )
    return config.mcp_token


def _listening(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, ValueError):
        raise ConfigError(
            f"Cannot listen on {host!r}, port {port}. Choose another --http or --host."
        ) from None
