"""Makes work a root, or the child of a run."""

from collections.abc import Awaitable, Callable

from muster.client.inputs import Json, new_key


class Parent:
    """The run that new work belongs to, if any."""

    def __init__(self, run_id: str | None, traceparent: str | None) -> None:
        self.run_id = run_id
        self.traceparent = traceparent
        """The trace that new work joins where no span is current."""

    def is_replay(self, key: str) -> bool:
        """Whether an earlier call of a function is known to have started the work with this key."""
        return False

    async def start(self, fields: Json, key: str | None, write: Callable[[Json], Awaitable[Json]]) -> Json:
        """Writes new work or a message, under `key` or one that is chosen here."""
        return await write(fields | {"key": new_key() if key is None else key})
