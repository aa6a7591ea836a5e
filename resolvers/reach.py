"""All that the token of a lease, a worker, a run or a task may select. Any other field is closed to it.

Each entry is a view of an object: its open fields and, after a colon, the view in which a field's own object
is seen. Root fields check that the object is the token's own, and no view leads away from what is its own.
"""

from collections.abc import Mapping

from muster.model.callers import Caller

_VIEWS = {
    # The view at which each kind of token starts.
    "lease.query": "viewer:viewer node:lease lease:lease",
    "lease.mutation": "renewLease:leasePayload releaseLease:leasePayload",
    "lease.subscription": "live:lease.query",
    "worker.query": """
        viewer:viewer node:worker worker:worker bidEligibility:eligibility authorizeBid:bid lease:lease
        task:task tasks:tasks delegation:delegation
    """,
    "worker.mutation": """
        reportWorkerReadiness:workerPayload releaseLease:leasePayload
        beginRun:runPayload continueRun:runPayload settleRun:runPayload saveStep:stepPayload
        beginRuns:runPayload settleRuns:runPayload createTaskToken:tokenPayload
    """,
    "worker.subscription": "live:worker.query",
    "run.query": "viewer:viewer node:run lease:lease delegation:delegation task:task",
    "run.mutation": """
        continueRun:runPayload settleRun:runPayload saveStep:stepPayload releaseLease:leasePayload
        startDelegation:receipt followUpDelegation:receipt cancelMessage:receipt stopDelegation:receipt
        submitTask:taskPayload submitTasks:taskPayload updateTask:taskPayload cancelTask:taskPayload
        sendTaskMessage:taskPayload createTaskToken:tokenPayload settleRuns:runPayload
    """,
    "run.subscription": "live:run.query",
    "task.query": "viewer:endUser task:followed",
    "task.mutation": "",
    "task.subscription": "live:task.query taskChanges:followedBatch",
    # An end user learns nothing of workers, other tasks or the tenant.
    "endUser": "taskId expiresAt",
    "followed": """
        id state endReason progress result createdAt startedAt endedAt
        waitingOn:followedWait history:followedChange
    """,
    "followedWait": "reason since until",
    "followedBatch": "cursor changes:followedChange",
    "followedChange": "cursor at taskId taskAction taskState cause update task:followed",
    # Views that every kind of token but a task's shares.
    "viewer": "tenant principal scopes workerId taskId expiresAt",
    "error": """
        code message field currentVersion currentFence reason retryAfterMs
        refusals:refusalCount eligibility:eligibility
    """,
    "refusalCount": "reason count",
    "eligibility": "canBid reason detail blockers",
    "leasePayload": "lease:lease token cursor error:error",
    "lease": """
        id state holder group refusal acquiredAt expiresAt endedAt queuePosition pool:pool machine:machine
    """,
    "machine": "id state host activeLeases reason createdAt pool:pool tunnels:tunnel",
    "tunnel": "name host port open error",
    "pool": "id name driver state min max warm slotsPerMachine",
    # A worker.
    "workerPayload": "worker:worker cursor error:error",
    "bid": "eligibility:eligibility definition:pin capabilityHash error:error",
    "worker": """
        id kind displayName status statusNote readinessTtlSeconds capabilityHash settlementAccountRef
        owningPrincipal recordVersion createdAt updatedAt lastSeenAt archivedAt archiveAfterSeconds
        drainDeadline subject:subject definition:pin readiness:readiness concurrency:concurrency
        capabilities:capability labels:label eligibility:eligibility eligibilityAt:eligibility runs:run
        waitingDelegations:delegation
    """,
    "subject": "kind ref",
    "pin": "definitionId version hash",
    "readiness": "ready reason fence expiresAt",
    "concurrency": "maxConcurrent current",
    "capability": "ref hash",
    "label": "key value",
    # A worker's runs.
    "runPayload": "run:run token cursor error:error",
    "run": """
        id attempt abortRequested budgetExhausted outcome disposition result startedAt endedAt endReason
        usage:amounts delegation:delegation claim:claim messages:message worker:named task:task steps:step
        isNewWorkspace
    """,
    "stepPayload": "step:step cursor error:error",
    "step": "name value",
    "claim": """
        id state holder capabilityHash settlementAccountRef acquiredAt expiresAt endedAt
        definition:pin worker:named lease:lease
    """,
    "delegation": """
        id depth lifecycle state watermark expiresAt definition:pin grant:grant budget:amounts usage:amounts
        acceptedMessage:message appliedMessage:message pendingMessage:message messages:message
        starter endReason contentVisible createdAt committed:amounts pool:pool workspace task:task
        run:anyRun worker:named parent:named traceContext
    """,
    "message": """
        id sequence kind state body run:anyRun sourceRun:anyRun sourceDelegation:named sourceTask:named
    """,
    "grant": "tools maxDepth",
    "amounts": "tokens toolCalls costMicros",
    # Tasks, and a run's children. Content is shown only to its audience, whatever the view.
    "receipt": "delegation:delegation message:message cursor error:error",
    "taskPayload": "task:task cursor error:error",
    "tasks": "totalCount nodes:task edges:taskEdge pageInfo:pageInfo",
    "taskEdge": "cursor node:task",
    "pageInfo": "hasNextPage hasPreviousPage startCursor endCursor",
    "task": """
        id title submitter body contentVisible priority state failures maxAttempts result endReason
        createdAt notBefore deadline startedAt endedAt labels:label selector:selector pool:pool
        timeoutSeconds retry:retry escalations:escalation usage:amounts progress
        fairnessKey throttles:throttleUse workspace choices traceContext
        delegation:named parent:named parentTask:named
    """,
    "tokenPayload": "secret token:taskToken error:error",
    "taskToken": "id taskId createdAt expiresAt",
    "throttleUse": "name key",
    "retry": "maxAttempts backoffMs maxBackoffMs",
    "escalation": "afterSeconds selector:selector priority",
    "selector": "ids kinds capabilities owners labels:labelMatch",
    "labelMatch": "key values",
    # Records that may be another worker's.
    "anyRun": """
        id attempt abortRequested outcome disposition result startedAt endedAt endReason
        usage:amounts delegation:named
    """,
    "named": "id",
}

VIEWS: Mapping[str, Mapping[str, str]] = {
    view: dict(field.partition(":")[::2] for field in fields.split()) for view, fields in _VIEWS.items()
}
"""For each view, its open fields, each with the view that it leads to."""


FINISHING_A_RUN = frozenset({"continueRun", "settleRun", "settleRuns"})
"""The mutations that are left to a run's token once the token that began the run has expired."""


def kind_of_token(caller: Caller) -> str | None:
    """None for a caller whose scopes decide."""
    if not caller.is_confined:
        return None
    if caller.task_id:
        return "task"
    return "lease" if caller.lease_id else "worker" if caller.worker_id else "run"
