"""Whose runs a report counts, under which names, from when, and within which limits."""

from datetime import datetime, timedelta

import pytest

from muster.fleet.fleet import Policy
from muster.fleet.retention import prune
from muster.model.limits import Limits
from muster.store.queries.usage import SLICE_CLAIMS
from tests.execution.sites import open_site
from tests.fairness.histories import copy_run
from tests.fairness.plans import effort_of, statements_with_arguments
from tests.support.delegations import Desk
from tests.support.live import following
from tests.support.workers import labelled
from tests.usage.firm import ALL_TIME, USAGE, Firm


@pytest.fixture
async def firm(database):
    async with open_site(database, Limits(usage_rows=3)) as site:
        firm = Firm(site)
        await firm.hire("desk")
        yield firm


def tokens(rows):
    return [int(row["usage"]["tokens"]) for row in rows]


async def test_a_run_keeps_its_version_and_account_and_follows_its_tasks_labels(firm):
    await firm.hire("agent", kind="AI_AGENT", definition=await firm.publish("1"), settlementAccountRef="old")
    task = await firm.submit(labels=labelled(customer="acne"), retry={"maxAttempts": 2, "backoffMs": 0})
    first = await firm.begin("agent")
    await firm.change("rePinWorkerDefinition", "agent", definition=await firm.publish("2"))
    await firm.change("updateWorker", "agent", settlementAccountRef="new")
    await firm.settle(first, outcome="FAILED", tokens=1)
    await firm.site.mutate(firm.owner, "updateTask", id=task, labels=labelled(customer="acme"))
    await firm.settle(await firm.begin("agent"), tokens=2)

    rows = await firm.rows(groupBy=["DEFINITION", "SETTLEMENT_ACCOUNT"], labelKeys=["customer"])

    assert [(row["definition"]["version"], row["settlementAccountRef"], row["labels"]) for row in rows] == [
        ("1", "old", labelled(customer="acme")),
        ("2", "new", labelled(customer="acme")),
    ]
    assert tokens(rows) == [1, 2]


async def test_a_run_counts_once_it_has_ended_and_never_for_negative_time(firm):
    await firm.submit()
    run = await firm.begin("desk")
    await firm.site.mutate(firm.owner, "continueRun", key="k", id=run["id"], usage={"tokens": 5})
    assert [row["runs"] for row in await firm.rows()] == [0]
    assert await firm.rows(groupBy=["DAY"]) == []

    firm.wait(seconds=-10)
    await firm.settle(run)

    [row] = await firm.rows()
    assert (row["runs"], row["runSeconds"], row["usage"]["tokens"]) == (1, 0, "5")


async def test_rows_are_sorted_and_too_many_are_refused_with_the_remedy(firm):
    for number, labels in enumerate([{}, {"customer": "b"}, {"customer": "a"}]):
        await firm.do("desk", {"tokens": number}, labels=labelled(**labels))
    assert tokens(await firm.rows(labelKeys=["customer"])) == [2, 1, 0]
    await firm.do("desk", labels=labelled(customer="c"))

    with pytest.raises(AssertionError, match=r"limit of 3 \(limits.usage_rows\). Group by less"):
        await firm.rows(labelKeys=["customer"])


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"groupBy": ["DAY", "POOL"], "labelKeys": ["a", "b"]}, "may hold at most 3 between them"),
        ({"groupBy": ["DAY", "DAY"]}, "`groupBy` holds 'DAY' twice"),
        ({"labelKeys": ["a", "a"]}, "`labelKeys` holds 'a' twice"),
        ({"labelKeys": [""]}, "`labelKeys` must not be empty"),
        ({"labelKeys": ["\0"]}, "NUL"),
        ({"from": "2030-01-02T00:00:00Z", "to": "2030-01-01T00:00:00Z"}, "`from` must not be after `to`"),
    ],
)
async def test_bad_input_is_named(client, variables, message):
    [error] = (await client.request(USAGE, **ALL_TIME | variables))["errors"]
    assert error["extensions"]["code"] == "INVALID_INPUT"
    assert message in error["message"]


async def test_callers_with_the_same_scopes_do_not_share_a_live_report(tenant):
    ann, bob = [await tenant.client(name, scopes=["WRITE", "DISPATCH"]) for name in ("ann", "bob")]
    document = f'{{ usage(from: "{ALL_TIME["from"]}", to: "{ALL_TIME["to"]}") {{ rows {{ runs }} }} }}'
    desk = await Desk.open(ann)
    await desk.start()
    await desk.settle(await desk.begin())

    async with following(ann, document) as of_ann, following(bob, document) as of_bob:
        assert of_ann.answers[0]["usage"]["rows"] == [{"runs": 1}]
        await desk.start()
        await desk.settle(await desk.begin())
        await of_ann.until({"usage": {"rows": [{"runs": 2}]}})
        bobs_desk = await Desk.open(bob)
        await bobs_desk.start()
        await bobs_desk.settle(await bobs_desk.begin())
        await of_bob.until({"usage": {"rows": [{"runs": 1}]}})
        assert [each["usage"]["rows"][0]["runs"] for each in of_bob.answers] == [0, 1]


async def test_no_run_is_missing_from_complete_from_even_after_retention_is_raised(firm):
    ends = []
    for _ in range(8):
        await firm.do("desk")
        ends.append(firm.clock.time)
        firm.wait(days=21)
    assert (await firm.report())["completeFrom"] == "1970-01-01T00:00:00+00:00"

    await prune(firm.site.fleet, await firm.leader())
    firm.site.fleet.policy = Policy(retention=timedelta(days=365))

    report = await firm.report()
    complete_from = datetime.fromisoformat(report["completeFrom"])
    assert report["rows"][0]["runs"] < len(ends)
    assert complete_from <= firm.clock.time - timedelta(days=62)
    [since] = await firm.rows(**{"from": report["completeFrom"]})
    assert since["runs"] == sum(end >= complete_from for end in ends) == 2


async def test_by_default_all_of_last_month_is_kept_until_this_one_ends(firm):
    await firm.do("desk")
    firm.wait(days=31 + 30, hours=23)
    await firm.do("desk")

    await prune(firm.site.fleet, await firm.leader())

    assert (await firm.report())["completeFrom"] == "1970-01-01T00:00:00+00:00"


async def test_a_long_period_is_read_in_slices_that_miss_nothing_and_a_short_one_reads_no_more(firm):
    async def efforts(**variables):
        with statements_with_arguments() as sent:
            rows = await firm.rows(firm.member("owner"), labelKeys=["customer"], **variables)
        return rows, [await effort_of(firm.site.store, *each) for each in sent]

    run = await firm.do("desk", {"tokens": 3}, labels=labelled(customer="acme"))
    for _ in range(6):  # PostgreSQL now keeps the plans that it made for one run.
        await firm.rows(firm.member("owner"), labelKeys=["customer"])
    start, count = firm.clock.time + timedelta(hours=1), 3 * SLICE_CLAIMS
    # Seven end at each second, so that some share the instant at which a slice ends.
    await copy_run(firm.site.database, firm.owner.tenant, run["id"], count, start, lambda n: n // 7)

    def first(seconds):
        return {"from": start.isoformat(), "to": (start + timedelta(seconds=seconds)).isoformat()}

    whole, of_whole = await efforts()
    _, of_a_slice = await efforts(**first(SLICE_CLAIMS // 7))
    few, of_few = await efforts(**first(2))

    assert (tokens(whole), tokens(few)) == ([3 * (count + 1)], [3 * 13])
    assert max(of_whole) < 1.2 * max(of_a_slice)
    assert sum(of_few) < max(of_a_slice) / 2
