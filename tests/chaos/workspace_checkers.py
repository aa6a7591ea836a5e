"""One checker per guarantee about workspaces. One principal submits every task that names one."""

from datetime import datetime, timedelta

MACHINE_TTL = timedelta(hours=1)
IDLE_TOO_LONG = "It was idle too long."


class Workspaces:
    """What the log has said so far."""

    def __init__(self):
        self.machine_of = {}
        """That of each workspace's last run."""
        self.open_tasks = {}
        """The workspace of each."""
        self.going = set()
        """The machines that a workspace may have left."""
        self._ends_at = {}

    def hear(self, change):
        if change.get("machineState") in ("DEGRADED", "DESTROYING"):
            self.going.add(change["machine"]["id"])
        elif "machineState" in change and (created_at := change["machine"].get("createdAt")):
            self._ends_at[change["machine"]["id"]] = datetime.fromisoformat(created_at) + MACHINE_TTL
        elif name := workspace_of(change):
            if change["taskAction"] == "TAKEN":
                self.machine_of[name] = machine_of(change)
            if change["taskAction"] == "ENDED":
                self.open_tasks.pop(change["task"]["id"], None)
            elif change["taskAction"] in ("SUBMITTED", "RETRIED"):
                self.open_tasks[change["task"]["id"]] = name
        elif "leaseState" in change and "at" in change:
            # A machine in use passes its TTL unlogged, as when the clock steps ahead.
            now = datetime.fromisoformat(change["at"])
            self.going |= {machine for machine, ends_at in self._ends_at.items() if ends_at <= now}
            self._ends_at = {each: at for each, at in self._ends_at.items() if each not in self.going}


def workspace_of(change):
    return change["task"].get("workspace") if "taskAction" in change else None


def machine_of(change):
    return change["run"]["claim"]["lease"]["machine"]["id"]


def replay(history):
    """Yield each change, with what was known before it."""
    known = Workspaces()
    for change in history.log:
        yield change, known
        known.hear(change)


def runs_in_workspaces(history):
    """Yield each start of a run, with the workspace's last machine and whether it may have left that."""
    for change, known in replay(history):
        if (name := workspace_of(change)) and change["taskAction"] == "TAKEN":
            last = known.machine_of.get(name)
            yield change, last, last is None or last in known.going


def a_workspace_stays_on_its_machine(history):
    for change, last, may_have_left in runs_in_workspaces(history):
        if machine_of(change) != last and not may_have_left:
            yield f"{change['task']['id']} left {last} for {machine_of(change)} at {change['cursor']}"


def the_first_run_on_a_machine_is_told(history):
    for change, last, may_have_left in runs_in_workspaces(history):
        is_told = change["run"]["isNewWorkspace"]
        # Once a clock is corrected, a workspace may come back to a machine that had seemed too old.
        if is_told != (machine_of(change) != last) and not (is_told and may_have_left):
            yield f"{change['task']['id']} was told {is_told} after {last} at {change['cursor']}"


def a_named_machine_is_not_reaped(history):
    for change, known in replay(history):
        if change.get("reason") == IDLE_TOO_LONG and (reaped := change["machine"]["id"]) not in known.going:
            for task_id, name in known.open_tasks.items():
                if known.machine_of.get(name) == reaped:
                    yield f"{reaped} was reaped at {change['cursor']}, while {task_id} named it"


WORKSPACE_CHECKERS = (
    a_workspace_stays_on_its_machine,
    the_first_run_on_a_machine_is_told,
    a_named_machine_is_not_reaped,
)
