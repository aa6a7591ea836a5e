"""Each checker fails on a history that breaks its guarantee, and no other checker does."""

import pytest

from muster.model.cursors import Cursor
from tests.chaos.checkers import CHECKERS, violations
from tests.chaos.history import (
    CEILING,
    FAIR_SHARE,
    FULL_POOL,
    MACHINES,
    POLLERS,
    POOL,
    SLOTS_PER_MACHINE,
    Call,
    History,
    Spell,
    Subscription,
)


def cursor(position):
    return str(Cursor("0" * 8, position, "0" * 12))


def history(calls=(), log=(), **fields):
    """One in which every claim and lease expires in the end."""
    log = list(log)
    holds = [(change, state) for change in log for state in ("claimState", "leaseState") if state in change]
    return verbatim(calls, log + [change | {state: "EXPIRED"} for change, state in holds], **fields)


def verbatim(calls=(), log=(), **fields):
    log = [{"cursor": cursor(position)} | change for position, change in enumerate(log, 1)]
    return History(cursor(0), list(calls), log=log, events=log, **{"fences": {"w": 9}} | fields)


def call(name, answer, at=0, **fields):
    return Call(name, fields, at, at + 1, answer)


def report(fence, at=0):
    return call("reportWorkerReadiness", {"error": None}, at, id="w", fence=fence)


def read(fence, at=0, load=0):
    return call("worker", {"readiness": {"fence": str(fence)}, "concurrency": {"current": load}}, at, id="w")


def won(key, claim_id):
    return call("claimWorker", {"claim": {"id": claim_id}}, key=key)


def claim(claim_id, state="ACTIVE", holder="other"):
    return {"claimState": state, "claim": {"id": claim_id, "holder": holder, "worker": {"id": "w"}}}


def lease(lease_id, holder="other", state="ACTIVE", pool=POOL):
    held = {"id": lease_id, "holder": holder, "pool": {"name": pool}, "machine": {"id": "m"}}
    return {"leaseState": state, "lease": held}


def machine(machine_id):
    return {"machineState": "IDLE", "machine": {"id": machine_id}}


def message(message_id, key):
    return {"delegationAction": "MESSAGE_QUEUED", "message": {"id": message_id, "kind": "INPUT", "body": key}}


def readiness(fence, *, ready=True):
    return {"workerId": "w", "readiness": {"fence": str(fence), "ready": ready}}


def run(action):
    held = {"id": "r", "endReason": "DONE", "claim": {"worker": {"id": "w"}}}
    return {"delegationAction": action, "delegation": {"id": "d", "task": None}, "run": held}


def batch(*answers, count=2, begun="ab", claims=0, later_commit=""):
    """One key's attempts, each with the ids that it was given, or None for no answer."""
    payloads = [ids and [{"run": {"id": each}} for each in ids] for ids in answers]
    calls = [
        call("beginRuns", None if each is None else {"payloads": each}, key="k", count=count)
        for each in payloads
    ]
    log = []
    for run_id in begun:
        mark = ("1" if run_id in later_commit else "0") * 12
        for action in ("RUN_BEGUN", "RUN_SETTLED"):
            change = run(action) | {"cursor": str(Cursor("0" * 8, len(log) + 1, mark))}
            log.append(change | {"run": change["run"] | {"id": run_id}})
    return history(calls, log + [claim(number, holder="beginRun") for number in range(claims)])


def delegated(worker, *states):
    delegation = {"id": "d", "worker": {"id": worker}}
    return history(log=[{"delegationState": state, "delegation": delegation} for state in states])


def reported(*readies, **registration):
    registered = call("registerWorker", {"worker": {"id": "w"}}, id="w", **registration)
    log = [{"workerAction": "REGISTERED", "worker": {"id": "w"}}]
    return history([registered], log + [readiness(1, ready=ready) for ready in readies])


def streamed(*positions, opened_at=0):
    subscription = Subscription(cursor(0), cursor(opened_at), [cursor(position) for position in positions])
    return history(log=[{}, {}, {}], subscribers={"reader": [subscription]})


