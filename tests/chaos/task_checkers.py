"""One checker per guarantee about tasks. Each yields a sentence for every violation in a history."""

from collections import Counter, defaultdict
from datetime import datetime

from tests.chaos.history import CEILING, FULL_POOL, POLLERS
from tests.chaos.standings import Suspects, replay, task_of_run, work_of_run, worker_of, workers_for

OPEN_STATES = {"QUEUED", "RUNNING", "SUSPENDED"}


def newest_of_each_task(history):
    return {change["task"]["id"]: change for change in history.changes("taskAction")}


def a_task_has_one_open_run(history):
    open_runs = defaultdict(set)
    for change in history.changes("delegationAction"):
        if task_id := task_of_run(change):
            if change["delegationAction"] == "RUN_SETTLED":
                open_runs[task_id].discard(change["run"]["id"])
            elif change["delegationAction"] == "RUN_BEGUN":
                open_runs[task_id].add(change["run"]["id"])
                if len(open_runs[task_id]) > 1:
                    yield f"{task_id} has the runs {sorted(open_runs[task_id])} at {change['cursor']}"


def a_tasks_run_holds_its_slots(history):
    """`nothing_is_overbooked` counts claims and leases, so it would miss a run that has none of its own."""
    unused, open_runs = set(), defaultdict(set)
    for change, standings in replay(history):
        for hold, state in [("claim", "claimState"), ("lease", "leaseState")]:
            if state in change:
                (unused.add if change[state] == "ACTIVE" else unused.discard)(change[hold]["id"])
        action, standing = change.get("delegationAction"), standings.get(task_of_run(change))
        if action == "RUN_SETTLED" and task_of_run(change):
            open_runs[worker_of(change["run"])].discard(change["run"]["id"])
        elif action == "RUN_BEGUN" and standing:
            run, worker = change["run"], worker_of(change["run"])
            holds = [run["claim"], run["claim"]["lease"]] if standing.pool else [run["claim"]]
            needed = {hold and hold["id"] for hold in holds}
            if not needed <= unused:
                yield f"the run {run['id']} lacks a claim or a lease of its own at {change['cursor']}"
            unused -= needed
            open_runs[worker].add(run["id"])
            if len(open_runs[worker]) > CEILING:
                yield f"{worker} has the runs {sorted(open_runs[worker])} at {change['cursor']}"


def the_best_due_task_is_taken(history):
    """Work with a pool may be passed over, as may a second suspect.

    A delegation has priority 0, and its age is not compared. Nor is that of a task with a fairness key.
    `keys_take_turns` says when one with a key or a throttle may be passed over.
    """
    suspects = Suspects()
    for change, standings in replay(history):
        if change.get("delegationAction") != "RUN_BEGUN":
            suspects.hear(change)
            continue
        worker, task_id, rank = worker_of(change["run"]), task_of_run(change), (0, 0)
        if task_id:
            taken = standings.get(task_id)
            if not (taken and _is_on_offer(taken, worker, change)):
                yield f"{worker} took {task_id}, which stood as {taken}, at {change['cursor']}"
                continue
            rank = (taken.rank[0], 0) if taken.task.get("fairnessKey") else taken.rank
        for other_id, other in standings.items():
            if other.task.get("fairnessKey") or other.task.get("throttles"):
                continue
            is_free = not other.pool and other.kept_for in (None, worker)
            is_free = is_free and not suspects.bars(worker, other_id)
            if is_free and _is_on_offer(other, worker, change) and other.rank < rank:
                yield f"{worker} took {task_id or 'a delegation'} before {other_id} at {change['cursor']}"
        suspects.hear(change)


def a_worker_runs_one_suspect(history):
    suspects = Suspects()
    for change in history.events:
        if change.get("delegationAction") == "RUN_BEGUN":
            worker, work_id = worker_of(change["run"]), work_of_run(change)
            if suspects.bars(worker, work_id):
                yield f"{worker} took {work_id} beside other work that was lost twice, at {change['cursor']}"
        suspects.hear(change)


