"""Checks `waitingOn`: each answer must have been true at some point while it was being read."""

import math
from bisect import bisect_left, bisect_right
from collections import defaultdict
from itertools import accumulate

from tests.chaos.history import FULL_POOL
from tests.chaos.standings import Suspects, position_of, replay, work_of_run, worker_of, workers_for


class Timeline:
    """The values that something took, by position in the log."""

    def __init__(self, first):
        self._positions, self._values = [-1], [first]

    def note(self, position, value):
        if value != self._values[-1]:
            self._positions.append(position)
            self._values.append(value)

    def during(self, first, last):
        return self._values[bisect_right(self._positions, first) - 1 : bisect_right(self._positions, last)]


class Landmarks:
    """A read names no cursor, but the writes that were answered before it and sent after it do."""

    def __init__(self, history):
        writes = [call for call in history.calls if call.succeeded and call.answer.get("cursor")]
        ends = sorted((call.ended, position_of(call.answer["cursor"])) for call in writes)
        starts = sorted((call.began, position_of(call.answer["cursor"])) for call in writes)
        self._ended, self._began = [at for at, _ in ends], [at for at, _ in starts]
        self._highest = list(accumulate((position for _, position in ends), max, initial=0))
        self._lowest = list(accumulate((position for _, position in starts[::-1]), min, initial=math.inf))
        self._lowest.reverse()

    def around(self, call):
        return (
            self._highest[bisect_left(self._ended, call.began)],
            self._lowest[bisect_right(self._began, call.ended)],
        )


def waiting_on_is_true(history):
    tasks, bidding = defaultdict(lambda: Timeline(None)), defaultdict(lambda: Timeline(first=False))
    is_suspect, runs_one = (
        defaultdict(lambda: Timeline(first=False)),
        defaultdict(lambda: Timeline(first=False)),
    )
    suspects = Suspects()
    for change, standings in replay(history):
        suspects.hear(change)
        if change.get("delegationAction") in ("RUN_BEGUN", "RUN_SETTLED"):
            position, worker = position_of(change["cursor"]), worker_of(change["run"])
            is_suspect[work_of_run(change)].note(position, work_of_run(change) in suspects)
            runs_one[worker].note(position, worker in suspects.running.values())
        elif "taskAction" in change:
            task_id = change["task"]["id"]
            is_suspect[task_id].note(position_of(change["cursor"]), task_id in suspects)
            tasks[task_id].note(position_of(change["cursor"]), standings.get(task_id))
        elif "eligibility" in change:
            bidding[change["workerId"]].note(position_of(change["cursor"]), change["eligibility"]["canBid"])

    landmarks = Landmarks(history)
    for call in history.successes("task"):
        window, possible = landmarks.around(call), set()
        for standing in tasks[call.input["id"]].during(*window):
            if standing and standing.state == "QUEUED":
                can_bid = {
                    worker: {
                        bids and not (suspected and is_busy)
                        for bids in bidding[worker].during(*window)
                        for suspected in is_suspect[call.input["id"]].during(*window)
                        for is_busy in runs_one[worker].during(*window)
                    }
                    for worker in workers_for(standing.task)
                }
                possible.update(_reasons(standing, can_bid))
            else:
                possible.add(None)
        reason = (call.answer["waitingOn"] or {}).get("reason")
        if reason not in possible or (reason is None) == (call.answer["state"] == "QUEUED"):
            yield f"the log allows only {possible} between {window} for {call}"


def _reasons(standing, can_bid):
    """`can_bid` has, for each worker that matches, whether it could bid for this task meanwhile."""
    if standing.due_since is None:
        yield "NOT_DUE"
        if standing.task["notBefore"]:  # That is days ahead, while a back-off may run out unlogged.
            return
    if standing.task.get("throttles"):  # `throttled_is_true` judges whether they held it.
        yield "THROTTLED"
    if not can_bid:
        yield "NO_MATCHING_WORKER"
        return
    refused = {worker for worker, values in can_bid.items() if False in values}
    if refused == can_bid.keys() or standing.kept_for in refused:
        yield "NO_ELIGIBLE_WORKER"
    if any(True in values for values in can_bid.values()):
        if standing.pool:
            yield "NO_MACHINE"
        if standing.pool != FULL_POOL:
            yield "NOT_TAKEN"
