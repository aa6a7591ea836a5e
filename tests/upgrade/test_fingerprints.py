"""Digests are stored, so a request that the release could make keeps the digest that the release gave it."""

from dataclasses import fields, make_dataclass

import pytest

from muster.model import idempotency
from muster.model.budgets import Amounts, Grant
from muster.model.claims import ClaimRequest
from muster.model.eligibility import RefusalReason
from muster.model.idempotency import fingerprint, registration_fingerprint
from muster.model.pools import LeaseRequest
from muster.model.subjects import DefinitionPin, Subject, SubjectKind
from muster.model.work.requests import Progress, Settlement, Start
from muster.model.work.states import RunOutcome
from muster.model.worker_requests import Registration, WorkerFilter
from muster.model.workers import WorkerKind

BODY = {"b": [1, 2.5, None], "a": {"z": "☃", "y": True}}
# What the release's own code gave.
RELEASED = {
    "d611702e86ddcb3992ce7c46d6967d313b8baecdf137de783ae18a2d54689c47": Amounts(),
    "e8e5a38809d35a0e575071eee0ed63060c00d546edb80c55a0723f6f7a9410f9": ClaimRequest(
        "builder", None, None, 300
    ),
    "cca60ae0e6e66395b446a32c741bdf987a04e7e3ebb0cae9795c34f711afbf34": DefinitionPin(
        "reviewer", "1", "sha256:0"
    ),
    "097b426b1b32342179abcc73ef1dede9e05c5c3b9e1736cacc8914f2ad990520": Grant(("write", "read"), 2),
    "40416bec16fa23ca4e64a7843041c15df1558fd5eca1fff755840b467496aff6": LeaseRequest("default"),
    "d98b059a9feba76e6e5334e7c3951fda38ef643166c779ea2cc33493c69e8962": Progress(),
    "8e1815d2568f143c1fc10b28239118533dac3d6847e08ad8854e59a1068922c5": Settlement(RunOutcome.COMPLETED),
    "ac63bf87c978789d21c075d89dafa1b01e7da6d0a993d2534e7bd75e9a2e370b": Start("builder", BODY),
    "4b1851febdd170fb82304390d59f33624435c3bc90480ca17b3833fd26b52e67": WorkerFilter(
        reasons=(RefusalReason.PAUSED,)
    ),
}
FOLLOW_UP = "sha256:340ed964b132ac77c8ffcbb780b9d0626940774feaed4fb70e01395ff19bbad7"
REGISTRATION = "sha256:1f694698eb5bddd705a5c818d593c500f517baa7f42809acf3b576a37eb15715"

each_record = pytest.mark.parametrize(
    ("digest", "record"), RELEASED.items(), ids=[type(record).__name__ for record in RELEASED.values()]
)


@each_record
def test_a_released_request_keeps_its_digest(digest, record):
    assert fingerprint(record) == f"sha256:{digest}"


@each_record
def test_a_field_added_to_a_record_counts_only_away_from_its_default(digest, record, monkeypatch):
    grown = make_dataclass("Grown", [("added", int, 5)], bases=(type(record),))
    monkeypatch.setitem(idempotency.ALWAYS_HASHED, grown, idempotency.ALWAYS_HASHED[type(record)])
    values = {field.name: getattr(record, field.name) for field in fields(record)}

    assert fingerprint(grown(**values)) == f"sha256:{digest}"
    assert len({fingerprint(grown(**values, added=added)) for added in (5, 6, 0, None)}) == 4


def test_an_argument_added_to_an_operation_counts_only_when_given():
    assert fingerprint("dlg_1", BODY) == fingerprint("dlg_1", BODY, added=None) == FOLLOW_UP
    assert fingerprint("dlg_1", BODY, added=0) != FOLLOW_UP


def test_a_field_added_to_the_profile_counts_only_when_given(monkeypatch):
    monkeypatch.setitem(idempotency.EDITABLE, "added", idempotency.EDITABLE["display_name"])

    def digest(**profile):
        subject = Subject(SubjectKind.HUMAN_PRINCIPAL, "ada")
        return registration_fingerprint(Registration(None, WorkerKind.HUMAN, subject, None, profile))

    assert digest() == digest(added=None) == REGISTRATION
    assert digest(added="something") != REGISTRATION
