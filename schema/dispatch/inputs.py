"""What callers send to claims, delegations and runs, and what they get back."""

import strawberry

from muster.model import budgets, claims
from muster.model.work import delegations, lists, requests, saved_steps, states
from muster.model.work import records as model
from muster.model.work.states import DelegationState
from muster.schema.declarations import about, defaulting, frozen
from muster.schema.dispatch.types import Claim, Delegation, Message, Run, Step
from muster.schema.payloads import LoggedPayload, outcome
from muster.schema.scalars import JSON, BigInt
from muster.schema.workers.inputs import WorkerFilter
from muster.schema.workers.subjects import DefinitionPinInput

WORKSPACE = "The caller's own name for one machine of the pool. Every run with that name goes there."
DETACHED = (
    "Whether a child goes on when its parent is cancelled, stopped, expired or failed. Otherwise it is "
    "stopped, beginning within about a second. All children go on when their parent completes."
)

_ONE_INPUT = (
    "Whether a page of a delegation's messages ends before its second INPUT, so that each input can "
    "have a run of its own. Tasks ignore this."
)


@strawberry.input(description="Conditions on delegations, which must all hold.")
class DelegationFilter:
    worker_id: strawberry.ID | None = about("Only those of this worker.")
    parent_id: strawberry.ID | None = about("Only the children of this delegation.")
    has_task: bool | None = about("Only those that carry a task or, if false, only those that do not.")
    states: list[DelegationState] | None = about("Any of these states. An empty list matches nothing.")
    search: str | None = about(
        "Text to find, literally and in any case, in its id, its task's id or title, "
        "or its worker's id, subject ref or name."
    )

    def to_model(self) -> lists.DelegationFilter:
        states = frozen(self.states)
        return lists.DelegationFilter(self.worker_id, self.parent_id, states, self.search, self.has_task)


@strawberry.input(description="What a delegation may do. A child's must lie within its parent's.")
class GrantInput:
    tools: list[str] = about("The tools that it may use.")
    max_depth: int = about("The greatest depth at which it may start a child.")

    def to_model(self) -> budgets.Grant:
        return budgets.Grant(tuple(dict.fromkeys(self.tools)), self.max_depth)


@strawberry.input(description="A budget, or a run's usage so far.")
class AmountsInput:
    tokens: BigInt | None = about("Model tokens.")
    tool_calls: BigInt | None = about("Tool calls.")
    cost_micros: BigInt | None = about("Millionths of a unit of money.")


def amounts_in(given: AmountsInput | None) -> budgets.Amounts:
    return budgets.Amounts(given.tokens, given.tool_calls, given.cost_micros) if given else budgets.Amounts()


@strawberry.input(description="A delegation to start, with its first message.")
class StartDelegationInput:
    key: str = about(
        "An idempotency key. A child's belongs to its parent delegation, whichever run sends it."
    )
    worker_id: strawberry.ID = about("The worker to give it to.")
    body: JSON = about("The first message.")
    lifecycle: states.DelegationLifecycle = defaulting(
        states.DelegationLifecycle.REUSABLE, "Whether finishing ends it."
    )
    parent_run_id: strawberry.ID | None = about(
        "The caller's open run that delegates. Leave it out for a root. A child is managed by whoever "
        "holds the parent's open run or owns the parent's worker. If that has no owner, the child's "
        "starter manages it."
    )
    report_to_parent: bool = defaulting(
        True,
        "Whether a child's updates and results go to its parent's inbox. An update that no run has taken "
        "is replaced by the next, and reports count toward no limit. A run that is handed back sends none. "
        "If the parent has ended, REPORT_REFUSED is logged on the child.",
    )
    grant: GrantInput | None = about(
        "By default its parent's or, for a root, no tools and `limits.delegation_depth`, which is 8 unless "
        "it is set."
    )
    budget: AmountsInput | None = about(
        "Its ceilings. A SUBTREE child needs each that its parent has. It is LIMIT_EXCEEDED if the parent "
        "has too little left."
    )
    budget_scope: budgets.BudgetScope = defaulting(
        budgets.BudgetScope.SUBTREE, "Where the budget comes from."
    )
    pool: str | None = about("Each run leases a machine from this pool.")
    workspace: str | None = about(WORKSPACE)
    detached: bool = defaulting(False, DETACHED)

    def to_model(self) -> requests.Start:
        return requests.Start(
            self.worker_id,
            self.body,
            self.lifecycle,
            self.report_to_parent,
            self.grant.to_model() if self.grant else None,
            amounts_in(self.budget),
            self.budget_scope,
            self.pool,
            self.detached,
            self.workspace,
        )


