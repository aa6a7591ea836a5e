"""GraphQL calls under one token, with their time-outs, retries and paging."""

import asyncio
import logging
import math
import time
from collections.abc import AsyncIterator, Callable
from contextlib import nullcontext, suppress

import httpx
import orjson

from muster.client import values
from muster.client.backoff import Backoff
from muster.client.credentials import Credentials
from muster.client.errors import Outage, PayloadError, RequestError
from muster.client.inputs import Json
from muster.client.transport import Transport
from muster.model.errors import FaultCode, MusterError, SetupError
from muster.outbound.tls import tls_remedy

log = logging.getLogger("muster.client")

ERROR = "error { code message }"
PAGE_INFO = "pageInfo { hasNextPage endCursor }"

# Seconds.
TIMEOUT = 10.0
_TOKEN_PAUSE = 0.5


class Connection:
    """Calls raise `PayloadError`, `RequestError` or `Outage`."""

    def __init__(
        self, transport: Transport, credentials: Credentials, patience: float, *, token_patience: float = 0
    ) -> None:
        self.transport = transport
        self.credentials = credentials
        self.patience = patience
        """The seconds of outage that `read`, `write` and `nodes` retry through."""
        self._token_patience = token_patience
        """The seconds that a call waits for a refused token to be replaced."""

    @property
    def token(self) -> str:
        return self.credentials.token

    def with_token(self, token: str) -> "Connection":
        return Connection(self.transport, Credentials(token), self.patience)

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

        `patience` is the seconds of outage to retry through, for an operation that is safe to repeat.
        `timeout` replaces the 10 seconds of each attempt, and exempts the call from the limit of 32 at once.
        `longest_wait` caps the pause that a `Retry-After` asks for.
        """
        body = request_body(document, variables)
        return await self.transport.run(self.send(lambda: body, patience, timeout, longest_wait))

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
            data = await self.execute(document, {**(variables or {}), "after": after}, patience=self.patience)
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
        [(noun, value)] = (await self.execute(document, variables, patience=self.patience)).items()
        if value is None:
            raise not_found(noun, variables["id"])
        return dict(value)

    async def write(self, document: str, fields: Json) -> Json:
        """The payload of a mutation that is safe to repeat, through an outage."""
        return await self.mutate(document, fields, patience=self.patience)

    async def check_address(self, patience: float | None = None) -> None:
        """Fails at once on a wrong address, with a harmless call. A `Retry-After` is waited out."""
        backoff = Backoff(self.patience if patience is None else patience)
        while not self.transport.has_served:
            try:
                async with self.transport.http.first_call:
                    if not self.transport.has_served:
                        await self.execute("{ __typename }")
            except RequestError:
                return  # The call that follows will say the same.
            except Outage as outage:
                if not (outage.retry_after and backoff.allows_retry(outage)):
                    raise
                self.transport.note_loss(outage)
                await backoff.pause(outage)

    async def adopt_new_token(self) -> None:
        """Switches to a new token in the token file, if the gateway accepts it."""
        if token := await self.credentials.newer_token():
            with suppress(MusterError):
                await self.with_token(token).execute("{ __typename }")
                self.credentials.token = token
                log.info("Using the new token.")

    async def has_new_token(self, error: MusterError, used: str) -> bool:
        """Whether the error refuses the token `used`, and there is another to try."""
        if not refuses_token(error) or not self.credentials.is_replaceable:
            return False
        give_up_at = time.monotonic() + (self._token_patience if self.transport.has_served else 0)
        while not await self.credentials.replace(used):
            if time.monotonic() >= give_up_at:
                return False
            await asyncio.sleep(_TOKEN_PAUSE)
        return True

    async def send(
        self, body: Callable[[], bytes], patience: float, timeout: float | None, longest_wait: float
    ) -> Json:
        """Posts and retries, on the transport's loop. `body` is called for each attempt."""
        if patience:
            await self.check_address(patience)
        backoff = Backoff(patience, longest_wait)
        while True:
            try:
                return await self._post_with_any_token(body, timeout)
            except Outage as outage:
                if not backoff.allows_retry(outage):
                    raise
                self.transport.note_loss(outage)
                await backoff.pause(outage)

    async def _post_with_any_token(self, body: Callable[[], bytes], timeout: float | None) -> Json:
        token = self.token
        try:
            return await self._post(body, timeout, token)
        except RequestError as error:
            if not await self.has_new_token(error, token):
                raise
        return await self._post(body, timeout, self.token)

    async def _post(self, body: Callable[[], bytes], timeout: float | None, token: str) -> Json:
        transport = self.transport
        try:
            async with (
                transport.http.in_flight if timeout is None else nullcontext(),
                asyncio.timeout(timeout or TIMEOUT),
                transport.http.send(transport.request(body(), token)) as response,
            ):
                await response.aread()
        except (httpx.RequestError, TimeoutError) as error:
            await transport.http.drop_idle()
            cause = str(error) or type(error).__name__
            remedy = f"Start the gateway with `muster serve`, or set {transport.url_source} to where it runs."
            raise Outage(
                f"No answer from {transport.destination} ({cause}). {tls_remedy(cause) or remedy}"
            ) from None
        was_lost, data = transport.is_lost, transport.data_of(response)
        if was_lost:
            log.info("The gateway is back.")
        return data


def request_body(document: str, variables: Json | None) -> bytes:
    return dumps({"query": document, "variables": values.encode(variables, "")})


def dumps(json: Json) -> bytes:
    try:
        return orjson.dumps(json)
    except orjson.JSONEncodeError as error:
        raise SetupError(f"The document cannot be sent as JSON: {error}.") from None


def refuses_token(error: MusterError) -> bool:
    return isinstance(error, RequestError) and error.code == FaultCode.UNAUTHENTICATED


def only_value(data: Json) -> Json:
    value: Json = next(iter(data.values()))
    return value


def accepted(payload: Json) -> Json:
    if payload["error"]:
        raise PayloadError(payload["error"])
    return payload


def not_found(noun: str, entity_id: str) -> PayloadError:
    return PayloadError({"code": "NOT_FOUND", "message": f"There is no {noun} `{entity_id}`."})
