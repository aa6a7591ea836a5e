"""Arguments that several task commands take."""

from typing import Annotated, Any, cast

import typer

from muster.cli.durations import LARGEST_INT, parse_seconds, parse_when
from muster.cli.options import option_group, pair
from muster.cli.workers.filters import label_values
from muster.client import Selector, TemplateOptions, ThrottleUse
from muster.client.inputs import without_none
from muster.model.errors import MusterError
from muster.model.workers import WorkerKind

TaskId = Annotated[str, typer.Argument(metavar="ID", help="As `muster tasks list` shows it.")]


def future_time(help_text: str) -> Any:
    both_forms = "Such as 10m from now, or a time as YYYY-MM-DDTHH:MMZ."
    return typer.Option(parser=parse_when, metavar="WHEN", help=f"{help_text} {both_forms}")


def read_labels(texts: list[str] | None) -> dict[str, str]:
    values: dict[str, str] = {}
    for label in (pair("--label", text, "key", "value") for text in texts or ()):
        if values.setdefault(label["key"], label["value"]) != label["value"]:
            raise MusterError(f"--label gives `{label['key']}` two values. A task has one for each key.")
    return values


def read_throttles(texts: list[str] | None) -> list[ThrottleUse]:
    return [ThrottleUse(*text.split("=", 1)) for text in texts or ()]


def selecting(help_text: str, *names: str, **options: Any) -> Any:
    return typer.Option(*names, help=help_text, rich_help_panel="Who may take it", **options)


def _selector(
    *,
    capability: Annotated[
        list[str] | None, selecting("A worker with this. Repeat for all of several.", metavar="REF")
    ] = None,
    worker_label: Annotated[
        list[str] | None,
        selecting("Repeat for all of several keys, or any of a key's values.", metavar="KEY[=VALUE]"),
    ] = None,
    kind: Annotated[
        list[WorkerKind] | None, selecting("Repeat for any of several.", case_sensitive=False)
    ] = None,
    worker: Annotated[list[str] | None, selecting("Repeat for any of several.", metavar="ID")] = None,
    owner: Annotated[list[str] | None, selecting("Repeat for any of several.", metavar="PRINCIPAL")] = None,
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


def _terms(
    *,
    title: Annotated[str | None, typer.Option(help="A line for people. Any reader sees it.")] = None,
    label: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="The task's own. Repeat for several.")
    ] = None,
    choice: Annotated[
        list[str] | None,
        typer.Option(
            metavar="TEXT", help="A result that completes it, and a person's button. Repeat for each."
        ),
    ] = None,
    pool: Annotated[str | None, typer.Option(metavar="NAME", help="Each run leases a machine here.")] = None,
    workspace: Annotated[
        str | None, typer.Option(metavar="NAME", help="Runs with this name share one machine of the pool.")
    ] = None,
    fairness_key: Annotated[
        str | None, typer.Option(metavar="KEY", help="Within one priority, keys take turns.")
    ] = None,
    throttle: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME[=KEY]", help="A run begins only when this has room. Repeat for up to 4."),
    ] = None,
    priority: Annotated[
        int | None,
        typer.Option(
            min=-LARGEST_INT,
            max=LARGEST_INT,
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
        typer.Option(min=1, max=LARGEST_INT, help="It fails at so many failures.", show_default="1"),
    ] = None,
) -> TemplateOptions:
    """Only those that are given."""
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


with_terms = option_group("terms", _terms)
