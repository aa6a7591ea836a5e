"""The answers of a gateway while it has no open database."""

import logging
from http import HTTPStatus

from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from muster.model.errors import FaultCode
from muster.store.migrations.migrate import Delay

log = logging.getLogger(__name__)

_NOT_RUNNING = (
    "Muster is not running, since its lifespan has not begun or is over. "
    "Where it is mounted, give the host `lifespan=muster.lifespan`."
)


async def refuse(message: str, scope: Scope, receive: Receive, send: Send) -> None:
    body = {"errors": [{"message": message, "extensions": {"code": FaultCode.UNAVAILABLE}}]}
    answer: ASGIApp = JSONResponse(body, HTTPStatus.SERVICE_UNAVAILABLE, {"Retry-After": "1"})
    # A closed handshake reads as 403, which a client may take as final. Not every server can send another.
    if scope["type"] == "websocket" and "websocket.http.response" not in scope.get("extensions", {}):
        answer = WebSocketClose()
    await answer(scope, receive, send)


async def not_running(scope: Scope, receive: Receive, send: Send) -> None:
    log.error(_NOT_RUNNING)
    await refuse(_NOT_RUNNING, scope, receive, send)


async def delayed(delay: Delay, path: str, scope: Scope, receive: Receive, send: Send) -> None:
    """Alive, so that nothing restarts the gateway, and not ready, so that traffic goes elsewhere."""
    probes = {
        "/healthz": JSONResponse({"status": "ok"}),
        "/readyz": JSONResponse({"status": delay}, HTTPStatus.SERVICE_UNAVAILABLE),
    }
    if scope["type"] == "http" and (probe := probes.get(path.removesuffix("/"))):
        await probe(scope, receive, send)
    else:
        await refuse(f"This gateway is {delay}. Ask again.", scope, receive, send)
