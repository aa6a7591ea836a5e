"""What the runs of a period used."""

from datetime import datetime

import strawberry

from muster.model import usage as model
from muster.schema.declarations import about, shows
from muster.schema.dispatch.types import Usage
from muster.schema.labels import Label
from muster.schema.workers.subjects import DefinitionPin


@shows(model.UsageRow, "The totals of a group of runs. What they are not grouped by is null.")
class UsageRow:
    day: datetime | None = about("The midnight, in UTC, that began the day on which they ended.")
    worker_id: strawberry.ID | None = about("The worker that did them.")
    definition: DefinitionPin | None = about("The pin with which they began. Null too if they had none.")
    settlement_account_ref: str | None = about("Their worker's when they began. Null too if it had none.")
    pool: str | None = about("The pool of their machines. Null too if they held none.")
    labels: list[Label] = about("Those of `labelKeys` that their tasks have now. A delegation has none.")
    runs: int = about("How many, however they ended.")
    run_seconds: float = about("The sum of their times, each from its beginning to its end.")
    machine_seconds: float = about("The same for those that held a machine, even if they shared it.")
    usage: Usage = about("The sum of what they reported. It is exact, even beyond 64 bits.")


@shows(model.UsageReport, "The totals of the runs that ended in a period.")
class UsageReport:
    rows: list[UsageRow] = about(
        "One for each group that has runs, sorted by its fields, with nulls last. With no grouping, just one."
    )
    complete_from: datetime = about("Earlier runs may have been pruned. The start of 1970 if none has been.")
