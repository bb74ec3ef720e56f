import logging
import socket
from urllib.parse import urlsplit

import pytest

from scrubjay.turn import load
from tests.fuzz.rig import Findings, Rig
from tests.standins.discord import Discord
from tests.standins.slack import Slack


@pytest.fixture
def findings():
    findings = Findings()
    logging.getLogger("scrubjay").addHandler(findings)
    yield findings
    logging.getLogger("scrubjay").removeHandler(findings)


@pytest.fixture
def rig(tmp_path, monkeypatch):
    """Its stand-ins may refuse calls, since a changed payload names things that they do not know."""
    monkeypatch.setattr(load, "FULLER_COPY_SECONDS", 0)
    with Discord() as discord, Slack() as slack:
        discord.limits.clear()
        slack.limits.clear()
        allowed = {("127.0.0.1", urlsplit(service.url).port) for service in (discord, slack)}
        resolve = socket.getaddrinfo

        def only_stand_ins(host, port, *rest, **options):
            if (host, port) not in allowed:
                raise socket.gaierror("A changed address may reach nothing but the stand-ins.")
            return resolve(host, port, *rest, **options)

        monkeypatch.setattr(socket, "getaddrinfo", only_stand_ins)
        yield Rig(discord, slack, tmp_path)
