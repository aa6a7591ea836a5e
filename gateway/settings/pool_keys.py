"""The keys that describe a pool in a settings file, and what each may hold. They are Lorenz's."""

import re
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    field_validator,
    model_validator,
)

from muster.fleet.pools.drivers.lookup import BUILT_IN
from muster.gateway.settings.key_names import normalized
from muster.model.callers import DEFAULT_TENANT
from muster.model.sections import Section
from muster.model.ssh import parse_destination
from muster.model.tunnels import GATEWAY, Address, TunnelTarget

_LARGEST_INT = 2**31 - 1  # GraphQL's
_CENTURY_MS = 36_500 * 86_400_000
MOST_TUNNELS = 16
# The name becomes part of a variable's, in capitals, so no two may differ only in case.
_TUNNEL_NAME = re.compile(r"[a-z][a-z0-9_]{0,31}")


def _printable(name: str) -> str:
    if not name or len(name) > 256 or not name.isprintable() or name != name.strip():
        raise ValueError("must be 1 to 256 printable characters, with no space at either end")
    return name


def _built_in_name(driver: str) -> str:
    return next((name for name in BUILT_IN if normalized(name) == normalized(driver)), driver)


def _destination(host: str) -> str:
    parse_destination(host)
    return host


def _distinct(hosts: list[str]) -> list[str]:
    seen = set()
    for host in hosts:
        destination = parse_destination(host)
        identity = destination.user, destination.host.lower(), destination.port
        if identity in seen:
            raise ValueError(f"{host!r} is listed twice. Remove one, and give the hosts more slots instead")
        seen.add(identity)
    return hosts


Label = Annotated[str, AfterValidator(_printable)]
DriverName = Annotated[Label, AfterValidator(_built_in_name)]
Count = Annotated[int, Field(ge=0, le=_LARGEST_INT)]
PositiveCount = Annotated[int, Field(ge=1, le=_LARGEST_INT)]
Wait = Annotated[int, Field(ge=0, le=_CENTURY_MS)]
Period = Annotated[int, Field(ge=1, le=_CENTURY_MS)]
Seconds = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Host = Annotated[
    str,
    BeforeValidator(lambda host: host.strip() if isinstance(host, str) else host),
    AfterValidator(_destination),
]
Hosts = Annotated[list[Host], AfterValidator(_distinct)]


class _Keys(Section):
    @model_validator(mode="before")
    @classmethod
    def _empty_is_absent(cls, given: object) -> object:
        if not isinstance(given, dict):
            return {} if given is None else given
        return {
            key: value for key, value in given.items() if value is not None or key not in cls.model_fields
        }


class SpendKeys(_Keys):
    max_concurrent_workers: Count | None = None
    max_worker_seconds: Seconds | None = None
    daily_worker_seconds: Seconds | None = None


class WorkerPoolKeys(_Keys):
    enabled: bool = True
    driver: DriverName | None = None
    driver_timeout_ms: Period | None = None
    min: Count = 0
    max: Count = 1
    warm: Count = 1
    max_in_flight: PositiveCount = 1
    co_residence: bool = False
    max_workers_per_issue: PositiveCount | None = None
    max_concurrent_tunnels: Count | None = None
    ttl_ms: Period = 3_600_000
    idle_reap_ms: Wait = 300_000
    acquire_timeout_ms: Wait = 30_000
    reap_interval_ms: Period = 15_000
    drain_deadline_ms: Wait = 30_000
    stale_heartbeat_ms: PositiveCount = 600_000
    drain_on_shutdown: bool = False
    spend: SpendKeys = SpendKeys()

    @field_validator("enabled")
    @classmethod
    def _cannot_be_off(cls, enabled: bool) -> bool:
        if not enabled:
            raise ValueError(
                "cannot be false. Remove `worker_pool` to use this host, or stop the pool with drainPool"
            )
        return enabled


class WorkerKeys(_Keys):
    kind: Label | None = None
    ssh_hosts: Hosts = Field(default_factory=list)
    ssh_timeout_ms: Period = 60_000
    tunnels: dict[str, Any] = Field(default_factory=dict)
    max_concurrent_agents_per_host: PositiveCount | None = None
    worker_pool: WorkerPoolKeys | None = None


class NamedPoolKeys(WorkerKeys):
    tenant: Label = DEFAULT_TENANT


class ProfileKeys(_Keys):
    """All its other keys are the driver's options."""

    model_config = ConfigDict(extra="allow")

    driver: DriverName


class HostOptions(_Keys):
    """The options of `static-ssh` that the pool reads for itself."""

    model_config = ConfigDict(extra="allow")

    ssh_hosts: Annotated[Hosts, Field(min_length=1)]


class AgentKeys(_Keys):
    model_config = ConfigDict(extra="allow")

    max_concurrent_agents: PositiveCount = 10


class FileKeys(_Keys):
    """Pools and profiles are checked one by one, and a profile only if a pool uses it."""

    model_config = ConfigDict(extra="ignore")

    agent: AgentKeys = AgentKeys()
    worker: Any = None
    workers: dict[str, Any] = Field(default_factory=dict)
    pools: dict[Label, Any] = Field(default_factory=dict)


def read_tunnel(name: str, given: object) -> TunnelTarget | None:
    """None for a tunnel that is turned off. Raises ValueError with the remedy."""
    if not _TUNNEL_NAME.fullmatch(name):
        raise ValueError(
            "a tunnel's name is 1 to 32 lower-case letters, digits or `_`, with a letter first. Rename it"
        )
    if given is False:
        return None
    if name == GATEWAY and given is True:
        return TunnelTarget(name, None)
    if address := _address(given):
        return TunnelTarget(name, address)
    alternative = "`true`, or " if name == GATEWAY else ""
    raise ValueError(
        f'must be {alternative}a host and a port from 1 to 65535. Write "127.0.0.1:7000" or "[::1]:7000", say'
    )


def _address(given: object) -> Address | None:
    # A destination holds no `/`, `$` or further `:`, each of which means something in ssh's `-R`.
    try:
        found = parse_destination(given) if isinstance(given, str) else None
    except ValueError:
        return None
    return Address(found.host, found.port) if found and found.port and not found.user else None
