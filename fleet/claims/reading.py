"""Reads claims."""

from muster.fleet.fleet import Fleet
from muster.model.claims import Claim
from muster.store.queries import claims


async def open_claims(
    fleet: Fleet, tenant: str, worker_id: str, first: int, after: str | None
) -> list[Claim]:
    fleet.limits.check_id("after", after)
    fleet.limits.check_first(first)
    return await fleet.store.related(
        tenant, claims.open_of_workers, worker_id, first, after or "", rows=first
    )
