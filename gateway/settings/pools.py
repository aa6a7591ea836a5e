"""Turns a settings file into the pools that it declares."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import orjson
from pydantic import BaseModel, ValidationError

from muster.fleet.pools.drivers import DriverContext, load_driver
from muster.gateway.settings.file import explain, is_markdown, read_settings_file
from muster.gateway.settings.gateway import Settings
from muster.gateway.settings.key_names import closest, with_snake_case_keys
from muster.gateway.settings.pool_keys import (
    MOST_TUNNELS,
    AgentKeys,
    FileKeys,
    HostOptions,
    NamedPoolKeys,
    ProfileKeys,
    WorkerKeys,
    WorkerPoolKeys,
    read_tunnel,
)
from muster.gateway.settings.top_level import check_top_level
from muster.model.callers import DEFAULT_TENANT
from muster.model.errors import MusterError, SetupError
from muster.model.pools import DEFAULT_POOL, DeclaredPool, PoolSettings, Recipe
from muster.model.records import record
from muster.model.spend import SpendCaps
from muster.model.tunnels import TunnelTarget

Keys = TypeVar("Keys", bound=BaseModel)

logger = logging.getLogger(__name__)

_STATIC_SSH = "static-ssh"
_UNUSED_BY_FIXED_HOSTS = ("min", "max", "warm", "max_in_flight", "ttl_ms", "idle_reap_ms", "spend")


@record
class _Location:
    """A key in a file, so that whatever is said of it names both."""

    file: str
    keys: tuple[str, ...] = ()

    def __str__(self) -> str:
        return ".".join(self.keys)

    def __truediv__(self, key: str) -> "_Location":
        return _Location(self.file, (*self.keys, key))

    def read(self, model: type[Keys], given: object) -> Keys:
        try:
            return model.model_validate(with_snake_case_keys(model, given, self.file, *self.keys))
        except ValidationError as error:
            raise explain(error, model, self.file, *self.keys) from None

    def error(self, problem: str) -> SetupError:
        return SetupError(f"{self.file}: {self}: {problem.removesuffix('.')}.")

    def warn(self, problem: str) -> None:
        logger.warning("%s: %s: %s.", self.file, self, problem)


def load_pools(path: Path | None) -> list[DeclaredPool]:
    return pools_in(path, read_settings_file(path) if path else {})


def pools_in(path: Path | None, given: Mapping[str, Any]) -> list[DeclaredPool]:
    """The default tenant's default pool, then the others. The error lists every pool that is wrong."""
    top = _Location(str(path))
    if path and is_markdown(path) and not given:
        logger.warning(
            "%s: no settings stand at its very top, between `---` lines. The defaults apply.", path
        )
    if path:
        check_top_level(path, given, Settings)
    file = top.read(FileKeys, given)
    _refuse_misspellings(top / "agent", file.agent)
    sections = [(top / "worker", DEFAULT_POOL, WorkerKeys, file.worker)]
    sections += [(top / "pools" / name, name, NamedPoolKeys, keys) for name, keys in file.pools.items()]
    pools: dict[tuple[str, str], DeclaredPool] = {}
    faults = []
    for where, name, model, section in sections:
        try:
            keys = where.read(model, section)
            tenant = keys.tenant if isinstance(keys, NamedPoolKeys) else DEFAULT_TENANT
            if (tenant, name) in pools and file.worker:
                raise where.error("`worker` describes this pool too. Remove one, or give this another name")
            pools[tenant, name] = DeclaredPool(tenant, name, _settings(where, name, keys, file))
        except SetupError as error:
            faults.append(str(error))
    if faults:
        raise SetupError("\n".join(dict.fromkeys(faults)))
    return list(pools.values())


def _refuse_misspellings(where: _Location, agent: AgentKeys) -> None:
    # The other keys of `agent` are Lorenz's own, so only a near miss is an error.
    for key in agent.model_extra or ():
        if guess := closest(key, AgentKeys.model_fields):
            raise (where / key).error(f"unknown key. Remove it, or write `{guess}`")


