"""Where each worker's next poll will probably look, so that it can read there along with the tenant's lock.

A hint only chooses what is read early. A wrong one costs a round trip, and never changes what is taken.
"""

from collections import OrderedDict
from collections.abc import Collection
from itertools import islice

from muster.model.records import record
from muster.model.selectors import anchors_of, traits_of
from muster.model.work.lines import line_of
from muster.model.work.records import Work
from muster.model.workers import Worker

_WORKERS_KEPT = 4_096
_MOST_ANCHORS = 64
_MOST_LINES = 4


@record
class PrefetchHint:
    anchors: tuple[str, ...]
    lines: tuple[str, ...]
    """Those that the worker last took work from."""
    most_runs: int | None
    """The slots that were free for that poll, and at least one. None if the worker has no limit."""


class PrefetchHints:
    def __init__(self) -> None:
        self._recent: OrderedDict[tuple[str, str], PrefetchHint] = OrderedDict()

    def get(self, tenant: str, worker_id: str) -> PrefetchHint | None:
        return self._recent.get((tenant, worker_id))

    def note(self, tenant: str, worker: Worker, taken: Collection[Work]) -> None:
        """After a poll, with the worker as the poll left it."""
        last = self._recent.pop((tenant, worker.id), None)
        limit = worker.max_concurrent
        lines = {work.queue_id if work.is_task else line_of(worker.id) for work in taken}
        self._recent[tenant, worker.id] = PrefetchHint(
            anchors_of(traits_of(worker))[:_MOST_ANCHORS],
            last.lines if last and not lines else tuple(islice(lines, _MOST_LINES)),
            None if limit is None else max(limit - worker.load + len(taken), 1),
        )
        if len(self._recent) > _WORKERS_KEPT:
            self._recent.popitem(last=False)
