"""A census of tenants, in Prometheus's terms."""

from collections.abc import Iterator

from prometheus_client import generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from muster.fleet.metrics import Census
from muster.model.pools import LeaseState, MachineState, PoolState

_CAN_BID = "CAN_BID"


def render(census: Census) -> bytes:
    return generate_latest(_Series(census))


class _Series(Collector):
    def __init__(self, census: Census) -> None:
        self._census = census

    def collect(self) -> Iterator[GaugeMetricFamily]:
        census = self._census
        yield GaugeMetricFamily(
            "muster_scrape_complete",
            "0 if the database did not give every series in time.",
            census.is_complete,
        )
        yield from _of_pools(census)
        yield from _of_webhooks(census)
        if census.workers:
            yield _of_workers(census)
            yield from _of_capabilities(census)
            yield from _of_queued_work(census)
            yield from _of_throttles(census)


def _gauge(name: str, description: str, *labels: str) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"muster_{name}", description, labels=["tenant", *labels])


def _of_pools(census: Census) -> list[GaugeMetricFamily]:
    states = _gauge("pool_state", "1 for the pool's state.", "pool", "state")
    machines = _gauge("pool_machines", "Machines not yet destroyed.", "pool", "state")
    leases = _gauge("pool_leases", "Open leases.", "pool", "state")
    total = _gauge("pool_spend_seconds", "Lease-seconds in all.", "pool")
    today = _gauge("pool_spend_today_seconds", "Lease-seconds since midnight, UTC.", "pool")
    for tenant, pools in census.pools.items():
        for counts in pools:
            pool = [tenant, counts.pool.name]
            for pool_state in PoolState:
                states.add_metric([*pool, pool_state], counts.pool.state is pool_state)
            for machine_state in MachineState:
                if machine_state is not MachineState.DESTROYED:
                    machines.add_metric([*pool, machine_state], counts.machines.get(machine_state, 0))
            leases.add_metric([*pool, LeaseState.WAITING], counts.waiting)
            leases.add_metric([*pool, LeaseState.ACTIVE], counts.spend.open_leases)
            total.add_metric(pool, counts.spend.worker_seconds)
            today.add_metric(pool, counts.spend.worker_seconds_today)
    return [states, machines, leases, total, today]


def _of_webhooks(census: Census) -> list[GaugeMetricFamily]:
    """Names are not labels, since any reader may scrape, and sees only its own webhooks."""
    total = _gauge("webhooks", "Webhooks, paused or not.")
    failing = _gauge("webhooks_failing", "Webhooks whose last try failed, or that stopped by themselves.")
    for tenant, counts in census.webhooks.items():
        total.add_metric([tenant], counts.total)
        failing.add_metric([tenant], counts.failing)
    return [total, failing]


def _of_workers(census: Census) -> GaugeMetricFamily:
    workers = _gauge("workers", "Workers that can bid, and the others by why they cannot.", "eligibility")
    for tenant, headcount in census.workers.items():
        for refusal, count in headcount.items():
            workers.add_metric([tenant, refusal or _CAN_BID], count)
    return workers


def _of_capabilities(census: Census) -> list[GaugeMetricFamily]:
    workers = _gauge("capability_workers", "Workers with the capability.", "capability")
    bidders = _gauge("capability_bidders", "Workers with the capability that can bid.", "capability")
    omitted = _gauge(
        "capabilities_omitted",
        "Capabilities with no series. Only 100 have one: first those that the scrape names, then the most "
        "common, with ties broken by name.",
    )
    for tenant, counts in census.capabilities.items():
        omitted.add_metric([tenant], counts.omitted)
        for count in counts.kept:
            workers.add_metric([tenant, count.ref], count.workers)
            bidders.add_metric([tenant, count.ref], count.bidders)
    return [workers, bidders, omitted]


def _of_queued_work(census: Census) -> list[GaugeMetricFamily]:
    counts = _gauge(
        "queued_work", "Queued tasks that are due, and delegations with no task that wait for a run.", "kind"
    )
    ages = _gauge(
        "queued_work_oldest_seconds",
        "How long the oldest queued work has waited, or 0. A task whose run was lost or handed back keeps "
        "its age.",
        "kind",
    )
    for tenant, work in census.queued.items():
        for kind, waiting in (("TASK", work.tasks), ("DELEGATION", work.delegations)):
            counts.add_metric([tenant, kind], waiting.count)
            ages.add_metric([tenant, kind], waiting.age_at(work.at))
    return [counts, ages]


def _of_throttles(census: Census) -> list[GaugeMetricFamily]:
    """Keys are not labels, since there may be any number."""
    running = _gauge(
        "throttle_running",
        "The open runs of the tasks that name the throttle, over all its keys.",
        "throttle",
    )
    queued = _gauge(
        "throttle_queued", "The queued tasks that name the throttle, over all its keys.", "throttle"
    )
    paused = _gauge("throttle_paused", "1 while its `maxRunning` is 0.", "throttle")
    for tenant, throttles in census.throttles.items():
        for throttle in throttles:
            running.add_metric([tenant, throttle.name], throttle.running)
            queued.add_metric([tenant, throttle.name], throttle.queued)
            paused.add_metric([tenant, throttle.name], throttle.is_paused)
    return [running, queued, paused]
