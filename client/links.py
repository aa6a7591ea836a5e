"""The way to one gateway, whichever token is used on it."""

import asyncio
import logging
from collections.abc import Coroutine
from typing import Any, TypeVar

import httpx

from muster.client import background
from muster.client.answers import ForeignAnswer, data_of
from muster.client.errors import Outage
from muster.client.inputs import Json
from muster.client.sockets import Sockets
from muster.model.errors import SetupError
from muster.outbound.routes import Route

log = logging.getLogger("muster.client")

T = TypeVar("T")

DEFAULT_URL = "http://127.0.0.1:8080/graphql"
PATIENCE = 60.0
"""Seconds."""

_HEADERS = {
    "Content-Type": "application/json",
    "Accept-Encoding": "gzip",
    "Connection": "keep-alive",
    "User-Agent": "muster-client",
}


class Link:
    def __init__(
        self, url: str, url_source: str, route: Route, patience: float, loop: asyncio.AbstractEventLoop | None
    ) -> None:
        """With no `loop` it works on the background loop, so any thread, loop or forked child may use it."""
        self.url = url
        self.url_source = url_source
        """What the user should mend, if the URL is wrong."""
        self.patience = patience
        self.has_served = False
        """Until it has, silence or a strange answer means a wrong address. From then on, an outage."""
        self.is_lost = False
        self._endpoint = httpx.URL(url)
        self._route = route
        self._loop = loop
        # A forked child keeps its parent's too: to close them would end the parent's TLS sessions.
        self._sockets: dict[asyncio.AbstractEventLoop, Sockets] = {}

    def in_background(self) -> "Link":
        """Another to the same gateway, for its holder to close."""
        link = Link(self.url, self.url_source, self._route, self.patience, None)
        link.has_served = self.has_served
        return link

    @property
    def loop(self) -> asyncio.AbstractEventLoop:
        return self._loop or background.loop()

    @property
    def sockets(self) -> Sockets:
        if (loop := self.loop) not in self._sockets:
            self._sockets[loop] = Sockets(self._route, loop)
        return self._sockets[loop]

    @property
    def destination(self) -> str:
        return self.url + self._route.via

    def request(self, body: bytes, token: str, accept: str = "application/json") -> httpx.Request:
        headers = _HEADERS | {"Authorization": f"Bearer {token}", "Accept": accept}
        return httpx.Request("POST", self._endpoint, headers=headers, content=body)

    async def run(self, coroutine: Coroutine[Any, Any, T]) -> T:
        """Awaits it where this link works."""
        return await (coroutine if self._loop else background.run(coroutine))

    async def aclose(self) -> None:
        await self.run(self.sockets.aclose())

    def data_of(self, response: httpx.Response) -> Json:
        try:
            data = data_of(response)
        except ForeignAnswer as error:
            if self.has_served:
                raise Outage(str(error)) from None
            raise SetupError(f"{error} {url_remedy(self.url_source)}") from None
        self.has_served, self.is_lost = True, False
        return data

    def note_loss(self, outage: Outage) -> None:
        """Once for each outage, however many calls and streams meet it."""
        if not self.is_lost:
            self.is_lost = True
            reason = f" {outage}" if outage.retry_after else ""
            log.warning("Lost the gateway. Trying until it is back.%s", reason)


def url_remedy(source: str) -> str:
    return f"Set {source} to the gateway's GraphQL endpoint, such as {DEFAULT_URL}."
