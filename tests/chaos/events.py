"""Spells out the log, so that one checker serves the runs and messages of tasks and delegations alike.

A task's changes say in one entry what a delegation's say in several, and show the task as it is now.
"""

from datetime import datetime, timedelta

import orjson

EDITED_PRIORITY = 3
_AS_OF_A_DELEGATION = {
    "TAKEN": "RUN_BEGUN",
    "PROGRESSED": "RUN_UPDATED",
    "MESSAGE_QUEUED": "MESSAGE_QUEUED",
    "CANCEL_REQUESTED": "STOP_REQUESTED",
    "ENDED": "SEALED",
}


def with_its_terms(fields):
    """A label keeps the terms that a task was submitted with, since edits and escalations replace them."""
    terms = {name: fields.get(name) for name in ("priority", "selector", "escalations", "expiresInSeconds")}
    return fields | {"labels": [{"key": "terms", "value": orjson.dumps(terms).decode()}]}


def is_edit(change):
    return change["taskAction"] == "UPDATED" and change.get("actor") and not change.get("run")


class Speller:
    def __init__(self):
        self._terms, self._open_runs = {}, {}

    def events_of(self, change):
        if "taskAction" in change:
            yield from self._of_task(change | {"task": change["task"] | self._terms_after(change)})
            return
        # The run of an expired task ends with no change of the task.
        if change.get("claimState", "ACTIVE") != "ACTIVE" and change["claim"]["id"] in self._open_runs:
            yield self._end_of(change["claim"]["run"], change)
        yield change

    def _of_task(self, change):
        action, run, task = change["taskAction"], change["run"], {"id": change["task"]["id"]}
        event = {name: change[name] for name in ("cursor", "at", "run", "message", "update")}
        event["delegation"] = task | {"task": task}
        if action == "TAKEN":
            self._open_runs[run["claim"]["id"]] = event | {"delegationAction": "RUN_SETTLED"}
        elif run and action in ("SUSPENDED", "REQUEUED", "ENDED") and change["taskState"] != "EXPIRED":
            yield self._end_of(run, change)
        if action in _AS_OF_A_DELEGATION:
            yield event | {"delegationAction": _AS_OF_A_DELEGATION[action]}
        yield change

    def _end_of(self, run, change):
        end = {"cursor": change["cursor"], "at": change["at"], "run": run}
        return self._open_runs.pop(run["claim"]["id"]) | end

    def _terms_after(self, change):
        task, action, at = change["task"], change["taskAction"], datetime.fromisoformat(change["at"])
        if not task["labels"]:
            return {}
        submitted, terms = orjson.loads(task["labels"][0]["value"]), self._terms.setdefault(task["id"], {})
        if action == "SUBMITTED":
            terms |= {name: submitted[name] for name in ("priority", "selector")}
            if seconds := submitted["expiresInSeconds"]:
                terms["deadline"] = (at + timedelta(seconds=seconds)).isoformat()
        elif action == "ESCALATED":
            terms |= {name: value for name, value in submitted["escalations"][0].items() if name in terms}
        elif is_edit(change):
            terms["priority"] = EDITED_PRIORITY
        elif action == "RETRIED" and datetime.fromisoformat(terms.get("deadline", task["deadline"])) <= at:
            terms.pop("deadline", None)
        return terms
