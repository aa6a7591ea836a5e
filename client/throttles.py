"""Throttles: limits on the runs of the tasks that name them."""

from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import NamedTuple, TypedDict, Unpack

from muster.client import inputs
from muster.client.connection import ERROR, Connection
from muster.client.inputs import Json

_THROTTLE = "{ name maxRunning rate { count perSeconds } running(key: $key) queued(key: $key) }"
_LIST = f"query ($key: String) {{ throttles {_THROTTLE} }}"
_PUT = f"""mutation ($input: PutThrottleInput!, $key: String) {{
    putThrottle(input: $input) {{ throttle {_THROTTLE} {ERROR} }}
}}"""
_DELETE = f"mutation ($input: NameInput!) {{ deleteThrottle(input: $input) {{ {ERROR} }} }}"


class Rate(NamedTuple):
    """At most so many runs begin in any window of so many seconds."""

    runs: int
    per_seconds: int


class ThrottleLimits(TypedDict, total=False):
    """A limit that is left out is left alone, and None lifts it."""

    max_running: int | None
    rate: tuple[int, int] | None


@dataclass(frozen=True)
class Throttle:
    """A throttle as it was when it was read."""

    name: str
    max_running: int | None
    rate: Rate | None
    running: int
    queued: int


class Throttles:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    async def put(self, name: str, **limits: Unpack[ThrottleLimits]) -> Throttle:
        """Makes or changes it. `rate` is runs and seconds, such as (5, 1)."""
        inputs.check_names(limits, ThrottleLimits)
        fields: Json = {"name": name}
        if "max_running" in limits:
            fields["maxRunning"] = limits["max_running"]
        if "rate" in limits:
            fields["rate"] = _rate_input(limits["rate"])
        return _decode((await self._connection.write(_PUT, fields))["throttle"])

    async def delete(self, name: str) -> None:
        """Raises CONFLICT while an open task or a schedule names it."""
        await self._connection.write(_DELETE, {"name": name})

    async def list(self, *, key: str | None = None) -> AsyncIterator[Throttle]:
        """By name. With `key`, their counts are of that key alone."""
        data = await self._connection.execute(_LIST, {"key": key}, patience=self._connection.patience)
        for each in data["throttles"]:
            yield _decode(each)


def _rate_input(rate: object) -> Json | None:
    match rate:
        case None:
            return None
        case (int(runs), int(seconds)):
            return {"count": runs, "perSeconds": seconds}
    raise TypeError(f"`rate` must be whole numbers of runs and of seconds, such as (5, 1), not {rate!r}.")


def _decode(throttle: Json) -> Throttle:
    rate = throttle["rate"] and Rate(throttle["rate"]["count"], throttle["rate"]["perSeconds"])
    return Throttle(throttle["name"], throttle["maxRunning"], rate, throttle["running"], throttle["queued"])
