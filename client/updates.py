"""Reads a task's progress updates: its history first, and then the stream of its changes."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

from muster.client import streams
from muster.client.connection import Connection, not_found
from muster.client.errors import RequestError
from muster.client.inputs import Json
from muster.model.errors import FaultCode

# A page of the largest updates stays within `limits.answer_bytes`.
_PAGE_SIZE = 100
_CHANGE = "cursor at taskAction update run { id }"
_HISTORY = f"""query ($id: ID!, $after: Cursor) {{
    cursor
    task(id: $id) {{
        endedAt contentVisible
        history(after: $after, first: {_PAGE_SIZE}) {{ ... on TaskChanged {{ {_CHANGE} }} }}
    }}
}}"""
_STREAM = f"""subscription ($id: ID!, $after: Cursor) {{
    taskChanges(taskIds: [$id], after: $after) {{ cursor changes {{ {_CHANGE} }} }}
}}"""


async def read(connection: Connection, task_id: str, *, follow: bool) -> AsyncGenerator[Json]:
    """Each change that has an `update`, oldest first. With `follow`, until the task has ended."""
    after = None
    while True:
        head, task = await _history_page(connection, task_id, after)
        for change in task["history"]:
            if change["update"] is not None:
                yield change
        if len(task["history"]) < _PAGE_SIZE:
            break
        after = task["history"][-1]["cursor"]
    if task["endedAt"] or not follow:
        return
    # The head was read before the last page, so the stream may begin with changes of that page.
    seen = {change["cursor"] for change in task["history"]}
    async with aclosing(streams.follow(connection, _STREAM, {"id": task_id, "after": head})) as batches:
        async for batch in batches:
            for change in batch["changes"]:
                if change["update"] is not None and change["cursor"] not in seen:
                    yield change
                if change["taskAction"] == "ENDED":
                    return


async def _history_page(connection: Connection, task_id: str, after: str | None) -> tuple[str, Json]:
    variables = {"id": task_id, "after": after}
    data = await connection.execute(_HISTORY, variables, patience=connection.transport.patience)
    if data["task"] is None:
        raise not_found("task", task_id)
    if not data["task"]["contentVisible"]:
        raise RequestError(
            FaultCode.FORBIDDEN,
            f"This token may not see the updates of `{task_id}`. Use its submitter's, or one with MODERATE.",
        )
    return data["cursor"], data["task"]
