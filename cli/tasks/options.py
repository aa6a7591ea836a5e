"""The options that describe a task, and the filters that pick tasks."""

from typing import Annotated, Any, cast

import typer

from muster.cli.options import LARGEST_INT, LabelFilter, any_of, label_values, option_group, pair
from muster.cli.queries import read_task, read_worker
from muster.cli.times import When, parse_seconds, parse_when
from muster.client import Client, Selector, TaskFilter, TemplateOptions, ThrottleUse
from muster.client.inputs import without_none
from muster.model.errors import MusterError
from muster.model.work.states import EndReason, WorkState
from muster.model.workers import WorkerKind

TaskId = Annotated[str, typer.Argument(metavar="ID", help="As `muster tasks list` shows it.")]


def future_time(help_text: str) -> Any:
    both_forms = "A duration from now such as 10m, or a time as YYYY-MM-DDTHH:MMZ."
    return typer.Option(parser=parse_when, metavar="WHEN", help=f"{help_text} {both_forms}")


def read_labels(texts: list[str] | None) -> dict[str, str]:
    values: dict[str, str] = {}
    for label in (pair("--label", text, "key", "value") for text in texts or ()):
        if values.setdefault(label["key"], label["value"]) != label["value"]:
            raise MusterError(f"--label gives `{label['key']}` two values. A task has one for each key.")
    return values


def read_throttles(texts: list[str] | None) -> list[ThrottleUse]:
    return [ThrottleUse(*text.split("=", 1)) for text in texts or ()]


def _for_a_worker(help_text: str, **options: Any) -> Any:
    return typer.Option(help=f"For a worker {help_text}", **options)


def _selector(
    *,
    capability: Annotated[
        list[str] | None,
        _for_a_worker("with this capability. Repeat for all of several.", metavar="REF"),
    ] = None,
    worker_label: Annotated[
        list[str] | None,
        _for_a_worker(
            "with this label. Repeat for all of several keys, or any of a key's values.",
            metavar="KEY[=VALUE]",
        ),
    ] = None,
    kind: Annotated[
        list[WorkerKind] | None,
        _for_a_worker("of this kind. Repeat for any of several.", case_sensitive=False),
    ] = None,
    worker: Annotated[
        list[str] | None, _for_a_worker("with this id. Repeat for any of several.", metavar="ID")
    ] = None,
    owner: Annotated[
        list[str] | None, _for_a_worker("with this owner. Repeat for any of several.", metavar="PRINCIPAL")
    ] = None,
) -> Selector:
    if hashed := next((ref for ref in capability or () if "=" in ref), None):
        raise MusterError(f"--capability takes a ref without its hash, not `{hashed}`.")
    return {
        "capabilities": capability,
        "worker_labels": label_values(worker_label or ()) or None,
        "kinds": kind,
        "worker_ids": worker,
        "owners": owner,
    }


with_selector = option_group("selector", _selector)


def _template(
    *,
    title: Annotated[
        str | None, typer.Option(help="A short title, which any reader of the task sees.")
    ] = None,
    label: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="A label for the task. Repeat for several.")
    ] = None,
    choice: Annotated[
        list[str] | None,
        typer.Option(
            metavar="TEXT", help="An allowed result, which a person sees as a button. Repeat for each."
        ),
    ] = None,
    pool: Annotated[
        str | None, typer.Option(metavar="NAME", help="Each run leases a machine from this pool.")
    ] = None,
    workspace: Annotated[
        str | None, typer.Option(metavar="NAME", help="Runs with this name share one machine of the pool.")
    ] = None,
    fairness_key: Annotated[
        str | None,
        typer.Option(metavar="KEY", help="Such as a customer. Within a priority, keys take turns."),
    ] = None,
    throttle: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME[=KEY]", help="It starts only when this throttle has room. Repeat for up to 4."
        ),
    ] = None,
    priority: Annotated[
        int | None,
        typer.Option(
            min=-LARGEST_INT,
            max=LARGEST_INT,
            metavar="N",
            help="Higher is taken first.",
            show_default="its parent's, or 0",
        ),
    ] = None,
    timeout: Annotated[
        int | None,
        typer.Option(parser=parse_seconds, metavar="DURATION", help="The longest that one run may take."),
    ] = None,
    attempts: Annotated[
        int | None,
        typer.Option(
            min=1, max=LARGEST_INT, metavar="N", help="How many times it may be tried.", show_default="1"
        ),
    ] = None,
) -> TemplateOptions:
    """Returns only the options that were given."""
    given = {
        "title": title,
        "labels": read_labels(label) or None,
        "choices": choice or None,
        "pool": pool,
        "workspace": workspace,
        "fairness_key": fairness_key,
        "throttles": read_throttles(throttle) or None,
        "priority": priority,
        "timeout": timeout,
        "attempts": attempts,
    }
    return cast("TemplateOptions", without_none(given))


with_template = option_group("template", _template)


def _past_time(help_text: str) -> Any:
    both_forms = "Such as 2h, for two hours ago, or a time as YYYY-MM-DDTHH:MMZ."
    return typer.Option(help=f"{help_text} {both_forms}", parser=parse_when, metavar="WHEN")


def _task_filter(
    *,
    state: Annotated[list[WorkState] | None, any_of("state")] = None,
    end_reason: Annotated[list[EndReason] | None, any_of("end reason")] = None,
    label: LabelFilter = None,
    search: Annotated[
        str | None, typer.Option(help="Only those with this text in their id or title.")
    ] = None,
    submitted_after: Annotated[When | None, _past_time("Only those submitted later.")] = None,
    ended_after: Annotated[When | None, _past_time("Only those that ended later.")] = None,
    ended_before: Annotated[When | None, _past_time("Only those that ended earlier.")] = None,
    worker: Annotated[
        str | None, typer.Option(help="Only those whose last run was on this worker.", metavar="ID")
    ] = None,
    definition_version: Annotated[
        str | None,
        typer.Option(
            help="Only those whose last run was under this version of a definition.", metavar="VERSION"
        ),
    ] = None,
    for_worker: Annotated[
        str | None, typer.Option(help="Only those whose conditions this worker meets.", metavar="ID")
    ] = None,
    parent: Annotated[
        str | None, typer.Option(help="Only the children of this task or delegation.", metavar="ID")
    ] = None,
    has_parent: Annotated[
        bool | None,
        typer.Option("--has-parent/--no-parent", help="Only children, or only tasks that have no parent."),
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
        "has_parent": has_parent,
    }


with_filters = option_group("filters", _task_filter)


async def check_ids_exist(client: Client, filters: TaskFilter) -> None:
    """Raises `NotFound` for a mistyped id in the filters, which would explain an empty result."""
    for worker_id in (filters.get("worker_id"), filters.get("for_worker")):
        if worker_id is not None:
            await read_worker(client, worker_id)
    if (parent_id := filters.get("parent_id")) is not None:
        found = await client.execute("query ($id: ID!) { delegation(id: $id) { id } }", {"id": parent_id})
        if found["delegation"] is None:
            await read_task(client, parent_id, "id")