@strawberry.input(description="A further message for a delegation.")
class FollowUpDelegationInput:
    key: str = about("An idempotency key. Repeating it returns the same message.")
    id: strawberry.ID = about("The delegation.")
    body: JSON = about("The message.")


@strawberry.input(description="A message to take back.")
class CancelMessageInput:
    id: strawberry.ID = about("The message.")


@strawberry.input(description="A delegation to stop. Later messages to it are ENDED.")
class StopDelegationInput:
    key: str = about("An idempotency key.")
    id: strawberry.ID = about("The delegation.")
    wait_ms: int = defaulting(
        30_000, "How long to wait for its run to end. After that it is returned STOPPING."
    )


_TTL = "How long a run lasts without `continueRun`."
_WAIT = (
    "How long to wait for work, or for the worker to be able to bid. It has no maximum, but a proxy "
    "may have a time-out. A call takes no work once its connection closes or its token ends."
)
_RUNS_AS = (
    "What the caller runs. A run is credited to it. Any but the worker's pin is DEFINITION_MISMATCH. "
    "That holds for a poll that is already waiting too. A poll that names none must run the one in "
    "`claim.definition`."
)
_MAX_MESSAGES = (
    "The most that a run takes at a time. It is never over 100, or 4 MiB of bodies. Those that it "
    "leaves begin another run."
)


@strawberry.input(description="A worker's request for its next piece of work.")
class BeginRunInput:
    key: str = about("An idempotency key. Repeating it returns the same run.")
    worker_id: strawberry.ID = about("The worker.")
    ttl_seconds: int = defaulting(60, _TTL)
    wait_ms: int = defaulting(0, _WAIT)
    task_id: strawberry.ID | None = about(
        "Take this task or nothing. One that another has taken is CONFLICT. One that is not due gives no run."
    )
    delegation_id: strawberry.ID | None = about(
        "Take this delegation of the worker's or nothing. Not with `taskId` or `waitMs`. It is CONFLICT if "
        "its run is open, and gives no run if it is idle. `Worker.waitingDelegations` lists them."
    )
    definition: DefinitionPinInput | None = about(_RUNS_AS)
    max_messages: int | None = about(_MAX_MESSAGES)
    one_input: bool = defaulting(False, _ONE_INPUT)


@strawberry.input(description="A worker's request for several pieces of work. It waits only for the first.")
class BeginRunsInput:
    key: str = about(
        "An idempotency key. Repeating it returns those of the same runs that are still open. A repeat "
        "neither takes more nor waits."
    )
    worker_id: strawberry.ID = about("The worker.")
    count: int = about(
        "The most runs to take, from 1 to 100. Fewer are taken, but at least one, once taking has lasted "
        "half a second, or their bodies, steps and progress would pass 4 MiB or a quarter of "
        "`limits.answer_bytes`."
    )
    ttl_seconds: int = defaulting(60, _TTL)
    wait_ms: int = defaulting(0, _WAIT)
    definition: DefinitionPinInput | None = about(_RUNS_AS)
    max_messages: int | None = about(_MAX_MESSAGES)
    one_input: bool = defaulting(False, _ONE_INPUT)


@strawberry.input(description="A sign of life from a run, with any progress.")
class ContinueRunInput:
    key: str = about(
        "An idempotency key, so that an update is reported once. A call that only renews does not use it up."
    )
    id: strawberry.ID = about("The run.")
    update: JSON | None = about("A note of progress.")
    usage: AmountsInput | None = about("The run's total so far. An amount never goes down.")
    take_messages: bool = defaulting(True, "Whether the next page of queued messages joins the run.")
    one_input: bool = defaulting(False, _ONE_INPUT)
    wait_ms: int | None = about(
        "How long to wait for a message or an abort request. The run is kept meanwhile."
    )

    def to_model(self) -> requests.Progress:
        return requests.Progress(self.update, amounts_in(self.usage), self.take_messages, self.one_input)


@strawberry.input(
    description="The children that suspended work waits for. Their updates do not wake it. If the wait is "
    "already over and the inbox is empty, the next run gets this run's messages again."
)
class WaitForInput:
    children: list[strawberry.ID] = about(
        "Tasks and delegations. A REUSABLE one counts once it has dealt with its messages."
    )
    any: bool = defaulting(False, "Whether the first to end is enough.")

    def to_model(self) -> requests.WaitFor:
        return requests.WaitFor(tuple(self.children), self.any)


