"""Changes the workers that ids or filters pick, or shows the impact of doing so."""

import asyncio
from dataclasses import dataclass
from typing import Annotated

import typer

from muster.cli.bulk import Skipped, change_each, check_ids_or_filters
from muster.cli.calls import BULK_TIMEOUT, with_client
from muster.cli.formats import selector_text, tasks_text, workers_text
from muster.cli.output import print_error, print_json, print_notice, print_table
from muster.cli.queries import NotFound, find_workers, read_worker
from muster.client import Client, Json, connect
from muster.client.workers import read_impact
from muster.model.errors import MusterError

Ids = Annotated[
    list[str] | None,
    typer.Argument(metavar="ID", help="The workers' ids. Or give filters in their place."),
]
Note = Annotated[str | None, typer.Option(help="The reason, which is shown with the worker's status.")]
DryRun = Annotated[
    bool, typer.Option("--dry-run", help="List the tasks that would be left with no worker. Change nothing.")
]


@dataclass(frozen=True)
class Change:
    mutation: str
    input_type: str
    fields: Json
    state: str
    """The worker's state afterwards, such as `paused`."""
    skip_hint: str
    """Tells the user which workers the gateway skips, and what to do about them."""

    def is_already_done(self, worker: Json) -> bool:
        """Whether the worker is as the caller wants it, though the gateway would count it as skipped."""
        return False

    async def apply_to_matches(self, client: Client, filters: Json) -> Json:
        document = f"""mutation ($input: {self.input_type}!) {{
            {self.mutation}(input: $input) {{ changed skipped error {{ code message }} }}
        }}"""
        return await client.mutate(document, self.fields | {"filter": filters}, timeout=BULK_TIMEOUT)

    async def apply_to_one(self, client: Client, worker: Json) -> Json:
        """The gateway only counts what it skips, so each id takes a call of its own."""
        filters = {"ids": [worker["id"]], "archived": worker["archivedAt"] is not None}
        if (await self.apply_to_matches(client, filters))["skipped"]:
            owner = worker["owningPrincipal"] or "nobody"
            raise Skipped(
                f"Skipped `{worker['id']}`, which is {worker['status']} and owned by {owner}. "
                f"{self.skip_hint}"
            )
        return await read_worker(client, worker["id"])


@dataclass(frozen=True)
class Outcome:
    ids: list[str]
    """The workers that were changed by id, or that the filter matched."""
    has_failures: bool


def change_workers(change: Change, ids: list[str] | None, filters: Json, as_json: bool) -> None:
    if make_change(change, ids, filters, as_json).has_failures:
        raise typer.Exit(1)


def make_change(change: Change, ids: list[str] | None, filters: Json, as_json: bool) -> Outcome:
    """Also prints the result."""
    check_ids_or_filters(ids, filters)
    return with_client(
        lambda client: (
            _by_ids(client, change, ids, as_json) if ids else _by_filter(client, change, filters, as_json)
        )
    )


async def _by_ids(client: Client, change: Change, ids: list[str], as_json: bool) -> Outcome:
    async def change_one(worker_id: str) -> tuple[Json, str]:
        worker = await read_worker(client, worker_id)
        if change.is_already_done(worker):
            return worker, f"is {worker['status'].lower()}, and holds nothing"
        return await change.apply_to_one(client, worker), f"is {change.state}"

    changed = await change_each(ids, change_one, as_json)
    return Outcome(changed, has_failures=len(changed) < len(set(ids)))


async def _by_filter(client: Client, change: Change, filters: Json, as_json: bool) -> Outcome:
    # Read first, since a changed worker may no longer match.
    matches = await find_workers(client, filters, "{ id status concurrency { current } }")
    payload = await change.apply_to_matches(client, filters)
    ids = [worker["id"] for worker in matches]
    changed = payload["changed"]
    skipped = max(0, payload["skipped"] - sum(map(change.is_already_done, matches)))
    unchanged = max(0, len(ids) - changed - skipped)
    if as_json:
        print_json({"changed": changed, "unchanged": unchanged, "skipped": skipped})
    elif changed or unchanged or skipped:
        typer.echo(f"{workers_text(changed)} now {change.state}, {unchanged} unchanged, {skipped} skipped.")
    else:
        print_notice("No worker matches.")
    if skipped:
        print_error(MusterError(f"Skipped {workers_text(skipped)}. {change.skip_hint}"))
    return Outcome(ids, has_failures=bool(skipped))


def show_impact(ids: list[str] | None, filters: Json, as_json: bool) -> None:
    check_ids_or_filters(ids, filters)
    if not asyncio.run(_report_impact(list(dict.fromkeys(ids or ())), filters, as_json)):
        raise typer.Exit(1)


async def _report_impact(ids: list[str], filters: Json, as_json: bool) -> bool:
    """Returns whether each id names a worker."""
    async with connect() as client:
        impact = await read_impact(client, {"ids": ids} if ids else filters)
        if as_json:
            print_json(impact)
        else:
            _print_impact(impact)
        return impact["workers"] >= len(ids) or all([await _exists(client, each) for each in ids])


async def _exists(client: Client, worker_id: str) -> bool:
    try:
        worker = await read_worker(client, worker_id)
    except NotFound as error:
        print_error(error)
        return False
    if worker["archivedAt"]:
        print_notice(f"`{worker_id}` is archived, and is not counted.")
    return True


def _print_impact(impact: Json) -> None:
    runs, stranded, queues = impact["openRuns"], impact["strandedTasks"], impact["strandedQueues"]
    typer.echo(f"{workers_text(impact['workers'])}, with {runs} open {'run' if runs == 1 else 'runs'}.")
    typer.echo(
        f"{tasks_text(stranded) if stranded else 'No queued task'} would be left with no active worker."
    )
    if queues:
        rows = [
            (each["queued"], selector_text(each["selector"]), each["pool"] and each["pool"]["name"])
            for each in queues
        ]
        print_table(("TASKS", "ASKS FOR", "POOL"), rows)
    if rest := stranded - sum(each["queued"] for each in queues):
        typer.echo(f"And {tasks_text(rest)} in smaller queues.")
    print_notice("This was a dry run. Nothing was changed.")
