"""The spans of submissions, and of the functions that do them."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from opentelemetry import baggage, context, trace
from opentelemetry.sdk.trace import SpanProcessor
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from muster.client import Failure, PayloadError, connect, connect_sync
from tests.client.functions import result_of, until_state
from tests.support.relay import open_relay
from tests.support.tasks import submit
from tests.support.waiting import PATIENCE, eventually
from tests.tracing.spans import SAMPLED, TRACE_ID, context_of, ids_of, own_span


def draft():
    with own_span("model"):
        return "draft"


async def async_parent(run):
    await run.step("draft", draft)
    if run.attempt == 1 and run.messages[0].kind == "INPUT":
        raise ConnectionError
    return await run.wait_for(await run.tasks.submit("check", capabilities=["child"]))


def plain_parent(run):
    run.step("draft", draft)
    if run.attempt == 1 and run.messages[0].kind == "INPUT":
        raise ConnectionError
    return run.wait_for(run.tasks.submit("check", capabilities=["child"]))


def check(_run):
    with own_span("lookup"):
        return "fine"


async def through_a_suspension(muster, task, child=check):
    await until_state(muster, task, "SUSPENDED")
    async with muster.workers.serving("child", child):
        return await result_of(await muster.tasks.get(task.id))


async def done_by(muster, function, body="job", **options):
    async with muster.workers.serving("parent", function):
        return await result_of(await muster.tasks.submit(body, capabilities=["parent"], **options))


@pytest.mark.parametrize("parent", [async_parent, plain_parent])
async def test_one_trace_covers_a_submission_a_retry_a_step_and_a_child(muster, client, spans, parent):
    options = {"capabilities": ["parent"], "attempts": 2, "backoff": 0}

    def submit_blocking():
        with connect_sync(client.gateway.url, client.token) as blocking:
            return blocking.tasks.submit("job", **options)

    async with muster.workers.serving("parent", parent):
        with own_span("request"):
            is_async = parent is async_parent
            task = await (
                muster.tasks.submit("job", **options) if is_async else asyncio.to_thread(submit_blocking)
            )
        assert await through_a_suspension(muster, task) == "fine"

    assert spans.tree() == [
        "request",
        "  submit parent",
        "    process parent FAILED error=ConnectionError",
        "      step draft",
        "        model",
        "    process parent WAITING",
        "      submit child",
        "        process child COMPLETED",
        "          lookup",
        "    process parent COMPLETED",
    ]
    assert len({span.context.trace_id for span in spans.all()}) == 1


async def test_spans_follow_the_messaging_conventions(muster, spans):
    run_id, task_id = await done_by(muster, lambda run: [run.id, run.task.id])

    submission, run = spans.all()
    shared = {
        "messaging.system": "muster",
        "messaging.destination.name": "parent",
        "messaging.message.id": task_id,
    }
    assert (submission.kind, run.kind) == (trace.SpanKind.PRODUCER, trace.SpanKind.CONSUMER)
    assert submission.attributes == shared | {
        "messaging.operation.name": "submit",
        "messaging.operation.type": "send",
    }
    assert run.attributes == shared | {
        "messaging.operation.name": "process",
        "messaging.operation.type": "process",
        "muster.worker.id": "parent",
        "muster.run.id": run_id,
        "muster.run.attempt": 1,
        "muster.run.outcome": "COMPLETED",
    }


async def test_a_map_has_a_span_for_each_batch(muster, spans):
    async def parent(run):
        return await run.map(range(101), capabilities=["child"])

    async with muster.workers.serving("parent", parent):
        task = await muster.tasks.submit("job", capabilities=["parent"])
        await through_a_suspension(muster, task, lambda run: run.body)

    child = "      process child COMPLETED"
    assert spans.tree() == [
        "submit parent",
        "  process parent WAITING",
        *["    submit child", *100 * [child]],
        *["    submit child", child],
        "  process parent COMPLETED",
    ]
    counts = [span.attributes["messaging.batch.message_count"] for span in spans.named("submit child")]
    assert counts == [100, 1]


async def test_a_child_with_its_own_key_is_submitted_once_and_a_step_may_suspend(muster, spans):
    async def parent(run):
        async def ask():
            return await run.wait_for(await run.tasks.submit("check", capabilities=["child"], key="mine"))

        return await run.step("ask", ask)

    async with muster.workers.serving("parent", parent):
        await through_a_suspension(muster, await muster.tasks.submit("job", capabilities=["parent"]))

    assert spans.tree() == [
        "submit parent",
        "  process parent WAITING",
        "    step ask",
        "      submit child",
        "        process child COMPLETED",
        "          lookup",
        "  process parent COMPLETED",
        "    step ask",
    ]


async def test_a_child_delegation_and_its_own_child_stay_in_the_trace(muster, spans):
    async def parent(run):
        return await (await run.delegations.start("child", "delegate")).result()

    async def child(run):
        return "fine" if run.task else await (await run.tasks.submit("job", capabilities=["child"])).result()

    async with muster.workers.serving("child", child):
        assert await done_by(muster, parent) == "fine"

    assert spans.tree() == [
        "submit parent",
        "  process parent COMPLETED",
        "  process COMPLETED",
        "    submit child",
        "      process child COMPLETED",
    ]


async def test_a_thread_without_the_context_still_works_within_its_run(muster, spans):
    def parent(run):
        with ThreadPoolExecutor() as threads:
            threads.submit(run.step, "draft", draft).result()
            threads.submit(run.tasks.submit, "check", capabilities=["child"]).result()

    await done_by(muster, parent)

    assert spans.tree()[1:] == [
        "  process parent COMPLETED",
        "    step draft",
        "      model",
        "    submit child",
    ]


async def test_runs_take_nothing_from_one_another_or_from_the_workers_start(muster, client, spans):
    all_are_open = asyncio.Barrier(6)

    async def parent(run):
        await run.step("meet", all_are_open.wait)
        return [ids_of(trace.get_current_span()), dict(baggage.get_all())]

    tasks = await asyncio.gather(*(muster.tasks.submit(each, capabilities=["parent"]) for each in range(5)))
    tasks.append(await muster.tasks.get((await submit(client, selector={"ids": ["parent"]}))["id"]))
    token = context.attach(baggage.set_baggage("user", "operator"))
    try:
        with own_span("start"):
            async with muster.workers.serving("parent", parent):
                seen = [await result_of(task) for task in tasks]
    finally:
        context.detach(token)

    run = ["  process parent COMPLETED", "    step meet"]
    assert spans.tree() == [*5 * ["submit parent", *run], "start", "process COMPLETED", "  step meet"]
    runs = {span.attributes.get("messaging.message.id"): span for span in spans.all()}
    assert seen == [[ids_of(runs[task.id]), {}] for task in tasks]
    for task in tasks[:5]:
        assert ids_of(runs[task.id])[:32] in await context_of(client, task.id)


@pytest.mark.parametrize(("error", "cause"), [(ValueError, "ValueError"), (Failure, "FAILED")])
async def test_a_failure_is_marked_and_no_body_result_or_token_is_recorded(muster, spans, error, cause):
    tokens = []

    def parent(run):
        def fail():
            raise error(f"{run.body} {run.token}")

        tokens.append(run.token)
        run.step("read", lambda: run.body)
        run.step("write", fail)

    await done_by(muster, parent, "s3cret", title="s3cret", labels={"user": "s3cret"})

    assert spans.tree()[1:] == [
        f"  process parent FAILED error={cause}",
        "    step read",
        f"    step write error={error.__name__}",
    ]
    exported = "".join(span.to_json() for span in spans.all())
    assert [secret for secret in ("s3cret", muster.token, *tokens) if secret in exported] == []


async def test_a_refused_submission_is_marked_with_its_code(muster, spans):
    with pytest.raises(PayloadError):
        await muster.tasks.submit("job", attempts=0)

    assert spans.tree() == ["submit error=INVALID_INPUT"]


async def test_an_aborted_run_is_an_error_and_one_that_is_handed_back_is_not(muster, spans):
    task = await muster.tasks.submit("job", capabilities=["parent"])
    has_begun = asyncio.Event()

    async def parent(_run):
        has_begun.set()
        await asyncio.Event().wait()

    async with muster.workers.serving("parent", parent):
        await has_begun.wait()
    async with muster.workers.serving("parent", parent, ttl=2):
        await until_state(muster, task, "RUNNING")
        await muster.tasks.cancel(task.id)
        await until_state(muster, task, "CANCELLED")

    assert spans.tree()[1:] == ["  process parent REQUEUED", "  process parent ABORTED error=ABORTED"]


async def test_a_lost_run_is_an_error(muster, client, spans):
    async with open_relay(client.gateway.port) as relay, connect(relay.url, client.token) as relayed:

        async def parent(run):
            relay.cut()
            await until_state(muster, run.task, "QUEUED")
            await muster.tasks.cancel(run.task.id)
            relay.recover()

        async with relayed.workers.serving("parent", parent, ttl=1):
            await muster.tasks.submit("job", capabilities=["parent"], attempts=2)
            await eventually(lambda: spans.named("process parent"))

    assert spans.tree()[1:] == ["  process parent LOST error=LOST"]


def remote_span(traceparent):
    extracted = TraceContextTextMapPropagator().extract({"traceparent": traceparent})
    return trace.use_span(trace.get_current_span(extracted))


async def with_a_child(run):
    await run.step("draft", draft)
    child = await run.tasks.submit("check", capabilities=["child"])
    return [ids_of(trace.get_current_span()), child.id]


async def test_an_unsampled_trace_stays_unsampled(muster, client, spans):
    with remote_span(SAMPLED.removesuffix("01") + "00"):
        _, child_id = await done_by(muster, with_a_child)

    _, trace_id, _, flags = (await context_of(client, child_id)).split("-")
    assert (spans.all(), trace_id, flags) == ([], TRACE_ID, "00")


async def test_with_no_sdk_a_context_is_passed_on_and_none_is_made_up(muster, client):
    with remote_span(SAMPLED):
        current, child_id = await done_by(muster, with_a_child)
    assert (f"00-{current}-01", await context_of(client, child_id)) == (SAMPLED, SAMPLED)

    _, child_id = await done_by(muster, with_a_child)
    assert await context_of(client, child_id) is None


async def test_an_exporter_that_blocks_holds_up_no_other_run(muster, spans):
    is_released = threading.Event()

    class Blocking(SpanProcessor):
        def on_end(self, span):
            if span.name == "process child":
                is_released.wait(2 * PATIENCE)

    spans.provider.add_span_processor(Blocking())
    async with muster.workers.serving("child", check):
        try:
            await muster.tasks.submit("check", capabilities=["child"])
            await eventually(lambda: spans.named("process child"))
            assert await asyncio.wait_for(done_by(muster, check), PATIENCE) == "fine"
        finally:
            is_released.set()
