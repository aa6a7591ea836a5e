"""The best bidders for each filter, read once for all the claims of a commit.

A claim only moves its worker down the ranking. So while workers change in no other way, the front that was
read still holds the best one, and no claim has to send its writes before the next can choose.
"""

from collections import Counter
from functools import lru_cache

import sqlalchemy as sa

from muster.model.records import replace
from muster.model.worker_requests import WorkerFilter
from muster.model.workers import Worker
from muster.store.queries.worker_filters import bidding
from muster.store.queries.workers import WORKERS
from muster.store.reader import Reader, Statement
from muster.store.transaction import Transaction
from muster.store.writer import MAX_BATCH

_c = WORKERS.c


async def best_bidders(reader: Reader, wanted: WorkerFilter, limit: int) -> list[Worker]:
    """The workers that can bid: the least loaded first, then the one claimed longest ago."""
    return await reader.find(WORKERS, _ranking(wanted), limit=limit)


@lru_cache(maxsize=256)
def _ranking(wanted: WorkerFilter) -> Statement:
    bidders = WORKERS.select.where(*bidding(wanted))
    return bidders.order_by(_c.load, _c.claim_turn, _c.id).limit(sa.bindparam("limit"))


class Rankings:
    def __init__(self, tx: Transaction) -> None:
        self._tx = tx
        self._fronts: dict[WorkerFilter, tuple[list[Worker], int]] = {}
        """The workers as they were read, and how many were asked for."""

    @classmethod
    def of(cls, tx: Transaction) -> "Rankings":
        return tx.working_copy(cls)

    async def read(self, wanted: WorkerFilter, depth: int) -> list[Worker]:
        front = await best_bidders(self._tx, wanted, depth)
        self._fronts[wanted] = front, depth
        return front

    async def best(self, wanted: WorkerFilter) -> Worker | None:
        depth = 0
        if wanted in self._fronts:
            front, depth = self._fronts[wanted]
            present = await self._tx.get_many(WORKERS, [worker.id for worker in front])
            best = min(
                (each for each in present.values() if each.eligibility.can_bid), key=Worker.rank, default=None
            )
            # Whoever was not read ranks behind the last that was.
            if len(front) < depth or (best and best.rank() <= front[-1].rank()):
                return best
        return next(iter(await self.read(wanted, min(2 * depth + 1, MAX_BATCH))), None)

    def note(self, before: Worker | None, worker: Worker) -> None:
        """Must be called for every worker that is written."""
        if self._fronts and worker.eligibility.can_bid and not (before and _is_only_claimed(before, worker)):
            self._fronts.clear()


def _is_only_claimed(before: Worker, worker: Worker) -> bool:
    return worker == replace(
        before, open_claims=before.open_claims + 1, last_claimed_at=worker.last_claimed_at
    )


async def prepare(tx: Transaction, filters: list[WorkerFilter]) -> None:
    """Reads enough for each claim of a commit to take one."""
    for wanted, claims in Counter(filters).items():
        await Rankings.of(tx).read(wanted, claims)
