"""Seeds one queue with tasks of many fairness keys, or with tasks that a throttle holds."""

from muster.fleet.fleet import Fleet, Policy
from muster.fleet.work import submit, throttles
from muster.model.callers import DEFAULT_TENANT, Caller, Scope
from muster.model.errors import Refusal
from muster.model.selectors import Selector
from muster.model.work.requests import Submission
from muster.model.work.throttles import LONGEST_WINDOW_SECONDS, Bucket, Rate, Starts, ThrottleUse
from muster.store import tables
from muster.store.queries.throttles import BUCKETS
from muster.store.store import open_store
from muster.store.transaction import Transaction
from muster.subjects.directory import Directory

THROTTLE = "customer"
CAPABILITY = "flow"
THROTTLED_PER_KEY = 10
_AT_ONCE = 1_000

_OWN_COLUMNS = {
    "id": "id || '_' || n",
    "message_id": "message_id || n",
    "accepted_message_id": "message_id || n",
    "queue": """'["' || message_id || n || '"]'""",
}
_COLUMNS = {column.name: f'"{column.name}"' for column in tables.work.c}
_COPIES = THROTTLED_PER_KEY - 1
MULTIPLY = [
    f"""INSERT INTO work ({", ".join(_COLUMNS.values())})
    SELECT {", ".join((_COLUMNS | _OWN_COLUMNS).values())}
    FROM work CROSS JOIN generate_series(1, {_COPIES}) AS n WHERE fairness_key IS NOT NULL""",
    f"UPDATE lane_nodes SET size = {THROTTLED_PER_KEY} WHERE level = 'LANE'",
    f"UPDATE buckets SET queued = {THROTTLED_PER_KEY}",
    f"UPDATE backlog_sizes SET queued = queued + {_COPIES} * lanes",
    f"""UPDATE task_queues SET queued = queued * {THROTTLED_PER_KEY}
    WHERE id IN (SELECT queue_id FROM work WHERE fairness_key IS NOT NULL)""",
    f"UPDATE throttles SET queued = queued * {THROTTLED_PER_KEY}, users = users * {THROTTLED_PER_KEY}",
]
"""Makes `THROTTLED_PER_KEY` tasks of each that `submit_for_keys` throttled."""


async def submit_for_keys(url: str, submitter: str, keys: int, *, are_throttled: bool) -> None:
    """One task for each key. A throttled key has used the one start that it has in a year."""
    caller, selector = Caller(DEFAULT_TENANT, submitter, tuple(Scope)), Selector(capabilities=(CAPABILITY,))
    async with open_store(url) as store:
        fleet = Fleet(store, Directory(store), Policy())
        if are_throttled:
            await throttles.put_throttle(fleet, caller, THROTTLE, {"rate": Rate(1, LONGEST_WINDOW_SECONDS)})
        for start in range(0, keys, _AT_ONCE):
            names = [str(number) for number in range(start, min(start + _AT_ONCE, keys))]
            uses = {name: (ThrottleUse(THROTTLE, name),) if are_throttled else () for name in names}

            async def use_up(tx: Transaction, uses: dict[str, tuple[ThrottleUse, ...]] = uses) -> None:
                for use in (use for each in uses.values() for use in each):
                    tx.put(BUCKETS, Bucket(use.id, use.name, use.key, starts=(Starts(tx.now, 1),)))

            await store.write(caller, use_up)
            requests = [Submission(selector, 0, fairness_key=name, throttles=uses[name]) for name in names]
            submits = [submit.Submit(name, each, None) for name, each in zip(names, requests, strict=True)]
            for outcome in await submit.submit_tasks(fleet, caller, submits):
                if isinstance(outcome, Refusal):
                    raise outcome
        await fleet.close()
