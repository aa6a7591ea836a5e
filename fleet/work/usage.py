"""Reports what the runs of a period used."""

from datetime import datetime, timedelta

from muster.fleet.fleet import Fleet
from muster.model import permissions
from muster.model.callers import Caller
from muster.model.durations import EPOCH
from muster.model.errors import ErrorCode, invalid, refusal
from muster.model.usage import Grouping, RowKey, Totals, UsageReport, add_to, usage_rows
from muster.store import log
from muster.store.queries import usage as queries


async def usage(
    fleet: Fleet, caller: Caller, start: datetime, end: datetime, grouping: Grouping
) -> UsageReport:
    """Totals the runs that ended at `start` or later, and before `end`."""
    if start > end:
        raise invalid("from", "must not be after `to`")
    grouping.check(fleet.limits)
    principal = None if permissions.sees_all_usage(caller) else caller.principal
    totals: dict[RowKey, Totals] = {}
    rest_from: datetime | None = start
    while rest_from:
        read = await fleet.store.slice(
            caller.tenant, queries.first_slice, rest_from, end, grouping, principal
        )
        add_to(totals, read.parts)
        if len(totals) > fleet.limits.usage_rows:
            excess = fleet.limits.describe("usage_rows", "The number of rows")
            raise refusal(ErrorCode.LIMIT_EXCEEDED, f"{excess} Group by less, or ask for a shorter period.")
        rest_from = read.rest_from
    # Read last, since pruning may have gone on meanwhile.
    return UsageReport(usage_rows(grouping, totals), await _complete_from(fleet, caller.tenant))


async def _complete_from(fleet: Fleet, tenant: str) -> datetime:
    """Pruning takes no run that ended after the log's oldest row, whatever the retention is or has been."""
    reader = fleet.store.reader(tenant)
    if await log.head(reader) is None:
        return EPOCH
    oldest, now = await log.oldest_stamp(reader), fleet.store.clock.now()
    if oldest.at > now:  # The log began while the clock was ahead, and does not hold pruning back.
        return now - fleet.policy.retention
    return oldest.at + timedelta(microseconds=1) if oldest.cursor.position else EPOCH
