"""`muster workers list` and `show`."""

from enum import StrEnum, auto
from typing import Annotated

import typer

from muster.cli.calls import with_client
from muster.cli.formats import (
    definition_text,
    eligibility_text,
    labels_text,
    load_text,
    subject_text,
    to_the_second,
)
from muster.cli.options import AsJson
from muster.cli.output import print_fields, print_json, print_notice, print_table
from muster.cli.queries import find_workers, read_worker
from muster.cli.workers.options import with_filters
from muster.client import Client, Json


class Order(StrEnum):
    ID = auto()
    DISPLAY_NAME = auto()
    LAST_SEEN_AT = auto()
    CREATED_AT = auto()


_TIME_COLUMNS = {Order.LAST_SEEN_AT: ("Last seen", "lastSeenAt"), Order.CREATED_AT: ("Created", "createdAt")}


@with_filters
def list_workers(
    *,
    filters: Json,
    order_by: Annotated[
        Order, typer.Option(case_sensitive=False, help="Workers that lack the value come last.")
    ] = Order.ID,
    descending: Annotated[bool, typer.Option("--descending", help="Reverse the order.")] = False,
    limit: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="The most to print.", show_default="all")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """List workers, with what keeps each from taking work."""

    async def read(client: Client) -> list[Json]:
        return await find_workers(client, filters, order_by=order_by.name, descending=descending, limit=limit)

    workers = with_client(read)
    if as_json:
        print_json(workers)
    elif workers:
        _print_list(workers, order_by)
    else:
        print_notice("No worker matches. Add one with `muster workers register`.")


def _print_list(workers: list[Json], order: Order) -> None:
    columns: dict[str, list[object]] = {
        "Id": [each["id"] for each in workers],
        "Name": [each["displayName"] for each in workers],
        "Kind": [each["kind"] for each in workers],
        "Load": [load_text(each) for each in workers],
        "Eligibility": [eligibility_text(each["eligibility"]) for each in workers],
    }
    optional: dict[str, list[object]] = {
        "Labels": [labels_text(each["labels"]) for each in workers],
        "Drain deadline": [to_the_second(each["drainDeadline"]) for each in workers],
        "Archived": [to_the_second(each["archivedAt"]) for each in workers],
    }
    columns |= {heading: cells for heading, cells in optional.items() if any(cells)}
    if order in _TIME_COLUMNS:
        heading, field = _TIME_COLUMNS[order]
        columns[heading] = [to_the_second(each[field]) for each in workers]
    print_table(list(columns), zip(*columns.values(), strict=True))


def show(
    worker_id: Annotated[str, typer.Argument(metavar="ID", help="As `muster workers list` shows it.")],
    as_json: AsJson = False,
) -> None:
    """Show a worker, and all that keeps it from taking work."""
    worker = with_client(lambda client: read_worker(client, worker_id))
    if as_json:
        print_json(worker)
        return
    rows = {
        "Id": worker["id"],
        "Name": worker["displayName"],
        "Kind": worker["kind"],
        "Subject": subject_text(worker["subject"]),
        "Definition": worker["definition"] and definition_text(worker["definition"]),
        "Status": worker["status"],
        "Note": worker["statusNote"],
        "Drain deadline": worker["drainDeadline"],
        "Archived": worker["archivedAt"],
        "Eligibility": eligibility_text(worker["eligibility"]),
        "Ready": "yes" if worker["readiness"]["ready"] else "no",
        "Readiness reason": worker["readiness"]["reason"],
        "Readiness TTL (s)": worker["readinessTtlSeconds"],
        "Archive after (s)": worker["archiveAfterSeconds"],
        "Load": load_text(worker),
        "Capabilities": ", ".join(each["ref"] for each in worker["capabilities"]),
        "Labels": labels_text(worker["labels"]),
        "Account": worker["settlementAccountRef"],
        "Owner": worker["owningPrincipal"],
        "Version": worker["recordVersion"],
        "Updated": worker["updatedAt"],
        "Last seen": worker["lastSeenAt"],
    }
    print_fields(rows)
