"""The list of background jobs, and their start and stop with the gateway."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial

from muster.fleet import drains, expiry, holds, retention
from muster.fleet.background.leader import Election, Job, Leader
from muster.fleet.background.lookahead import LOOK_SECONDS, Lookahead
from muster.fleet.background.loops import Background, every, surviving, through_outages
from muster.fleet.clock_jumps import ClockJumps
from muster.fleet.fleet import Fleet
from muster.fleet.pools import database_copies
from muster.fleet.pools.driver_calls import DriverCalls
from muster.fleet.pools.reconciler import Reconciler
from muster.fleet.pools.tunnels.reconciler import TunnelReconciler
from muster.fleet.schedules import fire
from muster.fleet.work import throttles, timers
from muster.fleet.workers import recipients, silence
from muster.model.changes import (
    LeaseChanged,
    MachineChanged,
    PoolChanged,
    TaskChanged,
    ThrottleAction,
    ThrottleChanged,
)
from muster.model.work.states import WorkState
from muster.store.database.notifier import Notifier
from muster.store.database.postgres.writers import evict_stalled_writers
from muster.store.queries.drains import HAS_DUE_DRAINS
from muster.store.queries.due_rows import HAS_DUE_HOLDS
from muster.store.queries.pools import HAS_POOL_WORK, HAS_TUNNELS
from muster.store.queries.schedules import HAS_DUE_SCHEDULES
from muster.store.queries.throttles import HAS_DUE_BUCKETS, HAS_THROTTLES
from muster.store.queries.webhooks import HAS_CHANGED_WEBHOOKS
from muster.store.queries.work import HAS_CASCADES, HAS_DUE_WORK
from muster.store.queries.workers import HAS_ANY_DUE_FOR_THE_ARCHIVE, HAS_LAPSED_HEARTBEATS
from muster.store.writer import Commit

SWEEP_SECONDS = 0.25
# A task whose delay has run out waits at most this much longer.
_TIMER_SECONDS = 0.1
_EVICT_SECONDS = 2
# The built-in directory logs its own changes. It is polled only to catch up after replacing a remote one.
_BUILT_IN_POLL_SECONDS = 24 * 60 * 60

Deliver = Callable[[Leader], Awaitable[None]]
"""Delivers webhooks until it is cancelled. The gateway supplies it, since it needs to execute GraphQL."""


def _jobs(fleet: Fleet, lookahead: Lookahead, deliver: Deliver | None) -> list[Job]:
    async def reconcile_pools(leader: Leader) -> None:
        await Reconciler(leader, DriverCalls(fleet.store), holds.revoke_lease).run(
            lookahead.alarm(HAS_POOL_WORK)
        )

    async def reconcile_tunnels(leader: Leader) -> None:
        await TunnelReconciler(leader, fleet.address, lookahead.alarm(HAS_TUNNELS)).run()

    policy = fleet.policy
    jobs = [
        Job("Looking ahead", lambda _leader: lookahead.look(), LOOK_SECONDS),
        Job("Pruning", partial(retention.prune, fleet, checkpoints={}), policy.prune_seconds),
        Job("Expiry", partial(expiry.sweep, fleet), SWEEP_SECONDS, lookahead.alarm(HAS_DUE_HOLDS)),
        Job("Checking for clock jumps", ClockJumps().look, LOOK_SECONDS),
        Job("Reconciling pools", reconcile_pools, 1),
        Job("Reconciling tunnels", reconcile_tunnels, 1),
    ]
    if deliver:
        lookahead.alarm(HAS_CHANGED_WEBHOOKS, fleet.webhooks_changed)
        jobs.append(Job("Webhooks", deliver, 1))
    if policy.worker_registry:
        poll_seconds = policy.recipient_poll_seconds if fleet.directory.is_remote else _BUILT_IN_POLL_SECONDS
        jobs += [
            Job(
                "Heartbeat expiry",
                silence.expire_heartbeats,
                SWEEP_SECONDS,
                lookahead.alarm(HAS_LAPSED_HEARTBEATS),
            ),
            Job("Draining", partial(drains.sweep, fleet), SWEEP_SECONDS, lookahead.alarm(HAS_DUE_DRAINS)),
            Job("Work timers", partial(timers.sweep, fleet), _TIMER_SECONDS, lookahead.alarm(HAS_DUE_WORK)),
            Job(
                "Throttles", throttles.sweep_on_time, throttles.REST_SECONDS, lookahead.alarm(HAS_DUE_BUCKETS)
            ),
            Job("Cascading", timers.cascade, _TIMER_SECONDS, lookahead.alarm(HAS_CASCADES)),
            Job("Schedules", fire.sweep, SWEEP_SECONDS, lookahead.alarm(HAS_DUE_SCHEDULES)),
            Job(
                "Archiving",
                silence.archive_silent,
                SWEEP_SECONDS,
                lookahead.alarm(HAS_ANY_DUE_FOR_THE_ARCHIVE),
            ),
            Job("Recipient polling", partial(recipients.poll, fleet), poll_seconds),
        ]
    return jobs


def _notify(notifier: Notifier, commit: Commit) -> None:
    if commit.changes:
        notifier.notify(commit.tenant)


def _changes_a_pool(commit: Commit) -> bool:
    return any(isinstance(change, PoolChanged | MachineChanged | LeaseChanged) for change in commit.changes)


def _delays_a_task(commit: Commit) -> bool:
    """A queued task's change has no selector until polls may take it: after a delay, or a retry's cascade.

    Either wait may be too short for the lookahead to see.
    """
    return any(
        isinstance(change, TaskChanged) and change.task_state is WorkState.QUEUED and change.selector is None
        for change in commit.changes
    )


def _times_a_throttle(commit: Commit) -> bool:
    return any(
        isinstance(change, ThrottleChanged) and (change.until or change.throttle_action is ThrottleAction.PUT)
        for change in commit.changes
    )


class _Alarms:
    """Wakes the jobs whose work may come too soon for the lookahead to see it."""

    def __init__(self, fleet: Fleet, lookahead: Lookahead) -> None:
        self._fleet = fleet
        self._reconcilers = lookahead.alarm(HAS_POOL_WORK), lookahead.alarm(HAS_TUNNELS)
        self._timers = lookahead.alarm(HAS_DUE_WORK)
        self._cascades = lookahead.alarm(HAS_CASCADES)
        self._throttles = lookahead.alarm(HAS_DUE_BUCKETS)
        self._has_throttles = lookahead.watch(HAS_THROTTLES)

    def on_commit(self, commit: Commit) -> None:
        if _changes_a_pool(commit):
            self._wake_reconcilers()
        if _delays_a_task(commit):
            self._timers.set()
            self._cascades.set()
        if _times_a_throttle(commit):
            self._throttles.set()

    def on_notice(self, tenant: str) -> None:
        """Another gateway has committed. Its notice does not say what, so any job may have work."""
        self._fleet.feed.notify(tenant)
        self._wake_reconcilers()
        self._timers.set()
        # A window lasts a second or more, so the lookahead has seen a new throttle before its first one ends.
        if self._has_throttles():
            self._throttles.set()

    def _wake_reconcilers(self) -> None:
        for alarm in self._reconcilers:
            alarm.set()


async def _warn_of_left_machines(fleet: Fleet) -> None:
    with surviving("Listing the machines that were left behind"):
        await database_copies.warn_of_left_machines(fleet.store)


@asynccontextmanager
async def running(fleet: Fleet, deliver: Deliver | None = None) -> AsyncIterator[Election]:
    await through_outages(partial(database_copies.write_off_inherited, fleet.store, holds.revoke_lease))
    lookahead = Lookahead(fleet.store)
    alarms = _Alarms(fleet, lookahead)
    fleet.store.writer.observers.append(alarms.on_commit)
    election, background = Election(fleet.store, _jobs(fleet, lookahead, deliver)), Background()
    background.start(election.run())
    background.start(_warn_of_left_machines(fleet))
    database = fleet.store.database
    if database.is_postgres:
        background.start(database.primary.keep_watching())
        notifier = Notifier(database)
        fleet.store.writer.observers.append(partial(_notify, notifier))
        background.start(notifier.keep_sending())
        if not database.is_behind_pooler:  # LISTEN needs a session of its own.
            background.start(notifier.keep_listening(alarms.on_notice))
        background.start(every(_EVICT_SECONDS, "Freeing locks", lambda: database.read(evict_stalled_writers)))
    try:
        yield election
    finally:
        await background.close()
        await fleet.close()
        await election.resign()
