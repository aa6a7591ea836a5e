"""`--dry-run`, for the commands that take workers out of service."""

import asyncio
from typing import Annotated

import typer

from muster.cli.output import print_error, print_json, print_notice, print_table
from muster.cli.tasks.wording import selector_text, tasks_text
from muster.cli.workers.changing import check_choice
from muster.cli.workers.finding import NoSuchWorker, find
from muster.cli.workers.wording import workers_text
from muster.client import Client, Json, connect
from muster.client.workers import read_impact

DryRun = Annotated[bool, typer.Option("--dry-run", help="Say what it would strand, and change nothing.")]


def show_impact(ids: list[str] | None, only: Json, as_json: bool) -> None:
    check_choice(ids, only)
    if not asyncio.run(_show(list(dict.fromkeys(ids or ())), only, as_json)):
        raise typer.Exit(1)


async def _show(ids: list[str], only: Json, as_json: bool) -> bool:
    """Returns whether each id names a worker."""
    async with connect() as client:
        impact = await read_impact(client, {"ids": ids} if ids else only)
        if as_json:
            print_json(impact)
        else:
            _print(impact)
        return impact["workers"] >= len(ids) or all([await _exists(client, each) for each in ids])


async def _exists(client: Client, worker_id: str) -> bool:
    try:
        worker = await find(client, worker_id)
    except NoSuchWorker as error:
        print_error(error)
        return False
    if worker["archivedAt"]:
        print_notice(f"`{worker_id}` is archived, and is not counted.")
    return True


def _print(impact: Json) -> None:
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
