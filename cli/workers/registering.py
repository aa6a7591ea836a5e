"""`muster workers register`."""

import asyncio
from typing import Annotated

import typer

from muster.cli.options import AsJson, option_group
from muster.cli.output import plain, print_json
from muster.cli.workers.differences import field_lines
from muster.cli.workers.finding import WORKER
from muster.cli.workers.profiles import profile, with_identity
from muster.cli.workers.wording import print_state
from muster.client import Json, PayloadError, connect
from muster.model.errors import ErrorCode, MusterError

_REGISTER = f"""mutation ($input: RegisterWorkerInput!) {{
    registerWorker(input: $input) {{ worker {WORKER} created error {{ code message }} }}
}}"""
_CHANGES = """query ($after: Cursor!, $id: ID!) {
    changes(after: $after, filter: {topics: [WORKER], entityIds: [$id]}) {
        changes { ... on WorkerChanged { fields { field before after } } }
    }
}"""


@option_group("fields", profile)
def register(
    ref: Annotated[str, typer.Argument(metavar="REF", help="The subject that the worker stands for.")],
    *,
    worker_id: Annotated[
        str | None, typer.Option("--id", help="Its id.", show_default="a recipient's ref, else a new one")
    ] = None,
    fields: Json,
    as_json: AsJson = False,
) -> None:
    """Register a worker. Doing so again with the same values changes nothing."""
    payload, on_return = asyncio.run(_register(with_identity(fields, worker_id, ref)))
    worker = payload["worker"]
    if not on_return:
        print_state(worker, "registered" if payload["created"] else "already registered", as_json)
        return
    still = "" if worker["status"] == "ACTIVE" else f", and still {worker['status'].lower()}"
    heading = f"{plain(worker['id'])} is back from the archive{still}."
    typer.echo("\n".join([heading, *field_lines(on_return)]), err=as_json)
    if as_json:
        print_json(worker)


async def _register(fields: Json) -> tuple[Json, list[Json]]:
    """Returns the payload and, if the worker was archived, the fields that its return changed."""
    async with connect() as client:
        before = (await client.execute("{ cursor }"))["cursor"]
        try:
            payload = await client.mutate(_REGISTER, fields)
        except PayloadError as error:
            if error.code != ErrorCode.CONFLICT:
                raise
            cause = str(error).removesuffix(" Use `updateWorker`.")
            raise MusterError(f"{cause} To change a worker of yours, use `muster workers apply`.") from None
        if payload["created"]:
            return payload, []
        # The payload does not tell a return from a repeat. The log does.
        logged = await client.execute(_CHANGES, {"after": before, "id": payload["worker"]["id"]})
    edits = (change["fields"] for change in logged["changes"]["changes"])
    return payload, next(filter(_is_return, edits), [])


def _is_return(fields: list[Json]) -> bool:
    return any(each["field"] == "archivedAt" and each["after"] is None for each in fields)
