"""Each checker of workspaces fails on a history that breaks its guarantee, and no other does."""

from tests.chaos import workspace_checkers as checkers
from tests.chaos.history import History
from tests.model.tables import table

MADE = {"machineState": "IDLE", "machine": {"id": "m", "createdAt": "2030-01-01T00:00:00Z"}}
POISONED = {"machineState": "DEGRADED", "machine": {"id": "m"}}
REAPED = {"machineState": "DESTROYING", "machine": {"id": "m"}, "reason": checkers.IDLE_TOO_LONG}
MOVED, UNTOLD, UNKEPT = checkers.WORKSPACE_CHECKERS


def task(action):
    return {"taskAction": action, "task": {"id": "t", "workspace": "w"}}


def run(machine, *, is_new):
    lease = {"machine": {"id": machine}}
    return task("TAKEN") | {"run": {"isNewWorkspace": is_new, "claim": {"lease": lease}}}


def granted(time):
    return {"leaseState": "ACTIVE", "at": f"2030-01-01T{time}:00Z"}


@table(
    {
        "it stays": ([run("m", is_new=False), task("ENDED"), REAPED], []),
        "it leaves a poisoned machine": ([POISONED, run("n", is_new=True)], []),
        "or an old one": ([granted("01:00"), run("n", is_new=True)], []),
        "it leaves a sound machine": ([granted("00:59"), run("n", is_new=True)], [MOVED]),
        "a move is not told": ([POISONED, run("n", is_new=False)], [UNTOLD]),
        "a stay is told as a move": ([run("m", is_new=True)], [UNTOLD]),
        "its machine is reaped": ([REAPED], [UNKEPT]),
        "or is after a retry": ([task("ENDED"), task("RETRIED"), REAPED], [UNKEPT]),
    }
)
def test_a_history_fails_only_the_checker_whose_guarantee_it_breaks(given, expected):
    log = [MADE, task("SUBMITTED"), run("m", is_new=True), *given]
    history = History(log=[change | {"cursor": number} for number, change in enumerate(log)])

    assert [checker for checker in checkers.WORKSPACE_CHECKERS if list(checker(history))] == expected
