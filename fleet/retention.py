"""Prunes the rows that are older than the retention period, a little at a time.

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
class Checkpoint:
    """How far rounds have come in one table of one tenant. Losing it costs one pass over the old rows."""

    examined_until: datetime = EPOCH
    reviewed_until: datetime = EPOCH
    """Where the next review of the rows that were kept begins."""


Checkpoints = dict[tuple[str, Prunable], Checkpoint]


async def prune(fleet: Fleet, leader: Leader, checkpoints: Checkpoints | None = None) -> None:
    """One round. Without the `checkpoints` of earlier ones, it examines every old row."""
    now = fleet.store.clock.now()
    tenants = await pruning.tenants_to_prune(fleet.store.across_tenants(), now, fleet.policy.retention)
    await leader.for_each(tenants, partial(_prune_tenant, fleet, {} if checkpoints is None else checkpoints))


async def _prune_tenant(fleet: Fleet, checkpoints: Checkpoints, leader: Leader, tenant: str) -> None:
    """The log goes first, since a record stays for as long as a change may lead to it."""
    while await leader.write(tenant, partial(_prune_log, fleet)):
        pass
    cutoffs = await pruning.cutoffs_at(
        fleet.store.reader(tenant), fleet.store.clock.now(), fleet.policy.retention
    )
    for table in pruning.TABLES:
        pruner = _TablePruner(fleet, leader, tenant, table, cutoffs)
        if table.is_paged:
            checkpoint = checkpoints.setdefault((tenant, table), Checkpoint())
            await pruner.review_kept_rows(checkpoint)
            await pruner.examine_newly_old_rows(checkpoint)
        else:
            await pruner.clear(None)


async def _prune_log(fleet: Fleet, tx: Transaction) -> bool:
    if positions := await log.prunable(tx, tx.now - fleet.policy.retention, _CHANGES_PER_COMMIT):
        await tx.delete(log.deletion(positions))
    return bool(positions)


class _TablePruner:
    """One round's work on one table of one tenant."""

    def __init__(self, fleet: Fleet, leader: Leader, tenant: str, table: Prunable, cutoffs: Cutoffs) -> None:
        self._reader = fleet.store.reader(tenant)
        self._write = partial(leader.write, tenant)
        self._retention = fleet.policy.retention
        self._table = table
        self._cutoffs = cutoffs

    async def review_kept_rows(self, checkpoint: Checkpoint) -> None:
        while checkpoint.reviewed_until < checkpoint.examined_until:
            page = await self._table.page(self._reader, self._cutoffs, checkpoint.reviewed_until)
            if page is None:
                break
            deleted = await self.clear(page)
            if page.is_last or page.until >= checkpoint.examined_until:
                break
            checkpoint.reviewed_until = page.until
            if not deleted:
                return
        checkpoint.reviewed_until = EPOCH

    async def examine_newly_old_rows(self, checkpoint: Checkpoint) -> None:
        while page := await self._table.page(self._reader, self._cutoffs, checkpoint.examined_until):
            await self.clear(page)
            checkpoint.examined_until = page.until

    async def clear(self, page: Page | None) -> int:
        """Deletes the prunable rows of the page or, with None, of the table. Returns their number."""
        total = 0
        while True:
            ids, has_more = await self._table.find(self._reader, self._cutoffs, page)
            deleted = None if ids else 0
            while deleted is None:
                deleted = await self._write(partial(self._table.delete, ids, self._retention))
            total += deleted
            if not (deleted and has_more):
                return total
