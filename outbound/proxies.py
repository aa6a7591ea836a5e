"""Chooses the proxy for an address, from `https_proxy`, `http_proxy`, `all_proxy` and `no_proxy`.

httpx's own choice sends loopback to the proxy, ignores or fails on a range in `no_proxy`, and fails on any
proxy that it cannot use, even one that no call needs.
"""

import os
import socket
from contextlib import suppress
from dataclasses import dataclass, field
from ipaddress import IPv4Address, IPv6Address, ip_network
from urllib.parse import urlsplit
from urllib.request import getproxies

import httpx

from muster.outbound.allowed_hosts import port_of

_LOOPBACK_NAMES = ("localhost", "localhost.localdomain", "ip6-localhost", "ip6-loopback")


@dataclass(frozen=True)
class Proxy:
    variable: str
    """The proxy's name in messages, since its address may hold a password."""
    address: str = field(repr=False)


def proxy_for(url: httpx.URL) -> Proxy | None:
    """None for a direct call. A proxy cannot reach this host's loopback, and must not see its tokens."""
    proxies = getproxies()
    scheme = url.scheme if url.scheme in proxies else "all"
    if scheme not in proxies or _is_loopback(_host_of(url)):
        return None
    if any(_is_exempt(url, entry.strip()) for entry in proxies.get("no", "").split(",")):
        return None
    variable, address = f"{scheme}_proxy", proxies[scheme].strip()
    return Proxy(
        variable if variable in os.environ else variable.upper(),
        address if "://" in address else f"http://{address}",
    )


def _host_of(url: httpx.URL) -> str:
    return url.raw_host.decode().removesuffix(".")


def _ip_address(host: str) -> IPv4Address | IPv6Address | None:
    with suppress(OSError, ValueError):
        return IPv4Address(socket.inet_aton(host))  # As the resolver reads it, so 127.1 is 127.0.0.1.
    with suppress(ValueError):
        address = IPv6Address(host)
        return address.ipv4_mapped or address
    return None


def _is_loopback(host: str) -> bool:
    if address := _ip_address(host):
        return address.is_loopback or address.is_unspecified  # A call to 0.0.0.0 or :: stays here too.
    return host in _LOOPBACK_NAMES or host.endswith(".localhost")


def _is_exempt(url: httpx.URL, entry: str) -> bool:
    """Whether one entry of `no_proxy` covers the address. An entry that cannot be read covers nothing."""
    if entry == "*":
        return True
    host = _host_of(url)
    address = _ip_address(host)
    with suppress(ValueError):
        network = ip_network(entry, strict=False)
        return address is not None and address in network
    try:
        parts = urlsplit(entry if "://" in entry else f"all://{entry}")
        name, port = (parts.hostname or "").lstrip("*").strip("."), parts.port
    except ValueError:
        return False
    if parts.scheme not in ("all", url.scheme) or port not in (None, port_of(url)):
        return False
    if address:
        return address == _ip_address(name)
    return host == name or host.endswith(f".{name}")
