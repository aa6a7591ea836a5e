"""A worker's profile is the part of it that its owner edits: the fields that `Worker` marks as `editable`."""

from collections.abc import Mapping
from typing import Any

from pydantic.alias_generators import to_camel

from muster.model.errors import invalid
from muster.model.limits import Limits
from muster.model.records import replace
from muster.model.subjects import Subject, SubjectKind
from muster.model.workers import Editable, Worker, editable_fields, hash_capabilities

Profile = Mapping[str, Any]
"""Values by the names of `Worker`'s fields. A field that is left out is left alone, and None clears one."""

EDITABLE = editable_fields(Worker)


def _is_settable(name: str, subject: Subject) -> bool:
    return subject.kind is not SubjectKind.RECIPIENT or EDITABLE[name].recipient_decides is None


def profile_of(worker: Worker) -> Profile:
    return {name: getattr(worker, name) if _is_settable(name, worker.subject) else None for name in EDITABLE}


def completed(profile: Profile) -> Profile:
    """Tidied, and with the default for each field that is left out or cleared."""
    return {name: _stored(rule, profile.get(name)) for name, rule in EDITABLE.items()}


def _stored(rule: Editable, value: object) -> object:
    if value is None:
        return rule.default
    return rule.tidy(value) if rule.tidy else value


def check_profile(limits: Limits, subject: Subject, profile: Profile) -> None:
    given = {name: value for name, value in profile.items() if value is not None}
    for name, value in given.items():
        EDITABLE[name].check(limits, to_camel(name), value)
    for name in given:
        if not _is_settable(name, subject):
            decided = EDITABLE[name].recipient_decides
            raise invalid(to_camel(name), f"cannot be set, as the recipient decides this worker's {decided}")


def with_profile(worker: Worker, profile: Profile) -> Worker:
    values = completed(profile)
    worker = replace(worker, **{name: values[name] for name in profile if _is_settable(name, worker.subject)})
    return replace(worker, capability_hash=hash_capabilities(worker.capabilities))
