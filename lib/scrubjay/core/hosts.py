"""Which addresses may be reached. No I/O."""

import re
from collections.abc import Collection
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from urllib.parse import urlsplit

_NAT64 = ip_network("64:ff9b::/96")
_GLOBAL_UNICAST = ip_network("2000::/3")
# Global to some versions of Python. The single address is Azure's host agent.
_SPECIAL = tuple(
    map(ip_network, ("192.0.0.0/24", "192.88.99.0/24", "168.63.129.16", "2002::/16", "3fff::/20"))
)


def is_public(text: str) -> bool:
    address = ip_address(text)
    if isinstance(address, IPv6Address):
        if address.ipv4_mapped or address in _NAT64:
            address = IPv4Address(address.packed[-4:])
        elif address not in _GLOBAL_UNICAST:
            return False
    return address.is_global and not address.is_multicast and not any(address in each for each in _SPECIAL)


def is_listed(host: str, port: int, entries: Collection[str]) -> bool:
    """An entry without a port lists every port."""
    with suppress(ValueError):
        return _plain(host) in entries or f"{_plain(host)}:{port}" in entries
    return False


def as_entry(text: str) -> str:
    """`host` or `host:port`, from what an operator pastes. Raises ValueError with the fix."""
    text = text.strip()
    if "*" in text or text.startswith(".") or re.fullmatch(r"[\d.]+/\d\d?|[\da-fA-F:]*::/\d+", text):
        raise ValueError("wildcards and ranges match nothing, so list each host")
    with suppress(ValueError):
        return _plain(str(ip_address(text)))
    try:
        url = urlsplit(text if "://" in text else f"//{text}")
        return _plain(url.hostname or "") + ("" if url.port is None else f":{url.port}")
    except ValueError:
        raise ValueError("write each as host or host:port, such as wiki.example.com:8080") from None


def _plain(host: str) -> str:
    if ":" in host:
        return f"[{IPv6Address(host)}]"
    if not re.fullmatch(r"[\w.-]+", name := host.lower().removesuffix(".").encode("idna").decode()):
        raise ValueError("not a host")
    return name
