"""The model's enums, which the schema uses as they are."""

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

_DESCRIPTIONS: dict[type[Enum], str] = {
    budgets.BudgetScope: "SUBTREE is reserved from the parent's budget. INDEPENDENT is not, and needs ADMIN.",
    callers.Scope: "A right that a token carries. Every scope includes READ.",
    changes.Topic: "What a change is about.",
    changes.WorkerAction: "The administrative act that changed a worker.",
    changes.DelegationAction: "What happened to a delegation.",
    claims.ClaimState: "Whether a claim is held, or how it ended.",
    states.DelegationLifecycle: "REUSABLE goes on after any run. An ASSIGNMENT ends with its work.",
    states.DelegationState: "STARTING has a message waiting, and ACTIVE an open run.",
    states.Disposition: "Whether the work as a whole is done, or waits for more input.",
    states.Finish: "Whether finished work ends while messages are queued, or has another run for them.",
    states.EndReason: "Why a run, a delegation or a task ended.",
    lists.TaskOrder: "QUEUE is by priority, then age: the order of taking, but for fairness and throttles.",
    changes.ThrottleAction: "LIMITED: it has begun to hold tasks back. FREED: they may be taken again.",
    changes.TaskAction: "What happened to a task. UPDATED with no actor means that a delay has run out.",
    states.WorkState: "Where a task is in its life. A SUSPENDED one waits for a message, and holds no slot.",
    waits.WaitReason: "Why work is not running. Earlier values take precedence.",
    states.MessageKind: "Whether a message is from the starter, or from a child.",
    states.MessageState: "QUEUED, then APPLIED to a run, then SETTLED with it; or else CANCELLED.",
    states.RunOutcome: "How a run ended.",
    eligibility.RefusalReason: "Why a worker may not bid. Earlier values take precedence.",
    errors.ErrorCode: "Why a request was refused. Programs should branch on this, not on the message.",
    pools.LeaseState: "Where a lease is in its life. Only WAITING and ACTIVE are open.",
    pools.MachineHealth: "The holder's word on a machine. A POISONED one is retired.",
    pools.MachineState: "Where a machine is in its life. Only IDLE and LEASED take new leases.",
    pools.NoCapacityReason: "Why a pool refused a lease.",
    pools.PoolState: "Whether a pool grants leases. Only a RUNNING one does.",
    schedules.Overlap: "Whether a schedule submits a task while its last is open. SKIP does not.",
    changes.ScheduleAction: "What happened to a schedule. Each of its times is FIRED, SKIPPED or REFUSED.",
    subjects.SubjectKind: "The sort of upstream thing that a worker stands for.",
    usage.UsageGroup: "What the runs of a row of usage have in common. A DAY is one of UTC.",
    worker_orders.WorkerOrder: (
        "What workers are sorted by. ID compares bytes. DISPLAY_NAME compares the bytes of the first 128 "
        "characters, with A to Z taken as a to z. The id breaks ties, and nulls come last. Paging meets each "
        "worker once, unless what it is sorted by changes meanwhile."
    ),
    worker_requests.ApplyOutcome: "What applying did to a worker.",
    workers.WorkerKind: "What does the work.",
    eligibility.WorkerStatus: "What an administrator allows. DISABLED can only become ACTIVE.",
}
_NAMES: dict[type[Enum], str] = {states.WorkState: "TaskState"}


def describe_enums() -> None:
    for enum, description in _DESCRIPTIONS.items():
        strawberry.enum(enum, name=_NAMES.get(enum), description=description)
