"""Who may do what to which record.

A root field first asks for the scope that its description names. All else that decides is here.
"""

from muster.model.budgets import BudgetScope
from muster.model.callers import Caller, Scope, Token
from muster.model.claims import Claim
from muster.model.eligibility import WorkerStatus
from muster.model.pools import Lease
from muster.model.records import record
from muster.model.schedules import Schedule
from muster.model.subjects import Subject, SubjectKind
from muster.model.webhooks import Webhook
from muster.model.work.records import Run, Work
from muster.model.workers import Worker, WorkerKind


@record
class Parent:
    """The facts about a parent that decide who may steer its children."""

    worker: Worker
    open_run: Run | None


def owner_of_new_worker(caller: Caller, kind: WorkerKind, subject: Subject) -> str | None:
    """None for a queue or group over a recipient, which belongs to the whole tenant."""
    is_shared = kind in (WorkerKind.QUEUE, WorkerKind.GROUP) and subject.kind is SubjectKind.RECIPIENT
    return None if is_shared else caller.principal


def may_run_as(caller: Caller, worker: Worker) -> bool:
    """Whether the caller may report for the worker, and take its work."""
    if caller.worker_id:  # An adoption revokes its tokens, but a gateway may take seconds to notice.
        return (caller.worker_id, caller.principal) == (worker.id, worker.owning_principal)
    return may_edit(caller, worker)


def may_edit(caller: Caller, worker: Worker) -> bool:
    return Scope.WRITE in caller.scopes and worker.owning_principal in (None, caller.principal)


def may_set_status(caller: Caller, worker: Worker) -> bool:
    return may_edit(caller, worker) or _moderates(caller)


def may_adopt(caller: Caller, worker: Worker) -> bool:
    """An ownerless worker belongs to the whole tenant, and stays so."""
    return manages_access(caller) and worker.owning_principal is not None


def is_token_of(caller: Caller, lease_id: str | None) -> bool:
    """A lease's own token needs no scope to read, renew and release that lease."""
    return lease_id is not None and caller.lease_id == lease_id


def may_renew(caller: Caller, hold: Lease | Claim) -> bool:
    is_holder = hold.holder == caller.principal and Scope.DISPATCH in caller.scopes
    return is_holder or is_token_of(caller, hold.id)


def may_release(caller: Caller, hold: Lease | Claim) -> bool:
    return may_renew(caller, hold) or _moderates(caller)


def runs_on(caller: Caller, claim: Claim | None) -> bool:
    """Whether this is the token of the claim's run, or of that run's worker."""
    if claim is None or claim.run_id is None:
        return False
    return claim.run_id == caller.run_id or claim.worker_id == caller.worker_id


def may_act_on(caller: Caller, run: Run, claim: Claim) -> bool:
    """Whether the caller may continue the run, settle it, and start its children."""
    return runs_on(caller, claim) if caller.is_confined else run.holder == caller.principal


def require_to_start(
    caller: Caller, parent_run_id: str | None, budget_scope: BudgetScope = BudgetScope.SUBTREE
) -> None:
    if parent_run_id is None or parent_run_id != caller.run_id:
        caller.require(Scope.DISPATCH if parent_run_id is None else Scope.WRITE)
    if budget_scope is BudgetScope.INDEPENDENT:
        caller.require(Scope.ADMIN)


def scope_to_steer(work: Work | None) -> Scope:
    """The least scope that is needed. DISPATCH is enough for a child too."""
    return Scope.WRITE if work and work.parent_id else Scope.DISPATCH


def may_steer(caller: Caller, starter: str, parent: Parent | None) -> bool:
    """Whether the work is the caller's own. Cancelling a message needs that."""
    if parent is None:
        return caller.principal == starter and Scope.DISPATCH in caller.scopes
    run = parent.open_run
    if caller.is_confined:
        return run is not None and run.id == caller.run_id
    # A parent's second attempt may fall to another principal, who takes over its children.
    return (run is not None and run.holder == caller.principal) or _has_charge(caller, starter, parent.worker)


def may_manage(caller: Caller, starter: str, parent: Parent | None) -> bool:
    """Whether the caller may send the work a message, or change, stop or retry it."""
    return may_steer(caller, starter, parent) or _moderates(caller)


