"""`muster tasks update`."""

import asyncio
from typing import Annotated

import typer

from muster.cli.durations import LARGEST_INT, When
from muster.cli.options import AsJson
from muster.cli.output import plain, print_json, to_the_second
from muster.cli.tasks.finding import SUMMARY, Task, summary
from muster.cli.tasks.options import TaskId, future_time, read_labels, selecting, with_selector
from muster.cli.tasks.wording import selector_text
from muster.cli.workers.wording import labels_text
from muster.client import Json, Selector, connect
from muster.client.inputs import labels_input, selector_input, without_none
from muster.model.errors import MusterError

_UPDATE = f"""mutation ($input: UpdateTaskInput!) {{
    updateTask(input: $input) {{ task {{ {SUMMARY} }} error {{ code message }} }}
}}"""


@with_selector
def update(
    task_id: TaskId,
    *,
    title: Annotated[str | None, typer.Option(help="A line for people. An empty one clears it.")] = None,
    label: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="Set this label. Repeat for several.")
    ] = None,
    remove_label: Annotated[list[str] | None, typer.Option(metavar="KEY", help="Repeat for several.")] = None,
    priority: Annotated[
        int | None, typer.Option(min=-LARGEST_INT, max=LARGEST_INT, help="Higher is taken first.")
    ] = None,
    not_before: Annotated[When | None, future_time("No worker takes it earlier. 0 is at once.")] = None,
    deadline: Annotated[When | None, future_time("When it expires.")] = None,
    replace_selector: Annotated[
        bool, selecting("Drop the conditions that are not given here.", "--replace-selector")
    ] = False,
    selector: Selector,
    as_json: AsJson = False,
) -> None:
    """Change a task that has not ended. What is not given stays, and an open run goes on."""
    fields = without_none({"priority": priority, "deadline": deadline and deadline.from_now()})
    if title is not None:
        fields["title"] = title or None
    if not_before:
        fields["notBefore"] = None if not_before.seconds == 0 else not_before.from_now()
    added, removed = read_labels(label), set(remove_label or ())
    if both := sorted(removed & added.keys()):
        raise MusterError(f"--label and --remove-label both name `{both[0]}`.")
    conditions = without_none(selector_input(selector))
    if not (fields or added or removed or conditions or replace_selector):
        raise typer.BadParameter("give something to change, such as --priority")

    async def write() -> tuple[Task, Task]:
        async with connect() as client:
            before = await summary(client, task_id)
            # The gateway replaces labels and selectors whole, which would silently drop an `--owner`.
            if added or removed:
                kept = {each["key"]: each["value"] for each in before["labels"] if each["key"] not in removed}
                fields["labels"] = labels_input(kept | added)
            if conditions or replace_selector:
                fields["selector"] = conditions if replace_selector else before["selector"] | conditions
            return before, (await client.write(_UPDATE, fields | {"id": task_id}))["task"]

    before, after = asyncio.run(write())
    if as_json:
        print_json(after)
    else:
        _print_differences(before, after)


def _print_differences(before: Task, after: Task) -> None:
    old, new = _editable(before), _editable(after)
    typer.echo(plain(f"{after['id']} is {'unchanged' if old == new else 'updated'}."))
    for name in old:
        if old[name] != new[name]:
            typer.echo(plain(f"    {name}: {old[name] or '(none)'} -> {new[name] or '(none)'}"))


def _editable(task: Task) -> Json:
    return {
        "title": task["title"],
        "labels": labels_text(task["labels"]),
        "priority": str(task["priority"]),
        "not before": to_the_second(task["notBefore"]),
        "deadline": to_the_second(task["deadline"]),
        "for": selector_text(task["selector"]),
    }
