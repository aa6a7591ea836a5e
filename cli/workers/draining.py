"""`muster workers drain`."""

import asyncio
from collections.abc import Sequence
from typing import Annotated

import typer

from muster.cli.durations import parse_seconds
from muster.cli.options import AsJson
from muster.cli.output import print_error, print_notice
from muster.cli.workers.batches import in_batches
from muster.cli.workers.changing import Change, Ids, Note, make_change
from muster.cli.workers.filters import with_filters
from muster.cli.workers.finding import Worker, find_all
from muster.cli.workers.impact import DryRun, show_impact
from muster.cli.workers.statuses import SKIPS_FOREIGN_OR_DISABLED
from muster.cli.workers.wording import workers_text
from muster.client import Client, Json, Outage, connect
from muster.model.eligibility import WorkerStatus
from muster.model.errors import MusterError

_POLL_SECONDS = 0.5


class _Drain(Change):
    def is_needless(self, worker: Worker) -> bool:
        return worker["status"] == WorkerStatus.DISABLED and not worker["concurrency"]["current"]


@with_filters
def drain(
    ids: Ids = None,
    *,
    only: Json,
    deadline: Annotated[
        int,
        typer.Option(parser=parse_seconds, metavar="DURATION", help="How long work may run on, such as 10m."),
    ],
    wait: Annotated[bool, typer.Option("--wait", help="Return once they hold nothing.")] = False,
    note: Note = None,
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Pause workers now, and at the deadline take back what they still hold."""
    if dry_run:
        show_impact(ids, only, as_json)
        return
    fields = {"deadlineSeconds": deadline, "note": note}
    change = _Drain("drainWorkers", "DrainWorkersInput", fields, "draining", SKIPS_FOREIGN_OR_DISABLED)
    outcome = make_change(change, ids, only, as_json)
    if wait and not outcome.ids and not outcome.has_failures:
        raise MusterError("Nothing was drained. Check the filter with `muster workers list`.")
    active = asyncio.run(_wait(outcome.ids)) if wait and outcome.ids else []
    for worker_id in active:
        print_error(MusterError(f"`{worker_id}` is active, so it is not drained."))
    if outcome.has_failures or active:
        raise typer.Exit(1)
    if wait and outcome.ids:
        print_notice(f"Drained {workers_text(len(outcome.ids))}.")


async def _wait(ids: list[str]) -> list[str]:
    """Returns those that are active at the end, as when someone has called the drain off."""
    async with connect() as client:
        busy, last_notice = ids, None
        while True:
            try:
                busy = [worker["id"] for worker in await _read(client, busy) if worker["drainDeadline"]]
                if not busy:
                    workers = await _read(client, ids)
                    return [worker["id"] for worker in workers if worker["status"] == WorkerStatus.ACTIVE]
                notice = f"Waiting for {busy[0]}" + (f" and {len(busy) - 1} more." if busy[1:] else ".")
                if notice != last_notice:
                    print_notice(last_notice := notice)
            except Outage as outage:
                await asyncio.sleep(outage.retry_after)
            await asyncio.sleep(_POLL_SECONDS)


async def _read(client: Client, ids: list[str]) -> list[Worker]:
    async def read(some: Sequence[str]) -> list[Worker]:
        # One that is archived meanwhile may still hold something.
        return [
            worker
            for archived in (False, True)
            for worker in await find_all(
                client, {"ids": some, "archived": archived}, "{ id status drainDeadline }"
            )
        ]

    return [worker async for workers in in_batches(ids, read) for worker in workers]
