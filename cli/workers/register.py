"""`muster workers register`."""

import asyncio
from typing import Annotated

import typer

from muster.cli.options import AsJson, option_group
from muster.cli.output import plain, print_json
from muster.cli.queries import WORKER
from muster.cli.workers.apply import field_lines
from muster.cli.workers.options import profile, with_identity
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
    ref: Annotated[
        str,
        typer.Argument(metavar="REF", help="What it stands for, such as a host name or an email address."),
    ],
    *,
    worker_id: Annotated[
        str | None,
        typer.Option("--id", metavar="ID", help="Its id.", show_default="a recipient's ref, else a new one"),
    ] = None,
    fields: Json,
    as_json: AsJson = False,
) -> None:
    """Register a worker. Doing so again with the same values changes nothing.

    Registering an archived worker brings it back, and prints what changed. To change any other, use
    `muster workers apply`.
    """
    payload, unarchiving = asyncio.run(_register(with_identity(fields, worker_id, ref)))
    worker = payload["worker"]
    if unarchiving:
        still = "" if worker["status"] == "ACTIVE" else f", and still {worker['status'].lower()}"
        heading = f"{plain(worker['id'])} is back from the archive{still}."
        typer.echo("\n".join([heading, *field_lines(unarchiving)]), err=as_json)
    elif not as_json:
        typer.echo(
            f"{plain(worker['id'])} is {'registered' if payload['created'] else 'already registered'}."
        )
    if as_json:
        print_json(worker)


async def _register(fields: Json) -> tuple[Json, list[Json]]:
    """Returns the payload and, if the worker was archived, the fields that unarchiving changed."""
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
        # Only the log tells whether this call unarchived the worker, or repeated its registration.
        logged = await client.execute(_CHANGES, {"after": before, "id": payload["worker"]["id"]})
    edits = (change["fields"] for change in logged["changes"]["changes"])
    return payload, next(filter(_unarchives, edits), [])


def _unarchives(fields: list[Json]) -> bool:
    return any(each["field"] == "archivedAt" and each["after"] is None for each in fields)