RELEASE = call("releaseClaim", {"claim": {"id": "a", "state": "RELEASED"}})
STALE = call("reportWorkerReadiness", {"error": {"code": "STALE_FENCE", "currentFence": "4"}}, 2, id="w")
SOUND = {
    "a retry that finds its claim": history(
        [call("claimWorker", None, key="k"), won("k", "a"), won("k", "a"), RELEASE],
        [claim("a", holder="claimWorker"), claim("a", "RELEASED", "claimWorker")],
    ),
    "a claim that nobody heard of": history(
        [call("claimWorker", None, key="k")], [claim("a", holder="claimWorker")]
    ),
    "a batch that is repeated": batch("ab", "b", ""),
    "a batch that nobody heard all of": batch(None, "b", claims=2),
    "a slot used again": history(log=[*map(claim, range(CEILING)), claim(0, "EXPIRED"), claim("next")]),
    "an older fence read during a report": history([report(5), read(4, at=0.5), read(5, at=2)]),
    "a message queued again": history(log=[message("a", "k")] * 2),
    "a whole stream": streamed(1, 2, 3),
    "a wait that was refused": verbatim(log=[lease("a", state="WAITING"), lease("a", state="REFUSED")]),
    "a run that was settled": history(log=[run("RUN_BEGUN"), run("RUN_SETTLED")]),
    "a heartbeat that lapsed": reported(True, False, readinessTtlSeconds=1),
    "a worker that needs no heartbeat": reported(True),
    "work that a poller took": delegated(POLLERS[0], "STARTING", "ACTIVE"),
    "work that nobody polls for": delegated("w", "STARTING"),
    "an outage": history([Call("worker", {}, 0, 1, None, "UNAVAILABLE")]),
    "a fair share": history(spells=[Spell(["a flood"], FAIR_SHARE)]),
}
BROKEN = {
    "acknowledged_writes_survive": {
        "a lost claim": history([won("k", "a")]),
        "a lost release": history([RELEASE], [claim("a")]),
        "a lost report": history([report(10)]),
        "a lost commit": history([call("continueRun", {"cursor": cursor(1)})]),
        "a lost worker": history([report(1)], fences={}),
    },
    "streams_match_the_log": {
        "disorder": streamed(1, 3, 2),
        "a repeat": streamed(1, 2, 3, 3),
        "a gap": streamed(1, 3),
        "a missing end": streamed(1, 2),
        "a resumption elsewhere": streamed(1, 2, 3, opened_at=1),
        "a hole in the log": history(log=[{"cursor": cursor(2)}]),
    },
    "fences_never_go_back": {
        "a late report accepted": history([report(5), report(4, at=2)]),
        "one fence accepted twice": history([report(5), report(5)]),
        "an old fence read": history([report(5), read(4, at=2)]),
        "an old fence in a refusal": history([report(5), STALE]),
        "an old fence logged": history(log=[readiness(5), readiness(4)]),
    },
    "nothing_is_overbooked": {
        "a worker": history(log=map(claim, range(CEILING + 1))),
        "a machine": history(log=map(lease, range(SLOTS_PER_MACHINE + 1))),
        "a pool": history(log=map(machine, range(MACHINES + 1))),
        "a load that was read": history([read(1, load=CEILING + 1)]),
    },
    "keyed_commands_act_once": {
        "two answers": history([won("k", "a"), won("k", "b")], [claim("a"), claim("b")]),
        "two messages": history(log=[message("a", "k"), message("b", "k")]),
        "two updates": history(log=[{"delegationAction": "RUN_UPDATED", "update": "k"}] * 2),
        "an unheard second lease": history(
            [call("acquireLease", None, key="k"), call("acquireLease", {"lease": {"id": "b"}}, key="k")],
            [lease("a", "acquireLease"), lease("b", "acquireLease")],
        ),
        "an unheard run of a batch": batch("a", claims=2),
    },
    "a_batch_is_taken_once": {
        "more than its count": batch("ab", count=1),
        "a repeat that takes more": batch("a", "ab", later_commit="b"),
    },
    "whatever_is_due_ends": {
        "a claim": verbatim(log=[claim("a")]),
        "a lease": verbatim(log=[lease("a")]),
        "a wait": verbatim(log=[lease("a", state="WAITING")]),
        "a wait for the full pool": verbatim(log=[lease("a", "acquireLease", "WAITING", FULL_POOL)]),
        "a place in a pool that has room": verbatim(log=[lease("a", "beginRun", "WAITING")]),
        "a run": history(log=[run("RUN_BEGUN")]),
        "a heartbeat": reported(False, True, readinessTtlSeconds=1),
    },
    "abandoned_places_lapse": {"a place": verbatim(log=[lease("a", "beginRun", "WAITING", FULL_POOL)])},
    "calms_end_in_time": {"what ended later": history(late=["the run r is still open"])},
    "whatever_can_run_does": {
        "new work": delegated(POLLERS[0], "STARTING"),
        "the work of a lost run": delegated(POLLERS[0], "STARTING", "ACTIVE", "STARTING"),
    },
    "greed_shuts_nobody_out": {
        "a refusal": history([Call("worker", {}, 0, 1, None, "OVERLOADED")]),
        "starvation": history(spells=[Spell(["a flood"], FAIR_SHARE - 1)]),
    },
    "nothing_else_goes_wrong": {"an internal error": history(surprises=["worker gave INTERNAL"])},
}


def failing_checkers(recorded):
    return [name for name, found in violations(recorded).items() if found]


@pytest.mark.parametrize("case", SOUND)
def test_a_sound_history_passes(case):
    assert failing_checkers(SOUND[case]) == []


@pytest.mark.parametrize(
    ("checker", "case"),
    [(checker.__name__, case) for checker in CHECKERS for case in BROKEN[checker.__name__]],
)
def test_a_broken_history_fails_its_checker(checker, case):
    assert failing_checkers(BROKEN[checker][case]) == [checker]
