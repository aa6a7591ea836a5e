"""Calls to a gateway: their time-outs, their repeats through an outage, and paging."""

import asyncio
import logging
import math
from collections.abc import AsyncIterator
from contextlib import nullcontext
from dataclasses import dataclass, field

import httpx
import orjson

from muster.client.answers import ForeignAnswer, data_of
from muster.client.errors import Outage, PayloadError, RequestError
from muster.client.inputs import Json
from muster.client.retrying import Backoff
from muster.client.sockets import Sockets
from muster.model.errors import SetupError
from muster.outbound.tls import tls_remedy

log = logging.getLogger("muster.client")

DEFAULT_URL = "http://127.0.0.1:8080/graphql"
ERROR = "error { code message }"
PAGE_INFO = "pageInfo { hasNextPage endCursor }"

# Seconds.
PATIENCE = 60.0
TIMEOUT = 10.0

_CALLS_AT_ONCE = 32


@dataclass
class Link:
    """The way to one gateway, whichever token is used on it."""

    url: str
    url_source: str
    """What the user should mend, if the URL is wrong."""
    sockets: Sockets
    patience: float = PATIENCE
    has_served: bool = False
    """Until it has, silence or a strange answer means a wrong address. From then on it means an outage."""
    is_lost: bool = False
    turns: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(_CALLS_AT_ONCE))
    first_call: asyncio.Lock = field(default_factory=asyncio.Lock)

    @property
    def destination(self) -> str:
        return self.url + self.sockets.route.via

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


class Connection:
    """Calls raise `PayloadError`, `RequestError` or `Outage`."""

    def __init__(self, link: Link, token: str) -> None:
        self.link = link
        self.token = token

    async def execute(
        self,
        document: str,
        variables: Json | None = None,
        *,
        patience: float = 0,
        timeout: float | None = None,
        longest_wait: float = math.inf,
    ) -> Json:
        """Runs any query or mutation, and returns its `data`.

        One that is safe to repeat may be given `patience`: the seconds of outage to retry through.
        One that may take over 10 seconds, or must not queue behind the others, is given its own `timeout`.
        One that cannot wait for as long as any `Retry-After` asks is given a `longest_wait`.
        """
        body = request_body(document, variables)
        if patience:
            await self.check_address(patience)
        backoff = Backoff(patience, longest_wait)
        while True:
            try:
                return await self._post(body, timeout)
            except Outage as outage:
                if not backoff.allows_retry(outage):
                    raise
                self.link.note_loss(outage)
                await backoff.pause(outage)

    async def mutate(
        self,
        document: str,
        fields: Json,
        *,
        patience: float = 0,
        timeout: float | None = None,
        longest_wait: float = math.inf,
    ) -> Json:
        """Returns the payload of a mutation that takes `$input` and selects `error { code message }`."""
        data = await self.execute(
            document, {"input": fields}, patience=patience, timeout=timeout, longest_wait=longest_wait
        )
        return accepted(only_value(data))

    async def nodes(self, document: str, variables: Json | None = None) -> AsyncIterator[Json]:
        """Pages through a query that takes `$after`, and selects `nodes` and `pageInfo` of one list."""
        after = None
        while True:
            data = await self.execute(
                document, {**(variables or {}), "after": after}, patience=self.link.patience
            )
            [page] = data.values()
            if (
                "nodes" not in (page or ())
                or len({"hasNextPage", "endCursor"} & page.get("pageInfo", {}).keys()) < 2
            ):
                raise SetupError(f"To be paged, a list must select `nodes` and `{PAGE_INFO}`.")
            for node in page["nodes"]:
                yield node
            if not page["pageInfo"]["hasNextPage"]:
                return
            if page["pageInfo"]["endCursor"] == after:
                raise SetupError("Every page is the same. Pass `$after` to the list's argument `after`.")
            after = page["pageInfo"]["endCursor"]

    async def read(self, document: str, variables: Json) -> Json:
        """The one root field of a query, through an outage. Raises NOT_FOUND where it is null."""
        [(noun, value)] = (await self.execute(document, variables, patience=self.link.patience)).items()
        if value is None:
            raise not_found(noun, variables["id"])
        return dict(value)

    async def write(self, document: str, fields: Json) -> Json:
        """The payload of a mutation that is safe to repeat, through an outage."""
        return await self.mutate(document, fields, patience=self.link.patience)

    async def check_address(self, patience: float | None = None) -> None:
        """A wrong address fails at once, on a call that changes nothing. One that says to wait is right."""
        backoff = Backoff(self.link.patience if patience is None else patience)
        while not self.link.has_served:
            try:
                async with self.link.first_call:
                    if not self.link.has_served:
                        await self.execute("{ __typename }")
            except RequestError:
                return  # The call that follows will say the same.
            except Outage as outage:
                if not (outage.retry_after and backoff.allows_retry(outage)):
                    raise
                self.link.note_loss(outage)
                await backoff.pause(outage)

    @property
    def headers(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"}

    async def _post(self, body: bytes, timeout: float | None) -> Json:
        link = self.link
        try:
            async with (
                link.turns if timeout is None else nullcontext(),
                link.sockets.borrow() as http,
                asyncio.timeout(timeout or TIMEOUT),
            ):
                response = await http.post(link.url, content=body, headers=self.headers)
        except (httpx.RequestError, TimeoutError) as error:
            await link.sockets.drop_idle()
            cause = str(error) or type(error).__name__
            remedy = f"Start the gateway with `muster serve`, or set {link.url_source} to where it runs."
            raise Outage(
                f"No answer from {link.destination} ({cause}). {tls_remedy(cause) or remedy}"
            ) from None
        was_lost, data = link.is_lost, link.data_of(response)
        if was_lost:
            log.info("The gateway is back.")
        return data


def request_body(document: str, variables: Json | None) -> bytes:
    try:
        return orjson.dumps({"query": document, "variables": variables})
    except orjson.JSONEncodeError as error:
        raise SetupError(f"An argument cannot be sent as JSON: {error}.") from None


def only_value(data: Json) -> Json:
    value: Json = next(iter(data.values()))
    return value


def accepted(payload: Json) -> Json:
    if payload["error"]:
        raise PayloadError(payload["error"])
    return payload


def not_found(noun: str, entity_id: str) -> PayloadError:
    return PayloadError({"code": "NOT_FOUND", "message": f"There is no {noun} `{entity_id}`."})


def url_remedy(source: str) -> str:
    return f"Set {source} to the gateway's GraphQL endpoint, such as {DEFAULT_URL}."
