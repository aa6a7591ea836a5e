"""Serves one worker: reports it ready, polls while it has free slots, and drains when it is stopped."""

import asyncio
import math
import time
from contextlib import suppress
from dataclasses import dataclass

from muster.client.backoff import pause_after
from muster.client.concurrency import cancel_all, first_of
from muster.client.connection import TIMEOUT, Connection, log
from muster.client.errors import Outage, PayloadError, RequestError
from muster.client.holds import is_internal_error
from muster.client.inputs import Json
from muster.client.worker.execution import Handler, Stop, execute_run, settle
from muster.client.worker.polls import MOST_RUNS, Poll
from muster.client.worker.readiness import Reporter
from muster.client.worker.runs import HeldRun, WorkerConnections
from muster.client.worker.settlements import HANDED_BACK
from muster.model.errors import ErrorCode, FaultCode, MusterError, SetupError

# Seconds.
_REFRESH_INTERVAL = 5.0
_REFUSAL_PAUSE = 0.5
_SIGN_OFF_PATIENCE = 3.0
_READINESS_TTL = 45

_WORKER = """query ($id: ID!) {
    worker(id: $id) {
        status archivedAt subject { kind } concurrency { maxConcurrent } readiness { ready fence }
        definition { definitionId version hash }
    }
}"""


@dataclass(frozen=True)
class WorkerOptions:
    worker_id: str
    concurrency: int | None
    ttl_seconds: int
    drain_seconds: float
    pin: Json | None = None
    """The definition that this process runs. By default, the worker's pin at the start."""
    one_input: bool = False

    def __post_init__(self) -> None:
        if self.concurrency is not None and self.concurrency < 1:
            raise SetupError("`concurrency` must be 1 or more.")

    def slots(self, max_concurrent: int | None) -> int:
        return min((limit for limit in (max_concurrent, self.concurrency) if limit is not None), default=1)


