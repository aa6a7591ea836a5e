"""One checker per guarantee about throttles and fairness keys."""

from collections import defaultdict
from datetime import datetime, timedelta
from itertools import product

from tests.chaos.standings import Suspects, position_of, replay, task_of_run, worker_of, workers_for
from tests.chaos.throttles import WINDOW, Throttles, allows, uses_of
from tests.chaos.wait_checker import Landmarks, Timeline

# While the clock is ahead, polls pass over a task that is due sooner, and nothing need be logged.
SAFELY_AHEAD = timedelta(days=2)
# A read goes by its own gateway's clock.
CLOCK_DRIFT = timedelta(seconds=1)


def no_throttle_is_exceeded(history):
    throttles = Throttles()
    for change in history.events:
        for use in uses_of(change["task"]) if change.get("taskAction") == "TAKEN" else ():
            began = f"{change['task']['id']} began at {change['cursor']} under {use}"
            if not throttles.has_room(use):
                yield f"{began}, beside {sorted(throttles.running[use])} and with {throttles.limits(use)}"
            # Starts that seem to lie ahead were made before the clock was put back.
            until = throttles.next_start(use)
            if until and until - WINDOW <= datetime.fromisoformat(change["at"]) < until:
                yield f"{began}, whose rate allowed none until {until}"
        throttles.hear(change)


def no_throttle_is_leaked(history):
    """The counts were read in the last calm. `no_task_is_stranded` reports a backlog that did not drain."""
    newest = {change["task"]["id"]: change for change in history.changes("taskAction")}
    queued = [uses_of(change["task"]) for change in newest.values() if change["taskState"] == "QUEUED"]
    for (name, key), counts in history.throttle_counts.items():
        # With no key, a count is over all keys.
        logged = sum(any(use[0] == name and key in (None, use[1]) for use in uses) for uses in queued)
        if counts != {"running": 0, "queued": logged}:
            yield f"{name} counts {counts} for the key {key}, though none runs and {logged} are queued"


class Backlog:
    """The log replayed, with the tasks that a worker could surely take."""

    def __init__(self, history):
        self._history = history
        self._standings, self._suspects, self._throttles = {}, Suspects(), Throttles()
        self.changed_at = {}
        """For each task, the position of its newest change."""

    def __iter__(self):
        """Yield each change. The start of a run has yet to count, and anything else has counted."""
        for change, self._standings in replay(self._history):  # noqa: B020
            self._throttles.hear(change)
            if "taskAction" in change:
                self.changed_at[change["task"]["id"]] = position_of(change["cursor"])
            is_start = change.get("delegationAction") == "RUN_BEGUN"
            if is_start:
                yield change
            self._suspects.hear(change)
            if not is_start:
                yield change

    def standing_of(self, task_id):
        return self._standings.get(task_id)

    def free_for(self, worker):
        """Work with a pool may lack a machine, and work that is kept for a worker goes by other rules."""
        return {
            task_id: each
            for task_id, each in self._standings.items()
            if each.state == "QUEUED" and each.due_since is not None and not (each.pool or each.kept_for)
            if datetime.fromisoformat(each.task["deadline"]) > self._throttles.now + SAFELY_AHEAD
            if worker in workers_for(each.task) and not self._suspects.bars(worker, task_id)
            if all(map(self._throttles.is_surely_free, uses_of(each.task)))
        }


def no_poll_leaves_a_free_task(history):
    empty_handed = defaultdict(list)
    for call in history.successes("beginRun"):
        if call.answer["run"] is None:
            empty_handed[call.answer["cursor"]].append(call.input["workerId"])
    last_at = {change["cursor"]: change for change in history.events}
    backlog = Backlog(history)
    for change in backlog:
        for worker in empty_handed[change["cursor"]] if change is last_at[change["cursor"]] else ():
            for task_id in backlog.free_for(worker):
                yield f"{worker} got no run at {change['cursor']}, while {task_id} was free"


