"""The options that pick tasks, which `list` shares with `cancel` and `retry`."""

from typing import Annotated, Any

import typer

from muster.cli.durations import When, parse_when
from muster.cli.options import option_group
from muster.cli.tasks.finding import read_task
from muster.cli.workers import finding as workers
from muster.cli.workers.filters import label_values
from muster.client import Client, TaskFilter
from muster.model.errors import MusterError
from muster.model.work.states import EndReason, WorkState


def _filter(help_text: str, **options: Any) -> Any:
    return typer.Option(help=help_text, rich_help_panel="Filters", **options)


def _any_of(what: str) -> Any:
    return _filter(f"Only this {what}. Repeat for any of several.", case_sensitive=False)


def _past_time(help_text: str) -> Any:
    both_forms = "Such as 2h, for two hours ago, or a time as YYYY-MM-DDTHH:MMZ."
    return _filter(f"{help_text} {both_forms}", parser=parse_when, metavar="WHEN")


def _task_filter(
    *,
    state: Annotated[list[WorkState] | None, _any_of("state")] = None,
    end_reason: Annotated[list[EndReason] | None, _any_of("reason for ending")] = None,
    label: Annotated[
        list[str] | None,
        _filter(
            "Only with this. Repeat for all of several keys, or any of a key's values.", metavar="KEY[=VALUE]"
        ),
    ] = None,
    search: Annotated[str | None, _filter("Text within the id or title.")] = None,
    submitted_after: Annotated[When | None, _past_time("Only those submitted later.")] = None,
    ended_after: Annotated[When | None, _past_time("Only those that ended later.")] = None,
    ended_before: Annotated[When | None, _past_time("Only those that ended earlier.")] = None,
    worker: Annotated[
        str | None, _filter("Only those whose last run was on this worker.", metavar="ID")
    ] = None,
    definition_version: Annotated[
        str | None,
        _filter("Only those whose last run was under this version of a definition.", metavar="VERSION"),
    ] = None,
    for_worker: Annotated[str | None, _filter("Only those that this worker matches.", metavar="ID")] = None,
    parent: Annotated[
        str | None, _filter("Only the children of this task or delegation.", metavar="ID")
    ] = None,
) -> TaskFilter:
    earliest = ended_after.ago() if ended_after else None
    latest = ended_before.ago() if ended_before else None
    if earliest and latest and earliest >= latest:
        raise MusterError(
            "--ended-after must be earlier than --ended-before. A duration counts back from now."
        )
    return {
        "states": state,
        "end_reasons": end_reason,
        "labels": label_values(label or ()) or None,
        "search": search,
        "submitted_after": submitted_after.ago() if submitted_after else None,
        "ended_after": earliest,
        "ended_before": latest,
        "worker_id": worker,
        "definition_version": definition_version,
        "for_worker": for_worker,
        "parent_id": parent,
    }


with_filters = option_group("only", _task_filter)


async def check_ids_exist(client: Client, only: TaskFilter) -> None:
    """For a filter that matched nothing, as one with a mistyped id does."""
    for worker_id in (only.get("worker_id"), only.get("for_worker")):
        if worker_id is not None:
            await workers.find(client, worker_id)
    if (parent_id := only.get("parent_id")) is not None:
        found = await client.execute("query ($id: ID!) { delegation(id: $id) { id } }", {"id": parent_id})
        if found["delegation"] is None:
            await read_task(client, parent_id, "id")