class WorkerLoop:
    """Every method but `stop` must be called on the transport's loop."""

    def __init__(self, connection: Connection, options: WorkerOptions, handler: Handler) -> None:
        self.transport = transport = connection.transport
        # A rotation may revoke the old token a little before the new one is in place.
        self._connection = Connection(
            transport, connection.credentials, transport.patience, token_patience=transport.patience
        )
        self._options = options
        self._handler = handler
        self._pin = options.pin
        self._reporter: Reporter | None = None
        self._stop = Stop()
        self._open_runs: dict[asyncio.Task[None], HeldRun] = {}
        self.has_abandoned_work = False
        """Whether the loop has ended while a run's code was still going."""
        self._connections = WorkerConnections(self._connection, options.ttl_seconds)
        self._unanswered: Poll | None = None
        """A poll that may have taken runs. It is repeated until the gateway answers."""
        self._last_warning: str | None = None
        self._status = "ACTIVE"
        self._slots = 1
        self._refreshed_at = -math.inf

    async def start(self) -> None:
        """Reports ready. Raises if the gateway is away, or turns the caller away."""
        await self._connection.check_address()
        worker = await self._read_worker()
        self._pin = self._pin or worker["definition"]
        if self._pin != worker["definition"]:
            # A report from this process would make the other version seem alive.
            log.warning("Stopping, since %s is pinned to another version.", self._options.worker_id)
            self._stop.begun.set()
            return
        if worker["subject"]["kind"] != "RECIPIENT":
            self._reporter = Reporter(self._connection, self._options.worker_id, _READINESS_TTL)
            await self._reporter.sign_on(worker["readiness"])
        log.info("Working as %s", self._options.worker_id)

    async def serve(self) -> None:
        """Until it is stopped or cancelled, its pin is stale, or the gateway turns the caller away."""
        jobs = [self._stop.begun.wait(), self._take_runs()]
        try:
            await first_of(*jobs, *([self._reporter.heartbeat()] if self._reporter else []))
        except asyncio.CancelledError:
            self._stop.begun.set()
            raise
        finally:
            await self._shut_down()

    def stop(self) -> None:
        """Takes no more runs. A second call also ends the drain. Any thread or signal handler may call it."""
        self.transport.loop.call_soon_threadsafe(self._stop.advance)

    async def _take_runs(self) -> None:
        while True:
            try:
                await self._fill_slots()
                self._last_warning = None
            except PayloadError as error:
                if error.code == ErrorCode.DEFINITION_MISMATCH:
                    log.warning("Stopping once the open runs have finished. %s", error)
                    return
                if error.code not in (ErrorCode.REFUSED, ErrorCode.ENDED, ErrorCode.UNAVAILABLE):
                    raise
                self._warn_once(f"Waiting. {error}")
                await asyncio.sleep(_REFUSAL_PAUSE)
            except MusterError as error:
                if not (isinstance(error, Outage) or is_internal_error(error) or _is_too_large(error)):
                    raise
                self._warn_once(f"Still trying. {error}")
                await pause_after(error, _REFUSAL_PAUSE)

    async def _fill_slots(self) -> None:
        if not self._unanswered:
            if time.monotonic() - self._refreshed_at >= _REFRESH_INTERVAL:
                await self._refresh_worker()
            free = self._slots - len(self._open_runs)
            # With a `maxConcurrent` of 0 it polls all the same, and so hears why it gets nothing.
            if self._open_runs and free <= 0:
                await asyncio.wait(
                    self._open_runs, timeout=_REFRESH_INTERVAL, return_when=asyncio.FIRST_COMPLETED
                )
                return
            self._unanswered = self._new_poll(max(1, min(free, MOST_RUNS)))
        for run in await self._answer_to(self._unanswered):
            task = asyncio.create_task(execute_run(run, self._handler, self._stop))
            self._open_runs[task] = run
            task.add_done_callback(self._forget)

    def _new_poll(self, count: int) -> Poll:
        fields = {
            "workerId": self._options.worker_id,
            "ttlSeconds": self._options.ttl_seconds,
            "definition": self._pin,
            "oneInput": self._options.one_input,
        }
        return Poll(self._connections, fields, count)

    async def _answer_to(self, poll: Poll) -> list[HeldRun]:
        try:
            runs = await poll.take(wait=self.transport.timeouts.poll_wait, patience=self.transport.patience)
        except MusterError as error:
            is_refused = isinstance(error, PayloadError) and error.code != ErrorCode.UNAVAILABLE
            if is_refused or _is_too_large(error):
                self._unanswered = None
            raise
        self._unanswered = None
        return runs

    def _forget(self, task: asyncio.Task[None]) -> None:
        if self._open_runs.pop(task).busy:
            self.has_abandoned_work = True

    async def _read_worker(self) -> Json:
        variables, patience = {"id": self._options.worker_id}, self._connection.transport.patience
        data = await self._connection.execute(_WORKER, variables, patience=patience, timeout=TIMEOUT)
        worker: Json | None = data["worker"]
        if worker is None:
            raise SetupError(
                f"There is no worker `{self._options.worker_id}` in this token's tenant. "
                "Check the id, or register the worker first."
            )
        return worker

    async def _refresh_worker(self) -> None:
        # Switch early: a run's token ends with the worker's token, and a command cannot be given another.
        await self._connection.adopt_new_token()
        worker = await self._read_worker()
        # A poll is refused only when its wait is over, and until then all would seem well.
        if worker["status"] not in (self._status, "ACTIVE"):
            state = "archived" if worker["archivedAt"] else worker["status"].lower()
            log.warning(
                "%s is %s, and gets no work until `muster workers resume`.", self._options.worker_id, state
            )
        self._status = worker["status"]
        self._slots = self._options.slots(worker["concurrency"]["maxConcurrent"])
        self._refreshed_at = time.monotonic()

    def _warn_once(self, warning: str) -> None:
        if warning != self._last_warning:
            self._last_warning = warning
            log.warning("%s", warning)

    async def _shut_down(self) -> None:
        stop, remaining = self._stop, [asyncio.create_task(self._sign_off()), *self._open_runs]
        try:
            if not stop.begun.is_set():  # Nobody has asked for a stop, so the runs take their time.
                with suppress(asyncio.CancelledError):
                    await self._wait_for_runs(stop.begun)
                stop.begun.set()
            if self._open_runs and (seconds := self._options.drain_seconds) > 0:
                log.info("Draining for up to %g s. Open runs: %d.", seconds, len(self._open_runs))
                await self._wait_for_runs(stop.drain_over, seconds)
            stop.drain_over.set()
            for run in self._open_runs.values():
                run.interrupt()
            await asyncio.wait(remaining, timeout=self.transport.timeouts.shutdown)
            if finished := [task for task, run in self._open_runs.items() if run.is_finished]:
                log.warning("Waiting for the gateway to take %d results. A signal gives up.", len(finished))
                await first_of(asyncio.wait(finished), stop.forced.wait())
            if not all(task.done() for task in remaining):
                log.warning("Gave up waiting for the gateway or the work. Open runs are left to expire.")
        finally:
            await cancel_all(remaining)

    async def _wait_for_runs(self, until: asyncio.Event, timeout: float | None = None) -> None:
        if self._open_runs:
            await first_of(asyncio.wait(list(self._open_runs), timeout=timeout), until.wait())

    async def _sign_off(self) -> None:
        try:
            if self._reporter:
                await self._reporter.sign_off(_SIGN_OFF_PATIENCE)
            if self._unanswered:
                # Only a replay can tell whether the abandoned poll took runs. A refusal means it did not.
                with suppress(PayloadError):
                    runs = await self._unanswered.send(wait=0, patience=_SIGN_OFF_PATIENCE)
                    await asyncio.gather(*(settle(run, HANDED_BACK) for run in runs))
        except MusterError as error:
            log.warning("Could not tell the gateway of the stop. %s", error)


def _is_too_large(error: MusterError) -> bool:
    """A run that no answer can hold is left to be lost, and the worker goes on."""
    return isinstance(error, RequestError) and error.code == FaultCode.LIMIT_EXCEEDED
