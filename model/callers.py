"""Who is asking, and with which rights."""

from collections.abc import Iterable
from datetime import datetime
from enum import auto

from muster.model.errors import Fault, FaultCode
from muster.model.records import Name, record

DEFAULT_TENANT = "default"


class Scope(Name):
    READ = auto()
    WRITE = auto()
    DISPATCH = auto()
    DIRECTORY = auto()
    MODERATE = auto()
    ADMIN = auto()
    MANAGE_ACCESS = auto()


def granted(scopes: Iterable[Scope]) -> tuple[Scope, ...]:
    """The scopes in their declared order, with the READ that every other scope includes."""
    held = set(scopes)
    return tuple(scope for scope in Scope if scope in held or (held and scope is Scope.READ))


@record
class Caller:
    tenant: str
    principal: str
    scopes: tuple[Scope, ...]
    lease_id: str | None = None
    """Set for a lease's own token, which has no scopes and is good for that lease alone."""
    worker_id: str | None = None
    """Set for a worker's own token."""
    token_id: str | None = None
    """None for a JWT."""
    expires_at: datetime | None = None
    run_id: str | None = None
    """Set for a run's own token, with that run's work under both its ids."""
    delegation_id: str | None = None
    work_id: str | None = None
    task_id: str | None = None
    """Set for a task token, with which an end user follows that task."""

    @property
    def is_confined(self) -> bool:
        """Whether this is the token of one lease, worker, run or task, which has no scopes."""
        return bool(self.lease_id or self.worker_id or self.run_id or self.task_id)

    @property
    def identity(self) -> str:
        """The key for idempotency and rate limits. Workers that share an owner each have their own."""
        within = self.worker_id or self.delegation_id or self.task_id
        return f"{self.principal}\0{within}" if within else self.principal

    @property
    def share(self) -> str:
        """The key for sharing a gateway fairly. End users have their own, so as not to slow their tenant."""
        return f"{self.tenant}\0end users" if self.task_id else self.tenant

    def require(self, *any_of: Scope) -> None:
        for scope in any_of:
            if scope in self.scopes:
                return
        if self.task_id:
            raise Fault(FaultCode.FORBIDDEN, f"This token only follows the task {self.task_id}.")
        message = f"This needs a token with the {' or '.join(any_of)} scope."
        if not (self.scopes or self.is_confined):
            message += " This token gives no scope."
            if self.token_id is None:
                message += " Check `jwt.scope_claim` and `jwt.scope_map` in the gateway's settings."
        raise Fault(FaultCode.FORBIDDEN, message)


@record
class Token:
    """One of Muster's own bearer tokens. Only the digest of its secret is kept."""

    id: str
    tenant: str
    principal: str
    scopes: tuple[Scope, ...]
    digest: str
    created_at: datetime
    expires_at: datetime | None
    revoked_at: datetime | None = None
    lease_id: str | None = None
    worker_id: str | None = None
    created_by: str | None = None
    maker_id: str | None = None
    """The token whose revocation ends this one too."""
    run_id: str | None = None
    delegation_id: str | None = None
    work_id: str | None = None
    task_id: str | None = None

    @property
    def caller(self) -> Caller:
        return Caller(
            self.tenant,
            self.principal,
            self.scopes,
            self.lease_id,
            self.worker_id,
            self.id,
            self.expires_at,
            self.run_id,
            self.delegation_id,
            self.work_id,
            self.task_id,
        )

    def state(self, now: datetime) -> str:
        if self.revoked_at:
            return "revoked"
        return "expired" if self.expires_at and now >= self.expires_at else "active"
