"""Carries one run from its beginning to its settlement, whatever does the work."""

import asyncio
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any

from muster.client.concurrency import cancel_all, first_of
from muster.client.connection import log
from muster.client.errors import PayloadError, RequestError
from muster.client.holds import is_internal_error
from muster.client.tracing import Span
from muster.client.worker.runs import HeldRun
from muster.client.worker.settlements import ABORTED, HANDED_BACK, Settlement, describe
from muster.model.errors import ErrorCode, MusterError, SetupError

# Codes compare as text, so these also match the `FaultCode`s of the same names.
_UNFIT_RESULT = (ErrorCode.LIMIT_EXCEEDED, ErrorCode.INVALID_INPUT)
_SETTLE_PAUSES = (0.5, 1, 2, 4, 8, 16)
# A signal for a whole service may reach a worker's child process just before it reaches the worker.
_SIGNAL_SPREAD_SECONDS = 1


class Stop:
    """The stages of a worker's shutdown."""

    def __init__(self) -> None:
        self.begun = asyncio.Event()
        """No more runs are taken."""
        self.drain_over = asyncio.Event()
        """The drain is over, and open runs are handed back."""
        self.forced = asyncio.Event()
        """A second signal has come, so not even a finished result is waited for."""

    def advance(self) -> None:
        if self.begun.is_set():
            self.drain_over.set()
            self.forced.set()
        self.begun.set()

    async def begins_soon(self) -> bool:
        with suppress(TimeoutError):
            await asyncio.wait_for(self.begun.wait(), _SIGNAL_SPREAD_SECONDS)
        return self.begun.is_set()


Handler = Callable[[HeldRun, Stop], Coroutine[Any, Any, Settlement | None]]
"""Does a run's work, and stops when it is cancelled. None means that there is nothing left to settle."""


async def execute_run(run: HeldRun, handler: Handler, stop: Stop) -> None:
    """Whatever goes wrong with one run is logged, not raised: the worker goes on."""
    log.info("%s of %s begun", run.id, run.task["id"] if run.task else run.delegation_id)
    run.start_span()
    settled = None
    renewing = asyncio.create_task(run.keep())
    working = asyncio.create_task(handler(run, stop))
    try:
        await asyncio.wait(
            list[asyncio.Future[Any]]((renewing, working, run.interruption)),
            return_when=asyncio.FIRST_COMPLETED,
        )
        run.is_interrupted = not working.done()
        if run.is_interrupted:
            if not run.is_finished:  # Otherwise all that is left is to keep its result.
                working.cancel()
            await asyncio.wait([working])
        if renewing.done():
            log.warning("%s Its work has been stopped.", renewing.exception())
        # Even after a failed renewal: only the gateway knows whether the run is really over.
        if settlement := _settlement(run, working):
            run.is_finished = settlement.outcome != "ABORTED"
            settled = await settle(run, settlement)
    finally:
        await cancel_all([renewing, working])
        await _end_span(run.span, settled)
    if run.busy and not stop.drain_over.is_set():
        log.warning("%s keeps its slot until the threads that it started have ended.", run.id)
        await first_of(run.busy.wait(), stop.drain_over.wait())


def _settlement(run: HeldRun, working: asyncio.Task[Settlement | None]) -> Settlement | None:
    error = asyncio.CancelledError() if working.cancelled() else working.exception()
    if error is None:
        return working.result()
    if run.is_interrupted:
        return ABORTED if run.is_abort_requested else HANDED_BACK
    log.error("%s raised an exception", run.id, exc_info=error)
    return Settlement.failure(describe(error))


async def _end_span(span: Span, settled: Settlement | None) -> None:
    outcome = settled.summary.upper() if settled else "LOST"
    span.set_attribute("muster.run.outcome", outcome)
    if outcome in ("FAILED", "ABORTED", "LOST"):
        span.fail(outcome)
    await span.end_in_thread()


async def settle(run: HeldRun, settlement: Settlement) -> Settlement | None:
    """Returns the settlement that the gateway took, if any."""
    try:
        try:
            await _settle_with_retries(run, settlement)
        except (PayloadError, RequestError, SetupError) as error:
            if not isinstance(error, SetupError) and error.code not in _UNFIT_RESULT:
                raise
            cause = f"The gateway cannot take this result. {error}"
            log.warning("%s: %s", run.id, cause)
            # Work that has succeeded would only give the same again.
            retryable = settlement.outcome == "FAILED" and settlement.retryable
            settlement = Settlement.failure(cause, retryable=retryable)
            await _settle_with_retries(run, settlement)
    except MusterError as error:
        log.warning("%s: its settle was refused. %s", run.id, error)
        return None
    log.info("%s %s", run.id, settlement.summary)
    return settlement


async def _settle_with_retries(run: HeldRun, settlement: Settlement) -> None:
    """Retries INTERNAL errors a few times only, since this very settlement may be their cause."""
    for pause in _SETTLE_PAUSES:
        try:
            return await run.settle(settlement)
        except MusterError as error:
            if not is_internal_error(error):
                raise
        await asyncio.sleep(pause)
    return await run.settle(settlement)
