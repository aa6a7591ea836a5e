"""The model's enums, which the schema uses as they are."""

from enum import Enum

import strawberry

from muster.model import callers, changes, eligibility, errors, pools, subjects, workers

_DESCRIPTIONS: dict[type[Enum], str] = {
    callers.Scope: "A right that a token carries. Every scope includes READ.",
    changes.Topic: "What a change is about.",
    changes.WorkerAction: "The administrative act that changed a worker.",
    eligibility.RefusalReason: "Why a worker may not bid. Earlier values take precedence.",
    errors.ErrorCode: "Why a request was refused. Programs should branch on this, not on the message.",
    pools.LeaseState: "Where a lease is in its life. Only WAITING and ACTIVE are open.",
    pools.MachineHealth: "The holder's word on a machine. A POISONED one is retired.",
    pools.MachineState: "Where a machine is in its life. Only IDLE and LEASED take new leases.",
    pools.NoCapacityReason: "Why a pool refused a lease.",
    pools.PoolState: "Whether a pool grants leases. Only a RUNNING one does.",
    subjects.SubjectKind: "The sort of upstream thing that a worker stands for.",
    workers.WorkerKind: "What does the work.",
    workers.WorkerStatus: "What an administrator allows. DISABLED can only become ACTIVE.",
}


def describe_enums() -> None:
    for enum, description in _DESCRIPTIONS.items():
        strawberry.enum(enum, description=description)
