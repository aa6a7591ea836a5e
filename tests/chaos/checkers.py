"""One checker per guarantee. Each yields a sentence for every violation in a history."""

from collections import Counter, defaultdict
from itertools import pairwise

from muster.model.cursors import Cursor
from tests.chaos import schedule_checkers, task_checkers
from tests.chaos.caller import OWNER
from tests.chaos.history import CEILING, FAIR_SHARE, FULL_POOL, MACHINES, POLLERS, SLOTS_PER_MACHINE, runs_in
from tests.chaos.throttle_checkers import THROTTLE_CHECKERS
from tests.chaos.wait_checker import waiting_on_is_true
from tests.chaos.workspace_checkers import WORKSPACE_CHECKERS

# For each mutation: the entity in its answer, and what the log must say of it. None is the answered state.
LOGGED_AS = {
    "registerWorker": ("worker", "REGISTERED"),
    "claimWorker": ("claim", "ACTIVE"),
    "releaseClaim": ("claim", None),
    "acquireLease": ("lease", "ACTIVE"),
    "releaseLease": ("lease", None),
    "startDelegation": ("message", "MESSAGE_QUEUED"),
    "followUpDelegation": ("message", "MESSAGE_QUEUED"),
    "beginRun": ("run", "RUN_BEGUN"),
    "settleRun": ("run", "RUN_SETTLED"),
    "submitTask": ("task", "SUBMITTED"),
    "triggerSchedule": ("task", "SUBMITTED"),
    "sendTaskMessage": ("task", "MESSAGE_QUEUED"),
}
EVENT_FIELDS = ("workerAction", "claimState", "leaseState", "delegationAction", "taskAction")
ENTITY_FIELDS = ("worker", "claim", "lease", "message", "run", "task")


def logged_events(history):
    """Count the log's (entity id, event) pairs."""
    return Counter(
        (change[entity]["id"], change[event])
        for event in EVENT_FIELDS
        for change in history.changes(event)
        for entity in ENTITY_FIELDS
        if change.get(entity)
    )


def acknowledged_writes_survive(history):
    events = logged_events(history)
    for call in history.successes(*LOGGED_AS):
        field, event = LOGGED_AS[call.name]
        if (entity := call.answer[field]) and (entity["id"], event or entity["state"]) not in events:
            yield f"the log lacks {call}"
    cursors = {history.start, *(change["cursor"] for change in history.log)}
    for call in history.calls:
        if call.succeeded and (cursor := call.answer.get("cursor")) and cursor not in cursors:
            yield f"the log lacks the cursor of {call}"
    for call in history.successes("registerWorker", "reportWorkerReadiness"):
        if history.fences.get(call.input["id"], -1) < call.input.get("fence", 0):
            yield f"the final workers lack {call}"


def streams_match_the_log(history):
    """Ordered, unique, gap-free and resumable: a subscriber's connections, end to end, are the log."""
    log = [change["cursor"] for change in history.log]
    for earlier, later in pairwise([history.start, *log]):
        if Cursor.parse(later).position != Cursor.parse(earlier).position + 1:
            yield f"the log goes from {earlier} to {later}"
    for name, subscriptions in history.subscribers.items():
        for subscription in subscriptions:
            if subscription.opened_at != subscription.after:
                yield f"{name} resumed after {subscription.after}, but opened at {subscription.opened_at}"
        seen = [cursor for subscription in subscriptions for cursor in subscription.cursors]
        # Expiries go on after the log was read, so a subscriber may have seen further.
        if seen[: len(log)] != log or len(set(seen)) < len(seen):
            wrong = next((pair for pair in zip(seen, log, strict=False) if pair[0] != pair[1]), None)
            yield f"{name} got {len(seen)} of {len(log)} changes; first wrong (got, logged): {wrong}"


def fence_shown_by(call):
    if call.name == "reportWorkerReadiness" and call.succeeded:
        return call.input["fence"]
    if call.refusal == "STALE_FENCE":
        return int(call.answer["error"]["currentFence"])
    if call.name == "worker" and call.succeeded and call.answer["readiness"]["fence"] is not None:
        return int(call.answer["readiness"]["fence"])
    return None


