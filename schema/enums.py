"""The model's enums, which the schema uses as they are, with a description of each and of its values."""

from enum import Enum

import strawberry

from muster.model import (
    budgets,
    callers,
    changes,
    claims,
    eligibility,
    errors,
    pools,
    schedules,
    subjects,
    usage,
    waits,
    worker_orders,
    worker_requests,
    workers,
)
from muster.model.work import lists, states
from muster.schema.strawberry_adapter import describe_values


def _declare(enum: type[Enum], description: str, *, name: str | None = None, **values: str) -> None:
    strawberry.enum(enum, name=name, description=description)
    describe_values(enum, values)


_declare(
    workers.WorkerKind,
    "What does the work.",
    HUMAN="A person.",
    GROUP="A team, any member of which may do the work.",
    QUEUE="A queue of people, such as a help desk's.",
    AI_AGENT="An AI agent. It takes work only while it is pinned to a definition.",
    SERVICE_ACCOUNT="A program.",
    EXTERNAL_WORK_SYSTEM="Another system that tracks work, such as a ticket tracker.",
)
_declare(
    subjects.SubjectKind,
    "The sort of upstream thing that a worker stands for.",
    RECIPIENT="A person, group or queue in the recipient directory, which says whether it is ready.",
    AGENT_DEFINITION="A published agent definition.",
    WORK_ASSIGNMENT_CANDIDATE="A candidate for work, under any name of yours.",
    HUMAN_PRINCIPAL="A person, under any name of yours.",
    EXTERNAL_SYSTEM="A program or system, under any name of yours.",
)
_declare(
    eligibility.WorkerStatus,
    "What an administrator allows.",
    ACTIVE="It may take work.",
    PAUSED="It takes no new work for now.",
    DISABLED="It takes no new work, and can only become ACTIVE.",
)
_declare(
    eligibility.RefusalReason,
    "Why a worker may not bid. Earlier values take precedence.",
    DISABLED="Its status is DISABLED.",
    PAUSED="Its status is PAUSED.",
    UNPINNED_DEFINITION="It is an AI_AGENT with no pinned definition.",
    NOT_READY="It has not said that it is ready, or its last report has lapsed.",
    AT_CAPACITY="Its load has reached `maxConcurrent`.",
)
_declare(
    worker_orders.WorkerOrder,
    "What workers are sorted by. The id breaks ties, and nulls come last. Paging meets each worker once, "
    "unless what it is sorted by changes meanwhile.",
    ID="The id.",
    DISPLAY_NAME="The bytes of the name's first 128 characters, with A to Z taken as a to z.",
    LAST_SEEN_AT="The time of the newest readiness report. A recipient has none.",
    CREATED_AT="The time of registration.",
)
_declare(
    worker_requests.ApplyOutcome,
    "What applying did to a worker.",
    CREATED="It was registered.",
    UPDATED="It was changed, or brought back from the archive.",
    UNCHANGED="It was as given already.",
)
_declare(
    changes.WorkerAction,
    "The administrative act that changed a worker.",
    REGISTERED="It was registered.",
    UPDATED="Its profile or owner changed.",
    STATUS_SET="Its status changed, or it was drained, archived or brought back.",
    REPINNED="It was pinned to another definition.",
)
_declare(
    states.WorkState,
    "Where a task is in its life.",
    name="TaskState",
    QUEUED="It waits for a worker. `waitingOn` says why.",
    RUNNING="A worker has an open run of it.",
    SUSPENDED="It waits for a message or for its children, and holds no slot.",
    COMPLETED="It is done, and has its result.",
    FAILED="It failed, and will not be tried again unless someone retries it.",
    CANCELLED="It was cancelled, or ended with its parent.",
    EXPIRED="Its deadline passed.",
)
_declare(
    states.EndReason,
    "Why a run, a delegation or a task ended.",
    DONE="The worker completed it.",
    RUN_FAILED="The worker said that it failed.",
    RUN_LOST="The run lost its claim or its lease, as when its worker died.",
    TIMED_OUT="The run took longer than `timeoutSeconds`.",
    BUDGET_SPENT="It used up its budget.",
    DEADLINE_PASSED="Its deadline passed.",
    CANCELLED="It was cancelled or stopped.",
    HANDED_BACK="The worker gave the run back, which uses no attempt.",
    PARENT_ENDED="Its parent ended unfinished.",
)
_declare(
    waits.WaitReason,
    "Why work is not running. Earlier values take precedence.",
    NOT_DUE="Its `notBefore` or its back-off has not passed.",
    THROTTLED="One of its throttles is full or paused.",
    NO_MATCHING_WORKER="No worker matches its selector, archived ones aside.",
    NO_ELIGIBLE_WORKER="None of the workers that match can bid.",
    NO_MACHINE="Its pool, or its workspace's machine, has no free slot.",
    NOT_TAKEN="An eligible worker exists, but has not asked for work or has other work ahead of it.",
)
_declare(
    lists.TaskOrder,
    "What tasks are sorted by.",
    NEWEST="The last submitted comes first.",
    OLDEST="The first submitted comes first.",
    QUEUE="By priority, then age: the order of taking, but for fairness and throttles.",
)
_declare(
    changes.TaskAction,
    "What happened to a task.",
    SUBMITTED="It was submitted.",
    UPDATED="It was edited, or its messages changed state. With no actor, a delay ran out.",
    ESCALATED="It waited long enough for its next escalation.",
    TAKEN="A worker began a run of it.",
    SUSPENDED="Its run ended, and it waits for a message or for its children.",
    REQUEUED="It is queued again, after a run or a suspension.",
    CANCEL_REQUESTED="It was cancelled while it ran, and ends with that run.",
    ENDED="It completed, failed, was cancelled or expired.",
    PROGRESSED="Its run reported progress.",
    MESSAGE_QUEUED="It was sent a message, or a child reported to it.",
    ABORT_REQUESTED="Its run was asked to stop.",
    RETRIED="It had ended, and was opened again.",
)
_declare(
    changes.ThrottleAction,
    "What happened to a throttle.",
    PUT="It was created, or its limits were set.",
    DELETED="It was deleted.",
    LIMITED="It began to hold tasks back.",
    FREED="The tasks that it held may be taken again.",
)
_declare(
    schedules.Overlap,
    "What a schedule does while its last task is still open.",
    SKIP="It submits no task for that time.",
    ALLOW="It submits one regardless.",
)
_declare(
    changes.ScheduleAction,
    "What happened to a schedule.",
    CREATED="It was created.",
    UPDATED="It was changed.",
    PAUSED="It was paused.",
    RESUMED="It was resumed.",
    DELETED="It was deleted.",
    TRIGGERED="Someone had it submit its task at once.",
    FIRED="One of its times came, and it submitted its task.",
    SKIPPED="One of its times came while its last task was still open.",
    REFUSED="Its task was refused, as at a limit. Its next time is tried as usual.",
    TOKEN_REVOKED="It paused, since the token that last put it was revoked.",  # noqa: S106
)
_declare(
    usage.UsageGroup,
    "What the runs of a row of usage have in common.",
    DAY="The day, in UTC, on which they ended.",
    WORKER="The worker that did them.",
    DEFINITION="The agent definition under which they began.",
    SETTLEMENT_ACCOUNT="The worker's account when they began.",
    POOL="The pool of their machine.",
)
_declare(
    claims.ClaimState,
    "Whether a claim is held, or how it ended.",
    ACTIVE="It holds a slot of its worker.",
    RELEASED="Its holder gave it up, or its run was settled.",
    EXPIRED="It was not renewed in time.",
    REVOKED="Someone other than its holder ended it.",
)
_declare(
    states.DelegationLifecycle,
    "When a delegation ends.",
    REUSABLE="It stays open after any run, until it is stopped.",
    ASSIGNMENT="It ends with its work.",
)
_declare(
    states.DelegationState,
    "Where a delegation is in its life.",
    STARTING="A message is queued for its worker.",
    ACTIVE="A run is open.",
    IDLE="Nothing is queued or running, or it waits for its children.",
    STOPPING="It was stopped, and its run has yet to end.",
    STOPPED="It was stopped.",
    COMPLETED="An assignment whose work is done.",
    FAILED="An assignment whose run failed, or whose budget is spent.",
    CANCELLED="An assignment whose work was cancelled.",
)
_declare(
    changes.DelegationAction,
    "What happened to a delegation.",
    STARTED="It was started.",
    MESSAGE_QUEUED="It was sent a message, or a child reported to it.",
    MESSAGE_CANCELLED="A message was withdrawn.",
    RUN_BEGUN="Its worker began a run.",
    MESSAGES_APPLIED="Its open run took more messages.",
    RUN_UPDATED="Its run reported progress, or was asked to stop.",
    RUN_SETTLED="Its run ended.",
    REPORT_REFUSED="It reported to a parent that takes no more messages.",
    STOP_REQUESTED="It was told to stop.",
    SEALED="It ended.",
)
_declare(
    states.MessageKind,
    "Who sent a message.",
    INPUT="A caller sent it.",
    CHILD_UPDATE="A child reported its progress.",
    CHILD_COMPLETION="A child finished a run, or ended.",
)
_declare(
    states.MessageState,
    "How far a message has come.",
    QUEUED="No run has it.",
    APPLIED="An open run has taken it.",
    SETTLED="The run that took it has ended.",
    CANCELLED="It was withdrawn, or its work ended without it.",
)
_declare(
    states.RunOutcome,
    "How a run ended.",
    COMPLETED="It succeeded.",
    FAILED="It failed.",
    ABORTED="It was stopped, handed back or lost before it finished.",
)
_declare(
    states.Disposition,
    "What a completed run says of the work as a whole.",
    COMPLETED="The work is done.",
    WAITING="The work waits for a message or for its children.",
)
_declare(
    states.Finish,
    "Whether finished work ends while messages are queued, or has another run for them.",
    IF_NO_MESSAGES="It ends if nothing is queued.",
    IF_NO_INPUTS="It ends if nothing is queued but the reports of children.",
    ALWAYS="It ends whatever is queued.",
)
_declare(
    budgets.BudgetScope,
    "Where a child's budget comes from.",
    SUBTREE="It is reserved from the parent's budget.",
    INDEPENDENT="It is not taken from the parent's, and needs ADMIN.",
)
_declare(
    pools.PoolState,
    "Whether a pool grants leases.",
    RUNNING="It grants them.",
    DRAINING="It grants none, and waits for the open ones to end.",
    DRAINED="It has no leases, and stays so until it is resumed.",
)
_declare(
    pools.MachineState,
    "Where a machine is in its life. Only IDLE and LEASED take new leases.",
    PROVISIONING="Its driver is bringing it up.",
    IDLE="It is up, and has no lease.",
    LEASED="It has at least one lease.",
    DEGRADED="It failed or does not answer. `reason` says how.",
    DESTROYING="Its driver is taking it down.",
    DESTROYED="It is gone.",
)
_declare(
    pools.MachineHealth,
    "What a lease's holder says of its machine.",
    HEALTHY="It may be leased again.",
    POISONED="It must be retired.",
)
_declare(
    pools.LeaseState,
    "Where a lease is in its life. Only WAITING and ACTIVE are open.",
    WAITING="It is in the pool's queue.",
    ACTIVE="It holds a slot on a machine.",
    RELEASED="Its holder gave it up.",
    EXPIRED="It was not renewed in time.",
    REVOKED="Someone other than its holder ended it, or its machine or pool went away.",
    REFUSED="The pool had no capacity for it.",
)
_declare(
    pools.NoCapacityReason,
    "Why a pool refused a lease.",
    ACQUIRE_TIMEOUT="No slot came free in time.",
    SPEND_CAP="A spending cap is reached, or `max_concurrent_workers` alone forbids growth.",
    POOL_DISABLED="The pool is draining or drained.",
    DRIVER_ERROR="A machine failed to come up, or the pool is waiting to retry after such a failure.",
)
_declare(
    callers.Scope,
    "A right that a token carries. Every scope includes READ.",
    READ="Queries and streams.",
    WRITE="Registering and changing your own workers, and doing their work.",
    DISPATCH="Making and managing your own tasks, delegations, schedules, webhooks, claims and leases.",
    DIRECTORY="Writing recipients and agent definitions.",
    MODERATE="Putting throttles, and pausing, stopping or cancelling what belongs to anyone.",
    ADMIN="Draining and resuming pools, funding independent budgets, and reading the gateway's metrics.",
    MANAGE_ACCESS="Managing tokens, and so acting as anyone in the tenant.",
)
_declare(
    changes.Topic,
    "What a change is about.",
    WORKER="A worker's profile, status or pin.",
    READINESS="A worker's readiness or eligibility.",
    CLAIM="A claim.",
    POOL="A pool.",
    MACHINE="A machine.",
    LEASE="A lease.",
    DELEGATION="A delegation that is no task's.",
    TASK="A task, with its runs and messages.",
    SCHEDULE="A schedule.",
    THROTTLE="A throttle.",
)
_declare(
    errors.ErrorCode,
    "Why a request was refused. Programs should branch on this, not on the message.",
    INVALID_INPUT="An argument is wrong.",
    NOT_FOUND="No such record exists, or the caller may not know of it.",
    PERMISSION_DENIED="The caller has the scope, but may not do this to this record.",
    CONFLICT="The record exists with other values, or its present state forbids this.",
    VERSION_CONFLICT="The record has changed since `expectedVersion`.",
    STALE_FENCE="A report with a higher fence came first. Go on from `currentFence`.",
    INVALID_TRANSITION="The record cannot go from its present status to that one.",
    DEFINITION_MISMATCH="The definition is not the one that is published or pinned.",
    READINESS_NOT_OWNED="The recipient directory decides this, and no caller.",
    IDEMPOTENCY_CONFLICT="The key was used before, with other input.",
    REFUSED="No worker that was asked for may bid.",
    NO_CAPACITY="The pool has no machine to give.",
    ENDED="The claim, lease, run or work has ended.",
    LIMIT_EXCEEDED="A limit was reached, which the message names.",
    UNAVAILABLE="Something that the gateway depends on is not answering. Try again later.",
)
