"""`muster schedules`: tasks that are submitted at the times of a cron expression."""

from enum import StrEnum
from typing import Annotated, cast

import typer

from muster.cli.calling import with_client
from muster.cli.durations import parse_seconds
from muster.cli.options import AsJson
from muster.cli.output import plain, print_json, print_notice, print_table, to_the_second
from muster.cli.tasks.bodies import BODY_HELP, read_body
from muster.cli.tasks.options import with_selector, with_terms
from muster.cli.tasks.outcomes import Key, Waits, submit_and_report
from muster.cli.tasks.wording import choices_text, content_text, selector_text, throttle_text
from muster.cli.workers.wording import labels_text
from muster.client import Client, Json, Schedule, Selector, TemplateOptions
from muster.client.inputs import without_none
from muster.client.tasks import SELECTOR

app = typer.Typer(help="Submit tasks at the times of a cron expression.", no_args_is_help=True)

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
@with_terms
def put(
    name: Annotated[str, typer.Argument(metavar="NAME", help="Unique within the tenant.")],
    body: Annotated[str | None, typer.Argument(metavar="[BODY]", help=f"Of each task. {BODY_HELP}")] = None,
    *,
    cron: Annotated[
        str | None, typer.Option(metavar="EXPRESSION", help="Minute, hour, day of month, month and weekday.")
    ] = None,
    time_zone: Annotated[
        str | None, typer.Option(metavar="ZONE", help="Such as Europe/Berlin.", show_default="at first UTC")
    ] = None,
    overlap: Annotated[
        Overlap | None,
        typer.Option(case_sensitive=False, help="While its last task is open.", show_default="at first skip"),
    ] = None,
    paused: Annotated[bool, typer.Option("--paused", help="Let its times pass until `resume`.")] = False,
    replace: Annotated[
        bool, typer.Option("--replace", help="Drop the task's options that are not given.")
    ] = False,
    expires_in: Annotated[
        int | None,
        typer.Option(parser=parse_seconds, metavar="DURATION", help="A task expires so long after its time."),
    ] = None,
    terms: TemplateOptions,
    selector: Selector,
    as_json: AsJson = False,
) -> None:
    """Make a schedule, or change what is given. A new one needs BODY and --cron."""
    options = cast("TemplateOptions", without_none({**terms, **selector, "expires_in": expires_in}))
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
    """Show one schedule, its next times, and why its last made no task."""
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
    print_table(["Field", "Value"], (row for row in rows.items() if row[1]))


@app.command()
def pause(name: Name) -> None:
    """Let its times pass unused. Its open tasks go on."""
    _print_state(with_client(lambda client: client.schedules.pause(name)))


@app.command()
def resume(name: Name) -> None:
    """Go on from its next time."""
    _print_state(with_client(lambda client: client.schedules.resume(name)))


@app.command()
def trigger(name: Name, key: Key = None, wait: Waits = False, as_json: AsJson = False) -> None:
    """Submit its task now, and print that task's id.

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
