"""Posts to an address that a caller chose, and keeps nothing of the answer but its status."""

import asyncio
import base64
import errno
import os
from collections.abc import Mapping
from functools import lru_cache

import httpx

from muster.model.errors import MusterError, SetupError
from muster.outbound.dns import DnsCache
from muster.outbound.proxies import Proxy, proxy_for
from muster.outbound.routes import Route
from muster.outbound.tls import tls_remedy

_KNOWN_ADDRESSES = 4_096


class PostFailed(MusterError):
    """The message holds nothing of the address, which may be a secret, or of the answer."""


class Poster:
    """Each call has a connection of its own, so none waits for another's."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._dns = DnsCache()
        # Reading the environment and loading the trusted certificates take too long to do for each call.
        self._proxy_for = lru_cache(_KNOWN_ADDRESSES)(proxy_for)
        self._routes: dict[tuple[str, Proxy | None], Route] = {}

    async def post(self, url: httpx.URL, headers: Mapping[str, str], body: bytes, owner: object) -> int:
        """One time limit covers it all, from the lookup to the last header. No redirect is followed."""
        via = ""
        try:
            route = self._route_to(url)
            via = route.via
            async with asyncio.timeout(self._seconds):
                return await self._post(route, url, {**headers, **_headers_for(url)}, body, owner)
        except TimeoutError:
            raise PostFailed(f"The receiver did not answer within {self._seconds:g} s{via}.") from None
        except httpx.TransportError as error:
            raise PostFailed(_explain(error, via)) from None
        except SetupError as error:
            raise PostFailed(str(error)) from None

    def _route_to(self, url: httpx.URL) -> Route:
        key = url.scheme, self._proxy_for(url)
        if key not in self._routes:
            self._routes[key] = Route(url)
        return self._routes[key]

    async def _post(
        self, route: Route, url: httpx.URL, headers: Mapping[str, str], body: bytes, owner: object
    ) -> int:
        name = url.raw_host.decode()
        # An address that is silent must leave time for the next.
        extensions: dict[str, object] = {"timeout": {"connect": self._seconds / 3}}
        if route.is_direct:
            hosts = await self._dns.addresses(name, owner)
            extensions["sni_hostname"] = name.removesuffix(".")
        else:
            hosts = [name]
        failure: Exception = PostFailed("The receiver's host name does not resolve.")
        for host in hosts:
            target = url if host == name else url.copy_with(host=host)
            request = httpx.Request("POST", target, headers=headers, content=body, extensions=extensions)
            try:
                # A client would log the address, and keep cookies. Its transport does neither.
                async with route.new_transport() as transport:
                    response = await transport.handle_async_request(request)
                    await response.aclose()
                    return response.status_code
            except (httpx.ConnectError, httpx.ConnectTimeout) as error:
                if not tls_remedy(str(failure)):  # A refused certificate says more than a closed port.
                    failure = error
        raise failure


def _headers_for(url: httpx.URL) -> dict[str, str]:
    headers = {"Host": url.netloc.decode(), "Connection": "close"}
    if url.userinfo:
        headers["Authorization"] = (
            f"Basic {base64.b64encode(f'{url.username}:{url.password}'.encode()).decode()}"
        )
    return headers


def _explain(error: httpx.TransportError, via: str) -> str:
    if remedy := tls_remedy(str(error)):
        is_certificate = "CERTIFICATE" in str(error)
        return (
            f"TLS with the receiver failed{via}. {remedy if is_certificate else 'Its port may speak HTTP.'}"
        )
    if isinstance(error, httpx.ConnectError | httpx.ConnectTimeout | httpx.ProxyError):
        return f"The receiver could not be reached{via}{_cause(error)}."
    return f"The receiver gave no valid HTTP answer{via}."


def _cause(error: BaseException | None) -> str:
    if isinstance(error, httpx.ConnectTimeout):
        return f": {os.strerror(errno.ETIMEDOUT)}"
    while error:
        if isinstance(error, ConnectionError) and error.errno:
            return f": {os.strerror(error.errno)}"
        error = error.__cause__ or error.__context__
    return ""
