"""A step is a named value that a run keeps for the later runs of the same work."""

import orjson

from muster.model.limits import Limits
from muster.model.records import record, sha256, shortened


@record
class StepTotals:
    count: int = 0
    bytes: int = 0


@record
class Step:
    id: str
    work_id: str
    name: str
    value: str
    """As JSON."""
    sequence: int
    total_bytes: int
    """The size of this step and all earlier ones, so that checking the limit needs no sum."""


def step_id(work_id: str, name: str) -> str:
    """A name may be too long for an index."""
    return f"{work_id}:{shortened(sha256(name.encode()))}"


def next_step(limits: Limits, work_id: str, so_far: StepTotals, name: str, value: object) -> Step:
    encoded = orjson.dumps(value)
    sequence, total_bytes = so_far.count + 1, so_far.bytes + len(name.encode()) + len(encoded)
    if sequence > limits.steps:
        raise limits.exceeded("steps", "The number of this work's steps")
    if total_bytes > limits.step_bytes:
        raise limits.exceeded("step_bytes", "The size of this work's steps together")
    return Step(step_id(work_id, name), work_id, name, encoded.decode(), sequence, total_bytes)