def is_of_its_run(caller: Caller, work: Work) -> bool:
    """Whether this is a run's token, and the work that run's own or a child of it."""
    return caller.work_id is not None and caller.work_id in (work.id, work.parent_id)


def reaches_task(caller: Caller, task: Work, own_worker: Worker | None) -> bool:
    """Whether a confined token may read the task. Its content is another matter."""
    if own_worker:
        return task.worker_id == own_worker.id or task.selector.admits(own_worker)
    return caller.task_id == task.id or is_of_its_run(caller, task)


def reaches_delegation(caller: Caller, work: Work) -> bool:
    """Whether a confined token may read the delegation. A task's belongs to its latest worker."""
    return work.worker_id == caller.worker_id if caller.worker_id else is_of_its_run(caller, work)


def oversees(caller: Caller, work: Work) -> bool:
    """Whether the caller sees the work's content, whichever worker has it."""
    if caller.is_confined:
        return caller.task_id == work.id or is_of_its_run(caller, work)
    return (work.parent_id is None and caller.principal == work.submitter) or _moderates(caller)


def may_see_content(caller: Caller, work: Work, worker: Worker | None, of_parent: Worker | None) -> bool:
    """Whether the caller sees bodies, updates and results. This follows the work to a new worker or owner."""
    if oversees(caller, work) or (worker and may_run_as(caller, worker)):
        return True
    if of_parent is None:
        return False
    is_starter = caller.principal == work.submitter and _has_charge(caller, work.submitter, of_parent)
    return is_starter or may_run_as(caller, of_parent)


def may_see_question(caller: Caller, task: Work, own_worker: Worker) -> bool:
    """Whether a worker sees the body of a task with choices before taking it, to answer in one step."""
    is_on_offer = task.line is not None and task.reserved_until is None
    may_take = may_run_as(caller, own_worker) and own_worker.status is WorkerStatus.ACTIVE
    return bool(task.choices) and is_on_offer and may_take and task.selector.admits(own_worker)


def may_see_failure(caller: Caller) -> bool:
    """A failure's result quotes an exception or a command's errors, which are not for end users."""
    return caller.task_id is None


def may_see_content_of(caller: Caller, run: Run, claim: Claim | None) -> bool:
    """A run's holder still sees that run's messages and result after the work has moved on."""
    return runs_on(caller, claim) or (Scope.WRITE in caller.scopes and run.holder == caller.principal)


def sees_all_usage(caller: Caller) -> bool:
    """Any other caller sees only the runs that it held, and those of its own work and all descendants."""
    return _moderates(caller)


def owns_schedule(caller: Caller, schedule: Schedule) -> bool:
    """Only the owner may change what a schedule submits in the owner's name, and when."""
    return caller.principal == schedule.owner and Scope.DISPATCH in caller.scopes


def may_operate_schedule(caller: Caller, schedule: Schedule) -> bool:
    """Whether the caller may pause, resume, trigger or delete the schedule."""
    return owns_schedule(caller, schedule) or _moderates(caller)


def may_see_body_of_schedule(caller: Caller, schedule: Schedule) -> bool:
    return caller.principal == schedule.owner or _moderates(caller)


def owns_webhook(caller: Caller, webhook: Webhook) -> bool:
    """Only the owner may change what a webhook reads in the owner's name, and where it posts that."""
    return caller.principal == webhook.owner


def may_stop_webhook(caller: Caller, webhook: Webhook) -> bool:
    """Whether the caller may pause or delete the webhook."""
    return owns_webhook(caller, webhook) or _moderates(caller)


def sees_all_webhooks(caller: Caller) -> bool:
    return _moderates(caller)


def manages_access(caller: Caller) -> bool:
    return Scope.MANAGE_ACCESS in caller.scopes


def may_revoke(caller: Caller, token: Token) -> bool:
    if token.lease_id or token.run_id:
        return False
    needs_no_manager = token.task_id or (token.worker_id and Scope.WRITE in caller.scopes)
    return manages_access(caller) or (bool(needs_no_manager) and token.principal == caller.principal)


def _has_charge(caller: Caller, starter: str, of_parent: Worker) -> bool:
    """A child is in the charge of the owner of its parent's worker or, with no owner, of its starter."""
    return not caller.is_confined and caller.principal == (of_parent.owning_principal or starter)


def _moderates(caller: Caller) -> bool:
    return Scope.MODERATE in caller.scopes
