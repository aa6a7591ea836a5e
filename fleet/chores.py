"""Lists the background work, and runs it for as long as a gateway does."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial

from muster.fleet import draining, expiry, holds, pruning
from muster.fleet.background.agenda import LOOK_SECONDS, Agenda
from muster.fleet.background.duties import Chore, Duties, Duty
from muster.fleet.background.loops import Background, every, surviving, through_outages
from muster.fleet.fleet import Fleet
from muster.fleet.pools import copies
from muster.fleet.pools.machinery import Machinery
from muster.fleet.pools.tunnels.upkeep import TunnelUpkeep
from muster.fleet.pools.upkeep import Upkeep
from muster.fleet.rewinding import Rewinder
from muster.fleet.schedules import firing
from muster.fleet.work import throttles, timers
from muster.fleet.workers import archiving, heartbeats, recipients
from muster.model.changes import (
    LeaseChanged,
    MachineChanged,
    PoolChanged,
    TaskChanged,
    ThrottleAction,
    ThrottleChanged,
)
from muster.model.work.states import WorkState
from muster.store.database.doorbell import Doorbell
from muster.store.database.postgres.writers import evict_stalled_writers
from muster.store.queries.agenda import HAS_POOL_WORK
from muster.store.queries.cascades import HAS_CASCADES
from muster.store.queries.drains import HAS_DUE_DRAINS
from muster.store.queries.expiry import HAS_DUE_HOLDS
from muster.store.queries.schedules import HAS_DUE_SCHEDULES
from muster.store.queries.throttles import HAS_DUE_BUCKETS, HAS_THROTTLES
from muster.store.queries.tunnels import HAS_TUNNELS
from muster.store.queries.webhooks import HAS_CHANGED_WEBHOOKS
from muster.store.queries.work import HAS_DUE_WORK
from muster.store.queries.workers import HAS_ANY_DUE_FOR_THE_ARCHIVE, HAS_LAPSED_HEARTBEATS
from muster.store.writer import Commit

SWEEP_SECONDS = 0.25
# A back-off that has run out waits this long at most.
_TIMER_SECONDS = 0.1
_EVICT_SECONDS = 2
# The built-in directory logs its own changes. This poll only mends a switch from a remote one.
_BUILT_IN_POLL_SECONDS = 24 * 60 * 60

Deliver = Callable[[Duty], Awaitable[None]]
"""Delivers webhooks for as long as the duty lasts. The gateway gives it, since it executes documents."""


def _chores(fleet: Fleet, agenda: Agenda, deliver: Deliver | None) -> list[Chore]:
    async def keep_pools_up(duty: Duty) -> None:
        await Upkeep(duty, Machinery(fleet.store), holds.revoke_lease).run(agenda.alarm(HAS_POOL_WORK))

    async def keep_tunnels_up(duty: Duty) -> None:
        await TunnelUpkeep(duty, fleet.address, agenda.alarm(HAS_TUNNELS)).run()

    policy = fleet.policy
    chores = [
        Chore("Looking ahead", lambda _duty: agenda.look(), LOOK_SECONDS),
        Chore("Pruning", partial(pruning.prune, fleet, bookmarks={}), policy.prune_seconds),
        Chore("Expiry", partial(expiry.sweep, fleet), SWEEP_SECONDS, agenda.alarm(HAS_DUE_HOLDS)),
        Chore("Rewinding", Rewinder().look, LOOK_SECONDS),
        Chore("Pool upkeep", keep_pools_up, 1),
        Chore("Tunnel upkeep", keep_tunnels_up, 1),
    ]
    if deliver:
        agenda.alarm(HAS_CHANGED_WEBHOOKS, fleet.webhooks_changed)
        chores.append(Chore("Webhooks", deliver, 1))
    if policy.worker_registry:
        poll_seconds = policy.recipient_poll_seconds if fleet.directory.is_remote else _BUILT_IN_POLL_SECONDS
        chores += [
            Chore("Heartbeat expiry", heartbeats.sweep, SWEEP_SECONDS, agenda.alarm(HAS_LAPSED_HEARTBEATS)),
            Chore("Draining", partial(draining.sweep, fleet), SWEEP_SECONDS, agenda.alarm(HAS_DUE_DRAINS)),
            Chore("Work timers", partial(timers.sweep, fleet), _TIMER_SECONDS, agenda.alarm(HAS_DUE_WORK)),
            Chore("Throttles", throttles.keep_time, throttles.REST_SECONDS, agenda.alarm(HAS_DUE_BUCKETS)),
            Chore("Cascading", timers.cascade, _TIMER_SECONDS, agenda.alarm(HAS_CASCADES)),
            Chore("Schedules", firing.sweep, SWEEP_SECONDS, agenda.alarm(HAS_DUE_SCHEDULES)),
            Chore("Archiving", archiving.sweep, SWEEP_SECONDS, agenda.alarm(HAS_ANY_DUE_FOR_THE_ARCHIVE)),
            Chore("Recipient polling", partial(recipients.poll, fleet), poll_seconds),
        ]
    return chores


def _ring(doorbell: Doorbell, commit: Commit) -> None:
    if commit.changes:
        doorbell.ring(commit.tenant)


def _changes_a_pool(commit: Commit) -> bool:
    return any(isinstance(change, PoolChanged | MachineChanged | LeaseChanged) for change in commit.changes)


def _delays_a_task(commit: Commit) -> bool:
    """A delay may be too short for the agenda to see it coming, as is a retried parent's for its children."""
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
    """Wakes the chores whose work may come too soon for the agenda to see it."""

    def __init__(self, fleet: Fleet, agenda: Agenda) -> None:
        self._fleet = fleet
        self._upkeep = agenda.alarm(HAS_POOL_WORK), agenda.alarm(HAS_TUNNELS)
        self._timers = agenda.alarm(HAS_DUE_WORK)
        self._cascades = agenda.alarm(HAS_CASCADES)
        self._throttles = agenda.alarm(HAS_DUE_BUCKETS)
        self._has_throttles = agenda.watch(HAS_THROTTLES)

    def hear_commit(self, commit: Commit) -> None:
        if _changes_a_pool(commit):
            self._wake_upkeep()
        if _delays_a_task(commit):
            self._timers.set()
            self._cascades.set()
        if _times_a_throttle(commit):
            self._throttles.set()

    def hear_ring(self, tenant: str) -> None:
        """Another gateway has committed something, and does not say what."""
        self._fleet.feed.ring(tenant)
        self._wake_upkeep()
        self._timers.set()
        # A window lasts a second or more, so the agenda has seen a new throttle before its first one ends.
        if self._has_throttles():
            self._throttles.set()

    def _wake_upkeep(self) -> None:
        for alarm in self._upkeep:
            alarm.set()


