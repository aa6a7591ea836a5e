"""Decides whether an address that a caller chose may be called."""

import re
from collections.abc import Iterable
from contextlib import suppress
from ipaddress import IPv6Address
from typing import NamedTuple

import httpx

_DEFAULT_PORTS = {"http": 80, "https": 443}
_NAME = re.compile(r"[a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63})*")
_ENTRY = re.compile(r"(?P<wildcard>\*\.)?(?P<host>\[[^\]]+\]|[^\s/@:*?#\[\]]+)(:(?P<port>[0-9]{1,5}))?")


class _Entry(NamedTuple):
    host: str
    port: int | None
    is_wildcard: bool

    def covers(self, host: str, port: int) -> bool:
        is_host = host.endswith(f".{self.host}") if self.is_wildcard else host == self.host
        return is_host and self.port in (None, port)


class AllowedHosts:
    """An entry is a name, an IP address or `*.domain`. With `:port` it allows that port alone."""

    def __init__(self, entries: Iterable[str] = ()) -> None:
        self._entries = [_entry(each) for each in entries]

    def allows(self, url: httpx.URL) -> bool:
        host = _host_of(url)
        return host is not None and any(each.covers(host, port_of(url)) for each in self._entries)


def parse_url(text: str) -> httpx.URL | None:
    """None unless it is an http or https address. The result is what must be both checked and called."""
    with suppress(httpx.InvalidURL, ValueError):  # Their messages may quote a password.
        url = httpx.URL(text)
        if url.scheme in _DEFAULT_PORTS and _host_of(url) and 0 < port_of(url) <= 65_535:
            return url
    return None


def port_of(url: httpx.URL) -> int:
    return _DEFAULT_PORTS[url.scheme] if url.port is None else url.port


def _host_of(url: httpx.URL) -> str | None:
    """The normalized host. None for a host that resolvers and proxies might each read in their own way."""
    host = url.raw_host.decode().lower().removesuffix(".")
    if _NAME.fullmatch(host):
        return host
    with suppress(ValueError):
        if (address := IPv6Address(host)).scope_id is None:
            return address.compressed
    return None


def _entry(text: str) -> _Entry:
    match = _ENTRY.fullmatch(text)
    url = parse_url(f"http://{match['host']}:{match['port'] or 80}") if match else None
    host = _host_of(url) if url else None
    # An IP address has no subdomains, and `*.1` must not stand for every one that ends so.
    if not (match and host) or (match["wildcard"] and (":" in host or host.split(".")[-1][0].isdigit())):
        raise ValueError(
            f"{text!r} is not a host. Write it as example.com, *.example.com, 10.0.0.5 or [::1], "
            "with :port to allow only that port"
        )
    return _Entry(host, int(match["port"]) if match["port"] else None, bool(match["wildcard"]))
