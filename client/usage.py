"""Usage reports: the totals of the runs of a period."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NamedTuple, Self

from muster.client import inputs
from muster.client.connection import Connection
from muster.client.inputs import Json

log = logging.getLogger("muster.client")

_USAGE = """query ($from: DateTime!, $to: DateTime!, $groupBy: [UsageGroup!]!, $labelKeys: [String!]!) {
    usage(from: $from, to: $to, groupBy: $groupBy, labelKeys: $labelKeys) {
        completeFrom
        rows {
            day workerId definition { definitionId version hash } settlementAccountRef pool
            labels { key value } runs runSeconds machineSeconds usage { tokens toolCalls costMicros }
        }
    }
}"""
# The gateway reads every run of the period.
_TIMEOUT_SECONDS = 900
_NOTHING_PRUNED = datetime.fromtimestamp(0, UTC)


class DefinitionPin(NamedTuple):
    definition_id: str
    version: str
    hash: str


@dataclass(frozen=True)
class UsageRow:
    """The totals of a group of runs. What they are not grouped by, or lack, is None."""

    day: datetime | None
    worker_id: str | None
    definition: DefinitionPin | None
    settlement_account_ref: str | None
    pool: str | None
    labels: dict[str, str]
    runs: int
    run_seconds: float
    machine_seconds: float
    tokens: int
    tool_calls: int
    cost_micros: int

    @classmethod
    def decode(cls, row: Json) -> Self:
        pin, usage = row["definition"], row["usage"]
        return cls(
            day=row["day"] and datetime.fromisoformat(row["day"]),
            worker_id=row["workerId"],
            definition=pin and DefinitionPin(pin["definitionId"], pin["version"], pin["hash"]),
            settlement_account_ref=row["settlementAccountRef"],
            pool=row["pool"],
            labels={label["key"]: label["value"] for label in row["labels"]},
            runs=row["runs"],
            run_seconds=row["runSeconds"],
            machine_seconds=row["machineSeconds"],
            tokens=int(usage["tokens"]),
            tool_calls=int(usage["toolCalls"]),
            cost_micros=int(usage["costMicros"]),
        )


@dataclass(frozen=True)
class UsageReport:
    since: datetime
    before: datetime
    rows: tuple[UsageRow, ...]
    complete_from: datetime
    """Earlier runs may have been pruned."""

    @property
    def is_complete(self) -> bool:
        return _is_complete(self.since, self.complete_from)

    @classmethod
    def decode(cls, report: Json) -> Self:
        since, before, complete_from = (
            datetime.fromisoformat(report[name]) for name in ("from", "to", "completeFrom")
        )
        return cls(since, before, tuple(map(UsageRow.decode, report["rows"])), complete_from)


async def read_usage(
    connection: Connection,
    since: datetime,
    before: datetime | None,
    group_by: Iterable[str],
    label_keys: Iterable[str],
) -> Json:
    """The API's report, with the `from` and `to` that it was asked for."""
    before = before or datetime.now(UTC)
    inputs.instant("since", since)
    inputs.instant("before", before)
    period = {"from": since.astimezone(UTC).isoformat(), "to": before.astimezone(UTC).isoformat()}
    variables = period | {"groupBy": inputs.texts(group_by), "labelKeys": inputs.texts(label_keys)}
    data = await connection.execute(_USAGE, variables, patience=connection.patience, timeout=_TIMEOUT_SECONDS)
    report: Json = period | data["usage"]
    if not _is_complete(since, datetime.fromisoformat(report["completeFrom"])):
        log.warning(
            "These totals may be too low: runs that ended before %sZ may have been pruned. "
            "The gateway keeps them for `retention_days`.",
            report["completeFrom"][:19],
        )
    return report


def _is_complete(since: datetime, complete_from: datetime) -> bool:
    return complete_from <= max(since, _NOTHING_PRUNED)
