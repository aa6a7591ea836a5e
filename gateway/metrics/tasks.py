"""How tasks ended and how long they took, counted from this gateway's own commits."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from muster.gateway.metrics.histograms import Durations
from muster.model.changes import TaskAction, TaskChanged
from muster.model.work.states import EndReason
from muster.store.writer import Commit

_BOUNDS = (0.1, 1, 10, 60, 300, 1_800, 10_800, 86_400)
_REASONS = [reason for reason in EndReason if reason is not EndReason.HANDED_BACK]  # That ends only a run.


class _Tally:
    def __init__(self) -> None:
        self.endings = dict.fromkeys(EndReason, 0)
        self.waits = Durations(_BOUNDS)
        self.runs = Durations(_BOUNDS)


class TaskTallies:
    """Kept outside the gateway's registry, so that a tenant can be shown its own alone."""

    def __init__(self) -> None:
        self._by_tenant: dict[str, _Tally] = defaultdict(_Tally)

    def count(self, commit: Commit) -> None:
        for change in commit.changes:
            if isinstance(change, TaskChanged):
                tally = self._by_tenant[commit.tenant]
                if change.waited_ms is not None:
                    tally.waits.add(change.waited_ms / 1000)
                if change.ran_ms is not None:
                    tally.runs.add(change.ran_ms / 1000)
                if change.task_action is TaskAction.ENDED and change.end_reason:
                    tally.endings[change.end_reason] += 1

    @property
    def tenants(self) -> set[str]:
        return set(self._by_tenant)

    def render(self, tenants: Iterable[str]) -> bytes:
        """May run in a thread. A tenant with no tasks gets zeros, or `increase` would miss its first."""
        nothing = _Tally()
        return generate_latest(_Series({each: self._by_tenant.get(each, nothing) for each in tenants}))


class _Series(Collector):
    def __init__(self, tallies: Mapping[str, _Tally]) -> None:
        self._tallies = tallies

    def collect(self) -> Iterator[Metric]:
        ended = CounterMetricFamily(
            "muster_tasks_ended", "Tasks that ended, by endReason.", labels=["tenant", "reason"]
        )
        waits = HistogramMetricFamily(
            "muster_task_wait_seconds", "From when a task fell due to its first run.", labels=["tenant"]
        )
        runs = HistogramMetricFamily(
            "muster_task_run_seconds",
            "The sum of an ended task's runs. A task that never ran is left out.",
            labels=["tenant"],
        )
        for tenant, tally in self._tallies.items():
            for reason in _REASONS:
                ended.add_metric([tenant, reason], tally.endings[reason])
            waits.add_metric([tenant], tally.waits.buckets, tally.waits.seconds)
            runs.add_metric([tenant], tally.runs.buckets, tally.runs.seconds)
        yield from (ended, waits, runs)
