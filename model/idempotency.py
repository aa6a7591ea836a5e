"""Idempotency keys, and the fingerprints by which a repeated request is recognised.

Fingerprints are stored, and a retry may cross an upgrade. So a request that a release could make must keep
its fingerprint for ever: a field that was added later counts only where it differs from its default.
"""

from dataclasses import fields
from datetime import datetime, timedelta
from functools import cache
from typing import Any

import orjson

from muster.model.budgets import Amounts, Grant
from muster.model.claims import ClaimRequest
from muster.model.pools import LeaseRequest
from muster.model.profiles import EDITABLE, completed
from muster.model.records import record, sha256
from muster.model.subjects import DefinitionPin
from muster.model.work.requests import Progress, Settlement, Start
from muster.model.worker_requests import Registration, WorkerFilter
from muster.model.workers import hash_capabilities

# The first release hashed these fields, in this order, even at their defaults. Never change this table.
ALWAYS_HASHED: dict[type, str] = {
    Amounts: "tokens tool_calls cost_micros",
    ClaimRequest: "worker_id filter pool ttl_seconds",
    DefinitionPin: "definition_id version hash",
    Grant: "tools max_depth",
    LeaseRequest: "pool affinity group priority ttl_seconds",
    Progress: "update usage take_messages",
    Settlement: "outcome disposition result usage requeue",
    Start: "worker_id body lifecycle report_to_parent grant budget budget_scope pool",
    WorkerFilter: "kinds statuses subject_kinds capabilities can_bid reasons search",
}
_ALWAYS_HASHED_OF_A_PROFILE = (
    "display_name max_concurrent readiness_ttl_seconds capabilities settlement_account_ref"
)
_SCALARS = (int, str)
KEY_LIFE = timedelta(days=1)


@record
class UsedKey:
    id: str
    """The fingerprint of the key, its owner and its operation."""
    request: str
    """The fingerprint of the input."""
    result_id: str
    kept_by: str
    """The lease, claim or work that keeps this key for as long as it is open."""
    used_at: datetime


def fingerprint(*values: object, **added: object) -> str:
    """`added` is for arguments that an operation gains after its release. One that is None is not hashed."""
    given = {name: value for name, value in added.items() if value is not None}
    return sha256(_encode([*values, given] if given else values))


def registration_fingerprint(request: Registration) -> str:
    profile, released = completed(request.profile), _ALWAYS_HASHED_OF_A_PROFILE.split()
    always = [
        hash_capabilities(profile[name]) if name == "capabilities" else profile[name] for name in released
    ]
    added = {
        name: value
        for name, value in profile.items()
        if name not in released and value != EDITABLE[name].default
    }
    return fingerprint(request.kind, request.definition, *always, **added)


def _encode(value: object) -> bytes:
    return orjson.dumps(value, _encode_record, orjson.OPT_SORT_KEYS | orjson.OPT_PASSTHROUGH_DATACLASS)


@cache
def _layout(record_type: type) -> tuple[list[str], list[tuple[str, object]]]:
    """The fields that are always hashed, and then each of the others with its default."""
    always = ALWAYS_HASHED.get(record_type, "").split()
    defaults = {field.name: field.default for field in fields(record_type)}
    return always, [(name, defaults[name]) for name in sorted(defaults.keys() - always)]


def _encode_record(record: Any) -> object:
    always, others = _layout(record.__class__)
    added = {
        name: value
        for name, default in others
        if (value := getattr(record, name)) is not default and value != default
    }
    if not always:
        return added
    # Each value is encoded by itself, so that the keys within it are sorted and these names are not.
    values = {name: getattr(record, name) for name in always} | added
    encoded = {
        name: value if value is None or isinstance(value, _SCALARS) else orjson.Fragment(_encode(value))
        for name, value in values.items()
    }
    return orjson.Fragment(orjson.dumps(encoded))
