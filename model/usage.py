"""Totals over the runs that ended in a period. All sums are of integers, so none drifts."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from enum import auto
from typing import NamedTuple

from muster.model.budgets import Usage
from muster.model.errors import invalid
from muster.model.labels import Label
from muster.model.limits import Limits
from muster.model.records import Name, record
from muster.model.subjects import DefinitionPin

MOST_GROUPS = 3


class UsageGroup(Name):
    DAY = auto()
    WORKER = auto()
    DEFINITION = auto()
    SETTLEMENT_ACCOUNT = auto()
    POOL = auto()


@record
class Grouping:
    groups: tuple[UsageGroup, ...] = ()
    label_keys: tuple[str, ...] = ()

    def check(self, limits: Limits) -> None:
        if len(self.groups) + len(self.label_keys) > MOST_GROUPS:
            raise invalid("groupBy", f"and `labelKeys` may hold at most {MOST_GROUPS} between them")
        for key in self.label_keys:
            limits.check_id("labelKeys", key)
        for field, names in (("groupBy", self.groups), ("labelKeys", self.label_keys)):
            if repeated := [name for name in names if names.count(name) > 1]:
                raise invalid(field, f"holds {str(repeated[0])!r} twice")


class RowKey(NamedTuple):
    """The values that a row's runs share. A value is None where they lack it, or are not grouped by it."""

    day: datetime | None = None
    worker_id: str | None = None
    definition: DefinitionPin | None = None
    settlement_account_ref: str | None = None
    pool: str | None = None
    label_values: tuple[str | None, ...] = ()

    def order(self) -> list[tuple[bool, object]]:
        """By each field in turn, with None last."""
        pin = self.definition and (
            self.definition.definition_id,
            self.definition.version,
            self.definition.hash,
        )
        values = (self.day, self.worker_id, pin, self.settlement_account_ref, self.pool, *self.label_values)
        return [(value is None, value) for value in values]


class Totals(NamedTuple):
    runs: int = 0
    run_microseconds: int = 0
    machine_microseconds: int = 0
    tokens: int = 0
    tool_calls: int = 0
    cost_micros: int = 0


def add_to(totals: dict[RowKey, Totals], parts: Iterable[tuple[RowKey, Totals]]) -> None:
    for key, part in parts:
        before = totals.get(key)
        totals[key] = part if before is None else Totals(*map(sum, zip(before, part, strict=True)))


@record
class UsageRow:
    day: datetime | None
    worker_id: str | None
    definition: DefinitionPin | None
    settlement_account_ref: str | None
    pool: str | None
    labels: tuple[Label, ...]
    runs: int
    run_seconds: float
    machine_seconds: float
    usage: Usage


@record
class UsageReport:
    rows: tuple[UsageRow, ...]
    complete_from: datetime


def usage_rows(grouping: Grouping, totals: Mapping[RowKey, Totals]) -> tuple[UsageRow, ...]:
    """With no grouping there is always one row, even if no run ended."""
    if grouping == Grouping() and not totals:
        totals = {RowKey(): Totals()}
    return tuple(_row(grouping, key, totals[key]) for key in sorted(totals, key=RowKey.order))


def _row(grouping: Grouping, key: RowKey, totals: Totals) -> UsageRow:
    labels = zip(grouping.label_keys, key.label_values, strict=True)
    return UsageRow(
        key.day,
        key.worker_id,
        key.definition,
        key.settlement_account_ref,
        key.pool,
        tuple(Label(name, value) for name, value in labels if value is not None),
        totals.runs,
        totals.run_microseconds / 1e6,
        totals.machine_microseconds / 1e6,
        Usage(totals.tokens, totals.tool_calls, totals.cost_micros),
    )
