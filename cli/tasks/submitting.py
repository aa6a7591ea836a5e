"""`muster tasks submit`."""

import asyncio
import sys
from typing import Annotated, Any

import orjson
import typer

from muster.cli.durations import LARGEST_INT, When, parse_seconds, parse_when
from muster.cli.options import AsJson, pair
from muster.cli.output import plain, print_json, print_notice
from muster.cli.tasks.finding import Task, summary
from muster.cli.tasks.outcomes import exit_by_outcome, wait_for_end
from muster.cli.workers.filters import label_matches
from muster.client import connect
from muster.model.errors import MusterError
from muster.model.json_numbers import read_json
from muster.model.workers import WorkerKind


def _selecting(help_text: str, **options: Any) -> Any:
    return typer.Option(help=help_text, rich_help_panel="Who may take it", **options)


def _time(help_text: str, **options: Any) -> Any:
    both_forms = "Such as 10m from now, or a time as YYYY-MM-DDTHH:MMZ."
    return typer.Option(parser=parse_when, metavar="WHEN", help=f"{help_text} {both_forms}", **options)


def submit(
    body: Annotated[
        str, typer.Argument(metavar="BODY", help="JSON, or else text. - reads it from standard input.")
    ] = "{}",
    *,
    capability: Annotated[
        list[str] | None, _selecting("A worker with this. Repeat for all of several.", metavar="REF")
    ] = None,
    worker_label: Annotated[
        list[str] | None,
        _selecting("Repeat for all of several keys, or any of a key's values.", metavar="KEY[=VALUE]"),
    ] = None,
    kind: Annotated[
        list[WorkerKind] | None, _selecting("Repeat for any of several.", case_sensitive=False)
    ] = None,
    worker: Annotated[list[str] | None, _selecting("Repeat for any of several.", metavar="ID")] = None,
    owner: Annotated[list[str] | None, _selecting("Repeat for any of several.", metavar="PRINCIPAL")] = None,
    title: Annotated[str | None, typer.Option(help="A line for people. Any reader sees it.")] = None,
    label: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="The task's own. Repeat for several.")
    ] = None,
    pool: Annotated[str | None, typer.Option(metavar="NAME", help="Each run leases a machine here.")] = None,
    priority: Annotated[
        int | None,
        typer.Option(
            min=-LARGEST_INT,
            max=LARGEST_INT,
            help="Higher is taken first.",
            show_default="its parent's, or 0",
        ),
    ] = None,
    not_before: Annotated[When | None, _time("No worker takes it earlier.")] = None,
    deadline: Annotated[When | None, _time("When it expires, if it must.")] = None,
    timeout: Annotated[
        int | None,
        typer.Option(parser=parse_seconds, metavar="DURATION", help="The longest that one run may take."),
    ] = None,
    attempts: Annotated[
        int | None,
        typer.Option(min=1, max=LARGEST_INT, help="It fails at so many failures.", show_default="1"),
    ] = None,
    detached: Annotated[
        bool, typer.Option("--detached", help="As a child, it goes on if its parent is cancelled or fails.")
    ] = False,
    key: Annotated[
        str | None,
        typer.Option(help="With the same key, a repeat gets the same task.", show_default="a new one"),
    ] = None,
    wait: Annotated[bool, typer.Option("--wait", help="Print its result once it has ended.")] = False,
    as_json: AsJson = False,
) -> None:
    """Submit a task, and print its id.

    With --wait, exits with 0 if it completed, 3 if it failed, 4 if it was cancelled and 5 if it expired.
    """
    if hashed := next((ref for ref in capability or () if "=" in ref), None):
        raise MusterError(f"--capability takes a ref without its hash, not `{hashed}`.")
    labels = [pair("--label", each, "key", "value") for each in label or ()]
    matches = {match["key"]: match["values"] for match in label_matches(worker_label or ())}
    content = _read_body(body)
    due, end = not_before or When(), deadline or When()
    if end.seconds is not None and end.seconds <= 0:
        raise MusterError("--deadline must lie ahead.")

    async def send() -> Task:
        async with connect() as client:
            task = await client.tasks.submit(
                content,
                capabilities=capability,
                worker_labels=matches or None,
                kinds=kind,
                worker_ids=worker,
                owners=owner,
                title=title,
                labels=_distinct(labels),
                pool=pool,
                priority=priority,
                not_before=due.time,
                delay=due.seconds,
                deadline=end.time,
                expires_in=end.seconds,
                timeout=timeout,
                attempts=attempts or 1,
                detached=detached,
                key=key,
            )
            if not wait:
                return await summary(client, task.id) if as_json else {"id": task.id}
            print_notice(f"Submitted {task.id}.")
            return await wait_for_end(client, task.id)

    task = asyncio.run(send())
    if wait:
        exit_by_outcome(task, as_json)
    if as_json:
        print_json(task)
    else:
        typer.echo(plain(task["id"]))


def _distinct(labels: list[dict[str, str]]) -> dict[str, str]:
    values: dict[str, str] = {}
    for label in labels:
        if values.setdefault(label["key"], label["value"]) != label["value"]:
            raise MusterError(f"--label gives `{label['key']}` two values. A task has one for each key.")
    return values


def _read_body(argument: str) -> object:
    try:
        text = sys.stdin.read() if argument == "-" else argument
    except (OSError, UnicodeError) as error:
        raise MusterError(f"Cannot read the body: {error}.") from None
    try:
        body = read_json(text)
    except orjson.JSONDecodeError as error:
        if text.lstrip().startswith(("{", "[")):
            raise MusterError(
                f"The body begins like JSON, but is not: {error}. Give such text as a JSON string."
            ) from None
        return text
    if body is None:
        raise MusterError("The body may not be null. Leave it out, or give another value.")
    return body
