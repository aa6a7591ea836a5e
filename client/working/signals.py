"""Passes SIGTERM and Ctrl-C to every worker that this process serves."""

import asyncio
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from muster.client.working.worker_loop import WorkerLoop

_SIGNALS = (signal.SIGINT, signal.SIGTERM)
# A signal has one handler, however many workers a process serves.
_loops: set[WorkerLoop] = set()


def _stop_all() -> None:
    for worker in _loops:
        worker.stop()


@contextmanager
def stopped_by_signals(worker: WorkerLoop) -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():  # Only that one hears signals.
        yield
        return
    loop = asyncio.get_running_loop()
    for number in _SIGNALS:
        loop.add_signal_handler(number, _stop_all)
    _loops.add(worker)
    try:
        yield
    finally:
        _loops.remove(worker)
        if not _loops:
            for number in _SIGNALS:
                loop.remove_signal_handler(number)