@strawberry.input(
    description="The end of a run. Sending the same values again is safe. Other values are then ENDED."
)
class SettleRunInput:
    id: strawberry.ID = about("The run.")
    outcome: states.RunOutcome = about("How it ended.")
    disposition: states.Disposition | None = about("With a COMPLETED run, COMPLETED finishes an ASSIGNMENT.")
    result: JSON | None = about("What it produced.")
    usage: AmountsInput | None = about("The run's final total.")
    requeue: bool = defaulting(
        False,
        "With ABORTED: queue its messages again, for another attempt. It is ignored after a time-out, a "
        "cancellation or the deadline.",
    )
    retryable: bool | None = about("False fails a task at once, whatever attempts it has left.")
    wait_for: WaitForInput | None = about(
        "With WAITING: it is queued again when these have ended, or an INPUT comes."
    )
    retry_after_ms: int | None = about(
        "With FAILED: queue the task again after this long, and use no attempt. A message does not end the "
        "delay. The run counts as handed back."
    )
    finish: states.Finish = defaulting(
        states.Finish.IF_NO_MESSAGES,
        "When work that is finished ends. Messages that it leaves are CANCELLED. IF_NO_MESSAGES: if "
        "nothing is queued. IF_NO_INPUTS: if only the reports of children are. ALWAYS: whatever is queued. "
        "It has no effect on a REUSABLE delegation.",
    )
    caused_by: list[strawberry.ID] | None = about(
        "With FAILED, for a task: the children that it failed because of, up to `limits.live_children`. If "
        "this is its last run, `retryTasks` retries those that failed or expired before it runs again, as "
        "far as its budget can hold theirs. Delegations, and children that were cancelled or spent their "
        "budget, stay ended. It may be given a retried child's old CHILD_COMPLETION again, whose "
        "`sourceTask` has the present state."
    )

    def to_model(self) -> requests.Settlement:
        return requests.Settlement(
            self.outcome,
            self.disposition,
            self.result,
            amounts_in(self.usage),
            self.requeue,
            self.retryable,
            self.wait_for.to_model() if self.wait_for else None,
            self.retry_after_ms,
            self.finish,
            tuple(self.caused_by or ()),
        )


@strawberry.type(description="The result of a write to a delegation.")
class DelegationPayload(LoggedPayload):
    delegation: delegations.Delegation | None = outcome(Delegation | None, "The delegation after the write.")
    message: model.Message | None = outcome(
        Message | None, "The message concerned. Null from `stopDelegation`."
    )


@strawberry.type(description="The result of a write to a run.")
class RunPayload(LoggedPayload):
    run: model.Run | None = outcome(Run | None, "The run. From `beginRun`, null with no error means no work.")
    token: str | None = outcome(
        str | None,
        "From `beginRun` or `beginRuns`. It acts for this run alone, and dies with it. A repeated call gives "
        "another, and the first goes on working.",
    )


@strawberry.input(description="A worker to claim. Give either `workerId` or `filter`.")
class ClaimWorkerInput:
    key: str = about("An idempotency key. Repeating it returns the same claim.")
    worker_id: strawberry.ID | None = about("This very worker.")
    filter: WorkerFilter | None = about(
        "Of those that match and can bid, the least loaded, then the longest unclaimed."
    )
    pool: str | None = about(
        "Also lease a machine from this pool, in the same commit, or take nothing. It is NO_CAPACITY if "
        "none is free now."
    )
    ttl_seconds: int = defaulting(300, "How long it lasts without renewal.")

    def to_model(self) -> claims.ClaimRequest:
        wanted = self.filter.to_model() if self.filter else None
        return claims.ClaimRequest(self.worker_id, wanted, self.pool, self.ttl_seconds)


@strawberry.input(description="A claim to give back.")
class ReleaseClaimInput:
    id: strawberry.ID = about("The claim.")


@strawberry.type(description="The result of a write to a claim.")
class ClaimPayload(LoggedPayload):
    claim: claims.Claim | None = outcome(Claim | None, "The claim after the write.")


@strawberry.input(description="A value to keep. Sending it again is safe.")
class SaveStepInput:
    run_id: strawberry.ID = about("An open run.")
    name: str = about(
        "Its name. If the work has a step of this name, that one stands. In a REUSABLE delegation, put the "
        "message's id in the name of a step that is for one message alone."
    )
    value: JSON | None = about("The value. Null is a value too.")


@strawberry.type(description="The result of saving a step.")
class StepPayload(LoggedPayload):
    step: saved_steps.Step | None = outcome(Step | None, "The step that stands, which may be an earlier one.")
