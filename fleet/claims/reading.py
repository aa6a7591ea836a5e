"""Reads claims."""

from collections.abc import Awaitable

from muster.fleet.fleet import Fleet
from muster.model.claims import Claim
from muster.store.queries import claims
from muster.store.queries.claims import CLAIMS


def claim(fleet: Fleet, tenant: str, claim_id: str) -> Awaitable[Claim | None]:
    return fleet.store.get(tenant, CLAIMS, claim_id)


async def open_claims(
    fleet: Fleet, tenant: str, worker_id: str, first: int, after: str | None
) -> list[Claim]:
    fleet.limits.check_id("after", after)
    fleet.limits.check_first(first)
    return await fleet.store.related(
        tenant, claims.open_of_workers, worker_id, first, after or "", rows=first
    )
