"""`muster watch`: the change log, as it happens."""

import asyncio
from contextlib import aclosing
from typing import Annotated, Any

import typer
from rich.console import Console
from rich.text import Text

from muster.cli.formats import eligibility_text, to_the_second
from muster.cli.options import AsJson
from muster.cli.output import ignoring_broken_pipe, plain, print_json
from muster.client import Client, RequestError, connect
from muster.model.changes import Topic
from muster.model.errors import FaultCode
from muster.model.work.states import WorkState

app = typer.Typer()

After = Annotated[
    str | None, typer.Option(metavar="CURSOR", help="Start after this cursor.", show_default="now")
]

_SELECTIONS = {
    "WorkerChanged": "worker { id } workerAction fields { field before after }",
    "ReadinessChanged": "workerId readiness { ready reason } eligibility { canBid reason detail blockers }",
    "ClaimChanged": "claim { id worker { id } } claimState",
    "PoolChanged": "pool { name } poolState reason",
    "MachineChanged": "machine { id } machineState reason",
    "LeaseChanged": "leaseId lease { pool { name } } leaseState refusal",
    "DelegationChanged": "delegation { id } delegationAction delegationState",
    "TaskChanged": "taskId taskAction taskState task { title endReason }",
    "ScheduleChanged": "scheduleName scheduleAction dueAt reason submittedTask { id }",
    "ThrottleChanged": "throttleName throttleAction key until",
}
# Each stream's filtering argument, the type of that, and the changes that it carries.
_STREAMS = {
    "readinessChanges": ("filter", "ReadinessFilter", ["ReadinessChanged"]),
    "leaseChanges": ("pool", "String", ["LeaseChanged"]),
    "taskChanges": ("taskIds", "[ID!]", ["TaskChanged"]),
    "changes": ("filter", "ChangeFilter", list(_SELECTIONS)),
}
_SERVED_TYPES = '{ __type(name: "Change") { possibleTypes { name } } }'


@app.command()
def readiness(
    worker: Annotated[list[str] | None, typer.Option(metavar="ID", help="Only these workers.")] = None,
    after: After = None,
    as_json: AsJson = False,
) -> None:
    """Follow who can take work, and why not."""
    _watch("readinessChanges", {"workerIds": worker}, after, as_json)


@app.command()
def leases(
    pool: Annotated[str | None, typer.Option(metavar="NAME", help="Only this pool.")] = None,
    after: After = None,
    as_json: AsJson = False,
) -> None:
    """Follow leases as they queue, begin, end or are refused."""
    _watch("leaseChanges", pool, after, as_json)


@app.command()
def tasks(
    task: Annotated[list[str] | None, typer.Option(metavar="ID", help="Only these tasks.")] = None,
    after: After = None,
    as_json: AsJson = False,
) -> None:
    """Follow tasks as they are submitted, taken and ended."""
    _watch("taskChanges", task, after, as_json)


@app.command()
def changes(
    topic: Annotated[
        list[Topic] | None, typer.Option(case_sensitive=False, help="Only these topics.")
    ] = None,
    after: After = None,
    as_json: AsJson = False,
) -> None:
    """Follow every change."""
    _watch("changes", {"topics": topic}, after, as_json)


def _watch(stream: str, only: object, after: str | None, as_json: bool) -> None:
    try:
        with ignoring_broken_pipe():
            asyncio.run(_print_stream(stream, {"only": only, "after": after}, as_json))
    except RequestError as fault:
        if fault.code not in (FaultCode.CURSOR_EXPIRED, FaultCode.CURSOR_INVALID):
            raise
        remedy = "watch without --after" if after else "watch again"
        raise RequestError(fault.code, f"{fault} To start from now, {remedy}.") from None


async def _print_stream(stream: str, variables: dict[str, Any], as_json: bool) -> None:
    console = _Console(soft_wrap=True)
    async with connect() as client:
        document = await _subscription(client, stream)
        async with aclosing(client.follow(document, variables)) as batches:
            async for batch in batches:
                for change in batch["changes"]:
                    if as_json:
                        print_json(change, one_line=True)
                    else:
                        console.print(_line(change))


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """Rich would exit with 1, but a closed pipe is the normal end of a watch."""
        raise BrokenPipeError


async def _subscription(client: Client, stream: str) -> str:
    argument, argument_type, wanted = _STREAMS[stream]
    # A gateway without the worker registry lacks some types, and would refuse their mention.
    served = {each["name"] for each in (await client.execute(_SERVED_TYPES))["__type"]["possibleTypes"]}
    fragments = " ".join(f"... on {name} {{ {_SELECTIONS[name]} }}" for name in wanted if name in served)
    return f"""subscription ($after: Cursor, $only: {argument_type}) {{
        {stream}(after: $after, {argument}: $only) {{
            cursor changes {{ __typename cursor at actor {fragments} }}
        }}
    }}"""


def _line(change: dict[str, Any]) -> Text:
    topic = change["__typename"].removesuffix("Changed").lower()
    entity, outcome, detail = _summary(topic, change)
    return Text.assemble(
        (f"{to_the_second(change['at'])}  ", "dim"),
        f"{topic:<12}",
        (f"{plain(entity):<30}  ", "bold"),
        outcome,
        f" ({plain(detail)})" if detail else "",
        (f"  by {plain(change['actor'])}" if change["actor"] else "", "dim"),
    )


def _summary(topic: str, change: dict[str, Any]) -> tuple[str, str | Text, str | None]:
    """Returns the changed thing's name, its new state, and any detail."""
    match topic:
        case "readiness":
            return change["workerId"], eligibility_text(change["eligibility"]), None
        case "worker":
            fields = ", ".join(each["field"] for each in change["fields"])
            return change["worker"]["id"], change["workerAction"], fields
        case "claim":
            return change["claim"]["id"], change["claimState"], change["claim"]["worker"]["id"]
        case "lease":
            refusal = f": {change['refusal']}" if change["refusal"] else ""
            return change["leaseId"], change["leaseState"], change["lease"]["pool"]["name"] + refusal
        case "pool":
            return change["pool"]["name"], change["poolState"], change["reason"]
        case "machine":
            return change["machine"]["id"], change["machineState"], change["reason"]
        case "delegation":
            return change["delegation"]["id"], change["delegationAction"], change["delegationState"]
        case _:
            return _summary_of_work(topic, change)


def _summary_of_work(topic: str, change: dict[str, Any]) -> tuple[str, str, str | None]:
    match topic:
        case "task":
            task, state = change["task"], change["taskState"]
            cause = f", {task['endReason']}" if state == WorkState.FAILED else ""
            title = f": {task['title']}" if task["title"] else ""
            return change["taskId"], change["taskAction"], state + cause + title
        case "schedule":
            task = change["submittedTask"]
            return change["scheduleName"], change["scheduleAction"], task["id"] if task else change["reason"]
        case "throttle":
            return change["throttleName"], change["throttleAction"], change["key"]
        case _:  # From a newer gateway.
            return "", "changed", None
