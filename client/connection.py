"""Calls to a gateway: their time-outs, their repeats through an outage, and paging."""

import asyncio
import logging
import random
import time
from collections.abc import AsyncIterator
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field

import httpx
import orjson

from muster.client.answers import ForeignAnswer, data_of
from muster.client.errors import Outage, PayloadError, RequestError
from muster.client.inputs import Json
from muster.client.sockets import Sockets
from muster.model.errors import SetupError

log = logging.getLogger("muster.client")

DEFAULT_URL = "http://127.0.0.1:8080/graphql"
ERROR = "error { code message }"
PAGE_INFO = "pageInfo { hasNextPage endCursor }"

# Seconds.
PATIENCE = 60.0
TIMEOUT = 10.0
_FIRST_PAUSE = 0.1
_LONGEST_PAUSE = 1.0  # Well within the grace that a restarted gateway gives its leases.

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

    def data_of(self, response: httpx.Response) -> Json:
        try:
            data = data_of(response)
        except ForeignAnswer as error:
            if self.has_served:
                raise Outage(str(error)) from None
            raise SetupError(f"{error} {url_remedy(self.url_source)}") from None
        self.has_served, self.is_lost = True, False
        return data

    def note_loss(self) -> None:
        """Once for each outage, however many calls and streams meet it."""
        if not self.is_lost:
            self.is_lost = True
            log.warning("Lost the gateway. Trying until it is back.")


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
    ) -> Json:
        """Runs any query or mutation, and returns its `data`.

        One that is safe to repeat may be given `patience`: the seconds of outage to retry through.
        One that may take over 10 seconds, or must not queue behind the others, is given its own `timeout`.
        """
        body = request_body(document, variables)
        if patience:
            await self.check_address()
        pause, give_up_at = _FIRST_PAUSE, None
        while True:
            try:
                return await self._post(body, timeout)
            except Outage:
                give_up_at = give_up_at or time.monotonic() + patience
                if time.monotonic() >= give_up_at:
                    raise
            self.link.note_loss()
            await asyncio.sleep(pause * random.uniform(0.5, 1))  # noqa: S311
            pause = min(2 * pause, _LONGEST_PAUSE)

    async def mutate(
        self, document: str, fields: Json, *, patience: float = 0, timeout: float | None = None
    ) -> Json:
        """Returns the payload of a mutation that takes `$input` and selects `error { code message }`."""
        data = await self.execute(document, {"input": fields}, patience=patience, timeout=timeout)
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

    async def check_address(self) -> None:
        """A wrong address fails at once, on a call that changes nothing."""
        if not self.link.has_served:
            async with self.link.first_call:
                if not self.link.has_served:
                    with suppress(RequestError):  # The call that follows will say the same.
                        await self.execute("{ __typename }")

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
            raise Outage(f"No answer from {link.url} ({cause}). {tls_remedy(cause) or remedy}") from None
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


def tls_remedy(cause: str) -> str | None:
    if "CERTIFICATE_VERIFY_FAILED" in cause:
        return "Check the certificate's names and dates. To trust a private CA, name it in SSL_CERT_FILE."
    if "WRONG_VERSION_NUMBER" in cause or "record layer failure" in cause:
        return "That port seems to speak plain HTTP, as a gateway with no proxy does."
    return None
