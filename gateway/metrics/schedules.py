"""What came of the times of schedules, counted from this gateway's own commits."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, Metric
from prometheus_client.registry import Collector

from muster.model.changes import ScheduleAction, ScheduleChanged
from muster.store.writer import Commit

_ACTIONS = (
    ScheduleAction.FIRED,
    ScheduleAction.SKIPPED,
    ScheduleAction.REFUSED,
    ScheduleAction.TOKEN_REVOKED,
)

_Counts = Mapping[tuple[str, ScheduleAction], int]


class ScheduleTallies:
    """Kept outside the gateway's registry, so that a tenant can be shown its own alone."""

    def __init__(self) -> None:
        self._counts: Counter[tuple[str, ScheduleAction]] = Counter()

    def count(self, commit: Commit) -> None:
        for change in commit.changes:
            if isinstance(change, ScheduleChanged):
                self._counts[commit.tenant, change.schedule_action] += 1

    def render(self, tenants: Iterable[str]) -> bytes:
        """May run in a thread. A tenant with no schedules gets zeros, or `increase` would miss its first."""
        keys = ((tenant, action) for tenant in tenants for action in _ACTIONS)
        return generate_latest(_Series({key: self._counts[key] for key in keys}))


class _Series(Collector):
    def __init__(self, counts: _Counts) -> None:
        self._counts = counts

    def collect(self) -> Iterator[Metric]:
        actions = CounterMetricFamily(
            "muster_schedule_actions",
            "Times FIRED, SKIPPED or REFUSED. TOKEN_REVOKED counts schedules that paused themselves.",
            labels=["tenant", "action"],
        )
        for labels, count in self._counts.items():
            actions.add_metric(labels, count)
        yield actions