def keys_take_turns(history):
    """Priority comes first. Within a queue, one key goes by age, and never twice while another waits."""
    backlog, served_at, served_here_at = Backlog(history), {}, {}
    for change in backlog:
        taken = change.get("delegationAction") == "RUN_BEGUN" and backlog.standing_of(task_of_run(change))
        if not taken:
            continue
        key, place = taken.task.get("fairnessKey"), _place_of(taken)
        last_turn = served_here_at.get((key, place), 0)
        for other_id, other in backlog.free_for(worker_of(change["run"])).items():
            other_key = other.task.get("fairnessKey")
            if _place_of(other) != place or taken.kept_for:
                is_better = other.task["priority"] > taken.task["priority"]
            elif other_key == key:
                is_better = other.due_since < taken.due_since
            else:
                waits_since = max(backlog.changed_at[other_id], served_at.get(other_key, 0))
                is_better = key and other_key and waits_since < last_turn
            if is_better:
                yield f"{taken.task['id']} went before {other_id} at {change['cursor']}"
        served_at[key] = served_here_at[key, place] = position_of(change["cursor"])


def _place_of(standing):
    return frozenset(standing.task["selector"]["capabilities"]), standing.pool, standing.task["priority"]


def throttled_is_true(history):
    """A task that is due is THROTTLED if a throttle has no room, and otherwise only until a rate allows."""
    past, landmarks = _Past(history), Landmarks(history)
    for call in history.successes("task"):
        wait, uses = call.answer["waitingOn"], past.uses.get(call.input["id"], ())
        if not wait or wait["reason"] == "NOT_DUE":
            continue
        window = landmarks.around(call)
        if wait["reason"] != "THROTTLED":
            is_true = all(True in past.room_in(use, window) for use in uses)
        elif (use := (wait["throttle"]["name"], wait["throttle"]["key"])) not in uses:
            is_true = False
        elif wait["until"]:
            is_true = past.rate_held(use, datetime.fromisoformat(wait["until"]), window)
        else:
            is_true = False in past.room_in(use, window)
        if not is_true:
            yield f"the throttles {uses} between {window} do not fit {call}"


class _Past:
    """A read gets a throttle's limits and its counts apart, so each may be from any point of its window."""

    def __init__(self, history):
        self.uses = {change["task"]["id"]: uses_of(change["task"]) for change in history.changes("task")}
        self._limits, self._running, self._starts, self._is_out_of_step = (
            defaultdict(lambda first=first: Timeline(first)) for first in (None, 0, 0, False)
        )
        self._now, self._throttles = Timeline(None), Throttles()
        named = {use for uses in self.uses.values() for use in uses}
        for change in history.events:
            self._note(change, named)

    def _note(self, change, named):
        throttles, position = self._throttles, position_of(change["cursor"])
        steps = throttles.clock_steps
        throttles.hear(change)
        self._now.note(position, throttles.now)
        for use in (use for use in named if use[0] in throttles.settings):
            if throttles.clock_steps != steps:  # The clock stepped at some time after the change before.
                self._is_out_of_step[use].note(position - 1, throttles.is_out_of_step(use))
            self._is_out_of_step[use].note(position, throttles.is_out_of_step(use))
            self._limits[use].note(position, throttles.limits(use))
            self._running[use].note(position, len(throttles.running[use]))
            self._starts[use].note(position, len(throttles.starts[use]))

    def room_in(self, use, window):
        most = {limits["maxRunning"] for limits in self._limits[use].during(*window) if limits}
        return {allows(*pair) for pair in product(most, set(self._running[use].during(*window)))}

    def rate_held(self, use, until, window):
        if any(self._is_out_of_step[use].during(*window)):
            return True
        counts = {
            each["rate"]["count"] for each in self._limits[use].during(*window) if each and each["rate"]
        }
        ends = {
            self._throttles.starts[use][started - count] + WINDOW
            for count, started in product(counts, set(self._starts[use].during(*window)))
            if started >= count
        }
        return until in ends and until > self._now.during(*window)[0] - CLOCK_DRIFT


THROTTLE_CHECKERS = (
    no_throttle_is_exceeded,
    no_throttle_is_leaked,
    no_poll_leaves_a_free_task,
    keys_take_turns,
    throttled_is_true,
)
