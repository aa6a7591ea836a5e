"""`muster usage`, and the client's call."""

import asyncio
import csv
import io
import json
from datetime import UTC, datetime, timedelta

import pytest

from muster.cli.times import Period
from muster.client import SetupError, connect, connect_sync
from muster.fleet.retention import prune
from tests.cli.names import SHOWN, UNRULY, is_inert
from tests.execution.sites import open_site
from tests.support.delegations import Desk
from tests.support.gateway import complaint
from tests.support.programs import succeeded
from tests.support.tasks import submit
from tests.support.workers import labelled
from tests.usage.firm import Firm


async def spend(client, *spent, key="customer"):
    """Each of `spent` is a label's value, or None, and a cost."""
    desk = await Desk.open(client)
    for value, cost in spent:
        await submit(client, labels=[] if value is None else labelled(**{key: value}))
        await desk.settle(
            await desk.begin(), usage={"tokens": 1_000, "toolCalls": 2, "costMicros": str(cost)}
        )
    return desk


async def test_a_table_has_exact_costs_and_a_total(muster, client):
    await spend(client, ("acme", 2**53), (None, 5), ("acme", 1))

    finished = await muster("usage", "--label=customer", "--since=1900-01-01")

    lines = [line.split() for line in succeeded(finished).splitlines()[1:]]
    assert [[*line[:2], *line[4:]] for line in lines] == [
        ["acme", "2", "2,000", "4", "9,007,199,254.740993"],
        ["(none)", "1", "1,000", "2", "0.000005"],
        ["Total", "3", "3,000", "6", "9,007,199,254.740998"],
    ]
    assert "too low" not in finished.stderr
    assert "MODERATE" not in finished.stderr


async def test_no_text_becomes_a_formula_or_steers_the_terminal(muster, client):
    key = "[/bold];=key"
    shown = {
        "=1+1": "'=1+1",
        "+1": "'+1",
        "-1": "'-1",
        " @SUM(A1)": "' @SUM(A1)",
        "\t=1": r"\t=1",
        "a\r=1": r"a\r=1",
        'a;"=1': "a;'\"=1",
        "\uff1d1": "'\uff1d1",
        'Zoë, "a-b"': 'Zoë, "a-b"',
        UNRULY: SHOWN,
    }
    await spend(client, *((value, 7) for value in shown), key=key)

    text, table = [succeeded(await muster("usage", "--label", key, *more)) for more in (["--csv"], [])]

    rows = list(csv.DictReader(io.StringIO(text)))
    assert {row["label:[/bold];'=key"] for row in rows} == set(shown.values())
    assert {(row["runs"], row["tokens"], row["cost_micros"]) for row in rows} == {("1", "1000", "7")}
    assert is_inert(text + table)
    assert table.startswith(key)


@pytest.mark.parametrize(
    ("options", "days", "runs"),
    [
        ([], 7, 1),
        (["--since=30d"], 30, 1),
        (["--before=1d"], 7, 0),
        (["--since=2020-01-01", "--before=2020-01-03T01:00+01:00"], 2, 0),
        (["--period=last-week"], 7, 0),
    ],
)
async def test_a_period_is_read_as_it_is_typed(muster, client, options, days, runs):
    await spend(client, ("acme", 1))

    report = json.loads(succeeded(await muster("usage", *options, "--json")))

    length = datetime.fromisoformat(report["to"]) - datetime.fromisoformat(report["from"])
    assert abs(length - timedelta(days=days)) < timedelta(minutes=1)
    assert [row["runs"] for row in report["rows"]] == [runs]


@pytest.mark.parametrize(
    ("period", "first", "after"),
    [
        ("today", "2031-01-05", "2031-01-06"),
        ("yesterday", "2031-01-04", "2031-01-05"),
        ("this-week", "2030-12-30", "2031-01-06"),
        ("last-week", "2030-12-23", "2030-12-30"),
        ("this-month", "2031-01-01", "2031-02-01"),
        ("last-month", "2030-12-01", "2031-01-01"),
    ],
)
def test_a_named_period_is_one_of_utc(period, first, after):
    sunday_in_utc = datetime.fromisoformat("2031-01-06T08:00+09:00")
    assert Period(period).bounds(sunday_in_utc) == tuple(
        datetime.fromisoformat(f"{day}T00:00Z") for day in (first, after)
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--period=today", "--since=1d"], "takes no --since"),
        (["--since=1d", "--before=2d"], "--since must be earlier than --before"),
        (["--by=day", "--by=pool", "--label=a", "--label=b"], "at most 3"),
        (["--csv", "--json"], "not both"),
    ],
)
async def test_a_mistake_is_named(muster, options, message):
    assert message in complaint(await muster("usage", *options))


async def test_it_says_when_it_shows_only_ones_own_work(muster, client, tenant, monkeypatch):
    await spend(client, ("acme", 1))
    monkeypatch.setenv("MUSTER_TOKEN", (await tenant.client("ann", scopes=["READ"])).token)

    finished = await muster("usage", "--by=worker")

    assert succeeded(finished) == ""
    assert "only the work of ann" in finished.stderr
    assert "No run ended" in finished.stderr


async def test_it_says_when_runs_of_the_period_may_be_gone(database, embed_gateway, call_cli, monkeypatch):
    async with open_site(database) as site:
        firm = Firm(site)
        firm.clock.time = datetime.now(UTC) - timedelta(days=70)
        await firm.hire("desk")
        await firm.do("desk")
        firm.wait(days=69)
        await prune(site.fleet, await firm.leader())
    client = await (await embed_gateway(database)).tenant(firm.owner.tenant).client()
    monkeypatch.setenv("MUSTER_URL", client.gateway.url)
    monkeypatch.setenv("MUSTER_TOKEN", client.token)

    long, short = await call_cli("usage", "--since=90d", "--csv"), await call_cli("usage", "--since=30d")

    assert "may be too low" in long.stderr
    assert "`retention_days`" in long.stderr
    assert "too low" not in short.stderr


async def test_the_client_gives_numbers_and_so_does_its_blocking_twin(client):
    desk = await spend(client, ("acme", 2**53 + 1))
    since, grouping = (
        datetime.now(UTC) - timedelta(days=1),
        {"group_by": "WORKER", "label_keys": ["customer"]},
    )

    async with connect(client.gateway.url, client.token) as muster:
        report = await muster.usage(since, **grouping)
        with pytest.raises(SetupError, match="`since` has no time zone"):
            await muster.usage(since.replace(tzinfo=None))

    def blocking():
        with connect_sync(client.gateway.url, client.token) as muster:
            return muster.usage(since, report.before, **grouping)

    [row] = report.rows
    assert (row.worker_id, row.labels, row.cost_micros) == (desk.worker_id, {"customer": "acme"}, 2**53 + 1)
    assert report.is_complete
    assert await asyncio.to_thread(blocking) == report


async def test_a_label_that_is_given_as_a_group_leads_to_its_option(muster):
    finished = await muster("usage", "--by", "customer")

    assert finished.returncode == 2
    assert "use --label" in finished.stderr
