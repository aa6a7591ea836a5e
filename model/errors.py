"""Muster's errors.

A `Refusal` is an expected answer, and reaches a payload's `error`. A `Fault` means that the
operation could not be served at all, and becomes a GraphQL error with `extensions.code`.
"""

from enum import auto

from muster.model.records import Name, record


class MusterError(Exception):
    """The root of Muster's exceptions. The message is safe to show to the caller."""


class SetupError(MusterError):
    """A setting, file or database that the operator must put right."""


class ErrorCode(Name):
    INVALID_INPUT = auto()
    NOT_FOUND = auto()
    PERMISSION_DENIED = auto()
    CONFLICT = auto()
    VERSION_CONFLICT = auto()
    STALE_FENCE = auto()
    INVALID_TRANSITION = auto()
    DEFINITION_MISMATCH = auto()
    READINESS_NOT_OWNED = auto()
    IDEMPOTENCY_CONFLICT = auto()
    REFUSED = auto()
    NO_CAPACITY = auto()
    ENDED = auto()
    LIMIT_EXCEEDED = auto()
    UNAVAILABLE = auto()


@record
class Error:
    code: ErrorCode
    message: str


@record
class Failure(Error):
    """An error that carries nothing but its code and message."""


@record
class InvalidInput(Error):
    field: str


@record
class VersionConflict(Error):
    current_version: int


@record
class StaleFence(Error):
    current_fence: int


class Refusal(MusterError):
    def __init__(self, error: Error) -> None:
        super().__init__(error.message)
        self.error = error


class RecordedRefusal(Refusal):
    """A refusal whose command's writes are still committed."""


def refusal(code: ErrorCode, message: str) -> Refusal:
    return Refusal(Failure(code, message))


def not_found(noun: str) -> Refusal:
    return refusal(ErrorCode.NOT_FOUND, f"There is no {noun} with this id.")


def ended(noun: str, entity_id: str, how: str) -> Refusal:
    return refusal(ErrorCode.ENDED, f"It is too late for that: the {noun} {entity_id} is {how}.")


def invalid(field: str, problem: str) -> Refusal:
    return Refusal(InvalidInput(ErrorCode.INVALID_INPUT, f"`{field}` {problem}.", field))


class FaultCode(Name):
    UNAUTHENTICATED = auto()
    FORBIDDEN = auto()
    INVALID_INPUT = auto()
    CURSOR_EXPIRED = auto()
    CURSOR_INVALID = auto()
    LIMIT_EXCEEDED = auto()
    OVERLOADED = auto()
    UNAVAILABLE = auto()
    INTERNAL = auto()


TRANSIENT = (FaultCode.UNAVAILABLE, FaultCode.OVERLOADED)
"""After these, the same request may succeed."""


class Fault(MusterError):
    def __init__(self, code: FaultCode, message: str) -> None:
        super().__init__(message)
        self.code = code
