"""What callers send to pools, and what they get back."""

import strawberry

from muster.model import pools as model
from muster.schema.declarations import about, defaulting
from muster.schema.payloads import LoggedPayload, outcome
from muster.schema.pools.types import Lease, Pool


@strawberry.input(description="A request for a slot on a machine.")
class AcquireLeaseInput:
    key: str = about("An idempotency key. Repeating it returns the same lease, or rejoins its wait.")
    pool: str = defaulting(model.DEFAULT_POOL, "The pool's name.")
    affinity: str | None = about("The host of a machine to prefer, if it has a free slot.")
    group: str | None = about("Leases of one group use at most `max_workers_per_issue` machines.")
    priority: int = defaulting(0, "A higher one is served first. Equal ones are served in order of arrival.")
    ttl_seconds: int | None = about("How long it lasts without renewal. By default, the pool's setting.")
    timeout_ms: int | None = about("How long it may wait in the queue. By default, the pool's setting.")
    wait: bool = defaulting(True, "False: answer at once, with a WAITING lease to follow on `leaseChanges`.")

    def to_model(self) -> model.LeaseRequest:
        return model.LeaseRequest(self.pool, self.affinity, self.group, self.priority, self.ttl_seconds)


@strawberry.input(description="A lease or claim to keep for longer.")
class RenewInput:
    id: strawberry.ID = about("Its id.")
    ttl_seconds: int | None = about("How long it lasts from now. By default, as long as last time.")


@strawberry.input(description="A lease to give back, or to withdraw from the queue.")
class ReleaseLeaseInput:
    id: strawberry.ID = about("The lease.")
    health: model.MachineHealth = defaulting(
        model.MachineHealth.HEALTHY, "Whether its machine may be used again."
    )
    reason: str | None = about("What is wrong with a POISONED machine.")


@strawberry.input(description="Names a pool.")
class PoolInput:
    name: str = about("The pool's name.")


@strawberry.type(description="The result of a write to a lease.")
class LeasePayload(LoggedPayload):
    lease: model.Lease | None = outcome(Lease | None, "The lease after the write.")
    token: str | None = outcome(
        str | None,
        "From `acquireLease`: a token that reads, renews and releases this lease alone, and ends with it. "
        "A repeated call gives another.",
    )


@strawberry.type(description="The result of a write to a pool.")
class PoolPayload(LoggedPayload):
    pool: model.Pool | None = outcome(Pool | None, "The pool after the write.")
