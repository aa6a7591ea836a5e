"""Reads a pool's queue, in the order of `Lease.turn`."""

from bisect import bisect_left, bisect_right
from operator import itemgetter

from muster.fleet.fleet import Fleet
from muster.model.cursors import Cursor
from muster.model.paging import Page, page_cursor, place_in
from muster.model.pools import Lease, LeaseState, Turn
from muster.store.queries import pools as queries
from muster.store.queries.pools import LEASES
from muster.store.reader import Reader

_ORDER = "queue"
_TURN = itemgetter(0)


async def position(fleet: Fleet, tenant: str, lease: Lease) -> int | None:
    if lease.state is not LeaseState.WAITING:
        return None
    turns = await fleet.store.related(tenant, queries.turns, lease.pool_name)
    return 1 + bisect_left(turns, lease.turn, key=_TURN)


async def page(
    fleet: Fleet, tenant: str, pool: str, first: int, after: str | None, as_of: Cursor | None
) -> Page[Lease]:
    fleet.limits.check_first(first)
    start = None if after is None else place_in(after, _ORDER, _parse_turn)
    found, total = await fleet.store.related_at_once(tenant, _waiters_after, pool, start, first + 1)

    async def count() -> int:
        return total

    return Page(found[:first], len(found) > first, start is not None, as_of, count, _cursor)


async def _waiters_after(
    reader: Reader, pools: list[str], start: Turn | None, limit: int
) -> dict[str, tuple[list[Lease], int]]:
    """Each with the length of the whole queue."""
    # `limits.pool_queue` keeps a queue short enough to sort here, as `position` does.
    queues = await queries.turns(reader, pools)
    wanted: dict[str, list[str]] = {}
    for pool, turns in queues.items():
        skipped = 0 if start is None else bisect_right(turns, start, key=_TURN)
        wanted[pool] = [lease_id for _, lease_id in turns[skipped : skipped + limit]]
    leases = await reader.get_many(LEASES, (lease_id for ids in wanted.values() for lease_id in ids))
    return {pool: ([leases[lease_id] for lease_id in ids], len(queues[pool])) for pool, ids in wanted.items()}


def _cursor(lease: Lease) -> str:
    # No two waiters share a turn: each one's arrival is logged before the next is stamped.
    return page_cursor(_ORDER, ",".join(map(str, lease.turn)))


def _parse_turn(place: str) -> Turn:
    urgency, arrival = place.split(",")
    return int(urgency), int(arrival)
