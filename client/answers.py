"""Tells the gateway's answers from those of whatever stands before it."""

import math
from http import HTTPStatus

import httpx
import orjson

from muster.client.errors import Outage, RequestError
from muster.client.inputs import Json
from muster.client.retrying import retry_after
from muster.model.errors import TRANSIENT, FaultCode, MusterError

TOKEN_REMEDY = "Set MUSTER_TOKEN to a token from `muster token create`."  # noqa: S105
_REMEDIES: dict[str, str] = {
    FaultCode.UNAUTHENTICATED: TOKEN_REMEDY,
    FaultCode.FORBIDDEN: "Set MUSTER_TOKEN to a token from `muster token create --scope SCOPE`.",
}


class ForeignAnswer(MusterError):
    """Something other than a gateway answered: a proxy in trouble, or a server at a wrong address."""


def data_of(response: httpx.Response) -> Json:
    try:
        answer = orjson.loads(response.content)
    except orjson.JSONDecodeError:
        answer = None
    status = response.status_code
    is_passing = status >= HTTPStatus.INTERNAL_SERVER_ERROR or status == HTTPStatus.TOO_MANY_REQUESTS
    match answer:
        case {"errors": [{"message": str(message), "extensions": {"code": str(code)}}, *_]}:
            if code in TRANSIENT or (is_passing and code != FaultCode.INTERNAL):
                raise Outage(message, retry_after(response.headers))
            if remedy := _REMEDIES.get(code):
                message = f"{message} {remedy}"
            raise RequestError(code, message)
        case {"data": dict(data)} if "errors" not in answer:
            return data
    what_came = f"{response.url} answered HTTP {status}"
    if status == HTTPStatus.REQUEST_ENTITY_TOO_LARGE:  # No repeat would fare better.
        raise RequestError(FaultCode.LIMIT_EXCEEDED, f"{what_came}: the request is too large for a proxy.")
    if is_passing:
        if seconds := retry_after(response.headers):
            raise Outage(f"{what_came}, and asks for a wait of {math.ceil(seconds)} s.", seconds)
        if status == HTTPStatus.TOO_MANY_REQUESTS:
            raise Outage(f"{what_came}. A proxy is limiting the rate of requests.")
        raise Outage(f"{what_came}. Check that the gateway behind it is running.")
    raise ForeignAnswer(f"{what_came}, but not as Muster does.")