def _settings(where: _Location, name: str, keys: WorkerKeys, file: FileKeys) -> PoolSettings:
    _check_one_source(where, keys)
    pool = keys.worker_pool or WorkerPoolKeys()
    slots = keys.max_concurrent_agents_per_host or file.agent.max_concurrent_agents
    if keys.ssh_hosts:
        for unused in _UNUSED_BY_FIXED_HOSTS:
            if unused in pool.model_fields_set:
                (where / "worker_pool" / unused).warn(f"has no effect beside `{where / 'ssh_hosts'}`")
        settings = _fixed(_STATIC_SSH, tuple(keys.ssh_hosts), slots)
    elif keys.kind or keys.worker_pool:
        if keys.max_concurrent_agents_per_host:
            remedy = f"Use `{where / 'worker_pool' / 'max_in_flight'}`"
            (where / "max_concurrent_agents_per_host").warn(f"has no effect in a warm pool. {remedy}")
        recipe, hosts = _recipe(where, name, keys.kind, pool.driver or "fake", file.workers)
        settings = _warm(where / "worker_pool", pool, recipe, hosts)
    else:
        settings = _fixed("local", (), slots)

    usual_timeout = keys.ssh_timeout_ms if settings.hosts else settings.recipe.timeout_ms
    tunnels = _tunnels(where / "tunnels", keys.tunnels, settings.recipe.driver)
    return replace(
        settings,
        recipe=replace(settings.recipe, timeout_ms=pool.driver_timeout_ms or usual_timeout),
        machines_per_group=pool.max_workers_per_issue,
        acquire_timeout_ms=pool.acquire_timeout_ms,
        upkeep_interval_ms=pool.reap_interval_ms,
        drain_deadline_ms=pool.drain_deadline_ms,
        lease_ttl_ms=pool.stale_heartbeat_ms,
        drain_on_shutdown=pool.drain_on_shutdown,
        tunnels=tunnels,
        max_tunnelled=_tunnel_cap(where, pool.max_concurrent_tunnels, tunnels, settings.recipe.driver),
    )


def _tunnels(where: _Location, given: Mapping[str, object], driver: str) -> tuple[TunnelTarget, ...]:
    if len(given) > MOST_TUNNELS:
        raise where.error(f"a pool may have {MOST_TUNNELS} tunnels, not {len(given)}. Remove some")
    targets = []
    for name in sorted(given):
        try:
            if target := read_tunnel(name, given[name]):
                targets.append(target)
        except ValueError as error:
            raise (where / name).error(str(error)) from None
    if targets and driver == "fake":
        where.warn("has no effect, as the driver `fake` has no machines to reach")
        return ()
    return tuple(targets)


def _tunnel_cap(
    where: _Location, cap: int | None, tunnels: tuple[TunnelTarget, ...], driver: str
) -> int | None:
    key = where / "worker_pool" / "max_concurrent_tunnels"
    if cap is None:
        return None
    if not tunnels:
        key.warn(f"has no effect without `{where / 'tunnels'}`")
        return None
    if driver == "local":
        key.warn("has no effect, as this host needs no connection")
        return None
    if cap == 0:
        raise key.error(f"at 0, no lease could be granted. Raise it, or remove `{where / 'tunnels'}`")
    return cap


def _check_one_source(where: _Location, keys: WorkerKeys) -> None:
    sources = {
        "kind": keys.kind,
        "ssh_hosts": keys.ssh_hosts,
        "worker_pool.driver": keys.worker_pool and keys.worker_pool.driver,
    }
    chosen = [f"`{where / key}`" for key, value in sources.items() if value]
    if len(chosen) > 1:
        raise where.error(f"{' and '.join(chosen)} each choose a driver. Keep one of them")


def _fixed(driver: str, hosts: tuple[str, ...], slots: int) -> PoolSettings:
    count = len(hosts) or 1
    return PoolSettings(Recipe(driver, {}), hosts, fixed=True, min=count, max=count, warm=0, slots=slots)


