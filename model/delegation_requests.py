"""What callers ask of delegations and runs, and the checks that need nothing but the request."""

from typing import Any

from muster.model.budgets import Amounts, BudgetScope, Grant
from muster.model.delegations import DelegationLifecycle, DelegationState, Disposition, RunOutcome
from muster.model.errors import invalid
from muster.model.limits import Limits, check_at_least
from muster.model.records import record


@record
class DelegationFilter:
    worker_id: str | None = None
    parent_id: str | None = None
    states: tuple[DelegationState, ...] | None = None
    search: str | None = None

    def check(self, limits: Limits) -> None:
        limits.check_id("workerId", self.worker_id)
        limits.check_id("parentId", self.parent_id)
        limits.check_text("search", self.search)


@record
class Start:
    worker_id: str
    body: Any
    lifecycle: DelegationLifecycle = DelegationLifecycle.REUSABLE
    report_to_parent: bool = True
    grant: Grant | None = None
    budget: Amounts = Amounts()
    budget_scope: BudgetScope = BudgetScope.SUBTREE
    pool: str | None = None
    detached: bool = False

    def check(self, limits: Limits) -> None:
        limits.check_id("workerId", self.worker_id)
        limits.check_json("body", self.body)
        limits.check_id("pool", self.pool)
        check_allowance(limits, self.grant, self.budget)


def check_allowance(limits: Limits, grant: Grant | None, budget: Amounts) -> None:
    budget.check("budget")
    if grant:
        check_at_least("grant.maxDepth", grant.max_depth, 0)
        limits.check_count("tools", "grant.tools", len(grant.tools))
        limits.check_ids("grant.tools", grant.tools)


@record
class Progress:
    update: Any = None
    usage: Amounts = Amounts()
    take_messages: bool = True

    def check(self, limits: Limits) -> None:
        limits.check_json("update", self.update)
        self.usage.check("usage")


@record
class WaitFor:
    children: tuple[str, ...]
    any: bool = False

    def check(self, limits: Limits) -> None:
        if not self.children:
            raise invalid("waitFor.children", "must name at least one")
        limits.check_count("live_children", "waitFor.children", len(self.children))
        for child_id in self.children:
            limits.check_id("waitFor.children", child_id)


@record
class Settlement:
    outcome: RunOutcome
    disposition: Disposition | None = None
    result: Any = None
    usage: Amounts = Amounts()
    requeue: bool = False
    retryable: bool | None = None
    wait_for: WaitFor | None = None
    retry_after_ms: int | None = None

    def check(self, limits: Limits) -> None:
        limits.check_json("result", self.result)
        self.usage.check("usage")
        if self.requeue and self.outcome is not RunOutcome.ABORTED:
            raise invalid("requeue", "needs the outcome ABORTED")
        if self.wait_for:
            self.wait_for.check(limits)
            if (self.outcome, self.disposition) != (RunOutcome.COMPLETED, Disposition.WAITING):
                raise invalid("waitFor", "needs the outcome COMPLETED and the disposition WAITING")
        check_at_least("retryAfterMs", self.retry_after_ms, 0)
        if self.retry_after_ms is not None and (
            self.outcome is not RunOutcome.FAILED or self.retryable is False
        ):
            raise invalid("retryAfterMs", "needs the outcome FAILED, and not `retryable: false`")
