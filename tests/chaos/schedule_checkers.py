"""One checker per guarantee about schedules. Each yields a sentence for every violation in a history."""

from collections import Counter, defaultdict
from datetime import datetime

from tests.chaos.history import SCHEDULED


def each_time_makes_at_most_one_task(history):
    """Tasks are known by their bodies, so one that its schedule did not log is found too."""
    made, logged = defaultdict(list), Counter()
    for change in history.changes("scheduleAction"):
        if task := change["submittedTask"]:
            logged[task["id"]] += 1
            if change["dueAt"]:
                made[change["scheduleName"], change["dueAt"]].append(task["id"])
    for (name, time), task_ids in made.items():
        if len(task_ids) > 1:
            yield f"the time {time} of {name} made {task_ids}"
    for change in history.changes("taskAction"):
        task = change["task"]
        if change["taskAction"] == "SUBMITTED" and is_scheduled(task) and logged[task["id"]] != 1:
            yield f"{task['id']} stands for {logged[task['id']]} times and triggers"


def no_schedule_fires_early_or_while_paused(history):
    paused = set()
    for change in history.changes("scheduleAction"):
        name, action = change["scheduleName"], change["scheduleAction"]
        if action in ("PAUSED", "RESUMED"):
            (paused.add if action == "PAUSED" else paused.discard)(name)
        elif action == "FIRED" and name in paused:
            yield f"{name} fired while paused, at {change['cursor']}"
        elif action == "FIRED" and datetime.fromisoformat(change["at"]) < datetime.fromisoformat(
            change["dueAt"]
        ):
            yield f"{name} fired before {change['dueAt']}, at {change['cursor']}"


def is_scheduled(task):
    return str(task["body"]).startswith(SCHEDULED)
