"""Cuts off clients that have stopped reading."""

import asyncio
import socket
import sys
from collections.abc import Collection
from contextlib import suppress
from typing import NoReturn

from muster.gateway.server.uvicorn_guards import GuardedHttp
from muster.gateway.server.uvicorn_websocket import DirectSocket

_LOOKS = 4
_UNSENT_BYTES = 128 * 1024
# The kernels' own numbers. A Python built against old headers, as conda-forge's is, has no name for them.
_TCP_NOTSENT_LOWAT = {"linux": 25, "darwin": 0x201}


def expose_slow_reading(listener: socket.socket) -> None:
    """Otherwise the kernel takes megabytes at a time, and a slow reader looks like one that has stopped."""
    if option := _TCP_NOTSENT_LOWAT.get(sys.platform):
        with suppress(OSError):  # A sandbox's kernel may lack the option.
            listener.setsockopt(socket.IPPROTO_TCP, option, _UNSENT_BYTES)


async def keep_cutting_stalled(connections: Collection[object], seconds: float) -> NoReturn:
    """One sweep, not a timer for each, because a transport does not tell when its closing is stuck."""
    earlier: dict[asyncio.Transport, tuple[tuple[int, int], int]] = {}
    while True:
        await asyncio.sleep(seconds / _LOOKS)
        stalls = {}
        for transport, progress in _waiting_for_reader(connections):
            earlier_progress, looks = earlier.get(transport, (None, 0))
            looks = looks + 1 if progress == earlier_progress else 0
            stalls[transport] = (progress, looks)
            if looks == _LOOKS:
                transport.abort()
        earlier = stalls


def _waiting_for_reader(connections: Collection[object]) -> list[tuple[asyncio.Transport, tuple[int, int]]]:
    """Each comes with a value that changes when its client reads."""
    waiting = []
    for each in connections:
        if isinstance(each, GuardedHttp) and (each.flow.write_paused or each.transport.is_closing()):
            waiting.append((each.transport, (each.times_drained, each.transport.get_write_buffer_size())))
        elif isinstance(each, DirectSocket) and each.transport.is_closing():  # Until then, pings watch it.
            waiting.append((each.transport, (0, each.transport.get_write_buffer_size())))
    return waiting
