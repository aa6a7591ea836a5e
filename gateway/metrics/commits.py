"""The series of tasks and schedules that are counted from this gateway's own commits."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from muster.gateway.metrics.histograms import Durations
from muster.model.changes import ScheduleAction, ScheduleChanged, TaskAction, TaskChanged
from muster.model.work.states import EndReason
from muster.store.writer import Commit

_BOUNDS = (0.1, 1, 10, 60, 300, 1_800, 10_800, 86_400)
_REASONS = [reason for reason in EndReason if reason is not EndReason.HANDED_BACK]  # That ends only a run.
_ACTIONS = (
    ScheduleAction.FIRED,
    ScheduleAction.SKIPPED,
    ScheduleAction.REFUSED,
    ScheduleAction.TOKEN_REVOKED,
)


class _Counts:
    def __init__(self) -> None:
        self.end_reasons = dict.fromkeys(EndReason, 0)
        self.waits = Durations(_BOUNDS)
        self.runs = Durations(_BOUNDS)
        self.schedule_actions = dict.fromkeys(ScheduleAction, 0)


class CommitCounters:
    """Kept outside the gateway's registry, so that a tenant can be shown its own alone."""

    def __init__(self) -> None:
        self._by_tenant: dict[str, _Counts] = defaultdict(_Counts)

    def count(self, commit: Commit) -> None:
        for change in commit.changes:
            if isinstance(change, TaskChanged):
                counts = self._by_tenant[commit.tenant]
                if change.waited_ms is not None:
                    counts.waits.add(change.waited_ms / 1000)
                if change.ran_ms is not None:
                    counts.runs.add(change.ran_ms / 1000)
                if change.task_action is TaskAction.ENDED and change.end_reason:
                    counts.end_reasons[change.end_reason] += 1
            elif isinstance(change, ScheduleChanged):
                self._by_tenant[commit.tenant].schedule_actions[change.schedule_action] += 1

    @property
    def tenants(self) -> set[str]:
        return set(self._by_tenant)

    def render(self, tenants: Iterable[str]) -> bytes:
        """May run in a thread. An idle tenant gets zeros, or `increase` would miss its first count."""
        nothing = _Counts()
        return generate_latest(_Series({each: self._by_tenant.get(each, nothing) for each in tenants}))


class _Series(Collector):
    def __init__(self, by_tenant: Mapping[str, _Counts]) -> None:
        self._by_tenant = by_tenant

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
        actions = CounterMetricFamily(
            "muster_schedule_actions",
            "Times FIRED, SKIPPED or REFUSED. TOKEN_REVOKED counts schedules that paused themselves.",
            labels=["tenant", "action"],
        )
        for tenant, counts in self._by_tenant.items():
            for reason in _REASONS:
                ended.add_metric([tenant, reason], counts.end_reasons[reason])
            waits.add_metric([tenant], counts.waits.buckets, counts.waits.seconds)
            runs.add_metric([tenant], counts.runs.buckets, counts.runs.seconds)
            for action in _ACTIONS:
                actions.add_metric([tenant, action], counts.schedule_actions[action])
        yield from (ended, waits, runs, actions)
