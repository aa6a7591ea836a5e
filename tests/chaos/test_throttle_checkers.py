"""Each checker of throttles fails on a history that breaks its guarantee, and no other does."""

from datetime import datetime, timedelta

import pytest

from tests.chaos.task_workload import naming
from tests.chaos.test_checkers import cursor
from tests.chaos.test_task_checkers import BOTH, LEFT, NOW, Story, failing_checkers
from tests.chaos.throttle_checkers import THROTTLE_CHECKERS
from tests.chaos.throttles import ACME, ANN, DATABASE, GLOBEX, LIMITS, LOOSE, PAUSED, TIGHT

HOUR = 3_600


def after(seconds):
    return (datetime.fromisoformat(NOW) + timedelta(seconds=seconds)).isoformat()


class ThrottledStory(Story):
    """Every throttle starts tight: `ACME` allows one run at once, and `ANN` one start a second."""

    def __init__(self):
        super().__init__()
        self._seconds, self._counts = 0, {}
        self.bids(LEFT)
        for name in LIMITS:
            self.put(name, TIGHT)

    def submit(self, id, *uses, key=None, **fields):
        return super().submit(
            id, throttles=naming(uses), fairnessKey=key, deadline=after(99 * HOUR), **fields
        )

    def note(self, id, action, state):
        return super().note(id, action, state).stamp()

    def converse(self, id, action, **fields):
        return super().converse(id, action, **fields).stamp()

    def put(self, name, setting):
        return self.logs("PUT", (name, None), actor=setting)

    def logs(self, action, use, **fields):
        self.log.append({"throttleAction": action, "throttleName": use[0], "key": use[1], **fields})
        return self.stamp()

    def at(self, seconds):
        self._seconds = seconds
        return self.put(DATABASE[0], TIGHT)

    def do(self, id):
        return self.begin(id).settle(id, "DONE").end(id)

    def polls_in_vain(self, worker=BOTH):
        return self.add_call("beginRun", {"run": None, "cursor": cursor(len(self.log))}, workerId=worker)

    def blames(self, id, use, until=None):
        wait = {"reason": "THROTTLED", "until": until and after(until), "throttle": naming([use])[0]}
        return self.mark().add_call("task", {"state": "QUEUED", "waitingOn": wait}, id=id).mark()

    def counts(self, use, running=0, queued=0):
        self._counts[use] = {"running": running, "queued": queued}
        return self

    def left_as_it_is(self):
        history = super().left_as_it_is()
        history.throttle_counts = self._counts
        return history

    def stamp(self):
        self.log[-1]["at"] = after(self._seconds)
        return self


def two(*uses):
    return ThrottledStory().submit("a", *uses).submit("b", *uses)


def keyed(*keys):
    story = ThrottledStory()
    for id, key in zip("abc", keys, strict=False):
        story.submit(id, key=key)
    return story


