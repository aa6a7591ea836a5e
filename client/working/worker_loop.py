"""One process's time as a worker: it stays ready, takes runs while it has room, and leaves in good order."""

import asyncio
import math
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import NoReturn

from muster.client import inputs
from muster.client.connection import TIMEOUT, Connection, log
from muster.client.errors import Outage, PayloadError
from muster.client.holding import is_a_slip
from muster.client.inputs import Json
from muster.client.retrying import pause_after
from muster.client.working import runs
from muster.client.working.performing import Performer, cancel_all, perform, settle
from muster.client.working.readiness import Reporter
from muster.model.errors import ErrorCode, MusterError, SetupError

# Seconds.
_POLL = 15.0
_CEILING_INTERVAL = 5.0
_REFUSAL_PAUSE = 0.5
_PARTING_PATIENCE = 3.0
_PARTING_TIMEOUT = 20.0

_MOST_POLLS = 16

_WORKER = """query ($id: ID!) {
    worker(id: $id) {
        status archivedAt subject { kind } concurrency { maxConcurrent } readiness { ready fence }
    }
}"""


@dataclass(frozen=True)
class WorkerOptions:
    worker_id: str
    concurrency: int | None
    ttl_seconds: int
    drain_seconds: float

    def __post_init__(self) -> None:
        if self.concurrency is not None and self.concurrency < 1:
            raise SetupError("`concurrency` must be 1 or more.")

    def room(self, ceiling: int | None) -> int:
        return min((limit for limit in (ceiling, self.concurrency) if limit is not None), default=1)


