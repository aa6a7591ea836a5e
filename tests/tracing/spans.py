"""The real SDK for the length of one test, and what it exported."""

from contextlib import contextmanager

from opentelemetry import trace

from tests.support.tasks import read_task

TRACE_ID = "12" * 16
SAMPLED = f"00-{TRACE_ID}-{'34' * 8}-01"
STALE = f"00-{'56' * 16}-{'78' * 8}-01"

own_span = trace.get_tracer("program").start_as_current_span


class SwitchedProvider(trace.TracerProvider, trace.Tracer):
    """A process can set its provider only once, and the other tests must go on with no SDK."""

    def __init__(self):
        self._provider = trace.NoOpTracerProvider()

    @contextmanager
    def to(self, provider):
        before, self._provider = self._provider, provider
        try:
            yield
        finally:
            self._provider = before

    def get_tracer(self, *_args, **_kwargs):
        return self

    def start_span(self, *args, **kwargs):
        return self._provider.get_tracer("test").start_span(*args, **kwargs)

    def start_as_current_span(self, *args, **kwargs):
        return self._provider.get_tracer("test").start_as_current_span(*args, **kwargs)


class Spans:
    def __init__(self, provider, exporter):
        self.provider = provider
        self._exporter = exporter

    def all(self):
        return sorted(self._exporter.get_finished_spans(), key=lambda span: span.start_time)

    def named(self, name):
        return [span for span in self.all() if span.name == name]

    def tree(self):
        """A line for each span, indented under its parent. One whose parent is missing is a root."""
        spans = self.all()
        known = {span.context.span_id for span in spans}

        def parent_of(span):
            return span.parent.span_id if span.parent and span.parent.span_id in known else None

        def lines(parent, indent):
            for span in spans:
                if parent_of(span) == parent:
                    yield indent + summary(span)
                    yield from lines(span.context.span_id, indent + "  ")

        return list(lines(None, ""))


def summary(span):
    details = [span.attributes.get(each) for each in ("muster.step.name", "muster.run.outcome")]
    error = None if span.status.is_ok else f"error={span.attributes.get('error.type')}"
    return " ".join(filter(None, [span.name, *details, error]))


def ids_of(span):
    """The middle of its `traceparent`."""
    context = span.get_span_context()
    return f"{context.trace_id:032x}-{context.span_id:016x}"


async def context_of(client, task_id):
    return (await read_task(client, {"id": task_id}, "traceContext"))["traceContext"]
