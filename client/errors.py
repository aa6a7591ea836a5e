"""The errors that the client raises, and the `Failure` that a worker's function may raise."""

from typing import Any

from muster.model.errors import MusterError, SetupError

_LONGEST_RETRY_AFTER = (2**31 - 1) // 1000  # The API takes milliseconds, in 32 bits.


class PayloadError(MusterError):
    """The gateway refused. `details` has the fields of its `error`, such as a claim's `refusals`."""

    def __init__(self, details: dict[str, Any]) -> None:
        super().__init__(details["message"])
        self.code: str = details["code"]
        """An `ErrorCode`, or one that a newer gateway has added."""
        self.details = details


class RequestError(MusterError):
    """A GraphQL error. Its code is a `FaultCode`, or one that a newer gateway has added."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


class Outage(MusterError):
    """The gateway cannot serve just now. The call may or may not have taken effect."""

    def __init__(self, message: str, retry_after: float = 0) -> None:
        super().__init__(message)
        self.retry_after = retry_after
        """The seconds that the answer asked to wait, or 0."""


class UnfitValue(SetupError):
    """A value cannot be sent as JSON, or does not fit its type. The message names its place."""


class HoldLost(MusterError):
    """A claim or a lease ended, or may have, while its block ran."""


class NotCompleted(MusterError):
    """The work whose result was awaited failed, expired or was cancelled."""

    def __init__(self, work_id: str, state: str, end_reason: str | None, result: Any) -> None:
        said = "" if result is None else f": {result!s:.200}"
        super().__init__(f"{work_id} is {state} ({end_reason}){said}")
        self.work_id = work_id
        self.state = state
        self.end_reason = end_reason
        self.result = result
        self.blames: dict[str | None, list[str]] = {}
        """The children to retry with a function that ends with this error, by the id of their parent."""


class Failure(MusterError):
    """Raised by a worker's function, to fail its run with this result.

    Unless it is `retryable`, a task fails at once, whatever attempts it has left. With `retry_after`, a task
    is queued again after so many seconds, and uses no attempt.
    """

    def __init__(self, result: Any, *, retryable: bool = True, retry_after: float | None = None) -> None:
        super().__init__(result)
        if retry_after is not None and not (retryable and 0 <= retry_after <= _LONGEST_RETRY_AFTER):
            raise SetupError(
                f"`retry_after` takes 0 to {_LONGEST_RETRY_AFTER:,} seconds, and not `retryable=False`."
            )
        self.result = result
        self.retryable = retryable
        self.retry_after = retry_after
