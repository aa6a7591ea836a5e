"""Carries one run from its beginning to its settlement, whatever does the work."""

import asyncio
from collections.abc import Callable, Collection, Coroutine
from typing import Any

from muster.client.connection import log
from muster.client.errors import Outage, PayloadError, RequestError
from muster.client.working.runs import ABORTED, HANDED_BACK, HeldRun, Settlement
from muster.model.errors import ErrorCode, MusterError, SetupError

Performer = Callable[[HeldRun], Coroutine[Any, Any, Settlement | None]]
"""Does a run's work, and stops when it is cancelled. None means that there is nothing left to settle."""

# Codes compare as text, so these also match the `FaultCode`s of the same names.
_UNFIT_RESULT = (ErrorCode.LIMIT_EXCEEDED, ErrorCode.INVALID_INPUT)


async def perform(run: HeldRun, performer: Performer, giving_up: asyncio.Event) -> None:
    """Whatever goes wrong with one run is logged, not raised: the worker goes on."""
    log.info("%s of %s begun", run.id, run.task["id"] if run.task else run.delegation_id)
    renewing = asyncio.create_task(run.keep())
    working = asyncio.create_task(performer(run))
    tasks = [renewing, working, *(asyncio.create_task(e.wait()) for e in (giving_up, run.abort_requested))]
    try:
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        was_interrupted = working.cancel()
        await asyncio.wait([working])
        if renewing.done():
            log.warning("%s Its work has been stopped.", renewing.exception())
        # Even after a failed renewal: only the gateway knows whether the run is really over.
        if settlement := _settlement(run, working, was_interrupted):
            await settle(run, settlement)
    finally:
        await cancel_all(tasks)


async def cancel_all(tasks: Collection[asyncio.Task[Any]]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


def _settlement(
    run: HeldRun, working: asyncio.Task[Settlement | None], was_interrupted: bool
) -> Settlement | None:
    error = asyncio.CancelledError() if working.cancelled() else working.exception()
    if error is None:
        return working.result()
    if was_interrupted:
        return ABORTED if run.abort_requested.is_set() else HANDED_BACK
    log.error("%s raised an exception", run.id, exc_info=error)
    return Settlement.failure(f"{type(error).__name__}: {error}".removesuffix(": "))


async def settle(run: HeldRun, settlement: Settlement) -> None:
    try:
        try:
            await run.settle(settlement)
        except (PayloadError, RequestError, SetupError) as error:
            if not isinstance(error, SetupError) and error.code not in _UNFIT_RESULT:
                raise
            cause = f"The gateway cannot take this result. {error}"
            log.warning("%s: %s", run.id, cause)
            settlement = Settlement.failure(cause)
            await run.settle(settlement)
    except Outage as outage:
        log.warning("%s is left to expire. %s", run.id, outage)
    except MusterError as error:
        log.warning("%s: its settle was refused. %s", run.id, error)
    else:
        is_waiting = settlement.disposition == "WAITING"
        log.info(
            "%s %s",
            run.id,
            "requeued" if settlement.requeue else "WAITING" if is_waiting else settlement.outcome,
        )
