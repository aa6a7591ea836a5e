"""The messages in the inbox of a task or a delegation."""

from dataclasses import dataclass
from typing import Any, Self

from muster.client.inputs import Json

MESSAGE = "id sequence kind body sourceDelegation { id } sourceTask { id }"


@dataclass(frozen=True)
class Message:
    id: str
    sequence: int
    kind: str
    """INPUT, or a child's CHILD_UPDATE or CHILD_COMPLETION."""
    body: Any
    child_id: str | None
    """The task or delegation that it reports on."""

    @classmethod
    def decode(cls, message: Json) -> Self:
        child = message["sourceTask"] or message["sourceDelegation"]
        return cls(
            message["id"], message["sequence"], message["kind"], message["body"], child and child["id"]
        )
