"""The options that describe a worker, for `muster workers register` and `muster work --register`."""

from typing import Annotated, Any

import typer

from muster.cli.durations import parse_seconds
from muster.cli.options import pair
from muster.cli.workers.files.entries import DEFAULT_KIND, DEFAULT_SUBJECT_KIND
from muster.client import Json
from muster.client.inputs import without_none
from muster.model.subjects import SubjectKind
from muster.model.workers import WorkerKind


def _option(help_text: str, **options: Any) -> Any:
    return typer.Option(help=help_text, rich_help_panel="The worker", **options)


def profile(
    *,
    kind: Annotated[WorkerKind, _option("What does the work.", case_sensitive=False)] = DEFAULT_KIND,
    subject_kind: Annotated[
        SubjectKind, _option("What it stands for.", case_sensitive=False)
    ] = DEFAULT_SUBJECT_KIND,
    name: Annotated[str | None, _option("A name to display.")] = None,
    max_concurrent: Annotated[int | None, _option("The most claims at once.", min=0)] = None,
    readiness_ttl: Annotated[
        int | None, _option("How long a report of ready holds.", metavar="SECONDS", min=1)
    ] = None,
    capability: Annotated[list[str] | None, _option("Repeat for several.", metavar="REF[=HASH]")] = None,
    label: Annotated[list[str] | None, _option("Repeat for several.", metavar="KEY=VALUE")] = None,
    archive_after: Annotated[
        int | None,
        _option(
            "Archive it once it holds nothing and has been silent this long, such as 2h.",
            parser=parse_seconds,
            metavar="DURATION",
            show_default="never",
        ),
    ] = None,
    definition: Annotated[
        tuple[str, str, str] | None,
        _option("The published definition that an AI agent runs.", metavar="ID VERSION HASH"),
    ] = None,
    account: Annotated[str | None, _option("Its settlement account.", metavar="REF")] = None,
) -> Json:
    """The fields of a registration that were given, but for its id and its subject's ref."""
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
