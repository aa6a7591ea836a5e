"""Each checker of tasks fails on a history that breaks its guarantee, and no other does."""

import pytest

from tests.chaos.checkers import TASK_CHECKERS, violations
from tests.chaos.history import CEILING, FULL_POOL, POOL
from tests.chaos.test_checkers import call, cursor, verbatim

LEFT, BOTH = "poller-0", "poller-2"
EARLIER, NOW, LATER = (f"2030-01-0{day}T00:00:00Z" for day in (1, 2, 3))


class Story:
    """Writes a log step by step, as a gateway would."""

    def __init__(self):
        self.log, self.calls = [], []
        self._tasks, self._runs = {}, {}

    def submit(self, id, needs="left", pool=None, parent=None, **fields):
        self._tasks[id] = {
            "id": id,
            "body": id,
            "priority": 0,
            "notBefore": None,
            "deadline": LATER,
            "selector": {"capabilities": [needs]},
            "pool": pool and {"name": pool},
            "parent": parent and {"id": f"of {parent}"},
        } | fields
        return self.note(id, "SUBMITTED", "QUEUED")

    def note(self, id, action, state):
        self.log.append({"taskAction": action, "taskState": state, "task": self._tasks[id]})
        return self

    def begin(self, id, worker=LEFT, *, claims=True, leases=False):
        """An `id` that was never submitted is a plain delegation's."""
        number = len(self.log)
        lease = {"id": f"lease {number}", "holder": "", "machine": {"id": "m"}} if leases else None
        claim = {"id": f"claim {number}", "holder": "", "worker": {"id": worker}, "lease": lease}
        self._runs[id] = {"id": f"run {number}", "claim": claim}
        self.log += [{"claimState": "ACTIVE", "claim": claim}] * claims
        self.log += [{"leaseState": "ACTIVE", "lease": lease}] * leases
        self.converse(id, "RUN_BEGUN", run=self._runs[id])
        return self.note(id, "TAKEN", "RUNNING") if id in self._tasks else self

    def settle(self, id, reason):
        return self.converse(id, "RUN_SETTLED", run=self._runs[id] | {"endReason": reason})

    def requeue(self, id, reason):
        return self.settle(id, reason).note(id, "REQUEUED", "QUEUED")

    def wait_for(self, id, *children):
        self.add_call(
            "settleRun", {"run": self._runs[id]}, id=self._runs[id]["id"], waitFor={"children": children}
        )
        return self.settle(id, "DONE").note(id, "SUSPENDED", "SUSPENDED")

    def end(self, id):
        return self.note(id, "ENDED", "CANCELLED")

    def converse(self, id, action, **fields):
        delegation = {"id": f"of {id}", "task": {"id": id} if id in self._tasks else None}
        self.log.append({"at": NOW, "delegationAction": action, "delegation": delegation, **fields})
        return self

    def tell(self, parent, child, message="m"):
        completion = {"id": message, "kind": "CHILD_COMPLETION", "sourceTask": {"id": child}}
        return self.converse(parent, "MESSAGE_QUEUED", message=completion)

    def bids(self, worker, *, can=True):
        self.log.append({"workerId": worker, "eligibility": {"canBid": can}})
        return self

    def mark(self):
        """A write is answered, which tells how far the log has come."""
        return self.add_call("cancelTask", {"cursor": cursor(len(self.log))})

    def answer(self, id, reason, state="QUEUED"):
        return self.add_call("task", {"state": state, "waitingOn": reason and {"reason": reason}}, id=id)

    def ask(self, *answer):
        return self.mark().answer(*answer).mark()

    def add_call(self, name, answer, **fields):
        self.calls.append(call(name, answer, 2 * len(self.calls), **fields))
        return self

    def left_as_it_is(self):
        return verbatim(self.calls, self.log)

    def wound_up(self):
        """Every task that is open ends, parents before their children."""
        states = {change["task"]["id"]: change["taskState"] for change in self.log if "task" in change}
        for id, state in states.items():
            if state != "CANCELLED":
                self.converse(id, "SEALED").end(id)
        return self.left_as_it_is()


def one(**fields):
    return Story().submit("a", **fields)


