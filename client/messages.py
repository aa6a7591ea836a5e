"""The messages in a delegation's inbox."""

from dataclasses import dataclass
from typing import Any, Self

from muster.client.connection import Connection
from muster.client.inputs import Json

PAGE_SIZE = 50
MESSAGE = "id sequence kind body sourceDelegation { id } sourceTask { id }"
_PAGE = f"""query ($id: ID!, $after: Int!) {{
    delegation(id: $id) {{ messages(afterSequence: $after, first: {PAGE_SIZE}) {{ {MESSAGE} }} }}
}}"""
_RECEIPTS_SIZE = 100
_RECEIPTS = f"""query ($id: ID!, $after: Int!) {{
    delegation(id: $id) {{
        messages(afterSequence: $after, first: {_RECEIPTS_SIZE}) {{ sequence kind state }}
    }}
}}"""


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


async def page_after(connection: Connection, delegation_id: str, sequence: int) -> list[Message]:
    delegation = await connection.read(_PAGE, {"id": delegation_id, "after": sequence})
    return [Message.decode(each) for each in delegation["messages"]]


async def receipts_after(connection: Connection, delegation_id: str, sequence: int) -> list[Json]:
    """The `kind` and `state` of each later message, without the bodies."""
    found: list[Json] = []
    while True:
        page = (await connection.read(_RECEIPTS, {"id": delegation_id, "after": sequence}))["messages"]
        found += page
        if len(page) < _RECEIPTS_SIZE:
            return found
        sequence = page[-1]["sequence"]
