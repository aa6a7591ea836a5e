"""Leases: a slot on a machine, held for a block."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from typing import Self

from muster.client import inputs
from muster.client.backoff import pause_after
from muster.client.concurrency import alongside
from muster.client.connection import ERROR, Connection
from muster.client.errors import HoldLost, Outage
from muster.client.holds import Hold, means_ended
from muster.client.inputs import Json
from muster.model.errors import MusterError

# Seconds.
_PAUSE = 0.25
_WITHDRAWAL_PATIENCE = 5.0

_LONGEST_REASON = 500

LEASE = "id pool { name driver } machine { id host }"
_STATE = "query ($id: ID!) { lease(id: $id) { state } }"
_ACQUIRE = f"""mutation ($input: AcquireLeaseInput!) {{
    acquireLease(input: $input) {{
        lease {{ {LEASE} state acquiredAt expiresAt }}
        token
        error {{ code message ... on NoCapacity {{ reason retryAfterMs }} }}
    }}
}}"""
_RENEW = f"mutation ($input: RenewInput!) {{ renewLease(input: $input) {{ {ERROR} }} }}"
_RELEASE = f"mutation ($input: ReleaseLeaseInput!) {{ releaseLease(input: $input) {{ {ERROR} }} }}"


@dataclass(frozen=True)
class LeaseRecord:
    id: str
    pool: str
    driver: str
    machine_id: str
    host: str | None
    """An SSH destination. None for a `local` machine."""
    token: str | None = field(repr=False)
    """Reads, renews and releases this lease alone. None for the lease of a claim or a run."""


@dataclass(frozen=True)
class Lease(LeaseRecord):
    _connection: Connection = field(repr=False, compare=False)

    @classmethod
    def decode(cls, lease: Json, connection: Connection, token: str | None = None) -> Self:
        pool, machine = lease["pool"], lease["machine"]
        return cls(
            lease["id"], pool["name"], pool["driver"], machine["id"], machine["host"], token, connection
        )

    async def poison(self, reason: str) -> None:
        """Gives the machine up as broken. That ends the lease, and with it any claim or run."""
        fields = {"id": self.id, "health": "POISONED", "reason": reason[:_LONGEST_REASON] or None}
        try:
            await self._connection.write(_RELEASE, fields)
        except MusterError as error:
            if not means_ended(error):
                raise


class Leases:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    @asynccontextmanager
    async def acquire(
        self,
        pool: str = "default",
        *,
        priority: int = 0,
        group: str | None = None,
        affinity: str | None = None,
        timeout: float | None = None,
        ttl: int | None = None,
    ) -> AsyncIterator[Lease]:
        """Waits up to `timeout` seconds for a machine, and keeps its place through a restart.

        If the lease is lost, the block is cancelled and raises `HoldLost`.
        """
        fields = {
            "key": inputs.new_key(),
            "pool": pool,
            "priority": priority,
            "group": group,
            "affinity": affinity,
            "timeoutMs": inputs.milliseconds("timeout", timeout),
            "ttlSeconds": ttl,
        }
        try:
            payload = await self._wait(fields)
        except asyncio.CancelledError:
            await self._withdraw(fields)
            raise
        lease, token = payload["lease"], payload["token"]
        life = datetime.fromisoformat(lease["expiresAt"]) - datetime.fromisoformat(lease["acquiredAt"])
        # The lease's own token lasts even if the caller's expires meanwhile.
        hold = Hold(self._connection.with_token(token), "lease", lease["id"], life.total_seconds())
        try:
            async with alongside(partial(hold.keep, partial(self._renew, hold))):
                yield Lease.decode(lease, hold.connection, token)
        finally:
            await hold.release(_RELEASE, {})

    async def _wait(self, fields: Json) -> Json:
        while True:
            # This call is answered at once, so it can tell an outage from a long wait.
            payload = await self._connection.write(_ACQUIRE, fields | {"wait": False})
            if payload["lease"]["state"] != "WAITING":
                return payload
            try:
                return await self._connection.mutate(
                    _ACQUIRE, fields, timeout=self._connection.transport.timeouts.lease_wait
                )
            except Outage as outage:
                await pause_after(outage, _PAUSE)

    async def _withdraw(self, fields: Json) -> None:
        # Only a replay can tell which lease the key made. A refusal means that none is open.
        call = partial(self._connection.mutate, patience=_WITHDRAWAL_PATIENCE)
        with suppress(MusterError):
            payload = await call(_ACQUIRE, fields | {"wait": False})
            await call(_RELEASE, {"id": payload["lease"]["id"]})

    async def _renew(self, hold: Hold) -> None:
        try:
            await hold.call(_RENEW, {}, is_renewal=True)
        except MusterError as error:
            if not means_ended(error):
                raise
            # The lease's token has ended with it, so ask with the caller's.
            state = "ended"
            with suppress(MusterError):
                state = (await self._connection.read(_STATE, {"id": hold.id}))["state"]
            raise HoldLost(f"The lease {hold.id} was lost: it is {state}.") from None
