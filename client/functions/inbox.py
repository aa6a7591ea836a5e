"""The messages that are sent to work while its function runs."""

import asyncio
from collections import deque
from contextlib import aclosing, suppress
from typing import Self

from muster.client import background, streams
from muster.client.concurrency import first_of
from muster.client.inputs import Json
from muster.client.worker.runs import MESSAGE, HeldRun, Message

_PAGE_SIZE = 50
_INPUTS = f"""query ($id: ID!, $after: Int!, $first: Int!) {{
    delegation(id: $id) {{
        messages(afterSequence: $after, first: $first, inputsOnly: true) {{ {MESSAGE} state }}
    }}
}}"""
# Not `continueRun(waitMs:)`, which takes a message even when nobody is left to hear its answer.
_PENDING = """subscription ($id: ID!) {
    live(intervalMs: 100) { delegation(id: $id) { pendingMessage { id } } }
}"""


async def inputs_after(held: HeldRun, sequence: int, first: int = _PAGE_SIZE) -> list[Json]:
    variables = {"id": held.delegation_id, "after": sequence, "first": first}
    return list((await held.connection.read(_INPUTS, variables))["messages"])


async def input_at(held: HeldRun, sequence: int) -> Message:
    [message] = await inputs_after(held, sequence - 1, first=1)
    return Message.decode(message)


class Reader:
    """Reads the INPUTs after one sequence, and takes each into the run. It works on the background loop."""

    def __init__(self, held: HeldRun, after: int) -> None:
        self.unread = deque[Message]()
        self.is_listening = False
        """Whether the function has read all that there was, and so may want what comes next."""
        self.took_a_report = False
        """Whether a child's report came during this run and was taken, so that it will wake nothing."""
        self._held = held
        self._read_to = after
        self._reading: asyncio.Task[bool] | None = None
        self._closed = asyncio.Event()

    async def read_all(self) -> None:
        while await self._read_more():
            pass
        self.is_listening = True

    async def wait(self) -> bool:
        """Waits for an unread message. Returns False if the call ends first."""
        while not (self.unread or self._closed.is_set()):
            if not await self._read_more():
                self.is_listening = True
                await first_of(self._something_queued(), self._closed.wait())
        return not self._closed.is_set()

    async def close(self) -> None:
        self._closed.set()
        if self._reading:
            await asyncio.wait([self._reading])

    async def first_unread(self) -> Message | None:
        """After `close`, returns the first INPUT that the run has taken and the function has not read."""
        while not self.unread and await self._read_more():
            pass
        return self.unread[0] if self.unread else None

    async def _read_more(self) -> bool:
        if not self._reading or self._reading.done():
            self._reading = asyncio.create_task(self._read_page())
        # Messages that the gateway has handed over must be kept, even if the caller is cancelled.
        return await asyncio.shield(self._reading)

    async def _read_page(self) -> bool:
        held = self._held
        if self._read_to >= held.taken_to and (self._closed.is_set() or not await held.take_messages()):
            return False
        page = await inputs_after(held, self._read_to)
        taken = [each for each in page if each["sequence"] <= held.taken_to]
        inputs = [Message.decode(each) for each in taken if each["state"] != "CANCELLED"]
        read_to = taken[-1]["sequence"] if len(taken) == _PAGE_SIZE else held.taken_to
        old = max(self._read_to, held.newest_at_start)
        self.took_a_report |= read_to - old > sum(each.sequence > old for each in inputs)
        self._read_to = read_to
        self.unread += inputs
        return True

    async def _something_queued(self) -> None:
        held = self._held
        async with aclosing(streams.live(held.connection, _PENDING, {"id": held.delegation_id})) as answers:
            async for answer in answers:
                # A run that is to abort takes nothing, however much is queued.
                if answer["delegation"]["pendingMessage"] and not held.is_abort_requested:
                    return


class Inbox:
    """The messages that came after `run.body`. Iterating waits for each, and keeps the run's slot.

    Unread messages do not hold a task up, unless the function had already found the inbox empty.
    """

    def __init__(self, reader: Reader) -> None:
        self._reader = reader

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Message:
        while await background.run(self._reader.wait()):
            # Taken here and not on the other thread, so that a time-out cannot drop it on the way.
            with suppress(IndexError):
                message = self._reader.unread.popleft()
                self._reader.is_listening = False
                return message
        raise StopAsyncIteration

    async def pending(self) -> list[Message]:
        """Returns the messages that this call has not read, without waiting for more."""
        await background.run(self._reader.read_all())
        found = []
        with suppress(IndexError):
            while True:
                found.append(self._reader.unread.popleft())
        return found
