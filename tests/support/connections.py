"""An HTTP transport for tests that make many calls at once."""

import ssl

import httpx

# Gateways speak plain HTTP, and loading the system's certificates is slow.
_NO_AUTHORITIES = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
# Idle connections are dropped well before the server drops them, so the two never race.
_LIMITS = httpx.Limits(keepalive_expiry=2)


class Connections(httpx.AsyncBaseTransport):
    """Gives each call a pool of one connection. A shared pool searches all of its own on every call."""

    def __init__(self):
        self._all, self._idle = [], []

    async def handle_async_request(self, request):
        if self._idle:
            pool = self._idle.pop()
        else:
            self._all.append(pool := httpx.AsyncHTTPTransport(verify=_NO_AUTHORITIES, limits=_LIMITS))
        response = await pool.handle_async_request(request)
        response.stream = _Body(response.stream, lambda: self._idle.append(pool))
        return response

    async def aclose(self):
        for pool in self._all:
            await pool.aclose()


class _Body(httpx.AsyncByteStream):
    def __init__(self, stream, on_close):
        self._stream = stream
        self._on_close = on_close

    def __aiter__(self):
        return aiter(self._stream)

    async def aclose(self):
        await self._stream.aclose()
        self._on_close()
