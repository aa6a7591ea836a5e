"""Pools, and their machines, leases and workspaces."""

from collections.abc import Iterable
from dataclasses import field
from datetime import datetime
from enum import auto
from typing import Any

from muster.model.errors import Error
from muster.model.limits import Limits, check_at_least
from muster.model.records import Name, record, replace
from muster.model.spend import LeaseTime, SpendCaps
from muster.model.tunnels import Address, Tunnel, TunnelTarget, direct

DEFAULT_POOL = "default"


class PoolState(Name):
    RUNNING = auto()
    DRAINING = auto()
    DRAINED = auto()


class MachineState(Name):
    PROVISIONING = auto()
    IDLE = auto()
    LEASED = auto()
    DEGRADED = auto()
    DESTROYING = auto()
    DESTROYED = auto()


class LeaseState(Name):
    WAITING = auto()
    ACTIVE = auto()
    RELEASED = auto()
    EXPIRED = auto()
    REVOKED = auto()
    REFUSED = auto()


class NoCapacityReason(Name):
    ACQUIRE_TIMEOUT = auto()
    SPEND_CAP = auto()
    POOL_DISABLED = auto()
    DRIVER_ERROR = auto()


class MachineHealth(Name):
    HEALTHY = auto()
    POISONED = auto()


class DriverJob(Name):
    """A kind of driver call. Each fails by itself: a driver may list machines, and be unable to make any."""

    BRING_UP = auto()
    """Provisioning and probing."""
    DESTROY = auto()
    LIST = auto()


@record
class NoCapacity(Error):
    reason: NoCapacityReason
    retry_after_ms: int | None


@record
class Recipe:
    """A driver and its options: what makes a machine, and what can later destroy it."""

    driver: str
    options: dict[str, Any]
    timeout_ms: int = 120_000
    """The longest that any one call of the driver may take."""

    def makes_the_same_as(self, other: "Recipe") -> bool:
        return (self.driver, self.options) == (other.driver, other.options)


def distinct_recipes(recipes: Iterable[Recipe]) -> list[Recipe]:
    """The first of each group of recipes that make the same machines."""
    found: list[Recipe] = []
    for recipe in recipes:
        if not any(map(recipe.makes_the_same_as, found)):
            found.append(recipe)
    return found


@record
class PoolSettings:
    """Stored as JSON, so a new field needs a default."""

    recipe: Recipe
    hosts: tuple[str, ...] = ()
    """Where given, each machine is one of these, and the pool chooses which."""
    fixed: bool = False
    """The machines exist without Muster: none is reaped, and one that stops answering is waited for."""
    min: int = 0
    max: int = 1
    warm: int = 1
    slots: int = 1
    machines_per_group: int | None = None
    machine_ttl_ms: int = 3_600_000
    idle_reap_ms: int = 300_000
    acquire_timeout_ms: int = 30_000
    upkeep_interval_ms: int = 15_000
    drain_deadline_ms: int = 30_000
    lease_ttl_ms: int = 600_000
    drain_on_shutdown: bool = False
    caps: SpendCaps = SpendCaps()
    tunnels: tuple[TunnelTarget, ...] = ()
    max_tunnelled: int | None = None
    """The most machines with tunnels open, which are those that have a lease."""

    def key_of(self, machine: "Machine") -> str:
        """The key that binds a workspace to a machine. A fixed host keeps it when its record is replaced."""
        return host_key(machine.address) if self.fixed else machine.id


def host_key(address: str | None) -> str:
    return f"host:{address or ''}"


@record
class DeclaredPool:
    """A pool as a settings file describes it."""

    tenant: str
    name: str
    settings: PoolSettings


@record
class DriverFailure:
    job: str
    """A `DriverJob`, read as text so that a later release can add one."""
    message: str


@record
class WorkspaceCount:
    bound: int = 0
    """The workspaces that were bound to the machine, and have not moved. Pruning leaves this alone."""
    open: int = 0
    """The bound workspaces that have open work."""


NO_WORKSPACES = WorkspaceCount()


