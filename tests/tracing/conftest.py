import logging

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from muster.client import connect
from tests.tracing.spans import Spans, SwitchedProvider


@pytest.fixture(scope="session")
def backend():
    """Spans are made in the client, whatever the gateway stores its tasks in."""
    return "sqlite"


@pytest.fixture(scope="session")
def switch():
    trace.set_tracer_provider(switch := SwitchedProvider())
    return switch


@pytest.fixture
def spans(switch, caplog):
    provider, exporter = TracerProvider(shutdown_on_exit=False), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    with switch.to(provider):
        yield Spans(provider, exporter)
    # Such as "Failed to detach context", or an attribute of the wrong type.
    complaints = [each for each in caplog.get_records("call") if each.name.startswith("opentelemetry")]
    assert [each.getMessage() for each in complaints if each.levelno >= logging.WARNING] == []


@pytest.fixture
async def muster(client):
    async with connect(client.gateway.url, client.token) as muster:
        for name in ("parent", "child"):
            await muster.workers.register(name, capabilities=[name], max_concurrent=16)
        yield muster
