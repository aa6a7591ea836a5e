"""Run clients against gateways under faults, and check every guarantee against what they saw."""

import argparse
import asyncio
import gc
import signal
import sys
import time
from collections import Counter
from functools import partial

from tests.chaos.checkers import violations
from tests.chaos.run import run

BACKENDS = ["sqlite", "postgres"]
SHOWN_VIOLATIONS = 5
# For the storm that is under way when the time is up, and its calm.
OVERTIME_SECONDS = 300


def show(title, counts):
    print(f"  {title}: {counts.total()}")
    for kind, count in sorted(counts.items()):
        print(f"    {count:8} {kind}")


def show_tasks_in(sentence, history):
    for change in history.changes("taskAction"):
        if (task := change["task"])["id"] in sentence:
            run = change["run"] or {}
            facts = [change["taskAction"], change["taskState"], run.get("outcome"), run.get("endReason")]
            print("   ", change["cursor"], task["id"], f"priority {task['priority']}", *filter(None, facts))


def after_storm(options, began, history, faults):
    seconds = time.monotonic() - began
    print(
        f"  {seconds:.0f} s: {faults.total()} of {options.faults} faults, {history.answered} operations, "
        f"{len(history.log)} changes, recovered in {history.recoveries[-1]:.1f} s, "
        f"about {seconds * (options.faults / faults.total() - 1):.0f} s to go",
        flush=True,
    )
    # Otherwise each full collection walks the whole history, while the clients' deadlines run.
    gc.collect()
    gc.freeze()


def seconds_allowed(options):
    """About three times what two cores need."""
    return options.timeout or 120 + 6 * options.faults + options.operations // 200


def out_of_time(backend, options):
    return f"The run on {backend} did not end in {seconds_allowed(options)} s. A longer one needs --timeout."


async def run_in_time(backend, options, began):
    stop_at, progress = began + seconds_allowed(options), partial(after_storm, options, began)
    try:
        async with asyncio.timeout(seconds_allowed(options) + OVERTIME_SECONDS) as limit:
            return await run(backend, options.seed, options.operations, options.faults, stop_at, progress)
    except TimeoutError:
        if not limit.expired():
            raise
        sys.exit(out_of_time(backend, options))


def check(backend, options):
    print(f"{backend}, seed {options.seed}", flush=True)
    began = time.monotonic()
    history, faults = asyncio.run(run_in_time(backend, options, began))
    answered = [call for call in history.calls if call.answer is not None]
    show("faults", faults)
    show("answered operations", Counter(f"{call.name} {call.refusal or 'ok'}" for call in answered))
    ends = [change for change in history.changes("taskAction") if change["taskAction"] == "ENDED"]
    show("tasks", Counter({end["task"]["id"]: end["task"]["endReason"] for end in ends}.values()))
    show("changes of tasks", Counter(change["taskAction"] for change in history.changes("taskAction")))
    show(
        "changes of schedules", Counter(each["scheduleAction"] for each in history.changes("scheduleAction"))
    )
    runs = [change["run"] for change in history.events if change.get("delegationAction") == "RUN_SETTLED"]
    show("runs", Counter(f"{run['outcome']} {run['endReason']}" for run in runs))
    show(
        "changes of throttles", Counter(each["throttleAction"] for each in history.changes("throttleAction"))
    )
    starts = [change["task"] for change in history.changes("taskAction") if change["taskAction"] == "TAKEN"]
    show("starts under throttles", Counter(use["name"] for task in starts for use in task["throttles"]))
    show("starts of fairness keys", Counter(task["fairnessKey"] for task in starts if task["fairnessKey"]))
    waits = [call.answer["waitingOn"] for call in history.successes("task")]
    show("reasons for waiting", Counter(wait["reason"] for wait in waits if wait))
    show("answers to the greedy tenant", sum((spell.outcomes for spell in history.spells), Counter()))
    print(f"  attempts that got no answer: {len(history.calls) - len(answered)}")
    print(f"  changes: {len(history.log)}, over {sum(map(len, history.subscribers.values()))} subscriptions")
    print(f"  handovers of the duties: {history.duty_handovers}")
    print(f"  seconds to recover: {', '.join(f'{seconds:.1f}' for seconds in history.recoveries)}")
    print(f"  seconds: {time.monotonic() - began:.0f}")
    found = violations(history)
    show("violations", Counter({f"of {name}": len(sentences) for name, sentences in found.items()}))
    for name, sentences in found.items():
        for sentence in sentences[:SHOWN_VIOLATIONS]:
            print(f"  {name}: {sentence}")
            show_tasks_in(sentence, history)
    for party, lines in history.autopsy.items():
        print(f"  {party}:", *lines, sep="\n    ")
    if faults.total() < options.faults and not history.autopsy:
        print(out_of_time(backend, options), file=sys.stderr)
        return False
    return not any(found.values())


def positive(text):
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be 1 or more")
    return int(text)


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.chaos", description=__doc__)
    parser.add_argument("--backend", choices=BACKENDS, help="default: one after the other")
    for flag, kind, default, meaning in [
        ("--seed", int, 1, "decides the faults and the clients' choices"),
        ("--operations", positive, 100_000, "the fewest answered operations"),
        ("--faults", positive, 100, "how many faults are spread over them"),
    ]:
        parser.add_argument(flag, type=kind, default=default, help=f"{meaning}; default: {default}")
    parser.add_argument(
        "--timeout",
        type=positive,
        help="seconds after which a backend's run begins no more storms, checks what it has, and fails; "
        "default: in proportion to the faults and operations",
    )
    options = parser.parse_args()
    # A terminated run unwinds like an interrupted one, and so stops its servers.
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    # A run in the background starts with Ctrl-C ignored, and could then not be terminated either.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    passed = [check(backend, options) for backend in ([options.backend] if options.backend else BACKENDS)]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
