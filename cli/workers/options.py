"""The options that describe a worker, and the filters that pick workers."""

from collections.abc import Iterable
from typing import Annotated

import typer

from muster.cli.options import LabelFilter, any_of, label_values, option_group, pair
from muster.cli.times import parse_seconds
from muster.cli.workers.files.entries import DEFAULT_KIND, DEFAULT_SUBJECT_KIND
from muster.client import Json
from muster.client.inputs import without_none
from muster.model.eligibility import RefusalReason, WorkerStatus
from muster.model.subjects import SubjectKind
from muster.model.workers import WorkerKind


def profile(
    *,
    kind: Annotated[
        WorkerKind, typer.Option(help="What kind of worker it is.", case_sensitive=False)
    ] = DEFAULT_KIND,
    subject_kind: Annotated[
        SubjectKind, typer.Option(help="What its ref names.", case_sensitive=False)
    ] = DEFAULT_SUBJECT_KIND,
    name: Annotated[str | None, typer.Option(help="A name to display.")] = None,
    max_concurrent: Annotated[
        int | None, typer.Option(help="The most work that it may hold at once.", metavar="N", min=0)
    ] = None,
    readiness_ttl: Annotated[
        int | None,
        typer.Option(help="How long it counts as ready after each report.", metavar="SECONDS", min=1),
    ] = None,
    capability: Annotated[
        list[str] | None,
        typer.Option(help="Something that it can do. Repeat for several.", metavar="REF[=HASH]"),
    ] = None,
    label: Annotated[
        list[str] | None,
        typer.Option(help="A label for the worker. Repeat for several.", metavar="KEY=VALUE"),
    ] = None,
    archive_after: Annotated[
        int | None,
        typer.Option(
            help="Archive it once it has no open work, and has not reported for this long.",
            parser=parse_seconds,
            metavar="DURATION",
            show_default="never",
        ),
    ] = None,
    definition: Annotated[
        tuple[str, str, str] | None,
        typer.Option(help="The published definition that an AI agent runs.", metavar="ID VERSION HASH"),
    ] = None,
    account: Annotated[
        str | None, typer.Option(help="The account that its usage is totalled under.", metavar="REF")
    ] = None,
) -> Json:
    """Returns the given fields of a registration. `with_identity` adds its id and its subject's ref."""
    fields = {
        "kind": kind,
        "subject": {"kind": subject_kind},
        "displayName": name,
        "maxConcurrent": max_concurrent,
        "readinessTtlSeconds": readiness_ttl,
        "capabilities": [_capability(each) for each in capability or ()] or None,
        "labels": [pair("--label", each, "key", "value") for each in label or ()] or None,
        "archiveAfterSeconds": archive_after,
        "definition": definition and dict(zip(("definitionId", "version", "hash"), definition, strict=True)),
        "settlementAccountRef": account,
    }
    return without_none(fields)


def with_identity(fields: Json, worker_id: str | None, ref: str) -> Json:
    return fields | {"id": worker_id, "subject": fields["subject"] | {"ref": ref}}


def _capability(text: str) -> Json:
    ref, _, digest = text.partition("=")
    return {"ref": ref, "hash": digest}


def _worker_filter(
    *,
    kind: Annotated[list[WorkerKind] | None, any_of("kind")] = None,
    status: Annotated[list[WorkerStatus] | None, any_of("status")] = None,
    subject_kind: Annotated[list[SubjectKind] | None, any_of("kind of subject")] = None,
    reason: Annotated[list[RefusalReason] | None, any_of("reason for not taking work")] = None,
    capability: Annotated[
        list[str] | None,
        typer.Option(help="Only those with this capability. Repeat for all of several.", metavar="REF"),
    ] = None,
    label: LabelFilter = None,
    owner: Annotated[list[str] | None, any_of("owner", metavar="PRINCIPAL")] = None,
    can_bid: Annotated[
        bool | None,
        typer.Option("--can-bid/--cannot-bid", help="Only those that can, or cannot, take work now."),
    ] = None,
    search: Annotated[
        str | None, typer.Option(help="Only those with this text in their id, ref or name.")
    ] = None,
    archived: Annotated[
        bool, typer.Option("--archived", help="Only the archived, which are otherwise left out.")
    ] = False,
) -> Json:
    conditions = {
        "kinds": kind,
        "statuses": status,
        "subjectKinds": subject_kind,
        "reasons": reason,
        "capabilities": capability,
        "labels": label and label_matches(label),
        "owners": owner,
        "canBid": can_bid,
        "search": search,
        "archived": archived or None,
    }
    return without_none(conditions)


def label_matches(texts: Iterable[str]) -> list[Json]:
    return [{"key": key, "values": values} for key, values in label_values(texts).items()]


with_filters = option_group("filters", _worker_filter)
