"""A stop seals the inbox at once, and says STOPPED only when no run is open."""

import asyncio

from tests.support.delegations import code_of, of_messages


async def race(round_number, *calls):
    """Send the calls together, with a different one in front each round. Answers keep the given order."""
    turn = round_number % len(calls)
    answers = await asyncio.gather(*calls[turn:], *calls[:turn])
    return answers[len(calls) - turn :] + answers[: len(calls) - turn]


async def test_a_stop_seals_at_once_and_waits_for_the_run(desk):
    delegation, run = await desk.running()
    await desk.follow_up(delegation)
    stop = asyncio.create_task(desk.stop(delegation, waitMs=60_000))
    stopping = await desk.until(delegation, "STOPPING")
    assert of_messages(stopping, "state") == ["APPLIED", "CANCELLED"]
    assert stopping["run"]["abortRequested"]
    assert code_of(await desk.try_follow_up(delegation)) == "ENDED"
    assert (await desk.stop(delegation, waitMs=50))["state"] == "STOPPING"
    assert not stop.done()
    await desk.settle(run, "ABORTED")
    assert (await stop)["state"] == "STOPPED"


async def test_a_run_lost_after_a_stop_is_not_delivered_again(desk):
    delegation, run = await desk.running()
    await desk.stop(delegation)
    await desk.lose(run)
    assert of_messages(await desk.until(delegation, "STOPPED"), "state") == ["CANCELLED"]
    assert await desk.begin() is None


async def test_a_stop_racing_follow_ups_and_a_begin_lets_nothing_past_the_seal(desk):
    for round_number in range(12):
        delegation = await desk.start()
        stopped, run, *follow_ups = await race(
            round_number,
            desk.stop(delegation),
            desk.begin(),
            desk.try_follow_up(delegation),
            desk.try_follow_up(delegation),
        )
        assert {code_of(each) for each in follow_ups if each["error"]} <= {"ENDED"}
        accepted = {each["message"]["id"] for each in follow_ups if not each["error"]}
        for seen in (stopped, await desk.read(delegation)):
            assert seen["state"] == ("STOPPING" if run else "STOPPED")
            assert set(of_messages(seen, "id")[1:]) == accepted
            assert "QUEUED" not in of_messages(seen, "state")
        if run:
            await desk.settle(run, "ABORTED")
        assert set(of_messages(await desk.until(delegation, "STOPPED"), "state")) == {"CANCELLED"}

        actions = await desk.actions(delegation)
        after_the_seal = actions[actions.index("STOP_REQUESTED") :]
        assert not {"MESSAGE_QUEUED", "RUN_BEGUN", "MESSAGES_APPLIED"} & set(after_the_seal)
        assert actions[-1] == "SEALED"