def _warm(where: _Location, pool: WorkerPoolKeys, recipe: Recipe, hosts: tuple[str, ...]) -> PoolSettings:
    for key, count in (("min", pool.min), ("warm", pool.warm)):
        if key in pool.model_fields_set and count > pool.max:
            raise (where / key).error(
                f"{count} is above `{where / 'max'}`, which is {pool.max}. Lower `{key}`, or raise `max`"
            )
    if pool.max_in_flight > 1 and not pool.co_residence:
        raise (where / "max_in_flight").error(
            f"above 1, leases share a machine. Allow that with `{where / 'co_residence'}: true`, or lower it"
        )
    most = min(pool.max, len(hosts)) if hosts else pool.max
    if most < pool.max:
        (where / "max").warn(f"lowered to {most}, the number of hosts")
    return PoolSettings(
        recipe,
        hosts,
        min=min(pool.min, most),
        max=most,
        warm=min(pool.warm, most),
        slots=pool.max_in_flight,
        machine_ttl_ms=pool.ttl_ms,
        idle_reap_ms=pool.idle_reap_ms,
        caps=SpendCaps(**pool.spend.model_dump()),
    )


def _recipe(
    where: _Location, name: str, kind: str | None, driver: str, profiles: Mapping[str, Any]
) -> tuple[Recipe, tuple[str, ...]]:
    """From the profile that `kind` names, or else from `driver` with no options."""
    if kind is None:
        source = where / "worker_pool" / "driver"
        _check_driver_exists(source, driver)
        advice = (
            f"Options go in a profile under `workers`: name it in `{where / 'kind'}`, in place of this key"
        )
        if driver == _STATIC_SSH:
            raise source.error(f"{_STATIC_SSH} needs the option `ssh_hosts`. {advice}")
        recipe = Recipe(driver, {})
        if problem := _driver_objection(name, recipe):
            raise source.error(f"{problem}. {advice}")
        return recipe, ()

    source = _Location(where.file) / "workers" / kind
    if kind not in profiles:
        others = f", or use one of: {', '.join(profiles)}" if profiles else ""
        raise (where / "kind").error(f"there is no profile `{source}`. Add it, with a `driver`{others}")
    profile = source.read(ProfileKeys, profiles[kind])
    _check_driver_exists(source / "driver", profile.driver)
    options, hosts = profile.model_extra or {}, []
    if profile.driver == _STATIC_SSH:
        # Hosts stay out of the recipe, or adding one would replace the machines on all the others.
        host_options = source.read(HostOptions, options)
        options, hosts = host_options.model_extra or {}, host_options.ssh_hosts
    for option, value in options.items():
        if not _survives_storage({option: value}):
            raise (source / option).error("JSON cannot hold this. Write it as quoted text, without NUL")
    recipe = Recipe(profile.driver, options)
    if problem := _driver_objection(name, recipe):
        raise source.error(problem)
    return recipe, tuple(hosts)


def _check_driver_exists(where: _Location, driver: str) -> None:
    try:
        load_driver(driver)
    except SetupError as error:
        raise where.error(str(error)) from None


def _driver_objection(pool: str, recipe: Recipe) -> str | None:
    try:
        load_driver(recipe.driver)(DriverContext("unchecked", pool, recipe.options))
    except (ValueError, MusterError) as error:
        return str(error).removesuffix(".") or "the driver refused its options. Check them"
    except Exception as error:
        # A driver from another package must not turn a reload into a crash.
        return f"the driver raised {error!r}. Check its options"
    return None


def _survives_storage(value: object) -> bool:
    try:
        stored = orjson.dumps(value)
    except orjson.JSONEncodeError:
        return False
    # PostgreSQL refuses NUL, even escaped.
    return bool(orjson.loads(stored) == value) and b"\\u0000" not in stored.replace(b"\\\\", b"")
