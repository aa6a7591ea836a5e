"""What a worker's function takes."""

import inspect
from collections.abc import Awaitable, Callable
from functools import partial
from types import SimpleNamespace
from typing import Any, get_type_hints

from muster.client import values
from muster.client.blocking.runs import SyncRun
from muster.client.functions.runs import Run

Function = (
    Callable[[Run], Awaitable[Any]]
    | Callable[[Run, Any], Awaitable[Any]]
    | Callable[[SyncRun], Any]
    | Callable[[SyncRun, Any], Any]
)

_POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)


class Signature:
    """Raises `TypeError` for a function that no run could call."""

    def __init__(self, function: Callable[..., Any]) -> None:
        signature, code = inspect.signature(function), _underlying(function)
        if inspect.isgeneratorfunction(code) or inspect.isasyncgenfunction(code):
            raise TypeError("A worker's function returns its result. For what it yields, use `run.report`.")
        self.is_async = inspect.iscoroutinefunction(code)
        positional = [each for each in signature.parameters.values() if each.kind in _POSITIONAL]
        body = next((each for each in positional[1:2] if each.default is each.empty), None)
        self._takes_body = body is not None
        self._body_type = body and _type_of(body, code)
        try:
            signature.bind(*[None] * (1 + self._takes_body))
        except TypeError as error:
            raise TypeError(f"A worker's function takes a run, and may take the body: {error}.") from None

    def body_arguments(self, body: Any) -> list[Any]:
        """Raises `UnfitValue`."""
        return [values.decode(body, self._body_type, "body")] if self._takes_body else []


def _underlying(function: Callable[..., Any]) -> Callable[..., Any]:
    while isinstance(function, partial):
        function = function.func
    if inspect.isroutine(function) or inspect.iscoroutinefunction(function):
        return function
    return type(function).__call__


def _type_of(body: inspect.Parameter, function: Callable[..., Any]) -> Any:
    if body.annotation is body.empty:
        return None
    # Only this annotation is resolved: the others may name what is imported for type checkers alone.
    holder, names = SimpleNamespace(__annotations__={"body": body.annotation}), inspect.unwrap(function)
    try:
        kind = get_type_hints(holder, getattr(names, "__globals__", {}), include_extras=True)["body"]
    except NameError as error:
        raise TypeError(
            f"The type of `{body.name}` must be known to its module at run time: {error}."
        ) from None
    values.adapter(kind)  # A type that cannot be validated fails here, and not in each run.
    return kind
