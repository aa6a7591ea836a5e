"""What would follow if some workers stopped taking work."""

from collections import defaultdict
from collections.abc import Sequence

from muster.model.records import record
from muster.model.selectors import Selector, traits_of
from muster.model.work.lists import QueueSummary
from muster.model.workers import Worker


@record
class Impact:
    workers: int
    open_runs: int
    queues: tuple[QueueSummary, ...]
    """The queues that would be stranded, the largest first."""

    @property
    def stranded_tasks(self) -> int:
        return sum(queue.queued for queue in self.queues)


def split_by_match(
    queues: Sequence[QueueSummary], workers: Sequence[Worker]
) -> tuple[list[QueueSummary], list[QueueSummary]]:
    """The queues that one of the workers matches, and the others."""
    index = _TraitIndex(workers)
    matched: list[QueueSummary] = []
    unmatched: list[QueueSummary] = []
    for queue in queues:
        (matched if index.has_match(queue.selector) else unmatched).append(queue)
    return matched, unmatched


class _TraitIndex:
    """For each trait, a bitmap of the workers that have it. So a selector is tried on all of them at once."""

    def __init__(self, workers: Sequence[Worker]) -> None:
        self._workers = workers
        self._bitmaps: dict[str, int] = defaultdict(int)
        for index, worker in enumerate(workers):
            for trait in traits_of(worker):
                self._bitmaps[trait] |= 1 << index

    def has_match(self, selector: Selector) -> bool:
        candidates = (1 << len(self._workers)) - 1
        for clause in selector.clauses:
            holders = 0
            for trait in clause:
                holders |= self._bitmaps.get(trait, 0)
            candidates &= holders
        # Two labels are the same trait if a key holds `=`, so the selector has the last word.
        while candidates:
            index = candidates.bit_length() - 1
            if selector.admits(self._workers[index]):
                return True
            candidates ^= 1 << index
        return False
