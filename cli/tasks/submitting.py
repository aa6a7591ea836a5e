"""`muster tasks submit`."""

from typing import Annotated, cast

import typer

from muster.cli.durations import When
from muster.cli.options import AsJson
from muster.cli.tasks.bodies import BODY_HELP, read_body
from muster.cli.tasks.options import future_time, with_selector, with_terms
from muster.cli.tasks.outcomes import Key, Waits, submit_and_report
from muster.client import Selector, TaskOptions, TemplateOptions
from muster.model.errors import MusterError


@with_selector
@with_terms
def submit(
    body: Annotated[str, typer.Argument(metavar="BODY", help=BODY_HELP)] = "{}",
    *,
    selector: Selector,
    terms: TemplateOptions,
    not_before: Annotated[When | None, future_time("No worker takes it earlier.")] = None,
    deadline: Annotated[When | None, future_time("When it expires, if it must.")] = None,
    detached: Annotated[
        bool, typer.Option("--detached", help="As a child, it goes on if its parent is cancelled or fails.")
    ] = False,
    key: Key = None,
    wait: Waits = False,
    as_json: AsJson = False,
) -> None:
    """Submit a task, and print its id.

    With --wait, exits with 0 if it completed, 3 if it failed, 4 if it was cancelled and 5 if it expired.
    """
    content = read_body(body)
    due, end = not_before or When(), deadline or When()
    if end.seconds is not None and end.seconds <= 0:
        raise MusterError("--deadline must lie ahead.")
    own = {
        "not_before": due.time,
        "delay": due.seconds,
        "deadline": end.time,
        "expires_in": end.seconds,
        "detached": detached,
    }
    options = cast("TaskOptions", {**terms, **selector, **own})
    submit_and_report(
        lambda client: client.tasks.submit(content, key=key, **options), wait=wait, as_json=as_json
    )
