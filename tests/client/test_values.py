"""Typed bodies and results."""

import enum
import math
import uuid
from dataclasses import dataclass
from datetime import UTC, date, datetime
from decimal import Decimal
from functools import partial
from typing import Annotated

import pytest
from pydantic import BaseModel, Field

from muster.client import Failure, UnfitValue
from tests.client.functions import both_kinds, outcome
from tests.transport.wire import on_sqlite_alone

pytestmark = on_sqlite_alone


class Ticket(BaseModel):
    id: int
    opened_on: date = date(2030, 1, 2)
    score: float = 0


class Aliased(BaseModel):
    ticket_id: int = Field(alias="ticketId")


@dataclass
class Point:
    x: float


class Colour(enum.Enum):
    RED = "red"


@both_kinds
async def test_what_python_programs_return_is_completed(muster, kind):
    values = [
        Ticket(id=1),
        Decimal("1.10"),
        {3, 1, 2},
        {200: 7},
        Point(1.5),
        Colour.RED,
        uuid.UUID(int=0),
        (1,),
    ]

    assert await outcome(muster, kind(lambda _: [*values, datetime(2030, 1, 1, tzinfo=UTC)])) == [
        {"id": 1, "opened_on": "2030-01-02", "score": 0},
        "1.10",
        [1, 2, 3],
        {"200": 7},
        {"x": 1.5},
        "red",
        "00000000-0000-0000-0000-000000000000",
        [1],
        "2030-01-01T00:00:00Z",
    ]


UNFIT = {
    "nan": ({"loss": math.nan}, "`result.loss`"),
    "in a model": ([Ticket(id=1, score=math.inf)], "`result[0].score`"),
    "an object": ({"a": [0, object()]}, "`result.a[1]`"),
    "bytes": ({"png": b"\x89PNG"}, "`result.png`"),
    "a long integer": (2**64, "64 bits"),
    "clashing keys": ({1: "a", "1": "b"}, "two of its keys"),
    "over the limit": ("x" * 300_000, "body_bytes"),
    "over a request's limit": ("x" * 5_000_000, "cannot take this result"),
    "huge": ("x" * 50_000_000, "body_bytes"),
}


@both_kinds
@pytest.mark.parametrize("case", UNFIT)
async def test_a_result_that_cannot_be_sent_fails_the_task_once(muster, kind, case):
    calls, (result, complaint) = [], UNFIT[case]

    failed = await outcome(muster, kind(lambda run: calls.append(run) or result), attempts=3)

    assert complaint in failed.result["error"]
    assert len(calls) == 1


async def test_a_body_is_held_to_the_same_rule(muster):
    with pytest.raises(UnfitValue, match=r"body\.loss` cannot be sent"):
        await muster.tasks.submit({"loss": math.nan})


def plain_typed(run, ticket: Ticket):
    return ticket.model_copy(update={"id": ticket.id + 1})


async def async_typed(run, ticket: "Annotated[Ticket, 'resolved late']"):
    return plain_typed(run, ticket)


class Agent:
    async def __call__(self, step, run, ticket: Ticket):
        return plain_typed(run, ticket)


@pytest.mark.parametrize("function", [plain_typed, async_typed, partial(Agent(), 1)])
async def test_a_body_is_validated_against_the_second_parameter(muster, function):
    assert await outcome(muster, function, Ticket(id=1)) == {"id": 2, "opened_on": "2030-01-02", "score": 0}

    failed = await outcome(muster, function, {"id": "soon"}, attempts=3)
    assert failed.result["error"].startswith("`body.id`: Input should be a valid integer")
    assert [task.failures async for task in muster.tasks.list(states=["FAILED"])] == [1]


async def test_a_result_comes_back_as_the_type_that_is_asked_for(muster):
    def work(run, body: Aliased):
        return [body]

    await outcome(muster, work, Aliased(ticketId=5))
    [task] = [task async for task in muster.tasks.list()]

    assert await task.result(list[Aliased]) == [Aliased(ticketId=5)]
    with pytest.raises(UnfitValue, match=r"`result\.0\.id`: Field required"):
        await task.result(list[Ticket])


@both_kinds
async def test_a_failure_may_ask_for_a_later_try_that_uses_no_attempt(muster, kind):
    def work(run):
        if run.attempt < 3:
            raise Failure(Point(1), retry_after=0.01)
        return run.task.failures

    assert await outcome(muster, kind(work)) == 0


def generator(run):
    yield 1


def unknown_type(run, body: "Missing"):  # noqa: F821
    pass


@pytest.mark.parametrize(
    ("function", "complaint"),
    [
        (lambda: 1, "takes a run"),
        (lambda a, b, c: 1, "takes a run"),
        (generator, "yields"),
        (unknown_type, "Missing"),
    ],
)
async def test_a_function_that_no_run_could_call_is_refused_at_the_start(muster, function, complaint):
    with pytest.raises(TypeError, match=complaint):
        await muster.workers.serve("bot", function)


async def test_a_parameter_with_a_default_is_not_the_body(muster):
    assert await outcome(muster, lambda run, model="small": model) == "small"


@dataclass(frozen=True)
class Cell:
    x: float


async def test_a_set_may_hold_records(muster):
    task = await muster.tasks.submit({"cells": {Cell(2), Cell(1)}})

    assert task.body == {"cells": [{"x": 1}, {"x": 2}]}
    with pytest.raises(UnfitValue, match="nan"):
        await muster.tasks.submit({Cell(math.nan)})