def fences_never_go_back(history):
    shown = [(call, fence) for call in history.calls if (fence := fence_shown_by(call)) is not None]
    moments = [(call.began, False, call, fence) for call, fence in shown]
    moments += [(call.ended, True, call, fence) for call, fence in shown]
    known = defaultdict(int)
    for _, has_ended, call, fence in sorted(moments, key=lambda moment: moment[:2]):
        worker = call.input["id"]
        if has_ended:
            known[worker] = max(known[worker], fence)
        elif fence < known[worker]:
            yield f"fence {known[worker]} was known before {call}"
    reports = history.successes("reportWorkerReadiness")
    for report, count in Counter((call.input["id"], call.input["fence"]) for call in reports).items():
        if count > 1:
            yield f"the report {report} was accepted {count} times"
    logged = defaultdict(int)
    for change in history.changes("readiness"):
        fence = int(change["readiness"]["fence"] or 0)
        if fence < logged[change["workerId"]]:
            yield f"the log goes back from fence {logged[change['workerId']]} at {change}"
        logged[change["workerId"]] = fence


def nothing_is_overbooked(history):
    holders = defaultdict(set)
    for change in history.log:
        if "claimState" in change:
            holder, holds = change["claim"], change["claimState"] == "ACTIVE"
            place, limit = holder["worker"]["id"], CEILING
        elif "leaseState" in change and change["lease"]["machine"]:
            holder, holds = change["lease"], change["leaseState"] == "ACTIVE"
            place, limit = holder["machine"]["id"], SLOTS_PER_MACHINE
        elif "machineState" in change:
            holder, holds = change["machine"], change["machineState"] != "DESTROYED"
            place, limit = "the pool", MACHINES
        else:
            continue
        if not holds:
            holders[place].discard(holder["id"])
            continue
        holders[place].add(holder["id"])
        if len(holders[place]) > limit:
            yield f"{place} holds {sorted(holders[place])} at {change['cursor']}"
    for call in history.successes("worker"):
        if call.answer["concurrency"]["current"] > CEILING:
            yield f"a load above the ceiling in {call}"


def keyed_commands_act_once(history):
    results, unanswered = defaultdict(set), set()
    for call in history.calls:
        if "key" in call.input and call.name in LOGGED_AS:
            if call.answer is None or call.refusal == "ENDED":
                unanswered.add((call.name, call.input["key"]))
            elif call.succeeded and (entity := call.answer[LOGGED_AS[call.name][0]]):
                results[call.name, call.input["key"]].add(entity["id"])
    yield from (f"{key} made {sorted(ids)}" for key, ids in results.items() if len(ids) > 1)
    yield from repeats_among_carried_keys(history)

    # Claims and leases carry no key, but their holder is named after the mutation. A key accounts for one.
    for name, state in [
        ("claimWorker", "claimState"),
        ("beginRun", "claimState"),
        ("acquireLease", "leaseState"),
    ]:
        made = sum(
            change[state] == "ACTIVE" and holder_of(change) == name for change in history.changes(state)
        )
        keys = sum(mutation == name for mutation, _ in results.keys() | unanswered)
        in_batches = sum(map(most_runs_of, batches_by_key(history))) if name == "beginRun" else 0
        if made > keys + in_batches:
            yield f"{name} acted {made} times for {keys} keys, and {in_batches} runs of batches"


def batches_by_key(history):
    calls = defaultdict(list)
    for call in history.calls:
        if call.name == "beginRuns":
            calls[call.input["key"]].append(call)
    return calls.values()


def runs_shown_by(calls):
    return {run["id"] for call in calls if call.answer for run in runs_in(call.answer)}


def most_runs_of(calls):
    """That the calls of one key can have begun. An answer that was lost may have held any."""
    is_answered = all(call.answer for call in calls)
    return len(runs_shown_by(calls)) if is_answered else calls[0].input["count"]


def a_batch_is_taken_once(history):
    """In one commit and within its count, however often it is sent."""
    commits = {
        change["run"]["id"]: Cursor.parse(change["cursor"]).mark
        for change in history.changes("delegationAction")
        if change["delegationAction"] == "RUN_BEGUN"
    }
    for calls in batches_by_key(history):
        runs = runs_shown_by(calls)
        if len(runs) > calls[0].input["count"] or len({commits.get(each) for each in runs}) > 1:
            yield f"the batch {calls[0].input} took {sorted(runs)}"


