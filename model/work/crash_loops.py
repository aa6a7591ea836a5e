"""Keeps a crash loop from failing the work that merely shares a process with its cause.

A crash loses every run of the process. Work that one more loss would fail is a suspect, and a worker runs one
suspect at a time. So the next crash fails one of them, and the others then run without it.
"""

from collections.abc import Iterable
from typing import NamedTuple

from muster.model.work.records import Work

MAX_LOSSES = 3
SUSPECT_LOSSES = MAX_LOSSES - 1


class Suspect(NamedTuple):
    work_id: str
    worker_id: str
    is_running: bool


def is_suspect(work: Work) -> bool:
    return work.losses >= SUSPECT_LOSSES


def workers_running(suspects: Iterable[Suspect]) -> set[str]:
    return {suspect.worker_id for suspect in suspects if suspect.is_running}


def barred_for(worker_id: str, suspects: list[Suspect]) -> frozenset[str]:
    """The ids of the work that this worker may not take now."""
    if worker_id not in workers_running(suspects):
        return frozenset()
    return frozenset(suspect.work_id for suspect in suspects)
