"""Claims: one of a worker's slots, held for a block."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial
from typing import Unpack

from muster.client import inputs
from muster.client.concurrency import alongside
from muster.client.connection import ERROR, Connection
from muster.client.holds import Hold
from muster.client.inputs import Selector
from muster.client.leases import LEASE, Lease

_CLAIM = f"""mutation ($input: ClaimWorkerInput!) {{
    claimWorker(input: $input) {{
        claim {{ id worker {{ id }} lease {{ {LEASE} }} }}
        error {{
            code message
            ... on Refused {{ refusals {{ reason count }} }}
            ... on NoCapacity {{ reason retryAfterMs }}
        }}
    }}
}}"""
_RENEW = f"mutation ($input: RenewInput!) {{ renewClaim(input: $input) {{ {ERROR} }} }}"
_RELEASE = f"mutation ($input: ReleaseClaimInput!) {{ releaseClaim(input: $input) {{ {ERROR} }} }}"


@dataclass(frozen=True)
class Claim:
    id: str
    worker_id: str
    lease: Lease | None


class Claims:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    @asynccontextmanager
    async def acquire(
        self,
        worker_id: str | None = None,
        *,
        pool: str | None = None,
        ttl: int = 60,
        **selector: Unpack[Selector],
    ) -> AsyncIterator[Claim]:
        """Holds that worker, or the least loaded that matches. If none is free, raises REFUSED.

        If the claim is lost, the block is cancelled and raises `HoldLost`.
        """
        fields = {
            "key": inputs.new_key(),
            "workerId": worker_id,
            "filter": inputs.selector_input(selector) if selector or worker_id is None else None,
            "pool": pool,
            "ttlSeconds": ttl,
        }
        won = (await self._connection.write(_CLAIM, fields))["claim"]
        hold = Hold(self._connection, "claim", won["id"], ttl)
        lease = won["lease"] and Lease.decode(won["lease"], self._connection)
        try:
            async with alongside(partial(hold.keep, partial(hold.call, _RENEW, {}, is_renewal=True))):
                yield Claim(won["id"], won["worker"]["id"], lease)
        finally:
            await hold.release(_RELEASE, {})
