"""OpenTelemetry spans for submissions, runs and steps, and the `traceparent` that joins them.

Only a program that has imported OpenTelemetry can have a span or an exporter, so no other loads it or pays
for it. Without it a `Span` only hands its parent's `traceparent` on.

A step or a child that a later run finds again makes no second span, and polls and renewals make none. A
command's TRACEPARENT is its run's span if the worker has an SDK, as under `opentelemetry-instrument muster
work`, and otherwise its task's own context.
"""

import asyncio
import os
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING, Any

from muster.client.errors import PayloadError, RequestError
from muster.client.inputs import Json, without_none
from muster.model.trace_context import is_trace_context

if TYPE_CHECKING:
    from opentelemetry import trace
    from opentelemetry.context import Context


class Span:
    """Never holds a body, a result or an error's message, which may quote either."""

    def __init__(self, traceparent: str | None) -> None:
        self.traceparent = traceparent
        """The parent of any work that is begun within this span."""
        self._span: trace.Span | None = None
        self._context: Context | None = None
        self._has_failed = False

    def start(self, name: str, kind: str, attributes: Mapping[str, Any], *, nests: bool = True) -> None:
        """The parent is `traceparent`, unless `nests` is set and there is a current span."""
        if "opentelemetry.trace" not in sys.modules:
            return
        from opentelemetry import context, trace
        from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

        w3c, carrier = TraceContextTextMapPropagator(), dict[str, str]()
        parent = context.get_current() if nests else context.Context()
        if self.traceparent and not trace.get_current_span(parent).get_span_context().is_valid:
            parent = w3c.extract({"traceparent": self.traceparent}, parent)
        self._span = _tracer().start_span(name, parent, trace.SpanKind[kind], without_none(dict(attributes)))
        # With no SDK, older versions of the API give a span that has forgotten its parent.
        is_valid = self._span.get_span_context().is_valid
        self._context = trace.set_span_in_context(self._span, parent) if is_valid else parent
        w3c.inject(carrier, self._context)
        self.traceparent = carrier.get("traceparent")

    def make_current(self) -> None:
        """The span is never detached, so the caller must run in a copy of its context."""
        if self._context is not None:
            from opentelemetry import context

            context.attach(self._context)

    def set_attribute(self, attribute: str, value: str) -> None:
        if self._span:
            self._span.set_attribute(attribute, value)

    def fail(self, cause: BaseException | str) -> None:
        """Only the first cause is recorded."""
        if self._span and not self._has_failed:
            from opentelemetry.trace import StatusCode

            self._has_failed = True
            self._span.set_attribute("error.type", _error_type(cause))
            self._span.set_status(StatusCode.ERROR)

    def discard(self) -> None:
        """OpenTelemetry exports no span that is not ended."""
        self._span = None

    @contextmanager
    def block(self, *, is_current: bool = True) -> Iterator["Span"]:
        """Ends with the block. A cancellation is no failure, since that is how a run is suspended."""
        if self._context is None:
            yield self
            return
        from opentelemetry import context

        token = context.attach(self._context) if is_current else None
        try:
            yield self
        except GeneratorExit:
            token = None  # The collector closes an abandoned coroutine in some other context.
            raise
        except Exception as error:
            self.fail(error)
            raise
        finally:
            if token:
                context.detach(token)
            if self._span:
                self._span.end()

    async def end_in_thread(self) -> None:
        """An exporter may block, and on the background loop would hold up every renewal."""
        if self._span and self._span.is_recording():
            await asyncio.to_thread(self._span.end, time.time_ns())


def submission(parent: str | None, fields: Json, count: int | None = None) -> Span:
    """`fields` are a `SubmitTaskInput`, and `count` is the size of a batch."""
    attributes = {"messaging.batch.message_count": count}
    name, shared = _messaging("submit", "send", fields["selector"]["capabilities"])
    (span := Span(parent)).start(name, "PRODUCER", shared | attributes)
    return span


def run(parent: str | None, task: Json | None, attributes: Json) -> Span:
    """Takes nothing from the context in which the worker was started."""
    name, shared = _messaging("process", "process", task and task["selector"]["capabilities"])
    (span := Span(parent)).start(name, "CONSUMER", shared | attributes, nests=False)
    return span


def step(parent: str | None, name: str) -> Span:
    """A step's name may hold an id or a counter, so it does not name the span."""
    (span := Span(parent)).start("step", "INTERNAL", {"muster.step.name": name})
    return span


def from_environment() -> str | None:
    """A malformed TRACEPARENT is ignored, as W3C Trace Context asks."""
    traceparent = os.environ.get("TRACEPARENT", "").strip()
    return traceparent if is_trace_context(traceparent) else None


def _messaging(operation: str, operation_type: str, capabilities: Any) -> tuple[str, Json]:
    destination = ",".join(sorted(set(map(str, capabilities or ())))) or None
    return f"{operation} {destination}" if destination else operation, {
        "messaging.system": "muster",
        "messaging.operation.name": operation,
        "messaging.operation.type": operation_type,
        "messaging.destination.name": destination,
    }


def _error_type(cause: BaseException | str) -> str:
    if isinstance(cause, PayloadError | RequestError):
        return cause.code
    return cause if isinstance(cause, str) else type(cause).__qualname__


@cache
def _tracer() -> "trace.Tracer":
    """Follows a provider that is set later."""
    from opentelemetry import trace

    return trace.get_tracer("muster.client")
