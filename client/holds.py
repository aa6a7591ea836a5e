"""Renews and releases a hold, which is a claim, a lease or a run."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import NoReturn

from muster.client.connection import TIMEOUT, Connection, log
from muster.client.errors import HoldLost, Outage, PayloadError, RequestError
from muster.client.inputs import Json
from muster.model.errors import ErrorCode, FaultCode, MusterError

# Seconds. A renewal is also how a holder learns that it should stop, so they are never far apart.
_LONGEST_INTERVAL = 5.0
_SHORTEST_TIMEOUT = 2.0


class Hold:
    def __init__(self, connection: Connection, noun: str, hold_id: str, ttl_seconds: float) -> None:
        self.connection = connection
        self.id = hold_id
        self.interval = min(ttl_seconds / 3, _LONGEST_INTERVAL)
        self._name = f"The {noun} {hold_id}"
        self._ttl_seconds = ttl_seconds
        # An outage may outlast a short TTL, because a restarted gateway gives its holds grace.
        self.patience = max(ttl_seconds, connection.transport.patience)

    async def call(self, document: str, fields: Json, *, is_renewal: bool = False) -> Json:
        return await self.call_through(
            self.connection, document, fields, self.patience, is_renewal=is_renewal
        )

    async def call_through(
        self, connection: Connection, document: str, fields: Json, patience: float, *, is_renewal: bool
    ) -> Json:
        # A renewal that gets no answer must leave time for another.
        timeout = min(max(self._ttl_seconds / 3, _SHORTEST_TIMEOUT), TIMEOUT) if is_renewal else TIMEOUT
        return await connection.mutate(
            document,
            fields | {"id": self.id},
            patience=patience,
            timeout=timeout,
            longest_wait=longest_wait(self._ttl_seconds),
        )

    async def keep(self, renew: Callable[[], Awaitable[object]]) -> NoReturn:
        """Renews until cancelled, or raises `HoldLost`."""
        while True:
            due_at = time.monotonic() + self.interval
            await asyncio.sleep(self.interval)
            if (late := time.monotonic() - due_at) > self._ttl_seconds / 3:
                log.warning(
                    "%s is renewed %.0f s late: this process or its event loop was blocked.",
                    self._name,
                    late,
                )
            try:
                await renew()
            except HoldLost:
                raise
            except Outage as outage:
                raise HoldLost(f"{self._name} could not be renewed in time. {outage}") from None
            except MusterError as error:
                if not is_internal_error(error):
                    raise HoldLost(f"{self._name} was lost. {error}") from None

    async def release(self, document: str, fields: Json) -> None:
        """A failure is only a warning: how the holder's work ended matters more."""
        try:
            await self.call(document, fields)
        except MusterError as error:
            if not means_ended(error):
                log.warning("%s is left to expire. %s", self._name, error)


def longest_wait(ttl_seconds: float) -> float:
    """Caps `Retry-After`, since waiting out a long one would lose the hold."""
    return ttl_seconds / 3


def means_ended(error: MusterError) -> bool:
    # A lease's token dies with it.
    return isinstance(error, PayloadError | RequestError) and (
        error.code == ErrorCode.ENDED or error.code == FaultCode.UNAUTHENTICATED
    )


def is_internal_error(error: MusterError) -> bool:
    """An INTERNAL error says nothing of the call, so renewals, heartbeats and polls go on after one."""
    return isinstance(error, RequestError) and error.code == FaultCode.INTERNAL
