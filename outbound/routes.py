"""Makes the httpx clients for one address. Every outgoing HTTP call uses one."""

import ssl
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import httpx

from muster.model.errors import SetupError
from muster.outbound import tls
from muster.outbound.proxies import Proxy, proxy_for

_LIMITS = httpx.Limits(max_connections=100, max_keepalive_connections=20)


class Route:
    """Reads only the variables that this address needs, and raises `SetupError` if one cannot be used."""

    def __init__(self, url: httpx.URL) -> None:
        # Plain HTTP never uses its context, so that one loads no certificates.
        self._tls = tls.server_context() if url.scheme == "https" else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        proxy = proxy_for(url)
        self._proxy = _checked(proxy) if proxy else None
        self._variable = proxy.variable if proxy else None

    @property
    def via(self) -> str:
        """The words that name the proxy, to follow an address in a message."""
        return f" through the proxy in {self._variable}" if self._variable else ""

    @property
    def is_direct(self) -> bool:
        return self._proxy is None

    def new_transport(self, limits: httpx.Limits = _LIMITS) -> httpx.AsyncHTTPTransport:
        with self._needing_socks():
            return httpx.AsyncHTTPTransport(
                verify=self._tls, proxy=self._proxy, trust_env=False, limits=limits
            )

    def new_client(self) -> httpx.AsyncClient:
        """The caller sets its own time-out."""
        with self._needing_socks():
            return httpx.AsyncClient(
                verify=self._tls,
                proxy=self._proxy,
                trust_env=False,
                limits=_LIMITS,
                timeout=None,  # noqa: S113
            )

    @contextmanager
    def _needing_socks(self) -> Iterator[None]:
        try:
            yield
        except ImportError:
            raise SetupError(
                f"{self._variable} names a SOCKS proxy. Run `pip install 'httpx[socks]'` to use it, "
                "or list the host in NO_PROXY."
            ) from None


def _checked(proxy: Proxy) -> httpx.Proxy:
    with suppress(httpx.InvalidURL, ValueError):  # Their messages may quote a password.
        url = httpx.URL(proxy.address)
        if url.host and 0 <= (url.port or 0) <= 65_535:
            return httpx.Proxy(url, ssl_context=tls.proxy_context() if url.scheme == "https" else None)
    raise SetupError(
        f"{proxy.variable} is not the address of an http://, https:// or socks5:// proxy. "
        "Correct it, or list the host in NO_PROXY."
    )