class WorkerLoop:
    def __init__(
        self,
        connection: Connection,
        options: WorkerOptions,
        performer: Performer,
        stopping: asyncio.Event | None = None,
    ) -> None:
        self._connection = connection
        self._options = options
        self._performer = performer
        self._reporter: Reporter | None = None
        self._stopping = stopping or asyncio.Event()
        self._giving_up = asyncio.Event()
        self._performing: set[asyncio.Task[None]] = set()
        self._unanswered: set[str] = set()
        """The keys of polls that may have taken a run. Each is repeated until the gateway answers."""
        self._polls_at_once = 1
        self._obstacle: str | None = None
        self._status = "ACTIVE"
        self._room = 1
        self._looked_at = -math.inf

    async def start(self) -> None:
        """Reports ready. Raises if the gateway is away, or turns the caller away."""
        await self._connection.check_address()
        worker = await self._read_worker()
        if worker["subject"]["kind"] != "RECIPIENT":
            self._reporter = Reporter(self._connection, self._options.worker_id)
            await self._reporter.sign_on(worker["readiness"])
        log.info("Working as %s", self._options.worker_id)

    async def serve(self) -> None:
        """Until it is stopped or cancelled, or the gateway turns the caller away."""
        tasks = [asyncio.create_task(self._stopping.wait()), asyncio.create_task(self._take_runs())]
        if self._reporter:
            tasks.append(asyncio.create_task(self._reporter.heartbeat()))
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            await asyncio.gather(*done)
        finally:
            await cancel_all(tasks)
            await self._leave()

    def stop(self) -> None:
        """Takes no more runs. A second call also ends the drain."""
        (self._giving_up if self._stopping.is_set() else self._stopping).set()

    async def _take_runs(self) -> NoReturn:
        while True:
            try:
                await self._poll_for_room()
                self._obstacle = None
            except PayloadError as error:
                if error.code not in (ErrorCode.REFUSED, ErrorCode.ENDED, ErrorCode.UNAVAILABLE):
                    raise
                self._note_obstacle(f"Waiting. {error}")
                await asyncio.sleep(_REFUSAL_PAUSE)
            except MusterError as error:
                if not isinstance(error, Outage) and not is_a_slip(error):
                    raise
                self._note_obstacle(f"Still trying. {error}")
                await pause_after(error, _REFUSAL_PAUSE)

    async def _poll_for_room(self) -> None:
        if not self._unanswered:
            if time.monotonic() - self._looked_at >= _CEILING_INTERVAL:
                await self._look_at_worker()
            room = self._room - len(self._performing)
            # Under a ceiling of 0 it polls all the same, and so hears why it gets nothing.
            if self._performing and room <= 0:
                await asyncio.wait(
                    self._performing, timeout=_CEILING_INTERVAL, return_when=asyncio.FIRST_COMPLETED
                )
                return
            self._unanswered = {inputs.new_key() for _ in range(max(1, min(room, self._polls_at_once)))}
        # One poll waits. While polls find work, ever more go together, and those do not wait.
        wait = _POLL if len(self._unanswered) == 1 else 0
        polls = [self._poll(key, wait) for key in self._unanswered]
        outcomes = await asyncio.gather(*polls, return_exceptions=True)
        has_more = all(outcome is True for outcome in outcomes)
        self._polls_at_once = min(2 * len(polls), _MOST_POLLS) if has_more else 1
        for outcome in outcomes:
            if isinstance(outcome, BaseException):
                raise outcome

    async def _poll(self, key: str, wait: float) -> bool:
        """Whether it took a run."""
        try:
            run = await self._begin(key, wait, self._connection.link.patience)
        except PayloadError as error:
            if error.code != ErrorCode.UNAVAILABLE:
                self._unanswered.remove(key)
            raise
        self._unanswered.remove(key)
        if run:
            task = asyncio.create_task(perform(run, self._performer, self._giving_up))
            self._performing.add(task)
            task.add_done_callback(self._performing.discard)
        return run is not None

    async def _begin(self, key: str, wait: float, patience: float) -> runs.HeldRun | None:
        request = {"key": key, "workerId": self._options.worker_id, "ttlSeconds": self._options.ttl_seconds}
        return await runs.begin(self._connection, request, wait=wait, patience=patience)

    async def _read_worker(self) -> Json:
        variables, patience = {"id": self._options.worker_id}, self._connection.link.patience
        data = await self._connection.execute(_WORKER, variables, patience=patience, timeout=TIMEOUT)
        worker: Json | None = data["worker"]
        if worker is None:
            raise SetupError(
                f"There is no worker `{self._options.worker_id}` in this token's tenant. "
                "Check the id, or register the worker first."
            )
        return worker

    async def _look_at_worker(self) -> None:
        worker = await self._read_worker()
        # A poll is refused only when its wait is over, and until then all would seem well.
        if worker["status"] not in (self._status, "ACTIVE"):
            state = "archived" if worker["archivedAt"] else worker["status"].lower()
            log.warning(
                "%s is %s, and gets no work until `muster workers resume`.", self._options.worker_id, state
            )
        self._status = worker["status"]
        self._room = self._options.room(worker["concurrency"]["maxConcurrent"])
        self._looked_at = time.monotonic()

    def _note_obstacle(self, obstacle: str) -> None:
        if obstacle != self._obstacle:
            self._obstacle = obstacle
            log.warning("%s", obstacle)

    async def _leave(self) -> None:
        self._stopping.set()
        parting = [asyncio.create_task(self._sign_off()), *self._performing]
        try:
            await self._drain()
            self._giving_up.set()
            _, late = await asyncio.wait(parting, timeout=_PARTING_TIMEOUT)
            if late:
                log.warning("Gave up waiting for the gateway or the work. Open runs are left to expire.")
        finally:
            await cancel_all(parting)

    async def _drain(self) -> None:
        if not self._performing or self._options.drain_seconds <= 0:
            return
        log.info(
            "Draining for up to %g s. Open runs: %d.", self._options.drain_seconds, len(self._performing)
        )
        ends = [
            asyncio.create_task(asyncio.wait(self._performing)),
            asyncio.create_task(self._giving_up.wait()),
        ]
        try:
            await asyncio.wait(ends, timeout=self._options.drain_seconds, return_when=asyncio.FIRST_COMPLETED)
        finally:
            await cancel_all(ends)

    async def _sign_off(self) -> None:
        try:
            if self._reporter:
                await self._reporter.sign_off(_PARTING_PATIENCE)
            for key in self._unanswered:
                # Only a replay can tell whether the abandoned poll took a run. A refusal means it did not.
                with suppress(PayloadError):
                    if run := await self._begin(key, 0, _PARTING_PATIENCE):
                        await settle(run, runs.HANDED_BACK)
        except MusterError as error:
            log.warning("Could not tell the gateway of the stop. %s", error)