def repeats_among_carried_keys(history):
    """Messages, updates and tasks carry their key as text, so even those that nobody heard of are traced."""
    carried = defaultdict(set)
    for change in history.changes("delegationAction"):
        if change["delegationAction"] == "MESSAGE_QUEUED" and change["message"]["kind"] == "INPUT":
            carried[change["message"]["body"]].add(change["message"]["id"])  # A lost run queues it again.
        elif change["delegationAction"] == "RUN_UPDATED" and change["update"]:
            carried[change["update"]].add(change["cursor"])
    for change in history.changes("taskAction"):
        if not schedule_checkers.is_scheduled(change["task"]):
            carried["task", change["task"]["body"]].add(change["task"]["id"])
    yield from (f"the key {key} made {sorted(made)}" for key, made in carried.items() if len(made) > 1)


def holder_of(change):
    return (change.get("claim") or change["lease"])["holder"]


def last_states(history, entity, field):
    """What the log last said in `field`, for each id of an `entity`."""
    return {change[entity]["id"]: change[field] for change in history.changes(field) if change.get(entity)}


def places_in_the_full_pool(history):
    """The ids of the leases by which polls waited there."""
    leases = (change["lease"] for change in history.changes("leaseState"))
    return {each["id"] for each in leases if each["holder"] == OWNER and each["pool"]["name"] == FULL_POOL}


def abandoned_places_lapse(history):
    """These take longer than the rest. In a pool that has room, a place is granted and soon released."""
    places = places_in_the_full_pool(history)
    for lease_id, state in last_states(history, "lease", "leaseState").items():
        if state == "WAITING" and lease_id in places:
            yield f"the place {lease_id} is still WAITING"


def whatever_is_due_ends(history):
    """The log ends in a calm, when nobody renews anything or sends a heartbeat."""
    places = places_in_the_full_pool(history)
    for entity, field in [("claim", "claimState"), ("lease", "leaseState")]:
        for entity_id, state in last_states(history, entity, field).items():
            if state == "ACTIVE" or (state == "WAITING" and entity_id not in places):
                yield f"the {entity} {entity_id} is still {state}"
    events = logged_events(history)
    for run_id, event in events:
        if event == "RUN_BEGUN" and (run_id, "RUN_SETTLED") not in events:
            yield f"the run {run_id} is still open"
    is_ready = {change["workerId"]: change["readiness"]["ready"] for change in history.changes("readiness")}
    for call in history.successes("registerWorker"):
        if call.input.get("readinessTtlSeconds") and is_ready.get(call.input["id"]):
            yield f"the worker {call.input['id']} is still ready"


def whatever_can_run_does(history):
    """In a calm, each poller waits for work with all its slots free."""
    workers = {
        change["delegation"]["id"]: change["delegation"]["worker"]["id"]
        for change in history.changes("delegationState")
    }
    for delegation_id, state in last_states(history, "delegation", "delegationState").items():
        if state == "STARTING" and workers.get(delegation_id) in POLLERS:
            yield f"the delegation {delegation_id} is still queued, while {workers[delegation_id]} polls"


def calms_end_in_time(history):
    yield from history.late


def greed_shuts_nobody_out(history):
    """The workload asks for too little to overload a gateway itself."""
    yield from (f"overload refused {call}" for call in history.calls if call.failure == "OVERLOADED")
    for spell in history.spells:
        if spell.served < FAIR_SHARE:
            yield f"only {spell.served} calls were answered beside {spell.nuisances}"


def nothing_else_goes_wrong(history):
    yield from history.surprises


CHECKERS = (
    acknowledged_writes_survive,
    streams_match_the_log,
    fences_never_go_back,
    nothing_is_overbooked,
    keyed_commands_act_once,
    a_batch_is_taken_once,
    whatever_is_due_ends,
    abandoned_places_lapse,
    whatever_can_run_does,
    calms_end_in_time,
    greed_shuts_nobody_out,
    nothing_else_goes_wrong,
)
TASK_CHECKERS = (
    task_checkers.a_task_has_one_open_run,
    task_checkers.a_tasks_run_holds_its_slots,
    task_checkers.the_best_due_task_is_taken,
    task_checkers.every_task_ends_once,
    task_checkers.a_parent_hears_of_each_child_once,
    task_checkers.a_waiting_parent_sleeps,
    task_checkers.a_worker_runs_one_suspect,
    task_checkers.no_task_is_stranded,
    waiting_on_is_true,
)
SCHEDULE_CHECKERS = (
    schedule_checkers.each_time_makes_at_most_one_task,
    schedule_checkers.no_schedule_fires_early_or_while_paused,
)


def violations(history):
    checkers = CHECKERS + TASK_CHECKERS + THROTTLE_CHECKERS + SCHEDULE_CHECKERS + WORKSPACE_CHECKERS
    return {checker.__name__: list(checker(history)) for checker in checkers}
