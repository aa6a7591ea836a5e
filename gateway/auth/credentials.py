"""A verified token's caller and expiry, and the errors for one that fails."""

from datetime import datetime

from muster.model.callers import Caller
from muster.model.errors import Fault, FaultCode
from muster.model.records import record


@record
class Credential:
    caller: Caller
    expires_at: datetime | None
    revocable: bool

    def has_expired(self, now: datetime) -> bool:
        return self.expires_at is not None and now >= self.expires_at


def unauthenticated(message: str) -> Fault:
    return Fault(FaultCode.UNAUTHENTICATED, message)


def invalid_jwt(cause: str) -> Fault:
    return unauthenticated(f"The JWT is not valid: {cause}.")
