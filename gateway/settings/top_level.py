"""Tells a mistake at the top of a settings file from the key of another program that shares the file."""

from collections.abc import Mapping
from pathlib import Path

from pydantic import BaseModel

from muster.gateway.settings.key_names import closest, normalized
from muster.gateway.settings.pool_keys import AgentKeys, FileKeys, WorkerKeys
from muster.model.errors import SetupError

_SECTIONS = ("gateway", *FileKeys.model_fields)
# Lorenz has more sections, but none of the rest could be taken for Muster's.
_LORENZ_SECTIONS = ("agents", "tools", "server")
_FOREIGN_PREFIX = "x-"


def check_top_level(path: Path, given: Mapping[str, object], gateway: type[BaseModel]) -> None:
    """An ignored mistake would serve another database, or run commands on this host."""
    faults = [
        f"{path}: {key}: {remedy}."
        for key, value in given.items()
        if (remedy := _remedy(str(key), value, given, gateway))
    ]
    if faults:
        raise SetupError("\n".join(faults))


def _remedy(key: str, value: object, given: Mapping[str, object], gateway: type[BaseModel]) -> str | None:
    inner = {str(each) for each in value} if isinstance(value, Mapping) else set()
    if key in ("gateway", "agent") and (indented := sorted(inner.intersection(_SECTIONS))):
        return f"holds a section. Move `{indented[0]}` to the top level"
    if key in _SECTIONS or key in _LORENZ_SECTIONS or key.startswith(_FOREIGN_PREFIX):
        return None

    or_keep = f"or, if it is not Muster's, `{_FOREIGN_PREFIX}{key}`"
    models: dict[str, type[BaseModel]] = {"gateway": gateway, "worker": WorkerKeys, "agent": AgentKeys}
    for section, name in (
        (section, name) for section, model in models.items() for name in model.model_fields
    ):
        if normalized(key) in (normalized(name), normalized(section + name)):
            return f"unknown at the top level. Write `{name}` indented under `{section}` {or_keep}"
    if guess := closest(key, _SECTIONS):
        return f"unknown key. Remove it, or write `{guess}` {or_keep}"
    if _is_a_stray_pool(value, given):
        return f"describes a pool. Indent it under `pools` {or_keep}"
    if "gateway" in given:
        return None
    if "gateway" in inner:
        return f"unknown key. Move `gateway` to the top level, or write `{_FOREIGN_PREFIX}{key}`"
    # Many programs have a host and a port.
    if inner - {"host", "port"} and {*map(normalized, inner)} <= {*map(normalized, gateway.model_fields)}:
        return f"unknown key. Remove it, or write `gateway` {or_keep}"
    return None


def _is_a_stray_pool(value: object, given: Mapping[str, object]) -> bool:
    """A pool outside `pools` is no mistake if it is a YAML anchor that a declared pool uses."""
    pools = given.get("pools")
    declared = [given.get("worker"), *(pools.values() if isinstance(pools, Mapping) else ())]
    used = {id(part) for pool in declared if isinstance(pool, Mapping) for part in pool.values()}
    parts = value.items() if isinstance(value, Mapping) else ()
    described = [part for key, part in parts if normalized(str(key)) in ("workerpool", "sshhosts")]
    return bool(described) and not any(id(part) in used for part in described)
