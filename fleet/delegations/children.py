"""What a new delegation or task is allowed, as a root or as a child, and which children a run waits for."""

from muster.model.budgets import Amounts, Grant, check_reservation
from muster.model.delegation_requests import WaitFor
from muster.model.delegations import Delegation
from muster.model.errors import ErrorCode, invalid, refusal
from muster.model.limits import Limits
from muster.model.tasks import TASK_PREFIX, Task
from muster.store.queries.delegations import DELEGATIONS, RUNS
from muster.store.queries.tasks import TASKS
from muster.store.transaction import Transaction


def admit(limits: Limits, parent: Delegation | None, asked: Grant | None, reserved: Amounts | None) -> Grant:
    """`reserved` is what it would take from its parent's budget."""
    if parent is None:
        grant = asked or Grant((), limits.delegation_depth)
        if grant.max_depth > limits.delegation_depth:
            raise limits.exceeded("delegation_depth", "`grant.maxDepth`")
        return grant

    grant = asked or parent.grant
    if parent.depth >= parent.grant.max_depth:
        message = f"The parent's grant allows no child deeper than {parent.grant.max_depth}."
        raise refusal(ErrorCode.PERMISSION_DENIED, message)
    if not parent.grant.covers(grant):
        raise refusal(
            ErrorCode.PERMISSION_DENIED, "A child's tools and `maxDepth` must lie within its parent's."
        )
    if parent.open_children >= limits.live_children:
        raise limits.exceeded("live_children", "The number of this delegation's live children")
    if reserved is not None:
        check_reservation(reserved, parent.budget, parent.committed)
    return grant


async def to_wait_for(tx: Transaction, parent_id: str, wait_for: WaitFor) -> list[Task | Delegation]:
    """Those that have yet to answer, or none if the wait is over already."""
    delegations = await tx.get_many(
        DELEGATIONS, [each for each in wait_for.children if not each.startswith(TASK_PREFIX)]
    )
    # The delegation of a task stands for that task.
    ids = [(each in delegations and delegations[each].task_id) or each for each in wait_for.children]
    children: dict[str, Task | Delegation] = {
        **delegations,
        **await tx.get_many(TASKS, [each for each in ids if each.startswith(TASK_PREFIX)]),
    }
    for child_id in ids:
        if child_id not in children or children[child_id].parent_id != parent_id:
            raise invalid("waitFor.children", f"has {child_id!r}, which is no child of this run's work")
    runs = await tx.get_many(RUNS, [each.run_id for each in delegations.values() if each.run_id])

    def is_pending(child: Task | Delegation) -> bool:
        return (
            child.is_open if isinstance(child, Task) else not child.has_answered(runs.get(child.run_id or ""))
        )

    named = [children[each] for each in dict.fromkeys(ids)]
    pending = list(filter(is_pending, named))
    return [] if wait_for.any and len(pending) < len(named) else pending
