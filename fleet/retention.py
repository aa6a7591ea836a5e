"""Removes what is older than the retention period, a little at a time.

Open work may keep any number of old rows, so a round does not examine them all. It examines the rows that
have grown old since the last round, and one page of the others, going on while pages yield something.
"""

from dataclasses import dataclass
from datetime import datetime
from functools import partial

from muster.fleet.background.leader import Leader
from muster.fleet.fleet import Fleet
from muster.model.durations import EPOCH
from muster.store import log
from muster.store.queries import pruning
from muster.store.queries.pruning import Cutoffs, Page, Prunable
from muster.store.transaction import Transaction

_CHANGES_PER_COMMIT = 5_000


@dataclass
class Bookmark:
    """How far rounds have come in one table of one tenant. Losing it costs one pass over the old rows."""

    examined_until: datetime = EPOCH
    reviewed_until: datetime = EPOCH
    """Where the next review of the rows that were kept begins."""


Bookmarks = dict[tuple[str, Prunable], Bookmark]


async def prune(fleet: Fleet, leader: Leader, bookmarks: Bookmarks | None = None) -> None:
    """One round. Without the `bookmarks` of earlier ones, it examines every old row."""
    now = fleet.store.clock.now()
    tenants = await pruning.tenants_to_prune(fleet.store.across_tenants(), now, fleet.policy.retention)
    await leader.for_each(tenants, partial(_prune_tenant, fleet, {} if bookmarks is None else bookmarks))


async def _prune_tenant(fleet: Fleet, bookmarks: Bookmarks, leader: Leader, tenant: str) -> None:
    """The log goes first, since a record stays for as long as a change may lead to it."""
    while await leader.write(tenant, partial(_prune_log, fleet)):
        pass
    cutoffs = await pruning.cutoffs_at(
        fleet.store.reader(tenant), fleet.store.clock.now(), fleet.policy.retention
    )
    for table in pruning.TABLES:
        sweep = _Sweep(fleet, leader, tenant, table, cutoffs)
        if table.is_paged:
            bookmark = bookmarks.setdefault((tenant, table), Bookmark())
            await sweep.review_kept_rows(bookmark)
            await sweep.examine_newly_old_rows(bookmark)
        else:
            await sweep.clear(None)


async def _prune_log(fleet: Fleet, tx: Transaction) -> bool:
    if positions := await log.prunable(tx, tx.now - fleet.policy.retention, _CHANGES_PER_COMMIT):
        await tx.delete(log.deletion(positions))
    return bool(positions)


class _Sweep:
    """One round's work on one table of one tenant."""

    def __init__(self, fleet: Fleet, leader: Leader, tenant: str, table: Prunable, cutoffs: Cutoffs) -> None:
        self._reader = fleet.store.reader(tenant)
        self._write = partial(leader.write, tenant)
        self._retention = fleet.policy.retention
        self._table = table
        self._cutoffs = cutoffs

    async def review_kept_rows(self, bookmark: Bookmark) -> None:
        while bookmark.reviewed_until < bookmark.examined_until:
            page = await self._table.page(self._reader, self._cutoffs, bookmark.reviewed_until)
            if page is None:
                break
            deleted = await self.clear(page)
            if page.is_last or page.until >= bookmark.examined_until:
                break
            bookmark.reviewed_until = page.until
            if not deleted:
                return
        bookmark.reviewed_until = EPOCH

    async def examine_newly_old_rows(self, bookmark: Bookmark) -> None:
        while page := await self._table.page(self._reader, self._cutoffs, bookmark.examined_until):
            await self.clear(page)
            bookmark.examined_until = page.until

    async def clear(self, page: Page | None) -> int:
        """Deletes all that may go from the page or, with None, from the table. Returns how many rows went."""
        total = 0
        while True:
            ids, has_more = await self._table.find(self._reader, self._cutoffs, page)
            deleted = None if ids else 0
            while deleted is None:
                deleted = await self._write(partial(self._table.delete, ids, self._retention))
            total += deleted
            if not (deleted and has_more):
                return total
