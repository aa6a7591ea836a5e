"""Where each task stands in its queue, worked out from the log alone."""

from collections import Counter
from dataclasses import dataclass, replace

from muster.model.cursors import Cursor
from tests.chaos.history import CAPABILITIES

KEEPING_THE_PLACE = {"RUN_LOST", "HANDED_BACK"}
ITS_CHILDREN = "its children"
"""What a retried parent is kept for, until they are back."""


def position_of(cursor):
    return Cursor.parse(cursor).position


def workers_for(task):
    needed = set(task["selector"]["capabilities"])
    return [worker for worker, held in CAPABILITIES.items() if needed <= set(held)]


@dataclass(frozen=True)
class Standing:
    task: dict
    state: str
    due_since: int | None
    """A position in the log. None until the log says that it is due."""
    kept_for: str | None = None
    """The worker for which it may be reserved. The log does not say whether it is."""

    @property
    def pool(self):
        return (self.task["pool"] or {}).get("name")

    @property
    def rank(self):
        """The best sorts first."""
        return -self.task["priority"], self.due_since


def task_of_run(change):
    """The id of the task that a delegation's change is about, if any."""
    return (change.get("delegation", {}).get("task") or {}).get("id")


def work_of_run(change):
    return task_of_run(change) or change["delegation"]["id"]


def worker_of(run):
    return run["claim"]["worker"]["id"]


def _made_way(run):
    """It failed after a retry had asked it to abort. That costs the task its place, but no attempt."""
    return (run.get("outcome"), run["endReason"]) == ("FAILED", "HANDED_BACK")


class Suspects:
    """The work that was lost twice in a row. It goes by its task's id, or else by its delegation's."""

    def __init__(self):
        self._losses = Counter()
        self.running = {}
        """The worker of each that has an open run."""

    def __contains__(self, work_id):
        return self._losses[work_id] >= 2

    def bars(self, worker, work_id):
        return work_id in self and worker in self.running.values()

    def hear(self, change):
        action = change.get("delegationAction")
        if change.get("taskAction") == "RETRIED":
            self._losses[change["task"]["id"]] = 0
            self.running.pop(change["task"]["id"], None)
        elif action == "RUN_BEGUN" and work_of_run(change) in self:
            self.running[work_of_run(change)] = worker_of(change["run"])
        elif action == "RUN_SETTLED":
            work_id, reason = work_of_run(change), change["run"]["endReason"]
            self.running.pop(work_id, None)
            if reason != "HANDED_BACK" or _made_way(change["run"]):
                # A reusable delegation starts afresh after its third loss.
                self._losses[work_id] = (self._losses[work_id] + 1) % 3 if reason == "RUN_LOST" else 0


def replay(history):
    """Yield each change, with the open tasks' standings just after it, by id."""
    standings, newest, last_runs, parents = {}, {}, {}, set()
    for change in history.events:
        if change.get("delegationAction") == "RUN_SETTLED":
            last_runs[task_of_run(change)] = change["run"]
        elif action := change.get("taskAction"):
            task_id = change["task"]["id"]
            parents.add((change["task"]["parent"] or {}).get("id"))
            if action == "ENDED":
                standings.pop(task_id, None)
            elif action in ("SUBMITTED", "RETRIED") or task_id in standings:
                moved = _moved(newest.get(task_id), change, last_runs.get(task_id), task_id in parents)
                standings[task_id] = newest[task_id] = moved
        yield change, standings


def _moved(before, change, last_run, is_parent):
    task, action, position = change["task"], change["taskAction"], position_of(change["cursor"])
    if action == "SUBMITTED":
        return Standing(task, "QUEUED", None if task["notBefore"] else position)
    after = replace(before, task=task, state=change["taskState"])
    if action == "RETRIED":
        due_since = position if after.state == "QUEUED" else before.due_since
        return replace(after, due_since=due_since, kept_for=ITS_CHILDREN if is_parent else None)
    if action == "TAKEN":
        return replace(after, kept_for=None)
    if action == "UPDATED" and not change.get("actor"):  # A back-off, a reservation or a hold has run out.
        return replace(after, due_since=before.due_since or position, kept_for=None)
    if action != "REQUEUED":
        return after
    if last_run["endReason"] in KEEPING_THE_PLACE:
        return replace(after, due_since=position) if _made_way(last_run) else after
    if last_run["endReason"] == "DONE":  # A new message has come.
        return replace(after, due_since=position, kept_for=after.kept_for or worker_of(last_run))
    return replace(after, due_since=None)
