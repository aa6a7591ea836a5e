"""The Prometheus series of this gateway's own process."""

from collections import defaultdict
from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from muster.fleet.background.leader import Election
from muster.fleet.fleet import Fleet
from muster.gateway.metrics.commits import CommitCounters
from muster.gateway.metrics.histograms import Durations
from muster.model.changes import Batch

_SECONDS = (0.002, 0.01, 0.05, 0.25, 1, 5, 30)


class _Requests(Collector):
    """Plain counters with no locks, since every request updates them."""

    def __init__(self) -> None:
        self.counts: dict[tuple[str, str], int] = defaultdict(int)
        self.durations = Durations(_SECONDS)

    def collect(self) -> Iterator[Metric]:
        counts = CounterMetricFamily(
            "muster_requests",
            "Operations. The type is `rejected` if one never ran. The outcome is OK, or its first error.",
            labels=["type", "outcome"],
        )
        for labels, count in self.counts.items():
            counts.add_metric(labels, count)
        yield counts
        yield HistogramMetricFamily(
            "muster_request_seconds",
            "Execution time of queries and mutations.",
            buckets=self.durations.buckets,
            sum_value=self.durations.seconds,
        )


class Metrics:
    """No label holds a caller's text, so the number of series is bounded by the settings."""

    def __init__(self, fleet: Fleet, election: Election) -> None:
        self._fleet = fleet
        self._registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self._requests = _Requests()
        registry.register(self._requests)
        self._stream_lag = Histogram(
            "muster_stream_lag_seconds",
            "The age of a batch's first change when sent.",
            buckets=_SECONDS,
            registry=registry,
        )
        batches = Histogram(
            "muster_commit_batch_size",
            "The writes in each commit.",
            buckets=(1, 4, 16, 64, 256),
            registry=registry,
        )
        refusals = Counter("muster_refusals", "Payload errors.", ["code"], registry=registry)
        self.live_executions = Counter(
            "muster_live_executions",
            "Executions of live queries, each for all its subscribers.",
            registry=registry,
        )
        self.fallbacks = Counter(
            "muster_executor_fallbacks",
            "Executions by the slower, stock executor. The reason is `error` (the answer has one), "
            "`introspection`, `closed_field` (beyond a confined token's reach), `size` (over 64 fields of "
            "one object, an alias of over 64 characters, or fragments that multiply) or `bug` (see the log).",
            ["reason"],
            registry=registry,
        )
        self.sockets = Gauge(
            "muster_sockets",
            "Open WebSockets and SSE streams, which count toward limits.sockets.",
            registry=registry,
        )
        Gauge("muster_writes_waiting", "Writes that wait for a commit.", registry=registry).set_function(
            lambda: fleet.store.writer.waiting
        )
        Gauge(
            "muster_holds_duties", "1 on the leader, which runs the background jobs.", registry=registry
        ).set_function(lambda: election.fence is not None)
        fleet.store.writer.observers.append(lambda commit: batches.observe(commit.commands))
        self.commits = CommitCounters()
        fleet.store.writer.observers.append(self.commits.count)
        fleet.refusal_observers.append(lambda error: refusals.labels(error.code).inc())

    def count_request(self, operation_type: str, outcome: str, seconds: float | None = None) -> None:
        self._requests.counts[operation_type, outcome] += 1
        if seconds is not None:
            self._requests.durations.add(seconds)

    def observe_stream_lag(self, batch: Batch) -> None:
        if batch.changes:
            self._stream_lag.observe((self._fleet.store.clock.now() - batch.changes[0].at).total_seconds())

    def render(self) -> bytes:
        return generate_latest(self._registry)