@record
class Pool:
    name: str
    settings: PoolSettings
    meter: LeaseTime
    state: PoolState = PoolState.RUNNING
    drain_by: datetime | None = None
    resumes_at_start: bool = False
    """Whether a shutdown or its removal from the settings drained the pool, and not an operator."""
    is_declared: bool = True
    failures: int = 0
    """Machines in a row that failed to come up."""
    retry_at: datetime | None = None
    due_at: datetime | None = None
    """When the pool must next be rebalanced, even if nothing changes."""
    driver_failures: tuple[DriverFailure, ...] = ()
    """The latest failure of each `DriverJob` that has not succeeded since, oldest first."""
    workspaces: dict[str, WorkspaceCount] = field(default_factory=dict)
    """By `PoolSettings.key_of` each machine that has had a workspace."""

    @property
    def id(self) -> str:
        return self.name

    @property
    def driver(self) -> str:
        return self.settings.recipe.driver

    @property
    def driver_error(self) -> str | None:
        return self.driver_failures[-1].message if self.driver_failures else None

    @property
    def min(self) -> int:
        return self.settings.min

    @property
    def max(self) -> int:
        return self.settings.max

    @property
    def warm(self) -> int:
        return self.settings.warm

    @property
    def slots_per_machine(self) -> int:
        return self.settings.slots

    def workspaces_on(self, machine: "Machine") -> WorkspaceCount:
        return self.workspaces.get(self.settings.key_of(machine), NO_WORKSPACES)

    def is_keeping(self, machine: "Machine") -> bool:
        return self.workspaces_on(machine).open > 0

    def failure_at(self, job: DriverJob) -> str | None:
        return next((each.message for each in self.driver_failures if each.job == job), None)

    def after(self, job: DriverJob, failure: str | None) -> "Pool":
        """With the driver's latest outcome at a job. None is a success."""
        if failure == self.failure_at(job):
            return self
        failures = [each for each in self.driver_failures if each.job != job]
        if failure is not None:
            failures.append(DriverFailure(job, failure))
        return replace(self, driver_failures=tuple(failures))


@record
class Machine:
    id: str
    pool_name: str
    recipe: Recipe
    created_at: datetime
    state: MachineState = MachineState.PROVISIONING
    address: str | None = None
    """Its SSH destination: from the pool's hosts at once, or from the driver once provisioned."""
    reason: str | None = None
    retiring: bool = False
    """Whether the machine is destroyed when its last lease ends."""
    active_leases: int = 0
    """Moved by one in each commit that grants or ends a lease."""
    idle_since: datetime | None = None
    failures: int = 0
    """Attempts to destroy it that failed."""
    work_at: datetime | None = None
    """When the driver should provision or destroy it."""
    ended_at: datetime | None = None
    tunnels: tuple[Tunnel, ...] = ()
    """As their keeper last reported them. Callers are shown `tunnels_to`."""

    @property
    def host(self) -> str | None:
        return None if self.state is MachineState.PROVISIONING else self.address

    @property
    def is_serving(self) -> bool:
        return self.state in (MachineState.IDLE, MachineState.LEASED)

    @property
    def has_come_up(self) -> bool:
        return self.is_serving or self.state is MachineState.DEGRADED

    def retired(self, reason: str, now: datetime) -> "Machine":
        return replace(self, state=MachineState.DESTROYING, reason=reason, work_at=now)

    def tunnels_to(self, targets: tuple[TunnelTarget, ...], gateway: Address | None) -> list[Tunnel]:
        """A tunnel for each of the pool's targets, even before the keeper hears of a lease or reload."""
        if self.has_come_up and self.address is None:
            return [direct(target, gateway) for target in targets]
        reported = {tunnel.name: tunnel for tunnel in self.tunnels if self.active_leases}
        return [reported.get(target.name, Tunnel(target.name)) for target in targets]


QueueKey = tuple[int, int]


@record
class Lease:
    id: str
    pool_name: str
    holder: str
    ttl_ms: int
    arrival: int
    """The position in the log at which it was asked for."""
    wait_until: datetime
    state: LeaseState = LeaseState.WAITING
    affinity: str | None = None
    group: str | None = None
    priority: int = 0
    machine_id: str | None = None
    claim_id: str | None = None
    refusal: NoCapacityReason | None = None
    acquired_at: datetime | None = None
    expires_at: datetime | None = None
    ended_at: datetime | None = None
    patience_ms: int | None = None
    """How long it may wait. None where 0.1 stored the lease."""
    work_id: str | None = None
    """Set while it is a waiting poll's place: the task or delegation that it stands for."""
    workspace_id: str | None = None

    @property
    def is_open(self) -> bool:
        return self.ended_at is None

    @property
    def queue_key(self) -> QueueKey:
        """Sorts a pool's queue: by priority, and then by arrival."""
        return -self.priority, self.arrival


@record
class LeaseRequest:
    pool: str
    affinity: str | None = None
    group: str | None = None
    priority: int = 0
    ttl_seconds: int | None = None

    def check(self, limits: Limits) -> None:
        limits.check_id("pool", self.pool)
        limits.check_text("affinity", self.affinity)
        limits.check_id("group", self.group)
        check_at_least("ttlSeconds", self.ttl_seconds, 1)


@record
class Workspace:
    """One submitter's name for one machine of a pool."""

    id: str
    """See `Work.workspace_id`."""
    used_at: datetime
    """When work that names it last opened or ended."""
    open_work: int = 0
    machine_key: str | None = None
    """The `PoolSettings.key_of` its machine, which may have gone since. None before its first lease."""
    is_new: bool = True
    """Whether none of the workspace's runs has begun on that machine."""
