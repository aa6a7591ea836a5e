import pytest

from tests.chaos.caller import DOCUMENTS
from tests.chaos.checkers import violations
from tests.chaos.run import run

pytestmark = pytest.mark.heavy

FAULT_KINDS = {"sqlite": 10, "postgres": 15}


async def test_the_guarantees_hold_through_one_fault_of_each_kind(backend):
    history, faults = await run(backend, seed=1, operations=2000, fault_count=FAULT_KINDS[backend])

    assert {name: found for name, found in violations(history).items() if found} == {}
    assert len(faults) == FAULT_KINDS[backend]
    assert {call.name for call in history.calls if call.succeeded} == set(DOCUMENTS)
    assert any(call.answer is None for call in history.calls)
    assert sum(map(len, history.subscribers.values())) > len(history.subscribers)
    # Liveness had something to show.
    assert any(change["claimState"] == "EXPIRED" for change in history.changes("claimState"))
    assert any(change["leaseState"] == "REFUSED" for change in history.changes("leaseState"))
    # So had the checkers of tasks.
    changes = history.changes("taskAction")
    assert {"COMPLETED", "CANCELLED"} <= {change["taskState"] for change in changes}
    assert {"REQUEUED", "UPDATED", "MESSAGE_QUEUED"} <= {change["taskAction"] for change in changes}
    assert any(change["task"]["parent"] for change in changes)
    assert {True, False} <= {change["run"]["isNewWorkspace"] for change in changes if change["run"]}
    reasons = {(call.answer["waitingOn"] or {}).get("reason") for call in history.successes("task")}
    assert len(reasons - {"THROTTLED"}) > 3
    # So had those of throttles.
    assert "THROTTLED" in reasons
    assert {"LIMITED", "FREED"} <= {change["throttleAction"] for change in history.changes("throttleAction")}
    assert {"FIRED", "TRIGGERED"} <= {each["scheduleAction"] for each in history.changes("scheduleAction")}
