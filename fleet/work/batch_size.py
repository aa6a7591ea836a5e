"""Keeps a batch of runs within one answer, since the runs of an answer that is refused would be lost."""

from muster.fleet.work import load
from muster.fleet.work.offers import Offers
from muster.model.limits import Limits
from muster.model.work.draft import PAGE_BYTES
from muster.model.work.records import Work
from muster.store.queries.work import step_sizes
from muster.store.transaction import Transaction

_RUN_BYTES = 2_048
"""For a run's ids, times and other short fields."""
_SHARE_OF_ANSWER = 4
"""A document may show a body more than once: as the task's, and as a message."""


class BatchSize:
    def __init__(self, tx: Transaction, limits: Limits) -> None:
        self._tx, self._limits = tx, limits
        self._most = min(PAGE_BYTES, limits.answer_bytes // _SHARE_OF_ANSWER)
        self._used = 0
        self._sizes: dict[str, int] = {}
        self._step_bytes: dict[str, int] = {}

    async def fits(self, work: Work) -> bool:
        """Whether a run of this work would fit in the answer. The first run always does."""
        size = self._sizes[work.id] = await self._size_of(work)
        return not self._used or self._used + size <= self._most

    def add(self, work: Work) -> None:
        """Counts work that `fits` has accepted, and that has now been taken."""
        self._used += self._sizes[work.id]

    async def _size_of(self, work: Work) -> int:
        size = _RUN_BYTES + (work.body.size if work.body else 0)
        for message_id in work.queue:
            if message_id != work.message_id and (message := await load.message(self._tx, work, message_id)):
                size += message.body.size if message.body else 0
        if work.update_id:  # The newest update is not loaded, so assume the largest.
            size += self._limits.body_bytes
        return size + (await self._steps_of(work) if work.run_id else 0)

    async def _steps_of(self, work: Work) -> int:
        if work.id not in self._step_bytes:
            front = Offers.of(self._tx).front(work.line or "")
            likely_next = [offer.id for offer in front.entries] if front else []
            self._step_bytes |= await step_sizes(self._tx, [work.id, *likely_next])
        return self._step_bytes[work.id]
