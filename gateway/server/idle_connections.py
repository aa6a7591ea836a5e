"""Bounds the connections that count toward no tenant: those with no request running, or no token yet."""

import asyncio
from collections import OrderedDict

from muster.gateway.fairness.admission import SOCKET_BYTES


class IdleConnections:
    """Past the limit, the longest idle is closed. Refusing the newest would shut everyone out."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._weights: OrderedDict[asyncio.Transport, int] = OrderedDict()
        self._total = 0

    def weigh(self, transport: asyncio.Transport, *, is_idle: bool, held_bytes: int = 0) -> None:
        """Sets what a connection counts for. `held_bytes` is the size of its requests not yet run."""
        weight = is_idle + held_bytes // SOCKET_BYTES
        if not weight:
            self._total -= self._weights.pop(transport, 0)
            return
        self._total += weight - self._weights.get(transport, 0)
        self._weights[transport] = weight
        while self._total > self._limit and len(self._weights) > 1:
            oldest, weight = self._weights.popitem(last=False)
            self._total -= weight
            oldest.close()
