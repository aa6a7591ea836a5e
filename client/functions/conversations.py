"""Calls a delegation's function for each INPUT, in order.

A run takes one INPUT at most, and most runs are one call. But a function that waits for children is woken by
their reports or by the next INPUT, and must first finish the one that it had. A bookmark says which.
"""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from muster.client.functions.calls import Call
from muster.client.functions.inbox import input_at, inputs_after
from muster.client.functions.steps import OWN_PREFIX, SavedSteps
from muster.client.worker.runs import HeldRun, Message
from muster.client.worker.settlements import Settlement

_PREFIX = f"{OWN_PREFIX}bookmark/"
_RUN_OF_MESSAGE = """query ($id: ID!, $after: Int!) {
    delegation(id: $id) { messages(afterSequence: $after, first: 1) { run { outcome disposition result } } }
}"""


@dataclass(frozen=True)
class _Bookmark:
    """Where a run left off. It is stored in a step, so its fields keep their names."""

    taken_to: int = 0
    resume: int | None = None
    """The INPUT whose call is unfinished, as when it waits for children."""
    ignores_reports: bool = False
    """Whether the last call was finished, so that its children's reports are no reason for another."""


class Conversation:
    def __init__(self, held: HeldRun, call_function: Callable[[Call], Awaitable[Settlement]]) -> None:
        self._held = held
        self._call_function = call_function

    async def handle(self) -> Settlement:
        held, page = self._held, [Message.decode(each) for each in self._held.messages]
        # As a rule the last run left off just before this one, and the other bookmarks need not be read.
        marks = await self._bookmarks(f"{page[0].sequence - 1}/") or await self._bookmarks("")
        # A run whose messages have come again was never settled, so its bookmark does not count.
        start = next((each for each in reversed(marks) if each.taken_to < page[0].sequence), _Bookmark())
        message = next((each for each in page if each.kind == "INPUT"), None)
        if start.resume:
            message = await input_at(held, start.resume)
        elif not message and start.ignores_reports:
            await self._save_bookmark(_Bookmark(held.taken_to, ignores_reports=True))
            return await self._repeat_answer(start.taken_to)
        message = message or await self._newest_input()
        call, settlement = await self._call_for_each(message)
        # Until there is a child there is no report, and nothing to wait for.
        needs_bookmark = call.children.has_any or settlement.wait_for or marks or call.message is not message
        if settlement.outcome != "ABORTED" and needs_bookmark:
            resume = call.message.sequence if settlement.wait_for else None
            is_finished = not (settlement.is_waiting or call.has_read_messages)
            await self._save_bookmark(_Bookmark(held.taken_to, resume, is_finished))
        return settlement

    async def _bookmarks(self, prefix: str) -> list[_Bookmark]:
        saved = await SavedSteps(self._held, _PREFIX + prefix).read()
        return [_Bookmark(**each) for each in saved.values()]

    async def _save_bookmark(self, mark: _Bookmark) -> None:
        name = f"{mark.taken_to}/{self._held.id}/{mark.resume}"
        await SavedSteps(self._held, _PREFIX).save(name, vars(mark))

    async def _call_for_each(self, message: Message) -> tuple[Call, Settlement]:
        """Goes on through the INPUTs that were taken while this one was unfinished."""
        while True:
            settlement = await self._call_function(call := Call(self._held, message))
            is_fatal = settlement.outcome == "FAILED" and not self._held.is_reusable
            if settlement.wait_for or settlement.outcome == "ABORTED" or is_fatal:
                return call, settlement
            if not (following := await call.reader.first_unread()):
                return call, settlement
            await self._held.continue_run(settlement.result)  # A run has room for one result.
            # This bookmark counts even if the run is never settled.
            await self._save_bookmark(_Bookmark(self._held.messages[0]["sequence"] - 1, following.sequence))
            self._held.is_finished = False
            if self._held.is_interrupted:
                raise asyncio.CancelledError
            message = following

    async def _newest_input(self) -> Message:
        held, after, newest = self._held, 0, None
        while page := [each for each in await inputs_after(held, after) if each["sequence"] <= held.taken_to]:
            newest = next((each for each in reversed(page) if each["state"] != "CANCELLED"), newest)
            after = page[-1]["sequence"]
        return Message.decode(newest) if newest else await input_at(held, 1)

    async def _repeat_answer(self, sequence: int) -> Settlement:
        """A delegation's result is that of its last run."""
        variables = {"id": self._held.delegation_id, "after": sequence - 1}
        [message] = (await self._held.connection.read(_RUN_OF_MESSAGE, variables))["messages"]
        return Settlement(**message["run"])