def two(**of_the_second):
    return one().submit("b", **of_the_second)


def family():
    return one().begin("a").submit("child", parent="a")


def crowd():
    story = Story()
    for number in range(CEILING + 1):
        story.submit(f"t{number}").begin(f"t{number}")
    return story


def two_suspects():
    story = two().bids(LEFT)
    for _ in range(2):
        story.begin("a").begin("b").requeue("a", "RUN_LOST").requeue("b", "RUN_LOST")
    return story


def ends(stories):
    return {case: story.wound_up() for case, story in stories.items()}


SOUND = ends(
    {
        "a second run after a loss": one().begin("a").requeue("a", "RUN_LOST").begin("a", BOTH),
        "a run with its machine": one(pool=POOL).begin("a", leases=True),
        "the higher priority": two(priority=1).begin("b"),
        "the older": two().begin("a"),
        "a better one for another worker": two(priority=1, needs="right").begin("a"),
        "a better one with a pool": two(priority=1, pool=POOL).begin("a"),
        "a better one that is not due": two(priority=1, notBefore="later").begin("a"),
        "a better one that is overdue": two(priority=1, deadline=EARLIER).begin("a"),
        "a better one that backs off": two().begin("a").requeue("a", "RUN_FAILED").begin("b"),
        "a better one kept for another": two(priority=1).begin("b", BOTH).requeue("b", "DONE").begin("a"),
        "a delegation before an equal task": one().begin("delegation"),
        "a completion that is queued again": family().end("child").tell("a", "child").tell("a", "child"),
        "a parent that was stopped": family().converse("a", "STOP_REQUESTED").end("child"),
        "a retry goes to the back": two().end("a").note("a", "RETRIED", "QUEUED").begin("b"),
        "a retry that finds it done": one()
        .note("a", "ENDED", "EXPIRED")
        .note("a", "RETRIED", "COMPLETED")
        .end("a"),
        "a second suspect is passed over": two_suspects().submit("c").begin("a").begin("c"),
        "suspects on two workers": two_suspects().begin("a").begin("b", BOTH),
        "suspects in turn": two_suspects().begin("a").settle("a", "DONE").end("a").begin("b"),
        "no room for a second suspect": two_suspects().begin("a").ask("b", "NO_ELIGIBLE_WORKER"),
        "not due": one(notBefore="later").ask("a", "NOT_DUE"),
        "a back-off just over": one().bids(LEFT).begin("a").requeue("a", "RUN_FAILED").ask("a", "NOT_TAKEN"),
        "no match": one(needs="unheard-of").ask("a", "NO_MATCHING_WORKER"),
        "no bidder": one().ask("a", "NO_ELIGIBLE_WORKER"),
        "its keeper cannot bid": (
            one().bids(BOTH).begin("a").requeue("a", "DONE").ask("a", "NO_ELIGIBLE_WORKER")
        ),
        "no machine": one(pool=FULL_POOL).bids(LEFT).ask("a", "NO_MACHINE"),
        "taken during the read": one().bids(LEFT).mark().begin("a").answer("a", "NOT_TAKEN").mark(),
    }
) | {
    "queued for a sleeper": one(needs="dormant").left_as_it_is(),
    "queued for a full pool": one(pool=FULL_POOL).left_as_it_is(),
    "queued for later": one(notBefore="later").left_as_it_is(),
}
BROKEN = {
    "a_task_has_one_open_run": ends(
        {"two runs": one().begin("a").note("a", "UPDATED", "QUEUED").begin("a", BOTH)}
    ),
    "a_tasks_run_holds_its_slots": ends(
        {
            "no claim": one().begin("a", claims=False),
            "no machine": one(pool=POOL).begin("a"),
            "too many runs": crowd(),
        }
    ),
    "the_best_due_task_is_taken": ends(
        {
            "the lower priority": two(priority=1).begin("a"),
            "the younger": two().begin("b"),
            "a place lost with a run": two().begin("a").requeue("a", "RUN_LOST").begin("b"),
            "a place kept after a failure": (
                two().begin("a").requeue("a", "RUN_FAILED").note("a", "UPDATED", "QUEUED").begin("a")
            ),
            "a place kept by a retry": two().end("a").note("a", "RETRIED", "QUEUED").begin("a"),
            "a first suspect is passed over": two_suspects().submit("c").begin("c"),
            "its keeper passes it over": two(priority=1).begin("b").requeue("b", "DONE").begin("a"),
            "a delegation before a better task": one(priority=1).begin("delegation"),
            "during a back-off": one().begin("a").requeue("a", "RUN_FAILED").begin("a"),
            "before it is due": one(notBefore="later").begin("a"),
            "after its deadline": one(deadline=EARLIER).begin("a"),
            "by a worker that does not match": one(needs="right").begin("a"),
        }
    ),
    "a_worker_runs_one_suspect": ends({"two at once": two_suspects().begin("a").begin("b")}),
    "every_task_ends_once": {
        "twice": one().end("a").end("a").wound_up(),
        "back from the dead": one().end("a").note("a", "REQUEUED", "QUEUED").wound_up(),
        "running for ever": one().begin("a").left_as_it_is(),
        "suspended for ever": one().note("a", "SUSPENDED", "SUSPENDED").left_as_it_is(),
    },
    "a_parent_hears_of_each_child_once": ends(
        {
            "never": family().end("child"),
            "twice": family().end("child").tell("a", "child").tell("a", "child", "another"),
            "too early": family().tell("a", "child").end("child"),
            "once closed": family().converse("a", "SEALED").end("child").tell("a", "child"),
            "a stranger too": family().end("child").tell("a", "child").tell("b", "child", "another"),
        }
    ),
    "a_waiting_parent_sleeps": ends(
        {
            "woken early": one()
            .begin("a")
            .submit("child", parent="a")
            .wait_for("a", "child")
            .note("a", "REQUEUED", "QUEUED")
        }
    ),
    "no_task_is_stranded": {
        "a new task": one().left_as_it_is(),
        "one with a pool": one(pool=POOL).left_as_it_is(),
        "that of a lost run": one().begin("a").requeue("a", "RUN_LOST").left_as_it_is(),
    },
    "waiting_on_is_true": ends(
        {
            "due, but not": one().bids(LEFT).ask("a", "NOT_DUE"),
            "not due, but is": one(notBefore="later").bids(LEFT).ask("a", "NOT_TAKEN"),
            "a match denied": one().ask("a", "NO_MATCHING_WORKER"),
            "a bidder denied": one().bids(LEFT).ask("a", "NO_ELIGIBLE_WORKER"),
            "a bidder that has gone": one().bids(LEFT).bids(LEFT, can=False).ask("a", "NOT_TAKEN"),
            "a bidder that is yet to come": one().ask("a", "NOT_TAKEN").bids(LEFT),
            "room for a second suspect": two_suspects().begin("a").ask("b", "NOT_TAKEN"),
            "no room for a first suspect": two_suspects().ask("b", "NO_ELIGIBLE_WORKER"),
            "no machine, and no pool": one().bids(LEFT).ask("a", "NO_MACHINE"),
            "a full pool overlooked": one(pool=FULL_POOL).bids(LEFT).ask("a", "NOT_TAKEN"),
            "waiting, though taken": one().bids(LEFT).begin("a").ask("a", "NOT_TAKEN"),
            "queued with no reason": one().mark().begin("a").answer("a", None).mark(),
        }
    ),
}


def failing_checkers(recorded):
    return [checker.__name__ for checker in TASK_CHECKERS if list(checker(recorded))]


@pytest.mark.parametrize("case", SOUND)
def test_a_sound_history_passes(case):
    assert failing_checkers(SOUND[case]) == []


@pytest.mark.parametrize(
    ("checker", "case"),
    [(checker.__name__, case) for checker in TASK_CHECKERS for case in BROKEN[checker.__name__]],
)
def test_a_broken_history_fails_its_checker(checker, case):
    assert failing_checkers(BROKEN[checker][case]) == [checker]


def test_a_lost_submission_and_a_key_that_made_two_tasks_are_noticed():
    lost = verbatim([call("submitTask", {"task": {"id": "a"}}, key="a")])

    assert violations(lost)["acknowledged_writes_survive"]
    assert violations(two(body="a").wound_up())["keyed_commands_act_once"]