async def _warn_of_left_machines(fleet: Fleet) -> None:
    with surviving("Listing the machines that were left behind"):
        await copies.warn_of_left_machines(fleet.store)


@asynccontextmanager
async def running(fleet: Fleet, deliver: Deliver | None = None) -> AsyncIterator[Duties]:
    await through_outages(partial(copies.settle, fleet.store, holds.revoke_lease))
    agenda = Agenda(fleet.store)
    alarms = _Alarms(fleet, agenda)
    fleet.store.writer.observers.append(alarms.hear_commit)
    duties, background = Duties(fleet.store, _chores(fleet, agenda, deliver)), Background()
    background.start(duties.run())
    background.start(_warn_of_left_machines(fleet))
    database = fleet.store.database
    if database.is_postgres:
        background.start(database.primary.keep_watching())
        doorbell = Doorbell(database)
        fleet.store.writer.observers.append(partial(_ring, doorbell))
        background.start(doorbell.keep_ringing())
        if not database.is_behind_pooler:  # LISTEN needs a session of its own.
            background.start(doorbell.keep_listening(alarms.hear_ring))
        background.start(every(_EVICT_SECONDS, "Freeing locks", lambda: database.read(evict_stalled_writers)))
    try:
        yield duties
    finally:
        await background.close()
        await fleet.close()
        await duties.resign()
