"""What one execution knows, and the check of its caller's scopes."""

import strawberry

from muster.fleet.relations import Relations
from muster.fleet.wakeups.waiters import Parking, unattended
from muster.fleet.webhooks.edit import CheckStream
from muster.model import permissions
from muster.model.callers import Scope
from muster.model.errors import Error, Refusal


class Context(Relations):
    parking: Parking = staticmethod(unattended)
    check_stream: CheckStream
    """Set by the gateway, which alone can read a document."""

    def refused(self, refusal: Refusal) -> Error:
        for observer in self.fleet.refusal_observers:
            observer(refusal.error)
        return refusal.error


Info = strawberry.Info[Context, None]


def allowed(info: Info, *any_of: Scope) -> Context:
    """The context, if its caller has one of these scopes."""
    context = info.context
    context.caller.require(*any_of)
    return context


def allowed_on_lease(info: Info, lease_id: str | None, *any_of: Scope) -> Context:
    """Like `allowed`, but the token of this very lease will also do."""
    return info.context if permissions.is_token_of(info.context.caller, lease_id) else allowed(info, *any_of)


def allowed_on_worker(info: Info, worker_id: str, *any_of: Scope) -> Context:
    """Like `allowed`, but the token of this very worker will also do."""
    return info.context if info.context.caller.worker_id == worker_id else allowed(info, *any_of)


def allowed_or_confined(info: Info, *any_of: Scope) -> Context:
    """Like `allowed`, but any confined token that can reach the field will also do."""
    return info.context if info.context.caller.is_confined else allowed(info, *any_of)
