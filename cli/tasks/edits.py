"""`muster tasks send` and `update`."""

from typing import Annotated

import typer

from muster.cli.calls import with_client
from muster.cli.formats import labels_text, selector_text, to_the_second
from muster.cli.inputs import BODY_HELP, read_body
from muster.cli.options import LARGEST_INT, AsJson
from muster.cli.output import plain, print_json
from muster.cli.queries import TASK_SUMMARY, read_task_summary
from muster.cli.tasks.options import TaskId, future_time, read_labels, with_selector
from muster.cli.times import When
from muster.client import Client, Json, Selector
from muster.client.inputs import labels_input, selector_input, without_none
from muster.model.errors import MusterError

_UPDATE = f"""mutation ($input: UpdateTaskInput!) {{
    updateTask(input: $input) {{ task {{ {TASK_SUMMARY} }} error {{ code message }} }}
}}"""


def send(
    task_id: TaskId,
    body: Annotated[str, typer.Argument(metavar="BODY", help=BODY_HELP)],
    *,
    key: Annotated[
        str | None,
        typer.Option(help="With the same key, a repeat sends nothing more.", show_default="a new one"),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Send a task a message.

    The message goes to the task's open run, or to its next. It wakes a suspended task.
    """
    content = read_body(body)

    async def write(client: Client) -> None:
        task = await client.tasks.send(task_id, content, key=key)
        if as_json:
            print_json(await read_task_summary(client, task_id))
        else:
            typer.echo(plain(f"Sent to {task.id}, which is {task.state}."))

    with_client(write)


@with_selector
def update(
    task_id: TaskId,
    *,
    title: Annotated[str | None, typer.Option(help="A new title. An empty one clears it.")] = None,
    label: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="Set this label. Repeat for several.")
    ] = None,
    remove_label: Annotated[
        list[str] | None, typer.Option(metavar="KEY", help="Remove this label. Repeat for several.")
    ] = None,
    priority: Annotated[
        int | None,
        typer.Option(min=-LARGEST_INT, max=LARGEST_INT, metavar="N", help="Higher is taken first."),
    ] = None,
    not_before: Annotated[When | None, future_time("No worker takes it earlier. 0 makes it due now.")] = None,
    deadline: Annotated[When | None, future_time("When it expires.")] = None,
    replace_selector: Annotated[
        bool,
        typer.Option("--replace-selector", help="Drop the conditions on workers that are not given here."),
    ] = False,
    selector: Selector,
    as_json: AsJson = False,
) -> None:
    """Change a task that has not ended, and print what differs.

    What you do not give stays as it is, and an open run goes on. Each condition on workers replaces the
    task's own of that kind. By itself, --replace-selector lets any worker take the task.
    """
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

    async def write(client: Client) -> tuple[Json, Json]:
        before = await read_task_summary(client, task_id)
        # The gateway replaces labels and selectors whole, which would silently drop an `--owner`.
        if added or removed:
            kept = {each["key"]: each["value"] for each in before["labels"] if each["key"] not in removed}
            fields["labels"] = labels_input(kept | added)
        if conditions or replace_selector:
            fields["selector"] = conditions if replace_selector else before["selector"] | conditions
        return before, (await client.write(_UPDATE, fields | {"id": task_id}))["task"]

    before, after = with_client(write)
    if as_json:
        print_json(after)
    else:
        _print_differences(before, after)


def _print_differences(before: Json, after: Json) -> None:
    old, new = _editable(before), _editable(after)
    typer.echo(plain(f"{after['id']} is {'unchanged' if old == new else 'updated'}."))
    for name in old:
        if old[name] != new[name]:
            typer.echo(plain(f"    {name}: {old[name] or '(none)'} -> {new[name] or '(none)'}"))


def _editable(task: Json) -> Json:
    return {
        "title": task["title"],
        "labels": labels_text(task["labels"]),
        "priority": str(task["priority"]),
        "not before": to_the_second(task["notBefore"]),
        "deadline": to_the_second(task["deadline"]),
        "for": selector_text(task["selector"]),
    }
