"""The checkers of schedules pass a sound history, and each fails a broken one."""

import pytest

from tests.chaos.checkers import SCHEDULE_CHECKERS
from tests.chaos.history import SCHEDULED, History

ONE, TWO = "2030-01-01T00:01:00+00:00", "2030-01-01T00:02:00+00:00"


def logged(action, due_at=None, task_id=None, name="s", at=TWO):
    fields = {"scheduleName": name, "scheduleAction": action, "dueAt": due_at, "at": at, "cursor": "c"}
    return [fields | {"submittedTask": task_id and {"id": task_id}}]


def submitted(task_id):
    return [{"taskAction": "SUBMITTED", "task": {"id": task_id, "body": SCHEDULED + "s"}}]


def fired(due_at, task_id, **fields):
    return submitted(task_id) + logged("FIRED", due_at, task_id, **fields)


def failing_checkers(events):
    return [checker.__name__ for checker in SCHEDULE_CHECKERS if list(checker(History(events=events)))]


def test_a_sound_history_passes():
    events = fired(ONE, "a") + fired(ONE, "b", name="other") + logged("SKIPPED", ONE) + logged("PAUSED")
    events += submitted("c") + logged("TRIGGERED", task_id="c") + logged("RESUMED") + fired(TWO, "d")
    assert failing_checkers(events) == []


@pytest.mark.parametrize(
    ("checker", "events"),
    [
        ("each_time_makes_at_most_one_task", fired(ONE, "a") + fired(ONE, "b")),
        ("each_time_makes_at_most_one_task", fired(ONE, "a") + submitted("b")),
        ("no_schedule_fires_early_or_while_paused", fired(TWO, "a", at=ONE)),
        ("no_schedule_fires_early_or_while_paused", logged("PAUSED") + fired(ONE, "a")),
    ],
)
def test_a_broken_history_fails_its_checker(checker, events):
    assert failing_checkers(events) == [checker]
