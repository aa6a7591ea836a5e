"""Makes one change to several workers, which are named by their ids or picked by a filter."""

import asyncio
from dataclasses import dataclass
from typing import Annotated

import typer

from muster.cli.output import print_error, print_json, print_notice
from muster.cli.workers.batches import BULK_TIMEOUT
from muster.cli.workers.finding import NoSuchWorker, Worker, find, find_all
from muster.cli.workers.wording import print_state, workers_text
from muster.client import Client, Json, PayloadError, connect
from muster.model.errors import MusterError

Ids = Annotated[
    list[str] | None,
    typer.Argument(metavar="ID", help="As `muster workers list` shows them. Or give filters."),
]
Note = Annotated[str | None, typer.Option(help="Why, for whoever looks next.")]


class Unchanged(MusterError):
    """One worker was not changed. The others still are."""


@dataclass(frozen=True)
class Change:
    mutation: str
    input_type: str
    fields: Json
    state: str
    """What a worker is afterwards, such as `paused`."""
    skips: str
    """Which workers the gateway leaves out, and what to do about it."""

    def is_needless(self, worker: Worker) -> bool:
        """Whether the gateway would skip it though it is as the caller wants it."""
        return False

    async def to_matches(self, client: Client, only: Json) -> Json:
        document = f"""mutation ($input: {self.input_type}!) {{
            {self.mutation}(input: $input) {{ changed skipped error {{ code message }} }}
        }}"""
        return await client.mutate(document, self.fields | {"filter": only}, timeout=BULK_TIMEOUT)

    async def to_one(self, client: Client, worker: Worker) -> Worker:
        """The gateway only counts what it skips, so naming a worker takes a call for it alone."""
        only = {"ids": [worker["id"]], "archived": worker["archivedAt"] is not None}
        if (await self.to_matches(client, only))["skipped"]:
            owner = worker["owningPrincipal"] or "nobody"
            raise Unchanged(
                f"Skipped `{worker['id']}`, which is {worker['status']} and owned by {owner}. {self.skips}"
            )
        return await find(client, worker["id"])


@dataclass(frozen=True)
class Outcome:
    ids: list[str]
    """Of the workers that were changed by name, or that the filter matched."""
    has_failures: bool


def change_workers(change: Change, ids: list[str] | None, only: Json, as_json: bool) -> None:
    if make_change(change, ids, only, as_json).has_failures:
        raise typer.Exit(1)


def make_change(change: Change, ids: list[str] | None, only: Json, as_json: bool) -> Outcome:
    """Prints what came of it."""
    check_choice(ids, only)
    return asyncio.run(_by_ids(change, ids, as_json) if ids else _by_filter(change, only, as_json))


def check_choice(ids: list[str] | None, only: Json) -> None:
    if ids and only:
        raise typer.BadParameter("give ids or filters, not both")
    if not ids and not _has_condition(only):
        raise typer.BadParameter("give one or more ids, or a filter such as --label")


def _has_condition(only: Json) -> bool:
    # A blank search is what a script's unset variables leave, and it finds every name that has a space.
    return any(name != "search" or value.strip() for name, value in only.items())


async def _by_ids(change: Change, ids: list[str], as_json: bool) -> Outcome:
    is_single = len(ids) == 1
    changed = []
    async with connect() as client:
        for worker_id in dict.fromkeys(ids):
            try:
                worker = await find(client, worker_id)
                if change.is_needless(worker):
                    state = f"{worker['status'].lower()}, and holds nothing"
                else:
                    worker, state = await change.to_one(client, worker), change.state
            except (Unchanged, NoSuchWorker) as error:
                print_error(error)
                continue
            except PayloadError as error:
                print_error(error if is_single else MusterError(f"{worker_id}: {error}"))
                continue
            changed.append(worker)
            if is_single or not as_json:
                print_state(worker, state, as_json)
    if as_json and not is_single:
        print_json(changed)
    return Outcome([worker["id"] for worker in changed], has_failures=len(changed) < len(set(ids)))


async def _by_filter(change: Change, only: Json, as_json: bool) -> Outcome:
    async with connect() as client:
        # Read first, since a changed worker may no longer match.
        matches = await find_all(client, only, "{ id status concurrency { current } }")
        payload = await change.to_matches(client, only)
    ids = [worker["id"] for worker in matches]
    changed, skipped = payload["changed"], max(0, payload["skipped"] - sum(map(change.is_needless, matches)))
    unchanged = max(0, len(ids) - changed - skipped)
    if as_json:
        print_json({"changed": changed, "unchanged": unchanged, "skipped": skipped})
    elif changed or unchanged or skipped:
        typer.echo(f"{workers_text(changed)} now {change.state}, {unchanged} unchanged, {skipped} skipped.")
    else:
        print_notice("No worker matches.")
    if skipped:
        print_error(MusterError(f"Skipped {workers_text(skipped)}. {change.skips}"))
    return Outcome(ids, has_failures=bool(skipped))
