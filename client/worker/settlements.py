"""How a run ends."""

import traceback
from dataclasses import dataclass
from typing import Any, Self

from muster.client import inputs
from muster.client.inputs import Json

_LONGEST_CAUSE = 8_000


@dataclass(frozen=True)
class Settlement:
    outcome: str
    result: Any = None
    disposition: str | None = None
    requeue: bool = False
    retryable: bool = True
    retry_after: float | None = None
    wait_for: tuple[str, ...] = ()
    caused_by: tuple[str, ...] = ()
    finish: str = "IF_NO_INPUTS"
    """By default, what children have reported meanwhile does not start finished work again."""

    @classmethod
    def completion(cls, result: Any) -> Self:
        return cls("COMPLETED", result, "COMPLETED")

    @classmethod
    def failure(cls, cause: str, *, retryable: bool = True) -> Self:
        # The gateway stores neither NUL nor a lone surrogate, which a file's name may hold.
        text = cause[:_LONGEST_CAUSE].replace("\0", "\\x00").encode(errors="backslashreplace").decode()
        return cls("FAILED", {"error": text}, retryable=retryable)

    @property
    def is_waiting(self) -> bool:
        return self.disposition == "WAITING"

    @property
    def summary(self) -> str:
        return "requeued" if self.requeue else "WAITING" if self.is_waiting else self.outcome

    def as_input(self, *, of_task: bool) -> Json:
        return {
            "outcome": self.outcome,
            "disposition": self.disposition,
            "result": self.result,
            "requeue": self.requeue,
            "retryable": None if self.retryable else False,
            "retryAfterMs": inputs.milliseconds("retry_after", self.retry_after) if of_task else None,
            "waitFor": {"children": self.wait_for} if self.wait_for else None,
            "causedBy": self.caused_by if of_task and self.caused_by else None,
            "finish": self.finish,
        }


ABORTED = Settlement("ABORTED")
HANDED_BACK = Settlement("ABORTED", requeue=True)


def describe(error: BaseException) -> str:
    if isinstance(error, BaseExceptionGroup):
        return "; ".join(map(describe, error.exceptions))
    text = traceback.TracebackException(type(error), error, None)  # Unlike `str`, this never raises.
    return f"{type(error).__name__}: {text}".removesuffix(": ")
