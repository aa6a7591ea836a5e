"""Passes SIGTERM and Ctrl-C to every worker of this process, and ends the process if it is stuck."""

import logging
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

from muster.client.connection import log
from muster.client.worker.worker_loop import WorkerLoop

_SIGNALS = (signal.SIGINT, signal.SIGTERM)
# Seconds.
_AFTER_SECOND_SIGNAL = 12  # Enough to stop the work, hand it back and sign off.
_AFTER_SHUTDOWN = 2  # For the program's own clean-up.
_FLUSH_TIMEOUT = 1


class _SignalHandler:
    """A signal has one handler, however many workers a process serves.

    This is no handler of the event loop's, which a function may be blocking.
    """

    def __init__(self) -> None:
        self.users = 0
        self.workers: set[WorkerLoop] = set()
        self._signals = 0
        self._has_abandoned_work = False
        self._deadline: threading.Timer | None = None
        self._previous = {number: signal.signal(number, self._handle) for number in _SIGNALS}

    def remove(self) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
        if self._deadline:
            self._deadline.cancel()

    def note_stopped(self, worker: WorkerLoop) -> None:
        self.workers.remove(worker)
        self._has_abandoned_work |= worker.has_abandoned_work
        if self._signals and self._has_abandoned_work and not self.workers:
            log.warning("Code of a run has not stopped, so this process ends in %d s.", _AFTER_SHUTDOWN)
            # No daemon: the interpreter would abort at its exit if that code held the lock of a stream.
            _exit_after(_AFTER_SHUTDOWN, status=0, daemon=False)

    def _handle(self, _number: int, _frame: object) -> None:
        if self._signals and not self._deadline:
            self._deadline = _exit_after(_AFTER_SECOND_SIGNAL, status=1, daemon=True)
        self._signals += 1
        for worker in self.workers.copy():
            worker.stop()


_handlers: list[_SignalHandler] = []
"""The one that is installed, if any."""


async def serve_until_signalled(worker: WorkerLoop) -> None:
    if threading.current_thread() is not threading.main_thread():  # Only that one hears signals.
        await worker.transport.run(_serve(worker, None))
        return
    with _handling_signals() as handler:
        handler.workers.add(worker)
        await worker.transport.run(_serve(worker, handler))


async def _serve(worker: WorkerLoop, handler: _SignalHandler | None) -> None:
    try:
        await worker.start()
        await worker.serve()
    finally:
        if handler:
            handler.note_stopped(worker)


@contextmanager
def _handling_signals() -> Iterator[_SignalHandler]:
    if not _handlers:
        _handlers.append(_SignalHandler())
    [handler] = _handlers
    handler.users += 1
    try:
        yield handler
    finally:
        handler.users -= 1
        if not handler.users:
            _handlers.pop().remove()


def _exit_after(seconds: float, *, status: int, daemon: bool) -> threading.Timer:
    timer = threading.Timer(seconds, _exit, [status])
    timer.daemon = daemon
    timer.start()
    return timer


def _exit(status: int) -> NoReturn:
    # On a thread of its own, since the code that is stuck may hold a lock of the logs.
    tidying = threading.Thread(target=_tidy_up, daemon=True)
    tidying.start()
    tidying.join(_FLUSH_TIMEOUT)
    os._exit(status)


def _tidy_up() -> None:
    if multiprocessing := sys.modules.get("multiprocessing"):
        for child in multiprocessing.active_children():
            child.kill()
    logging.shutdown()
    sys.stdout.flush()


# A forked child must not inherit the handler: `Pool.terminate` could not end it. Until it is rid of the
# handler, its signals are held back.

_masks: dict[int, Any] = {}


def _before_fork() -> None:
    if _handlers:
        _masks[threading.get_ident()] = signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)


def _after_fork() -> None:
    if (mask := _masks.pop(threading.get_ident(), None)) is not None:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _after_fork_in_child() -> None:
    if _handlers:
        _handlers.clear()
        signal.signal(signal.SIGINT, signal.default_int_handler)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.set_wakeup_fd(-1)
    _after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork_in_child)
