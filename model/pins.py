"""Which definition a run is credited to: never one that its worker says it is not running."""

from muster.model.errors import ErrorCode, refusal
from muster.model.subjects import DefinitionPin
from muster.model.workers import Worker


def check_serves_current_pin(worker: Worker, serving: DefinitionPin | None) -> None:
    """`serving` is what a poll says that it runs. A poll that does not say is taken to run any version."""
    if serving is None or serving == worker.definition:
        return
    pinned = f"is pinned to {_described(worker.definition)}" if worker.definition else "has no pin"
    raise refusal(
        ErrorCode.DEFINITION_MISMATCH,
        f"The worker {worker.id!r} {pinned}, but this poll serves {_described(serving)}.",
    )


def _described(pin: DefinitionPin) -> str:
    return f"version {pin.version!r} of {pin.definition_id!r} ({pin.hash})"
