"""The workload's throttles, and how full each is, worked out from the log alone."""

from collections import defaultdict
from datetime import datetime, timedelta

from tests.chaos.standings import task_of_run

# The log does not say which limits were put. It says who put them, so each setting has its own principal.
TIGHT, LOOSE, PAUSED = SETTINGS = ("tight", "loose", "paused")
WINDOW = timedelta(seconds=1)
MOST_STARTS = 6
# A step of the clock is an hour at least.
_STEP = timedelta(minutes=30)


def _limits(most_running, starts=None):
    return {"maxRunning": most_running, "rate": starts and {"count": starts, "perSeconds": WINDOW.seconds}}


# A rate counts only the starts that were made under one, so a throttle has a rate always or never.
LIMITS = {
    "database": {TIGHT: _limits(1), LOOSE: _limits(2), PAUSED: _limits(0)},
    "customer": {TIGHT: _limits(1), LOOSE: _limits(2), PAUSED: _limits(0)},
    "model": {TIGHT: _limits(None, 2), LOOSE: _limits(2, MOST_STARTS), PAUSED: _limits(0, 2)},
    "user": {TIGHT: _limits(None, 1), LOOSE: _limits(1, 3), PAUSED: _limits(0, 1)},
}
DATABASE, MODEL = ("database", None), ("model", None)
ACME, GLOBEX, ANN, BOB = ("customer", "acme"), ("customer", "globex"), ("user", "ann"), ("user", "bob")
USES = (DATABASE, MODEL, ACME, GLOBEX, ANN, BOB)


def setting_in(fields):
    """Of the input of a `putThrottle`."""
    return next(each for each, limits in LIMITS[fields["name"]].items() if limits.items() <= fields.items())


def uses_of(task):
    return [(use["name"], use["key"]) for use in task.get("throttles") or ()]


def allows(most_running, running):
    return most_running is None or running < most_running


class Throttles:
    """What the log has said so far. A use is a throttle's name with a key."""

    def __init__(self):
        self.settings = {}
        self.running = defaultdict(set)
        """For each use, the tasks that have a run open."""
        self.starts = defaultdict(list)
        self.now = None
        self.clock_steps = 0
        self._steps_at_starts = defaultdict(list)
        self._limited = set()

    def hear(self, change):
        if "at" in change:
            before, self.now = self.now, datetime.fromisoformat(change["at"])
            self.clock_steps += bool(before and abs(self.now - before) > _STEP)
        if change.get("throttleAction") == "PUT":
            self.settings[change["throttleName"]] = change["actor"]
        elif action := change.get("throttleAction"):
            use = change["throttleName"], change["key"]
            (self._limited.add if action == "LIMITED" else self._limited.discard)(use)
        elif change.get("taskAction") == "TAKEN":
            for use in uses_of(change["task"]):
                self.running[use].add(change["task"]["id"])
                self.starts[use].append(self.now)
                self._steps_at_starts[use].append(self.clock_steps)
        elif change.get("delegationAction") == "RUN_SETTLED":
            for tasks in self.running.values():
                tasks.discard(task_of_run(change))

    def limits(self, use):
        return LIMITS[use[0]][self.settings[use[0]]]

    def has_room(self, use):
        return allows(self.limits(use)["maxRunning"], len(self.running[use]))

    def next_start(self, use):
        """When its rate allows another, which may be long past."""
        rate, starts = self.limits(use)["rate"], self.starts[use]
        return starts[-rate["count"]] + WINDOW if rate and len(starts) >= rate["count"] else None

    def is_out_of_step(self, use):
        """Whether the clock has stepped among its recent starts. Gateways then move them, and log nothing."""
        recent = self._steps_at_starts[use][-MOST_STARTS:]
        return bool(self.limits(use)["rate"] and recent and recent[0] != self.clock_steps)

    def is_surely_free(self, use):
        """A job lets back what a rate has limited, and a fault may delay that job."""
        if self.limits(use)["rate"] and (use in self._limited or self.is_out_of_step(use)):
            return False
        return self.has_room(use) and (self.next_start(use) or self.now) <= self.now
