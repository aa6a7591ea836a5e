"""Choices, as the client gives them and a function answers them."""

from enum import Enum
from typing import Literal

import pytest

from muster.client import NotCompleted, PayloadError
from tests.client.functions import answer_questions, both_kinds, outcome, result_of
from tests.transport.wire import on_sqlite_alone

pytestmark = [on_sqlite_alone, pytest.mark.usefixtures("backend")]


class Verdict(Enum):
    YES = "approve"
    NO = "decline"


Word = Literal["approve", "decline"]


async def test_choices_may_be_a_list_a_set_an_enum_or_a_literal(muster):
    for choices in (["approve", "decline"], {"decline", "approve"}, Verdict, set(Verdict), Word):
        assert (await muster.tasks.submit("job", choices=choices)).choices == ("approve", "decline")

    assert (await muster.tasks.submit("job")).choices is None
    with pytest.raises(PayloadError, match="must be from 1 to 20"):
        await muster.tasks.submit("job", choices=[])
    for choices in ("approve,decline", [True, False], Enum("Numbered", "A B"), 2):
        with pytest.raises(TypeError, match="`choices` must be"):
            await muster.tasks.submit("job", choices=choices)


@both_kinds
async def test_a_function_reads_them_and_returns_one(muster, kind):
    assert await outcome(muster, kind(lambda run: run.task.choices[1]), choices=Verdict) == "decline"


async def test_an_enum_goes_as_its_value_and_comes_back_as_either_type(muster):
    await outcome(muster, lambda _: Verdict.YES, choices=Verdict)

    [task] = [each async for each in muster.tasks.list()]
    assert (await task.result(Verdict), await task.result(Word)) == (Verdict.YES, "approve")


@pytest.mark.parametrize(("result", "shown"), [("Approve", '"Approve"'), (None, "null")])
async def test_any_other_result_fails_the_task_at_once_and_for_good(muster, result, shown):
    calls = []

    def work(run):
        calls.append(run.id)
        return result

    failed = await outcome(muster, work, choices=Verdict, attempts=3, ttl=3_600)

    assert isinstance(failed, NotCompleted)
    assert (failed.state, len(calls)) == ("FAILED", 1)
    assert f'choices ("approve", "decline"), not {shown}' in failed.result["error"]


async def test_a_parent_with_choices_waits_for_children_with_their_own(muster):
    async def ask(run):
        votes = await run.map(["a", "b"], kinds=["HUMAN"], choices=Verdict, returns=Verdict)
        return "paid" if votes == [Verdict.YES, Verdict.YES] else "unpaid"

    await muster.workers.register("bot", capabilities=["bot"])
    async with muster.workers.serving("bot", ask):
        task = await muster.tasks.submit("job", capabilities=["bot"], choices=["paid", "unpaid"])
        await answer_questions(muster, 2, lambda _: "approve")

        assert await result_of(task) == "paid"


async def test_a_schedule_keeps_its_choices_through_an_edit(muster):
    await muster.schedules.put("sign-off", "Close the books?", cron="0 0 29 2 *", choices=Verdict)
    await muster.schedules.put("sign-off", title="Sign-off")

    assert (await muster.schedules.trigger("sign-off")).choices == ("approve", "decline")
