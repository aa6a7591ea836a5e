"""The options that pick workers, which `list` shares with the commands that change many."""

from collections.abc import Iterable
from typing import Annotated, Any

import typer

from muster.cli.options import option_group
from muster.client import Json
from muster.client.inputs import without_none
from muster.model.eligibility import RefusalReason, WorkerStatus
from muster.model.subjects import SubjectKind
from muster.model.workers import WorkerKind


def _filter(help_text: str, *names: str, **options: Any) -> Any:
    return typer.Option(*names, help=help_text, rich_help_panel="Filters", **options)


def _any_of(what: str, **options: Any) -> Any:
    return _filter(f"Only this {what}. Repeat for any of several.", case_sensitive=False, **options)


def _worker_filter(
    *,
    kind: Annotated[list[WorkerKind] | None, _any_of("kind")] = None,
    status: Annotated[list[WorkerStatus] | None, _any_of("status")] = None,
    subject_kind: Annotated[list[SubjectKind] | None, _any_of("kind of subject")] = None,
    reason: Annotated[list[RefusalReason] | None, _any_of("reason for not bidding")] = None,
    capability: Annotated[
        list[str] | None, _filter("Only with this. Repeat for all of several.", metavar="REF")
    ] = None,
    label: Annotated[
        list[str] | None,
        _filter(
            "Only with this. Repeat for all of several keys, or any of a key's values.", metavar="KEY[=VALUE]"
        ),
    ] = None,
    owner: Annotated[list[str] | None, _any_of("owner", metavar="PRINCIPAL")] = None,
    can_bid: Annotated[
        bool | None, _filter("Only who can, or cannot, take work.", "--can-bid/--cannot-bid")
    ] = None,
    search: Annotated[str | None, _filter("Text within the id, subject ref or name.")] = None,
    archived: Annotated[
        bool, _filter("Only the archived, who are otherwise left out.", "--archived")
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
        "search": search or None,
        "archived": archived or None,
    }
    return without_none(conditions)


def label_matches(texts: Iterable[str]) -> list[Json]:
    return [{"key": key, "values": values} for key, values in label_values(texts).items()]


def label_values(texts: Iterable[str]) -> dict[str, list[str] | None]:
    """From KEY and KEY=VALUE. A worker or task has one value for a key, so several mean any of them."""
    values: dict[str, list[str]] = {}
    for text in texts:
        key, equals, value = text.partition("=")
        values.setdefault(key, []).extend([value] if equals else [])
    return {key: wanted or None for key, wanted in values.items()}


with_filters = option_group("only", _worker_filter)
