"""A function as a worker: calls it for a run, and says how that run is settled."""

import asyncio
import signal
import subprocess
from concurrent.futures import BrokenExecutor
from dataclasses import replace
from functools import partial
from typing import Any

from muster.client.concurrency import cancel_all, first_of
from muster.client.connection import log, refuses_token
from muster.client.errors import Failure, NotCompleted, RequestError, UnfitValue
from muster.client.functions.calls import Call
from muster.client.functions.conversations import Conversation
from muster.client.functions.inbox import input_at
from muster.client.functions.invoker import CallResult, Function, Invoker
from muster.client.functions.maps import CONCURRENCY
from muster.client.worker.execution import Stop
from muster.client.worker.runs import HeldRun, Message
from muster.client.worker.settlements import HANDED_BACK, Settlement, describe

_GRACE_SECONDS = 5  # As long as a command has between SIGTERM and SIGKILL.
_STOPPED_STATUSES = {status for each in (signal.SIGINT, signal.SIGTERM) for status in (-each, 128 + each)}


class FunctionHandler:
    def __init__(self, function: Function) -> None:
        self._invoker = Invoker(function)

    async def handle(self, held: HeldRun, stop: Stop) -> Settlement:
        if held.task is None:
            return await Conversation(held, partial(self._call, stop)).handle()
        first = Message.decode(held.messages[0])
        call = Call(held, first if first.sequence == 1 else await input_at(held, 1))
        settlement = await self._call(stop, call)
        if settlement.outcome != "COMPLETED":
            return settlement
        if call.reader.is_listening and await call.reader.first_unread():
            return HANDED_BACK  # A message came as the function ended, so call it again.
        # A function that does not look for messages would gain nothing from being called again for one.
        wants_more = call.reader.is_listening or call.has_read_messages
        return settlement if wants_more else replace(settlement, finish="ALWAYS")

    async def _call(self, stop: Stop, call: Call) -> Settlement:
        invocation = self._invoker.start(call)
        ended = asyncio.wrap_future(invocation.outcome)
        suspending = asyncio.create_task(call.suspension.due(self._invoker.let_tasks_run))
        try:
            await asyncio.wait(
                list[asyncio.Future[Any]]((ended, suspending)), return_when=asyncio.FIRST_COMPLETED
            )
            if is_suspended := not ended.done():
                invocation.cancel()
                await asyncio.wait([ended])
        except asyncio.CancelledError:
            invocation.cancel()
            await first_of(_call_and_threads(ended, call.held), _grace(stop))
            # If the function finished despite the cancellation, keep its result.
            if suspending.done() or not invocation.has_result:
                raise
            is_suspended = False
        finally:
            call.held.is_finished = invocation.has_result
            call.suspension.close()
            call.blocker.cancel()
            await cancel_all([suspending])
        await call.reader.close()
        if not is_suspended:
            outcome = invocation.outcome.result()
            settlement = await _settlement(call.held, outcome, stop)
            if settlement.outcome != "FAILED":
                return settlement
            return replace(settlement, caused_by=_blamed_children(outcome.error, call.held.delegation_id))
        settlement = suspending.result()
        return HANDED_BACK if call.reader.took_a_report and not settlement.wait_for else settlement


async def _call_and_threads(ended: asyncio.Future[CallResult], held: HeldRun) -> None:
    """A thread leaves `held.busy` just before its outcome is set, so both are waited for."""
    await asyncio.wait([ended])
    await held.busy.wait()


async def _grace(stop: Stop) -> None:
    await stop.drain_over.wait()
    await asyncio.sleep(_GRACE_SECONDS)


async def _settlement(held: HeldRun, outcome: CallResult, stop: Stop) -> Settlement:
    match error := outcome.error:
        case None:
            return Settlement.completion(outcome.result)
        case Failure(retryable=retryable, retry_after=retry_after):
            return Settlement("FAILED", outcome.result, retryable=retryable, retry_after=retry_after)
        case UnfitValue():
            log.error("%s failed. %s", held.id, error)
            return Settlement.failure(str(error), retryable=False)
    # The signal that stops this process may be what ended the function, which is no fault of the work.
    is_blameless = stop.begun.is_set() or (_may_come_of_a_signal(error) and await stop.begins_soon())
    if is_blameless or (isinstance(error, RequestError) and refuses_token(error) and held.has_lost_its_token):
        log.warning("%s is handed back, after %s", held.id, describe(error))
        return HANDED_BACK
    log.error("%s raised an exception", held.id, exc_info=error)
    held.span.fail(error)
    return Settlement.failure(describe(error))


def _blamed_children(raised: BaseException | None, parent_id: str) -> tuple[str, ...]:
    """Follows causes and groups, but not `__context__`, which is an error that the function caught."""
    errors, seen, children = [raised], set[int](), dict[str, None]()
    while errors:
        if (error := errors.pop()) is None or id(error) in seen:
            continue
        seen.add(id(error))
        errors.append(error.__cause__)
        if isinstance(error, BaseExceptionGroup):
            errors += error.exceptions
        elif isinstance(error, NotCompleted):
            children |= dict.fromkeys(error.blames.get(parent_id, ()))
    return tuple(children)[:CONCURRENCY]


def _may_come_of_a_signal(error: BaseException) -> bool:
    if isinstance(error, subprocess.CalledProcessError):
        return error.returncode in _STOPPED_STATUSES
    return isinstance(error, asyncio.CancelledError | KeyboardInterrupt | BrokenExecutor)
