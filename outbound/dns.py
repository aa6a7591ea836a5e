"""Looks up host names that callers chose.

The event loop's own lookups share a few threads, which names that never resolve would keep from the database.
"""

import asyncio
import socket
import threading
from collections import Counter
from contextlib import suppress
from ipaddress import ip_address

_KEPT_SECONDS = 5
_THREADS_PER_OWNER = 32
_POLL_SECONDS = 0.05


class DnsCache:
    """A name has one thread at a time, however many wait for it."""

    def __init__(self) -> None:
        self._answers: dict[str, asyncio.Future[list[str]]] = {}
        self._threads: Counter[object] = Counter()

    async def addresses(self, host: str, owner: object) -> list[str]:
        """Empty if the name does not resolve. An owner with many lookups under way waits for one to end."""
        with suppress(ValueError):
            return [str(ip_address(host))]
        while host not in self._answers and self._threads[owner] >= _THREADS_PER_OWNER:  # noqa: ASYNC110
            await asyncio.sleep(_POLL_SECONDS)
        return await asyncio.shield(self._answers.get(host) or self._start(host, owner))

    def _start(self, host: str, owner: object) -> asyncio.Future[list[str]]:
        loop = asyncio.get_running_loop()
        answer: asyncio.Future[list[str]] = loop.create_future()

        def finish(addresses: list[str]) -> None:
            answer.set_result(addresses)
            self._threads -= Counter([owner])
            loop.call_later(_KEPT_SECONDS, self._answers.pop, host)

        def look_up() -> None:
            addresses = _resolve(host)
            with suppress(RuntimeError):  # The loop has closed.
                loop.call_soon_threadsafe(finish, addresses)

        # A daemon, since a lookup cannot be cancelled and must not hold up the process's exit.
        threading.Thread(target=look_up, name="muster-lookup", daemon=True).start()
        self._answers[host] = answer
        self._threads[owner] += 1
        return answer


def _resolve(host: str) -> list[str]:
    try:
        found = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        return []
    return list(dict.fromkeys(str(address[0]) for *_, address in found))
