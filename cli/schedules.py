"""`muster schedules`: tasks that are submitted at the times of a cron expression."""

from enum import StrEnum
from typing import Annotated, cast

import typer

from muster.cli.calls import with_client
from muster.cli.formats import (
    choices_text,
    content_text,
    labels_text,
    selector_text,
    throttle_text,
    to_the_second,
)
from muster.cli.inputs import BODY_HELP, read_body
from muster.cli.options import AsJson
from muster.cli.output import plain, print_fields, print_json, print_notice, print_table
from muster.cli.tasks.options import with_selector, with_template
from muster.cli.tasks.submit import Key, Wait, submit_and_report
from muster.cli.times import parse_seconds
from muster.client import Client, Json, Schedule, Selector, TemplateOptions
from muster.client.inputs import without_none
from muster.client.tasks import SELECTOR

app = typer.Typer()

Name = Annotated[str, typer.Argument(metavar="NAME", help="As `muster schedules list` shows it.")]

_SUMMARY = "name owner cron timeZone overlap paused pauseReason nextAt lastSkip lastTask { id state }"
_LIST = f"""query ($after: String) {{
    schedules(first: 500, after: $after) {{ nodes {{ {_SUMMARY} }} pageInfo {{ hasNextPage endCursor }} }}
}}"""
_SHOW = f"""query ($id: String!) {{ schedule(name: $id) {{
    {_SUMMARY} nextTimes body
    template {{
        title labels {{ key value }} pool workspace priority fairnessKey throttles {{ name key }} {SELECTOR}
        expiresInSeconds timeoutSeconds retry {{ maxAttempts }} choices
    }}
}} }}"""


class Overlap(StrEnum):
    SKIP = "skip"
    ALLOW = "allow"


@app.command()
@with_selector
@with_template
def put(
    name: Annotated[str, typer.Argument(metavar="NAME", help="The schedule's name.")],
    body: Annotated[
        str | None, typer.Argument(metavar="[BODY]", help=f"Each task's body. {BODY_HELP}")
    ] = None,
    *,
    cron: Annotated[
        str | None, typer.Option(metavar="EXPRESSION", help="Minute, hour, day of month, month and weekday.")
    ] = None,
    time_zone: Annotated[
        str | None,
        typer.Option(metavar="ZONE", help="Such as Europe/Berlin.", show_default="UTC, for a new one"),
    ] = None,
    overlap: Annotated[
        Overlap | None,
        typer.Option(
            case_sensitive=False,
            help="What to do if its last task is still open.",
            show_default="skip, for a new one",
        ),
    ] = None,
    paused: Annotated[bool, typer.Option("--paused", help="Submit no tasks until `resume`.")] = False,
    replace: Annotated[
        bool, typer.Option("--replace", help="Drop the task's options that are not given.")
    ] = False,
    expires_in: Annotated[
        int | None,
        typer.Option(
            parser=parse_seconds, metavar="DURATION", help="Each task expires this long after it is due."
        ),
    ] = None,
    template: TemplateOptions,
    selector: Selector,
    as_json: AsJson = False,
) -> None:
    """Create or change a schedule.

    A new one needs BODY and --cron. For an existing one, what you do not give stays as it is.
    """
    options = cast("TemplateOptions", without_none({**template, **selector, "expires_in": expires_in}))
    content = None if body is None else read_body(body)

    async def send(client: Client) -> Schedule | Json:
        schedule = await client.schedules.put(
            name,
            content,
            cron=cron,
            time_zone=time_zone,
            overlap=None if overlap is None else "SKIP" if overlap is Overlap.SKIP else "ALLOW",
            paused=paused or None,
            replace=replace,
            **options,
        )
        return await client.read(_SHOW, {"id": name}) if as_json else schedule

    outcome = with_client(send)
    if isinstance(outcome, Schedule):
        _print_state(outcome)
    else:
        print_json(outcome)


@app.command("list")
def list_schedules(as_json: AsJson = False) -> None:
    """List schedules, by name."""

    async def read(client: Client) -> list[Json]:
        return [each async for each in client.nodes(_LIST)]

    schedules = with_client(read)
    if as_json:
        print_json(schedules)
    elif schedules:
        rows = (
            (
                *(each[field] for field in ("name", "cron", "timeZone")),
                to_the_second(each["nextAt"]) or "paused",
                each["lastTask"] and each["lastTask"]["state"],
                each["pauseReason"] or each["lastSkip"],
            )
            for each in schedules
        )
        print_table(("Name", "Cron", "Zone", "Next", "Last task", "Note"), rows)
    else:
        print_notice("There is no schedule.")


@app.command()
def show(name: Name, as_json: AsJson = False) -> None:
    """Show a schedule, its next times and its last task."""
    schedule = with_client(lambda client: client.read(_SHOW, {"id": name}))
    if as_json:
        print_json(schedule)
        return
    task, last = schedule["template"], schedule["lastTask"]
    rows = {
        "Name": schedule["name"],
        "Owner": schedule["owner"],
        "Cron": schedule["cron"],
        "Zone": schedule["timeZone"],
        "Overlap": schedule["overlap"],
        "Paused": schedule["paused"] and (schedule["pauseReason"] or "yes"),
        "Next times": ", ".join(str(to_the_second(each)) for each in schedule["nextTimes"]),
        "Last task": last and f"{last['id']} ({last['state']})",
        "Last skip": schedule["lastSkip"],
        "Title": task["title"],
        "For": selector_text(task["selector"]),
        "Pool": task["pool"],
        "Workspace": task["workspace"],
        "Priority": task["priority"],
        "Fairness key": task["fairnessKey"],
        "Throttles": ", ".join(map(throttle_text, task["throttles"])),
        "Labels": labels_text(task["labels"]),
        "Choices": choices_text(task["choices"]),
        "Expires in": task["expiresInSeconds"] and f"{task['expiresInSeconds']} s",
        "Timeout": task["timeoutSeconds"] and f"{task['timeoutSeconds']} s",
        "Attempts": task["retry"]["maxAttempts"],
        "Body": "(not shown to this token)" if schedule["body"] is None else content_text(schedule["body"]),
    }
    print_fields(rows)


@app.command()
def pause(name: Name) -> None:
    """Stop submitting tasks. Its open tasks go on."""
    _print_state(with_client(lambda client: client.schedules.pause(name)))


@app.command()
def resume(name: Name) -> None:
    """Submit tasks again, from the schedule's next time."""
    _print_state(with_client(lambda client: client.schedules.resume(name)))


@app.command()
def trigger(name: Name, key: Key = None, wait: Wait = False, as_json: AsJson = False) -> None:
    """Submit a schedule's task now, and print the task's id.

    With --wait, exits with 0 if it completed, 3 if it failed, 4 if it was cancelled and 5 if it expired.
    """
    submit_and_report(lambda client: client.schedules.trigger(name, key=key), wait=wait, as_json=as_json)


@app.command()
def delete(name: Name) -> None:
    """Delete a schedule. Its open tasks go on."""
    with_client(lambda client: client.schedules.delete(name))
    typer.echo(f"{plain(name)} is deleted.")


def _print_state(schedule: Schedule) -> None:
    if schedule.next_at:
        state = f"next due at {to_the_second(schedule.next_at.isoformat())}."
    else:
        state = f"paused. {schedule.pause_reason or ''}".rstrip()
    typer.echo(plain(f"{schedule.name} is {state}"))
