"""Turns rows into the inputs of `applyWorkers`."""

from collections.abc import Callable, Iterator, Sequence

from muster.cli.workers.files import values
from muster.cli.workers.files.rows import LABEL_PREFIX, BadFile, BadValue, Problem, Row, RowEnd, fields_named
from muster.client import Json
from muster.model.records import record
from muster.model.subjects import SubjectKind
from muster.model.workers import WorkerKind

DEFAULT_KIND = WorkerKind.EXTERNAL_WORK_SYSTEM
DEFAULT_SUBJECT_KIND = SubjectKind.EXTERNAL_SYSTEM

_EDITABLE: dict[str, Callable[[str, object], object]] = {
    "displayName": values.text,
    "definition": values.definition,
    "maxConcurrent": values.count,
    "readinessTtlSeconds": values.seconds,
    "capabilities": values.capabilities,
    "labels": values.labels,
    "archiveAfterSeconds": values.seconds,
    "settlementAccountRef": values.text,
}


@record
class Entry:
    line: int
    input: Json
    """An ApplyWorkerInput."""
    end: RowEnd

    @property
    def subject(self) -> tuple[str, str]:
        return self.input["subject"]["kind"], self.input["subject"]["ref"]

    @property
    def name(self) -> str:
        name: str = self.input["id"] or self.input["subject"]["ref"]
        return name


def entries_of(rows: Sequence[Row]) -> list[Entry]:
    entries, problems = [], []
    for row in rows:
        try:
            entries.append(Entry(row.line, _input(_by_field(row.values)), row.end))
        except BadValue as error:
            problems.append(Problem(row.line, str(error)))
    problems += _repeats(entries)
    if problems:
        raise BadFile(*problems)
    # A key that any entry has is like a column: where it is missing, the cell is empty.
    cleared = {field: None for entry in entries for field in entry.input}
    return [Entry(entry.line, cleared | entry.input, entry.end) for entry in entries]


def _by_field(row: object) -> dict[str, object]:
    if not isinstance(row, dict):
        raise BadValue("A worker must be keys with values, such as `id: builder`.")
    fields = fields_named([name.strip() for name in row])
    given = dict(zip(fields, row.values(), strict=True))
    if (subject := given.pop("subject", None)) is not None:
        if given.get("ref") or given.get("subjectKind"):
            raise BadValue("Give `subject`, or `ref` and `subjectKind`, but not both.")
        parts = values.parts("subject", subject, ("kind", "ref"))
        given |= {"subjectKind": parts.get("kind"), "ref": parts.get("ref")}
    return {field: None if value == "" else value for field, value in given.items()}


def _input(given: dict[str, object]) -> Json:
    worker_id = None if given.get("id") is None else values.text("id", given["id"])
    ref = worker_id if given.get("ref") is None else values.text("ref", given["ref"])
    if ref is None:
        raise BadValue("A worker needs an `id` or a `ref`.")
    subject_kind = values.choice("subjectKind", given.get("subjectKind") or DEFAULT_SUBJECT_KIND, SubjectKind)
    fields: Json = {
        "id": worker_id,
        "kind": values.choice("kind", given.get("kind") or DEFAULT_KIND, WorkerKind),
        "subject": {"kind": subject_kind, "ref": ref},
    }
    for field, read in _EDITABLE.items():
        if field in given:
            fields[field] = None if given[field] is None else read(field, given[field])
    if single_labels := {
        field.removeprefix(LABEL_PREFIX): value
        for field, value in given.items()
        if field.startswith(LABEL_PREFIX)
    }:
        fields["labels"] = (fields.get("labels") or []) + values.labels("labels", single_labels)
    return fields


def _repeats(entries: Sequence[Entry]) -> Iterator[Problem]:
    """Finds repeated ids and subjects, which the gateway cannot see when a dry run takes several requests."""
    ids: dict[str, Entry] = {}
    subjects: dict[tuple[str, str], Entry] = {}
    for entry in entries:
        kind, ref = entry.subject
        has_known_id = entry.input["id"] or kind == SubjectKind.RECIPIENT
        if has_known_id and (first := ids.setdefault(entry.name, entry)) is not entry:
            yield Problem(entry.line, f"The id `{entry.name}` is also on line {first.line}.")
        elif (first := subjects.setdefault(entry.subject, entry)) is not entry:
            yield Problem(entry.line, f"The subject `{ref}` is also on line {first.line}.")
