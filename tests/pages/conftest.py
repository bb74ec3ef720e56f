"""Every name and every connection in these tests is faked, so none can leave loopback, guard or no guard."""

import socket

import pytest

from tests.standins.site import Site


class FakeNetwork:
    """Whatever address is dialled, the connection goes to `port` on loopback."""

    def __init__(self, port):
        self.port = port
        self.names = {}
        """Each name's answers, in turn. The last is repeated."""
        self.dialled = []
        self.dead = set()
        self._parse = socket.getaddrinfo

    def getaddrinfo(self, host, port, *_, **__):
        answers = self.names.get(host, [[host]])
        addresses = answers.pop(0) if len(answers) > 1 else answers[0]
        # With this flag the system reads a number in any of its spellings, and asks no server.
        options = {"type": socket.SOCK_STREAM, "flags": socket.AI_NUMERICHOST}
        return [found for address in addresses for found in self._parse(address, port, **options)]

    def create_connection(self, address, timeout=None, **_):
        self.dialled.append(self.getaddrinfo(*address)[0][4][0])
        if self.dialled[-1] in self.dead:
            raise ConnectionRefusedError
        connection = socket.socket()
        connection.settimeout(timeout)
        connection.connect(("127.0.0.1", self.port))
        return connection


@pytest.fixture
def site():
    with Site() as site:
        yield site
    assert site.violations == []


@pytest.fixture(autouse=True)
def network(site, monkeypatch):
    fake, connect = FakeNetwork(int(site.host.partition(":")[2])), socket.socket.connect

    def only_to_the_stand_in(connection, address):
        assert address == ("127.0.0.1", fake.port)
        connect(connection, address)

    monkeypatch.setattr(socket, "getaddrinfo", fake.getaddrinfo)
    monkeypatch.setattr(socket, "create_connection", fake.create_connection)
    monkeypatch.setattr(socket.socket, "connect", only_to_the_stand_in)
    return fake