SOUND = {
    "one after the other": two(ACME).do("a").do("b").counts(ACME),
    "each key by itself": ThrottledStory().submit("a", ACME).submit("b", GLOBEX).begin("a").begin("b"),
    "a raised limit": two(ACME).begin("a").put(ACME[0], LOOSE).begin("b"),
    "a lost run gives its place back": two(ACME).begin("a").requeue("a", "RUN_LOST").begin("a"),
    "a start in the next window": two(ANN).do("a").at(1).do("b"),
    "a start after the clock was put back": two(ANN).do("a").at(-HOUR).do("b"),
    "an empty poll beside a full throttle": two(ACME).begin("a").polls_in_vain(),
    "an empty poll within a window": two(ANN).do("a").at(0.9).polls_in_vain(),
    "an empty poll before the job": two(ANN).do("a").logs("LIMITED", ANN).at(2).polls_in_vain(),
    "an empty poll by another kind of worker": two(ACME).polls_in_vain("poller-1"),
    "a held task is passed over": two(ACME).begin("a").submit("c").begin("c"),
    "keys in turn": keyed("x", "x", "y").do("a").do("c").do("b"),
    "a key before an older task with none": keyed(None, None, "x").do("a").do("c"),
    "held by a run": two(ACME, ANN).begin("a").blames("b", ACME),
    "held by a pause": two(ACME).put(ACME[0], PAUSED).blames("b", ACME),
    "held by a rate": two(ANN).do("a").blames("b", ANN, until=1),
    "held by a start that was moved": two(ANN).do("a").at(-HOUR).blames("b", ANN, until=2 - HOUR),
    "not held": two(ACME).ask("a", "NOT_TAKEN"),
}
BROKEN = {
    "no_throttle_is_exceeded": {
        "two at once": two(ACME).begin("a").begin("b"),
        "the second of two throttles": two(ANN, ACME).begin("a").at(1).begin("b"),
        "during a pause": two(ACME).put(ACME[0], PAUSED).begin("a"),
        "after a lowered limit": two(ACME).put(ACME[0], LOOSE).begin("a").put(ACME[0], TIGHT).begin("b"),
        "two in a window that spans a whole second": two(ANN).at(0.5).do("a").at(1.499).do("b"),
    },
    "no_throttle_is_leaked": {
        "by a lost run": two(ACME).begin("a").requeue("a", "RUN_LOST").counts(ACME, running=1),
        "an ended task is counted as queued": two(ACME).counts((ACME[0], None), queued=1),
    },
    "no_poll_leaves_a_free_task": {
        "after a run": two(ACME).do("a").polls_in_vain(),
        "after a pause": two(ACME).put(ACME[0], PAUSED).put(ACME[0], TIGHT).polls_in_vain(),
        "after a window": two(ANN).do("a").logs("LIMITED", ANN).at(1).logs("FREED", ANN).polls_in_vain(),
    },
    "keys_take_turns": {
        "a higher priority waits": keyed("x").submit("b", ACME, key="y", priority=1).do("a"),
        "the younger of one key": keyed("x", "x").do("b"),
        "the younger with no key": two(ACME).do("b"),
        "one key twice": keyed("x", "x", "y").do("a").do("b"),
    },
    "throttled_is_true": {
        "a throttle with room": two(ACME).blames("b", ACME),
        "another task's throttle": two(ACME).submit("c", GLOBEX).begin("a").blames("c", ACME),
        "a full throttle overlooked": two(ACME).begin("a").ask("b", "NOT_TAKEN"),
        "a pause overlooked": two(ACME).put(ACME[0], PAUSED).ask("b", "NOT_TAKEN"),
        "a rate with no end": two(ANN).do("a").blames("b", ANN),
        "the wrong end": two(ANN).do("a").blames("b", ANN, until=1.5),
        "an end that is long past": two(ANN).do("a").at(5).blames("b", ANN, until=1),
    },
}


def failing(history):
    return [checker.__name__ for checker in THROTTLE_CHECKERS if list(checker(history))]


@pytest.mark.parametrize("case", SOUND)
def test_a_sound_history_passes(case):
    history = SOUND[case].wound_up()

    assert failing(history) + failing_checkers(history) == []


@pytest.mark.parametrize(
    ("checker", "case"),
    [(checker.__name__, case) for checker in THROTTLE_CHECKERS for case in BROKEN[checker.__name__]],
)
def test_a_broken_history_fails_its_checker(checker, case):
    assert failing(BROKEN[checker][case].wound_up()) == [checker]


def test_the_checkers_of_tasks_still_judge_what_no_throttle_excuses():
    assert failing_checkers(two(ACME).left_as_it_is()) == ["no_task_is_stranded"]
    assert failing_checkers(two().blames("a", ACME).wound_up()) == ["waiting_on_is_true"]
    for passed_over in (keyed(None).submit("b", ACME), keyed(None).submit("b", key="x", priority=-1)):
        assert failing_checkers(passed_over.do("b").wound_up()) == ["the_best_due_task_is_taken"]