def _is_on_offer(standing, worker, change):
    is_overdue = datetime.fromisoformat(standing.task["deadline"]) <= datetime.fromisoformat(change["at"])
    is_due = standing.state == "QUEUED" and standing.due_since is not None
    return is_due and not is_overdue and worker in workers_for(standing.task)


def every_task_ends_once(history):
    """The log ends in a calm. One that is still queued then is `no_task_is_stranded`'s to report."""
    ended = set()
    for change in history.changes("taskAction"):
        task_id = change["task"]["id"]
        if change["taskAction"] == "RETRIED":
            # Where its run had completed after the deadline, the same commit ends it, and logs that next.
            ended.discard(task_id)
            continue
        is_of_a_late_run = (
            change["taskState"] == "EXPIRED" and change["taskAction"] != "ENDED" and change.get("run")
        )
        if task_id in ended and not is_of_a_late_run:
            yield f"{task_id} had ended, and is {change['taskAction']} at {change['cursor']}"
        if change["taskState"] not in OPEN_STATES:
            ended.add(task_id)
    for task_id, change in newest_of_each_task(history).items():
        if change["taskState"] in {"RUNNING", "SUSPENDED"}:
            yield f"{task_id} is still {change['taskState']}"


def a_parent_hears_of_each_child_once(history):
    """At the child's end, unless the parent has been closed by then. A retry may make up for that."""
    closed, retried, owed, heard, messages = set(), set(), Counter(), Counter(), set()
    for change in history.events:
        action, message = change.get("delegationAction"), change.get("message") or {}
        if action in {"STOP_REQUESTED", "SEALED"}:
            closed.add(change["delegation"]["id"])
        elif change.get("taskAction") == "RETRIED":
            closed.discard(change["task"]["id"])
            retried.add(change["task"]["id"])
        elif change.get("taskAction") == "ENDED" and (parent := change["task"]["parent"]):
            is_news = parent["id"] not in closed and change["task"].get("endReason") != "PARENT_ENDED"
            owed[parent["id"], change["task"]["id"]] = int(is_news)
        elif action and message.get("kind") == "CHILD_COMPLETION" and message["id"] not in messages:
            messages.add(message["id"])  # A lost run queues it again.
            pair = change["delegation"]["id"], message["sourceTask"]["id"]
            heard[pair] += 1
            if pair not in owed:
                yield f"{pair[0]} heard of {pair[1]}, which is no ended child of it, at {change['cursor']}"
    for (parent_id, child_id), count in owed.items():
        if heard[parent_id, child_id] not in (count, parent_id in retried or count):
            yield f"{parent_id} heard of {child_id} {heard[parent_id, child_id]} times, and not {count}"


def a_waiting_parent_sleeps(history):
    """Until all the children that it named have ended. No client here sends a parent an INPUT."""
    settles = [call.input for call in history.successes("settleRun") if "waitFor" in call.input]
    named = {settle["id"]: set(settle["waitFor"]["children"]) for settle in settles}
    ended, awaited = set(), {}
    for change in history.events:
        if change.get("delegationAction") == "RUN_SETTLED":
            awaited[task_of_run(change)] = named.get(change["run"]["id"], set())
        elif change.get("taskAction") == "ENDED":
            ended.add(change["task"]["id"])
        elif change.get("taskAction") == "RETRIED":
            ended.discard(change["task"]["id"])
            awaited.pop(change["task"]["id"], None)
        elif change.get("taskAction") == "REQUEUED":
            task_id = change["task"]["id"]
            if still_open := awaited.get(task_id, set()) - ended:
                yield f"{task_id} woke while {sorted(still_open)} were open, at {change['cursor']}"


def no_task_is_stranded(history):
    """In a calm, each poller waits with all its slots free, and the pool has room."""
    queued = [each for each in newest_of_each_task(history).values() if each["taskState"] == "QUEUED"]
    for task in (change["task"] for change in queued):
        idle = [worker for worker in workers_for(task) if worker in POLLERS]
        if idle and not task["notBefore"] and task["pool"] != {"name": FULL_POOL}:
            yield f"{task['id']} is still queued, while {idle} poll"
